"""The value of a filter such as `as_bool`, on its way out of a template."""

from collections.abc import Callable
from typing import Any, Self


class Marked(str):
    """What `as_bool` and its kin give. It stays text unless it is the result, as in `a == 'b' | as_bool`."""

    _convert: Callable[[Any], Any]

    def __new__(cls, value: Any, convert: Callable[[Any], Any]) -> Self:
        marked = super().__new__(cls, value)
        marked._convert = convert
        return marked

    def converted(self) -> Any:
        return self._convert(str(self))
