"""A mapping of Jinja's names that makes each value when it is first asked for."""

from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

MISSING = object()


class Namespace(MutableMapping[str, Any]):
    def __init__(self, make: Callable[[str], Any], known: Callable[[], list[str]]):
        """`make` gives a name's value, or MISSING."""
        self._make = make
        self._known = known
        self._values: dict[str, Any] = {}

    def holds(self, name: str) -> bool:
        """Whether the value has been made yet."""
        return name in self._values

    def get(self, name: str, default: Any = None) -> Any:
        value = self._values.get(name, MISSING)
        if value is MISSING:
            value = self._make(name) if isinstance(name, str) else MISSING
            if value is MISSING:
                return default
            self._values[name] = value
        return value

    def __contains__(self, name: Any) -> bool:
        return self.get(name, MISSING) is not MISSING

    def __getitem__(self, name: str) -> Any:
        value = self.get(name, MISSING)
        if value is MISSING:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        self._values[name] = value

    def __delitem__(self, name: str) -> None:
        del self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._values, *self._known()]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    def update(self, other: Any = (), /, **more: Any) -> None:
        self._values.update(other, **more)


class PackageMacros(Namespace):
    """A package's name in Jinja. Errors tell it by its class."""
