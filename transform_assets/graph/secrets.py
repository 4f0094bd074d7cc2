"""Values that must reach no console, log, event, cache or artifact."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Self
from urllib.parse import quote

SECRET_PREFIX = "DBT_ENV_SECRET"
MASK = "*****"


def _spellings(value: str) -> set[str]:
    """As it is, and as SQL, an address, JSON and Python quote it."""
    in_sql = value.replace("'", "''"), value.replace('"', '""')
    return {value, *in_sql, quote(value, safe="", errors="replace"), json.dumps(value)[1:-1], repr(value)[1:-1]}


class Secrets:
    def __init__(self, values: Iterable[str] = ()):
        self._values: list[str] = []
        for value in values:
            self.add(value)

    @classmethod
    def of_environment(cls, env: Mapping[str, str]) -> Self:
        return cls(value for name, value in env.items() if name.startswith(SECRET_PREFIX))

    def add(self, value: str) -> None:
        if value.strip() and value not in self._values:
            # Longest first, so that a secret inside another leaves no part of the outer one.
            self._values = sorted({*self._values, *_spellings(value.strip())}, key=len, reverse=True)

    def mask(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def occur_in(self, text: str) -> bool:
        return any(value in text for value in self._values)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __bool__(self) -> bool:
        return bool(self._values)

    def __repr__(self) -> str:
        return f"Secrets({len(self._values)} hidden)"
