"""The errors that users see. Each names the file, the cause and, where there is one, the remedy."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self

# `did_you_mean` reads all names, so doing it for thousands of unknown ones would take minutes.
MAX_NEAR_MISSES = 50

Warn = Callable[[str, str], None]  # takes dbt's name for a warning, and its text


class TaError(Exception):
    """A failure that is reported as a message, never as a traceback."""

    def __init__(self, message: str, *, path: str | None = None, line: int | None = None, hint: str | None = None):
        super().__init__(message)
        self.message = message
        self.path = path
        self.line = line
        self.hint = hint

    def at(self, path: str | None, line: int | None = None) -> Self:
        """Give the error a place, unless it knows a more exact one already."""
        if self.path is None:
            self.path, self.line = path, self.line or line
        return self

    def __str__(self) -> str:
        place = "" if self.path is None else f"{self.path}:{self.line}: " if self.line else f"{self.path}: "
        return f"{place}{self.message}" + (f"\n{self.hint}" if self.hint else "")


class ProjectError(TaError):
    """The project, profile or command is wrong, so nothing runs."""


class ProjectErrors(ProjectError):
    """All that is wrong with a project, reported at once."""

    def __init__(self, errors: Sequence[TaError]):
        super().__init__("\n\n".join(dict.fromkeys(map(str, errors))))
        self.errors = list(errors)


class TemplateError(TaError):
    """Jinja could not be parsed or rendered, or a macro raised an error."""


class DatabaseError(TaError):
    """The warehouse refused a connection or a statement."""

    def __init__(self, message: str, *, sql: str | None = None, hint: str | None = None):
        super().__init__(message, hint=hint)
        self.sql = sql


class DataError(TaError):
    """A node refused to write, because that would lose or change data."""


def did_you_mean(name: str, candidates: Iterable[str], likeness: float = 0.7) -> str | None:
    """A hint that names the nearest candidate, if one is near."""
    from difflib import get_close_matches

    by_lower = {candidate.lower(): candidate for candidate in candidates}
    close = get_close_matches(name.lower(), by_lower, n=1, cutoff=likeness)
    return f"Did you mean '{by_lower[close[0]]}'?" if close else None
