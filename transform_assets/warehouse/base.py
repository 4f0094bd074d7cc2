"""What an adapter provides. Importing an adapter must stay cheap: its driver is imported on connecting."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from transform_assets.graph.nodes import Node
from transform_assets.graph.project import Project
from transform_assets.graph.results import Listener
from transform_assets.warehouse.column import Column
from transform_assets.warehouse.dialect import Dialect
from transform_assets.warehouse.relation import Relation


@dataclass(slots=True)
class QueryResult:
    columns: Sequence[str] = ()
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    message: str = "OK"
    code: str | None = None
    rows_affected: int | None = None


class Connection(ABC):
    """One worker's connection. It commits each statement, unless a transaction was begun."""

    warehouse: "Warehouse"
    annotate: Callable[[str], str] | None = None  # adds the project's query comment to each statement

    @property
    @abstractmethod
    def in_transaction(self) -> bool:
        """Also right after SQL that holds its own `begin` or `commit`."""

    @abstractmethod
    def execute(self, sql: str, bindings: Sequence[Any] | None = None, *, fetch: bool = False) -> QueryResult:
        """Run one or several statements and give the last one's result. Raises DatabaseError."""

    @abstractmethod
    def begin(self) -> None:
        """Does nothing inside a transaction."""

    @abstractmethod
    def commit(self) -> None:
        """Does nothing outside a transaction."""

    @abstractmethod
    def rollback(self) -> None:
        """Does nothing outside a transaction."""

    @abstractmethod
    def columns(self, relation: Relation) -> list[Column]:
        """Empty where the relation does not exist."""

    @abstractmethod
    def describe(self, sql: str) -> list[Column]:
        """The columns that a query would give, without running it."""

    @abstractmethod
    def relations(self, database: str | None, schema: str) -> list[Relation]:
        """The relations of a schema, with their types, from the cache."""

    @abstractmethod
    def find(self, relation: Relation) -> Relation | None:
        """The relation of that name, with its type, from the cache."""

    @abstractmethod
    def schemas(self, database: str | None) -> list[str]: ...

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.begin()
        try:
            yield
        except BaseException:
            self.rollback()
            raise
        self.commit()


class Warehouse(ABC):
    """One target during one run. It opens nothing until a connection is asked for."""

    type: ClassVar[str]
    dialect: ClassVar[Dialect]

    def __init__(self, project: Project, listener: Listener):
        self.project = project
        self.listener = listener

    @classmethod
    @abstractmethod
    def read_profile(cls, output: Mapping[str, Any], working_dir: Path) -> dict[str, Any]:
        """Check a profile's output, and give it back with defaults, `database` and `schema`. Raises ProjectError."""

    @classmethod
    @abstractmethod
    def public_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """The part of the output that Jinja's `target` shows: nothing secret."""

    @classmethod
    @abstractmethod
    def secret_options(cls, options: Mapping[str, Any]) -> list[str]:
        """The values of the output to mask."""

    @classmethod
    def relation_of(cls, node: Node) -> Relation:
        """Where a node lives. An adapter may point a source at a file instead."""
        return Relation.of(node)

    @abstractmethod
    def connection(self) -> AbstractContextManager[Connection]:
        """Lend a connection to the calling worker. What it leaves uncommitted is rolled back."""

    @abstractmethod
    def cancel(self) -> None:
        """Interrupt every query in flight, and refuse new ones. Called from another thread."""

    @abstractmethod
    def close(self) -> None:
        """Let go of everything. A later `connection()` opens the warehouse again."""
