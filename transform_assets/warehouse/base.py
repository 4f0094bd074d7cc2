"""What an adapter provides. Importing an adapter must stay cheap: its driver is imported on connecting."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from transform_assets.graph.errors import DatabaseError, DataError, ProjectError
from transform_assets.graph.nodes import BUILDABLE, Node
from transform_assets.graph.project import Project
from transform_assets.graph.results import Listener
from transform_assets.warehouse.column import Column
from transform_assets.warehouse.dialect import Dialect
from transform_assets.warehouse.relation import Relation
from transform_assets.warehouse.relation_cache import Key, RelationCache, may_change_relations

LOCK_TIMEOUT = "TA_LOCK_TIMEOUT"
_DEFAULT_LOCK_TIMEOUT = 600
_INTERRUPT_AGAIN_SECONDS = 0.5


class WarehouseBusy(DatabaseError):
    """Someone else held the warehouse, or a relation, for longer than we wait."""


@dataclass(slots=True)
class QueryResult:
    columns: Sequence[str] = ()
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    message: str = "OK"
    code: str | None = None
    rows_affected: int | None = None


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


class Connection(ABC):
    """One worker's connection. It commits each statement, unless a transaction was begun."""

    annotate: Callable[[str], str] | None = None  # adds the project's query comment to each statement

    def __init__(self, warehouse: "Warehouse"):
        self.warehouse = warehouse
        self._changes: dict[Key, Relation | None] = {}  # what the open transaction is known to have done
        self._unknown_changes = False
        self._declaring = False

    # What an adapter writes.

    @property
    @abstractmethod
    def in_transaction(self) -> bool:
        """Also right after SQL that holds its own `begin` or `commit`."""

    @abstractmethod
    def run(self, sql: str, bindings: Sequence[Any] | None = None, *, fetch: bool = False) -> QueryResult:
        """`execute` for the adapter's own SQL: no query comment, and no word to the cache."""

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

        False where the old one had to stay, with its grants, and was given the new one's content instead.
        """

    @abstractmethod
    def alter(self, relation: Relation, sql: str, selected: Collection[str] = ()) -> None:
        """Run DDL that drops or retypes columns of a table, keeping what depends on it."""

    @abstractmethod
    def load_csv(self, relation: Relation, columns: str, file: Path) -> None:
        r"""Append a CSV file that has these columns, no header, and a bare \N for NULL."""

    def savepoint(self) -> AbstractContextManager[None]:
        """Where the warehouse can, an error inside undoes only what was done inside."""
        return nullcontext()

    def analyze(self, relation: Relation) -> None:  # noqa: B027
        """Give the planner statistics on a new table, where it does not gather them itself."""

    def proves_unique(self, table: Relation, column: str) -> bool:
        """True where something quicker than grouping shows that no value of the column repeats."""
        return False

    # Statements and transactions.

    def execute(self, sql: str, bindings: Sequence[Any] | None = None, *, fetch: bool = False) -> QueryResult:
        """Run one or several statements and give the last one's result. Raises DatabaseError."""
        self.warehouse.refuse_if_cancelled()
        if not self._declaring and may_change_relations(sql):
            self._unknown_changes = True
        try:
            return self.run(self.annotate(sql) if self.annotate else sql, bindings, fetch=fetch)
        finally:
            if not self.in_transaction:
                self._settle(committed=False)  # if the SQL ended a transaction itself, we cannot tell how

    def begin(self) -> None:
        """Does nothing inside a transaction, or where the profile leaves each statement to commit itself."""
        if self.warehouse.begins_transactions and not self.in_transaction:
            self.run("begin")

    def commit(self) -> None:
        """Does nothing outside a transaction."""
        if self.in_transaction:
            self.warehouse.refuse_if_cancelled()
            try:
                self.run("commit")
            except DatabaseError:
                self._settle(committed=False)
                raise
        self._settle(committed=True)

    def rollback(self) -> None:
        """Does nothing outside a transaction."""
        try:
            if self.in_transaction:
                self.run("rollback")
        finally:
            self._settle(committed=False)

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
        return str(self.run("select current_setting('TimeZone')", fetch=True).rows[0][0])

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
            self._settle(committed=True)

    def forget_relations(self) -> None:
        """For changes that were not made through `execute`."""
        self._unknown_changes = True
        if not self.in_transaction:
            self._settle(committed=True)

    @contextmanager
    def changing(self, name: Relation, outcome: Relation | None) -> Iterator[None]:
        """Promise that the DDL inside leaves nothing but this changed, which spares reading every schema again."""
        outer, self._declaring = self._declaring, True
        try:
            yield
        finally:
            self._declaring = outer
        self.remember(name, outcome)

    def _cached_schema(self, relation: Relation, key: Key) -> Mapping[Key, Relation] | None:
        cache = self.warehouse.cache
        if self.in_transaction:  # its view of the catalog may be old, and is not yet everyone's
            return cache.get(key)
        place = relation.without_identifier
        return cache.load(key, lambda: {self.warehouse.key(found): found for found in self.read_relations(place())})

    def _settle(self, *, committed: bool) -> None:
        """Called when no transaction is open any more."""
        if self._unknown_changes or (self._changes and not committed):
            self.warehouse.cache.clear()
        elif self._changes:
            self.warehouse.cache.apply(self._changes)
        self._changes = {}
        self._unknown_changes = False


class Warehouse(ABC):
    """One target during one run. It opens nothing until a connection is asked for."""

    type: ClassVar[str]
    dialect: ClassVar[Dialect]
    max_name_bytes: ClassVar[int | None] = None
    bare_decimal: ClassVar[tuple[int, int] | None] = None  # the precision and scale of a plain `numeric`, if limited
    renames_indexed_tables: ClassVar[bool] = True
    specialized: ClassVar[Collection[str]] = ()  # materializations that only an override for this adapter replaces

    def __init__(self, project: Project, listener: Listener):
        self.project = project
        self.listener = listener
        self.options = project.target.options
        self.cache = RelationCache()
        self.lock_timeout = _lock_timeout(project.env)
        self.cancelled = threading.Event()
        self._lent: set[Connection] = set()
        self._warned: set[str] = set()
        self._closing = False
        self._guard = threading.Lock()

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
    def _acquire(self) -> Connection:
        """A connection with nothing left of an earlier borrower. Calls come one at a time."""

    def _release(self, connection: Connection) -> None:
        connection.close()

    @abstractmethod
    def _disconnect(self) -> None:
        """Called while no connection is lent."""

    @property
    def begins_transactions(self) -> bool:
        """Whether hooks and macros run inside transactions."""
        return True

    @property
    def locks_others_out(self) -> bool:
        """Whether other programs, and the user's own assets, cannot connect while this is connected."""
        return False

    @property
    def stays_open(self) -> bool:
        """Whether it stays connected while no connection is lent."""
        return True

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Lend a connection to the calling worker. What it leaves uncommitted is rolled back."""
        with self._guard:
            self.refuse_if_cancelled()
            connection = self._acquire()
            self._lent.add(connection)
        try:
            yield connection
        finally:
            try:
                connection.rollback()
            finally:
                with self._guard:
                    self._lent.discard(connection)
                    self._release(connection)
                    self._closing |= not self.stays_open
                    self._close_if_asked()

    def cancel(self) -> None:
        """Interrupt every query in flight, and refuse new ones. Called from another thread."""
        self.cancelled.set()
        for connection in (lent := list(self._lent)):
            connection.interrupt()
        if lent:  # both drivers forget an interrupt that comes between two statements
            again = threading.Timer(_INTERRUPT_AGAIN_SECONDS, self.cancel)
            again.daemon = True
            again.start()

    def refuse_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise DatabaseError("The run was cancelled.")

    def close(self) -> None:
        """Let go of everything, as soon as no connection is lent. A later `connection()` opens it again."""
        with self._guard:
            self._closing = True
            self._close_if_asked()

    def _close_if_asked(self) -> None:
        if self._closing and not self._lent:
            self._closing = False
            self.cache.clear()
            self._disconnect()

    def key(self, relation: Relation) -> Key:
        """Equal for two spellings of one name."""
        names = (relation.database or self.project.target.database, relation.schema or "", relation.identifier or "")
        database, schema, identifier = (
            name if quoted and not self.dialect.ignores_case else name.lower()
            for name, quoted in zip(names, relation.quote_policy, strict=True)
        )
        return database, schema, identifier

    @cached_property
    def built_nodes(self) -> dict[Key, Node]:
        """The project's own nodes, by the relation that each builds."""
        nodes = (node for node in self.project.nodes.values() if node.kind in BUILDABLE)
        return {self.key(Relation.of(node)): node for node in nodes if not (node.imported or node.is_ephemeral)}

    def is_rebuilt_whole(self, relation: Relation) -> bool:
        """Whether the project makes this relation anew each time that it builds it."""
        node = self.built_nodes.get(self.key(relation))
        if node is None:
            return False
        refreshed = self.project.settings.full_refresh and node.config.get("full_refresh") is not False
        kind = node.config.materialized
        return kind in ("table", "view", "materialized_view") or (refreshed and kind in ("incremental", "seed"))

    def is_among(self, relation: Relation, unique_ids: Collection[str]) -> bool:
        node = self.built_nodes.get(self.key(relation))
        return node is not None and node.unique_id in unique_ids

    def give_up_foreign_key(self, child: Relation, key: str, parent: Relation, selected: Collection[str]) -> None:
        """A key that no longer holds may go only from a table that gets it back when the project builds it."""
        problem = f"The foreign key of {child.render()} ({key}) does not hold for the new {parent.render()}"
        if not self.is_rebuilt_whole(child):
            raise DataError(f"{problem}, so nothing was changed.", hint="Mend the rows, or drop that constraint.")
        if not self.is_among(child, selected):
            self.warn(f"{problem}. It was dropped, and returns when that table is built again.")

    def check_database(self, database: str | None) -> None:  # noqa: B027
        """Refuse a database that this target cannot reach."""

    def schema_sql(self, relation: Relation) -> str:
        """The relation's schema, as statements about schemas name it."""
        return relation.without_identifier().render()

    @classmethod
    def check_name(cls, name: str | None) -> None:
        """Refuse a name that the warehouse would cut short, and so perhaps take for another."""
        if name and cls.max_name_bytes and len(name.encode()) > cls.max_name_bytes:
            raise DatabaseError(
                f"The name '{name}' is longer than {cls.max_name_bytes} characters (bytes), the warehouse's limit.",
                hint="Shorten it. For a model, a shorter `alias` is enough.",
            )

    @classmethod
    def suffixed(cls, name: str, suffix: str) -> str:
        """The name with a suffix, for which it makes room where names are limited."""
        if cls.max_name_bytes:
            cls.check_name(suffix)
            name = name.encode()[: cls.max_name_bytes - len(suffix.encode())].decode(errors="ignore")
        return name + suffix

    def scratch_name(self, name: str | None) -> str:
        """A name for a relation that lives within one transaction, which no other run uses."""
        return self.suffixed(name or "", f"__dbt_tmp{os.urandom(4).hex()}")

    def warn(self, text: str) -> None:
        """Once a run."""
        if text not in self._warned:
            self._warned.add(text)
            self.listener.message("warning", self.project.secrets.mask(text))


def _lock_timeout(env: Mapping[str, str]) -> float:
    seconds = env.get(LOCK_TIMEOUT) or _DEFAULT_LOCK_TIMEOUT
    try:
        return float(seconds)
    except ValueError:
        raise ProjectError(f"{LOCK_TIMEOUT} is '{seconds}', but must be a number of seconds.") from None
