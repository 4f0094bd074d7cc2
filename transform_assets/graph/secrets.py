"""Values that must reach no console, log, event, cache or artifact."""

from collections.abc import Iterable, Iterator

SECRET_PREFIX = "DBT_ENV_SECRET"
MASK = "*****"


class Secrets:
    def __init__(self, values: Iterable[str] = ()):
        self._values: list[str] = []
        for value in values:
            self.add(value)

    def add(self, value: str) -> None:
        if value.strip() and value not in self._values:
            # Longest first, so that a secret inside another leaves no part of the outer one.
            self._values = sorted([*self._values, value], key=len, reverse=True)

    def mask(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __bool__(self) -> bool:
        return bool(self._values)

    def __repr__(self) -> str:
        return f"Secrets({len(self._values)} hidden)"
