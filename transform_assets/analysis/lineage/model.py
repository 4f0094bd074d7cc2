"""What goes into a column trace and what comes out. Free of sqlglot, so that a cache hit never imports it."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Origin(NamedTuple):
    """A column of a node."""

    node: str
    column: str


class Input(NamedTuple):
    """A relation that a query may read: its node, its name as written in SQL, and its columns if known."""

    node: str
    relation: str
    columns: tuple[str, ...] | None


class Query(NamedTuple):
    """Everything that a trace depends on. `outputs` are the built relation's columns, if known."""

    sql: str
    dialect: str
    inputs: tuple[Input, ...]
    outputs: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Lineage:
    """The columns that each output column is computed from.

    Every edge in `columns` is certain. A column in `untraced` may have more edges than those listed, and
    `why_incomplete` says why the query may have more columns than those listed.
    """

    columns: dict[str, tuple[Origin, ...]] = field(default_factory=dict)
    untraced: dict[str, str] = field(default_factory=dict)
    why_incomplete: str | None = None

    @property
    def problem(self) -> str | None:
        """What could not be traced and why, or None when the trace is complete."""
        by_reason: dict[str, list[str]] = {}
        for column, reason in self.untraced.items():
            by_reason.setdefault(reason, []).append(column)
        parts = [f"{', '.join(columns)}: {reason}" for reason, columns in by_reason.items()]
        if self.why_incomplete:
            parts.append(self.why_incomplete)
        return "; ".join(parts) or None
