"""What running a node gives: plain records that become Dagster events, console lines and run_results.json."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from transform_assets.graph.nodes import Node

Level = Literal["debug", "info", "warning", "error", "print"]


class Status(StrEnum):
    SUCCESS = "success"
    ERROR = "error"
    SKIPPED = "skipped"
    PARTIAL_SUCCESS = "partial success"
    NO_OP = "no-op"
    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"
    RUNTIME_ERROR = "runtime error"

    @property
    def failed(self) -> bool:
        return self in (Status.ERROR, Status.FAIL, Status.PARTIAL_SUCCESS, Status.RUNTIME_ERROR)


@dataclass(frozen=True, slots=True)
class Slice:
    """A part of a table: the half-open window from `start` to `end`, the rows of some `keys`, or both.

    The bounds are wall-clock times without a zone, read in the warehouse connection's own zone.
    """

    start: datetime | None = None
    end: datetime | None = None
    keys: tuple[str, ...] = ()


class CatchUp(Slice):
    """The partitions that a tick asks for. Its run also builds the gaps up to their end, and the keys that are new."""


@dataclass(frozen=True, slots=True)
class Batch:
    """The outcome of writing one slice."""

    slice: Slice
    error: str | None = None
    rows: int | None = None
    compiled_code: str | None = None


class ShownRows(NamedTuple):
    """Users' data, as text. It is for the terminal, and for a run history that may hold it."""

    columns: list[str]
    rows: list[list[str]]


@dataclass(slots=True, kw_only=True)
class Freshness:
    max_loaded_at: datetime | None  # None for an empty source
    snapshotted_at: datetime


@dataclass(slots=True, kw_only=True)
class NodeResult:
    """Secrets are already masked in its texts."""

    node: Node
    status: Status = Status.SUCCESS
    message: str | None = None
    failures: int | None = None
    failing_rows: ShownRows | None = None  # a few of a data test's, or a unit test's difference
    rows: int | None = None  # how many the relation now holds, if that is known without counting them
    adapter_response: dict[str, Any] = field(default_factory=dict)
    compiled_code: str | None = None
    failed_sql: str | None = None
    batches: list[Batch] = field(default_factory=list)
    replaced: bool = False  # the table was built anew, so slices that it held before are gone
    held_back: bool = False  # its new rows failed a test, and were not published
    tests: list[NodeResult] = field(default_factory=list)  # of those that ran before publishing, and need not again
    freshness: Freshness | None = None
    thread: str = "main"
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    seconds: float = 0.0

    @property
    def timing(self) -> dict[str, datetime]:
        """When compiling and executing ended. We do not time compiling, but readers of dbt's artifacts expect it."""
        if self.status is Status.SKIPPED:
            return {}
        return {"compile": self.started_at, "execute": self.started_at + timedelta(seconds=self.seconds)}


class Listener:
    """Is told of a run's progress, from any thread. This base class ignores it."""

    way_to_retry = "`ta retry`"  # as messages name it to those who started the run

    def started(self, node: Node) -> None:
        pass

    def finished(self, result: NodeResult) -> None:
        pass

    def message(self, level: Level, text: str) -> None:
        pass
