"""An adapter's warehouse. Importing an adapter must stay cheap: its driver is imported on connecting."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from transform_assets.core.errors import DatabaseError, DataError, ProjectError
from transform_assets.graph.nodes import BUILDABLE, Node
from transform_assets.graph.project import Project
from transform_assets.graph.results import Listener
from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.dialect import Dialect
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.relation_cache import Key, RelationCache

LOCK_TIMEOUT = "TA_LOCK_TIMEOUT"
_DEFAULT_LOCK_TIMEOUT = 600
_INTERRUPT_AGAIN_SECONDS = 0.5


class WarehouseBusy(DatabaseError):
    """Someone else held the warehouse, or a relation, for longer than we wait."""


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
        with self.project.env.exported(), self._lend() as connection:
            yield connection

    @contextmanager
    def _lend(self) -> Iterator[Connection]:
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
