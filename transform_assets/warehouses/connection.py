"""What a warehouse's connection must do, and the transactions and relation cache that all share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from transform_assets.core.errors import DatabaseError
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.relation_cache import MAY_CHANGE_RELATIONS, Key
from transform_assets.warehouses.state import WarehouseState

LARGE_TABLE = 200_000  # rows, below which `proves_unique` saves nothing

COMMENTS = r"(?:\s|--[^\n]*+|/\*.*?\*/)*+"
_MAY_CHANGE_SETTINGS = re.compile(rf"(?:\A|;){COMMENTS}(?:set|reset|use|pragma|call|do)\b", re.I | re.S)

# Who attached something to a relation. "unknown" is for what was there before any build kept a list of that.
type StatementOrigin = Literal["model", "run hook", "operation", "unknown"]


@dataclass(slots=True)
class QueryResult:
    columns: Sequence[str] = ()
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    message: str = "OK"
    code: str | None = None
    rows_affected: int | None = None


class Infinite(date):
    """An infinite date or timestamp. As in dbt it is Python's first or last one, but it prints as what it is."""

    def __str__(self) -> str:
        return "-infinity" if self.year == date.min.year else "infinity"


class RowCount(NamedTuple):
    rows: int
    is_exact: bool


class CatalogColumn(NamedTuple):
    table: str
    table_type: str  # BASE TABLE, VIEW or MATERIALIZED VIEW
    table_comment: str | None
    owner: str | None
    name: str
    position: int
    type: str
    comment: str | None


@dataclass(frozen=True, slots=True)
class Swap:
    """The two halves of replacing a relation. Either may be called again after a rollback to a savepoint."""

    old: Relation
    drop: Callable[[Relation], object]  # takes the old one away, under whichever name it has by then
    install: Callable[[], object]  # puts the new one under the name
    keeps_grants: bool = False  # the new one gets the old one's

    def run(self) -> None:
        self.drop(self.old)
        self.install()


class Connection(ABC):
    """One worker's connection. It commits each statement, unless a transaction was begun."""

    driver_autobegins: ClassVar[bool] = False  # whether dbt's driver begins a transaction with a node's first statement
    annotate: Callable[[str], str] | None = None  # adds the project's query comment to each statement
    python_session: Any = None  # what Python models are handed, for `supports_python_models`
    maker: StatementOrigin | None = None  # set while a run hook or an operation has the connection
    begin_on_next_execute = False  # the next `execute` begins a transaction, unless a commit or a rollback comes first
    instead_of_commit: Callable[[], None] | None = None  # set while the transaction is someone else's to end
    ended_transactions = 0

    def __init__(self, warehouse: WarehouseState):
        self.warehouse = warehouse
        self._changes: dict[Key, Relation | None] = {}  # what the open transaction is known to have done
        self._unknown_changes = False
        self._changes_promised = False
        self.setting_sql: list[str] = []  # what was executed that may have changed the session's settings
        self.before_commit: list[Callable[[], None]] = []  # what the open transaction has left to do
        self.after_hooks: list[Callable[[], None]] = []  # the same, but as soon as the post-hooks have run

    # What each warehouse writes.

    @property
    @abstractmethod
    def in_transaction(self) -> bool:
        """Also right after SQL that holds its own `begin` or `commit`."""

    @abstractmethod
    def run(self, sql: str, bindings: Sequence[Any] | None = None, *, fetch: bool = False) -> QueryResult:
        """`execute` for our own SQL: it gets no query comment, and the relation cache is not told of it."""

    @abstractmethod
    def has_written(self) -> bool:
        """Whether the open transaction may have changed anything."""

    @abstractmethod
    def interrupt(self) -> None:
        """Stop the statement in flight. Called from another thread."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def read_relations(self, place: Relation) -> list[Relation]:
        """From the catalog: the relation of that name, or all of its schema if it has no identifier."""

    @abstractmethod
    def schemas(self, database: str | None) -> list[str]: ...

    @abstractmethod
    def catalog(self, database: str | None, schema: str) -> list[CatalogColumn]:
        """Every column of a schema's relations, in their order, from one query."""

    @abstractmethod
    def columns(self, relation: Relation) -> list[Column]:
        """Empty where the relation does not exist."""

    @abstractmethod
    def describe(self, sql: str) -> list[Column]:
        """The columns that a query would give, without running it."""

    @abstractmethod
    def lock(self, relation: Relation) -> Relation | None:
        """Keep other builds off the name until the transaction ends, and give what it then stands for.

        Call it first in the transaction, so that what follows sees the work of the build that it waited for.
        """

    @abstractmethod
    def replace(self, swap: Swap, selected: Collection[str] = ()) -> bool:
        """Put a new relation under an old one's name, keeping what depends on it. `selected` are the run's nodes.

        False where the relation still has the old one's grants.
        """

    @abstractmethod
    def alter(self, relation: Relation, sql: str, selected: Collection[str] = ()) -> None:
        """Run DDL that drops or retypes columns of a table, keeping what depends on it."""

    @abstractmethod
    def load_csv(self, relation: Relation, columns: str, file: Path) -> None:
        r"""Append a CSV file that has these columns, no header, and a bare \N for NULL."""

    # What only some warehouses write.

    def savepoint(self) -> AbstractContextManager[None]:
        """Where the warehouse can, an error inside undoes only what was done inside."""
        return nullcontext()

    def set_mark(self, name: str) -> None:  # noqa: B027
        """In the open transaction, before statements that may fail."""

    def return_to_mark(self, name: str) -> bool:
        """Undo as much as the warehouse can of what was done since. False if an error has ended the transaction."""
        return self.in_transaction

    def usual_settings(self) -> AbstractContextManager[None]:
        """Inside, the open transaction has the settings of a new connection. What is written there may be undone."""
        return nullcontext()

    def hold_for_reading(self, relation: Relation) -> None:  # noqa: B027
        """Make sure that the open transaction can read it without a wait, or else raise DatabaseError."""

    def analyze(self, relation: Relation) -> None:  # noqa: B027
        """Give the planner statistics on a new table, where it does not gather them itself."""

    def recording_attachments(self, relation: Relation) -> AbstractContextManager[None]:
        """What is attached to the relation inside is its model's own, and is not carried over to the next one."""
        return nullcontext()

    def lift_foreign_keys(self, table: Relation, selected: Collection[str]) -> Callable[[], None]:
        """Take off the foreign keys that would stop the table from being dropped. The result puts them back."""
        return lambda: None

    def have_same_query(self, view: Relation, other_view: Relation) -> bool:
        """True if both views are known to have the same query. A materialized view is then refreshed, not rebuilt."""
        return False

    def list_files(self, pattern: str) -> list[tuple[Any, ...]]:
        """The name, size and time of each file that matches. Only for `supports_external_files`."""
        raise NotImplementedError

    def others_indexes(self, relation: Relation) -> list[str]:
        """The names of the indexes that the relation's model did not make."""
        return []

    def without_queueing[Result](self, action: Callable[[], Result]) -> Result:
        """Run an action that takes several locks. Rather than wait while it holds some, it lets go and starts over."""
        return action()

    def lock_out_readers(self, relation: Relation) -> None:  # noqa: B027
        """Call it before the first of several changes to a relation, if a later one may touch the views on it."""

    def empty(self, table: Relation) -> None:
        """Remove the table's own rows, and set off nothing that a delete would."""
        self.execute(f"truncate table {table.render()}")

    def delete_listeners(self, table: Relation) -> dict[str, bool]:
        """The foreign keys and triggers that act when a row is deleted, each with whether it changes other rows."""
        return {}

    def proves_unique(self, table: Relation, column: str) -> bool:
        """True where something quicker than grouping shows that no value of the column repeats."""
        return False

    def count_rows(self, table: Relation) -> RowCount | None:
        """How many rows the table holds, as far as that can be had without a scan that anyone would notice."""
        return None

    # Statements and transactions.

    def execute(self, sql: str, bindings: Sequence[Any] | None = None, *, fetch: bool = False) -> QueryResult:
        """Run one or several statements and give the last one's result. Raises DatabaseError."""
        self.warehouse.refuse_if_cancelled()
        if self.begin_on_next_execute:
            self.begin_on_next_execute = False
            self.begin()
        if not self._changes_promised and MAY_CHANGE_RELATIONS.search(sql):
            self._unknown_changes = True
        if "set_config" in sql or _MAY_CHANGE_SETTINGS.search(sql):
            self.setting_sql.append(sql)
        try:
            return self.run(self.annotate(sql) if self.annotate else sql, bindings, fetch=fetch)
        finally:
            if not self.in_transaction:
                self._transaction_ended(committed=False)  # if the SQL ended a transaction itself, we cannot tell how

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """The result of a query of our own, such as one on the catalog."""
        return self.run(sql, fetch=True).rows

    def begin(self) -> None:
        """Does nothing inside a transaction, or where the profile leaves each statement to commit itself."""
        if self.warehouse.begins_transactions and not self.in_transaction:
            self.run("begin")

    def hooks_done(self) -> None:
        while self.after_hooks:
            self.after_hooks.pop(0)()

    def prepare_commit(self) -> None:
        """Do what the transaction has left to do."""
        self.hooks_done()
        while self.before_commit:
            self.before_commit.pop(0)()

    def commit(self) -> None:
        """Does nothing outside a transaction."""
        if self.instead_of_commit:
            self.instead_of_commit()
            return
        self.begin_on_next_execute = False
        if self.in_transaction:
            self.warehouse.refuse_if_cancelled()
            try:
                self.prepare_commit()
            except BaseException:
                self.rollback()
                raise
            try:
                self.run("commit")
            except DatabaseError:
                self._transaction_ended(committed=False)
                raise
        self._transaction_ended(committed=True)

    def rollback(self) -> None:
        """Does nothing outside a transaction."""
        self.begin_on_next_execute = False
        try:
            if self.in_transaction:
                self.run("rollback")
        finally:
            self._transaction_ended(committed=False)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, whatever the profile says."""
        if not self.in_transaction:
            self.run("begin")
        try:
            yield
            self.commit()
        except BaseException:
            self.rollback()
            raise

    def atomic(self) -> AbstractContextManager[None]:
        """Part of the open transaction, or else a transaction of its own."""
        return nullcontext() if self.in_transaction else self.transaction()

    def create_schema(self, schema: Relation) -> None:
        """Safe when several runs race for it."""
        with self.atomic():
            self.lock(schema)
            self.execute(f"create schema if not exists {self.warehouse.schema_sql(schema)}")

    def time_zone(self) -> str:
        return str(self.rows("select current_setting('TimeZone')")[0][0])

    # The relation cache.

    def find(self, relation: Relation) -> Relation | None:
        """The relation of that name, with its type."""
        key = self.warehouse.key(relation)
        if not self._unknown_changes:
            if key in self._changes:
                return self._changes[key]
            known = self._cached_schema(relation, key) if relation.schema else None
            # Anything may create a source while we run, but only we create our own nodes.
            if known is not None and (key in known or key in self.warehouse.built_nodes):
                return known.get(key)
        return self.find_uncached(relation)

    def find_uncached(self, relation: Relation) -> Relation | None:
        return next(iter(self.read_relations(relation)), None) if relation.identifier else None

    def remember(self, name: Relation, now: Relation | None) -> None:
        """Tell the cache what a name stands for, once the open transaction commits."""
        self._changes[self.warehouse.key(name)] = now
        if not self.in_transaction:
            self._transaction_ended(committed=True)

    def forget_relations(self) -> None:
        """For changes that were not made through `execute`."""
        self._unknown_changes = True
        if not self.in_transaction:
            self._transaction_ended(committed=True)

    @contextmanager
    def changing(self, name: Relation, outcome: Relation | None) -> Iterator[None]:
        """Promise that the DDL inside leaves nothing but this changed, which spares reading every schema again."""
        outer, self._changes_promised = self._changes_promised, True
        try:
            yield
        finally:
            self._changes_promised = outer
        self.remember(name, outcome)

    def _cached_schema(self, relation: Relation, key: Key) -> Mapping[Key, Relation] | None:
        cache = self.warehouse.cache
        if self.in_transaction:  # its view of the catalog may be old, and is not yet everyone's
            return cache.get(key)
        place = relation.without_identifier
        return cache.load(key, lambda: {self.warehouse.key(found): found for found in self.read_relations(place())})

    def _transaction_ended(self, *, committed: bool) -> None:
        """Pass on to the shared cache what the transaction did."""
        if self._unknown_changes or (self._changes and not committed):
            self.warehouse.cache.clear()
        elif self._changes:
            self.warehouse.cache.apply(self._changes)
        self._changes = {}
        self.ended_transactions += 1
        self.instead_of_commit = None
        self.before_commit.clear()
        self.after_hooks.clear()
        self._unknown_changes = False
