"""Settings that take one item or several."""

from collections.abc import Iterator, Sequence, Set, ValuesView
from typing import Any


def listed(value: Any) -> list[Any]:
    """dbt takes one item wherever it takes a list of them. Jinja's filters and methods give iterators and views."""
    if isinstance(value, Sequence | Set | Iterator | ValuesView) and not isinstance(value, str | bytes):
        return list(value)
    return [] if value is None else [value]
