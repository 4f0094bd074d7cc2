"""Values that must reach no console, log, event, cache or artifact."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Self
from urllib.parse import quote

SECRET_PREFIX = "DBT_ENV_SECRET"
MASK = "*****"

# A common secret, such as `dbt`, `admin` or `1234`, also occurs by chance. It is masked in fewer places than a
# distinctive one, which is masked everywhere.
_COMMON = re.compile(r"[A-Z]?[a-z_]{1,10}|[A-Z_]{1,10}|\d{1,5}|.{1,3}")
# A word also starts after an escape, such as \n, %3A or a terminal's colour.
_WORD_START = r"(?:(?<!\w)|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=\[\dm)|(?<=\[\d\dm))"
_SQL_TEXT = re.compile(r"""('[^']*'|--[^\n]*|/\*.*?\*/)|"[^"]*"|[^'"/-]+""", re.DOTALL)
_ELLIPSIS = "..."
_SHORTEST_PART = 5  # characters of a truncated secret that are worth masking
_LONG_LINE = 16  # a line of a multi-line secret that has this many characters is masked on its own too


def _spellings(value: str) -> set[str]:
    """As it is, and as SQL, an address, JSON and Python quote it."""
    in_sql = value.replace("'", "''"), value.replace('"', '""')
    in_python = repr(value)[1:-1], repr(value.encode(errors="replace"))[2:-1]
    return {value, *in_sql, *in_python, quote(value, safe="", errors="replace"), json.dumps(value)[1:-1]}


def _as_word(value: str) -> re.Pattern[str]:
    return re.compile(rf"{_WORD_START}{re.escape(value)}(?!\w)")


class Secrets:
    def __init__(self, values: Iterable[str] = ()):
        self._distinctive: list[str] = []
        self._common: dict[str, re.Pattern[str]] = {}
        for value in values:
            self.add(value)

    @classmethod
    def of_environment(cls, env: Mapping[str, str]) -> Self:
        return cls(value for name, value in env.items() if name.startswith(SECRET_PREFIX))

    def add(self, value: str) -> None:
        if not (value := value.strip()):
            return
        if _COMMON.fullmatch(value):
            self._include((), {spelling: _as_word(spelling) for spelling in _spellings(value)})
        else:
            lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= _LONG_LINE]
            # PostgreSQL gives a name in lower case. Without a digit, that spelling may be an ordinary word.
            folded = [value.lower()] if re.search(r"\d", value) else []
            self._include(_spellings(value).union(folded, *map(_spellings, lines)), {})

    def update(self, other: Secrets) -> None:
        self._include(other._distinctive, other._common)

    def _include(self, distinctive: Iterable[str], common: dict[str, re.Pattern[str]]) -> None:
        # Longest first, so that a secret inside another leaves no part of the outer one.
        self._distinctive = sorted({*self._distinctive, *distinctive}, key=len, reverse=True)
        self._common = self._common | common

    def mask(self, text: str) -> str:
        """A common word is masked only where it stands alone."""
        text = self.mask_names(text)
        if _ELLIPSIS in text:
            for value in self._distinctive:
                text = _mask_truncated(text, value)
        return _mask_words(text, self._common.values())

    def mask_names(self, text: str) -> str:
        """For names and numbers, in which a common word is there by chance and stays."""
        for value in self._distinctive:
            text = text.replace(value, MASK)
        return text

    def mask_sql(self, sql: str, inputs: str) -> str:
        """Outside strings and comments, a common word is masked only if it is among the template's inputs."""
        sql = self.mask_names(sql)
        words = [word for word in self._common.values() if word.search(sql)]
        if not words:
            return sql
        passed = [word for word in words if word.search(inputs)]
        return _SQL_TEXT.sub(lambda part: _mask_words(part[0], words if part[1] else passed), sql)

    def occur_in(self, text: str) -> bool:
        return any(value in text for value in self)

    def __iter__(self) -> Iterator[str]:
        return iter((*self._distinctive, *self._common))

    def __bool__(self) -> bool:
        return bool(self._distinctive or self._common)

    def __repr__(self) -> str:
        return f"Secrets({len(list(self))} hidden)"


def _mask_truncated(text: str, value: str) -> str:
    """A database's error quotes a stretch of the statement, which may start or end inside a secret."""
    pieces = text.split(_ELLIPSIS)
    for index, piece in enumerate(pieces):
        sizes = range(min(len(value), len(piece)), _SHORTEST_PART - 1, -1)
        if 0 < index < len(pieces) - 1 and sizes and piece in value:
            piece = MASK
        if index > 0 and (size := next((n for n in sizes if piece.startswith(value[-n:])), 0)):
            piece = MASK + piece[size:]
        if index < len(pieces) - 1 and (size := next((n for n in sizes if piece.endswith(value[:n])), 0)):
            piece = piece[:-size] + MASK
        pieces[index] = piece
    return _ELLIPSIS.join(pieces)


def _mask_words(text: str, words: Iterable[re.Pattern[str]]) -> str:
    for word in words:
        text = word.sub(MASK, text)
    return text
