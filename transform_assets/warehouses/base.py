"""A warehouse reads its profile and lends connections. To keep importing it cheap, its driver is imported late."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from transform_assets.graph.nodes import Node
from transform_assets.graph.project import Project
from transform_assets.graph.results import Listener
from transform_assets.warehouses.casts import Casts
from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.constraints import Constraints
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.state import WarehouseState

_INTERRUPT_AGAIN_SECONDS = 0.5


class Warehouse(WarehouseState, ABC):
    """One target during one run. It opens nothing until a connection is asked for."""

    casts_class: ClassVar[type[Casts]]
    constraints_class: ClassVar[type[Constraints]]
    type: ClassVar[str]  # as profiles name it

    def __init__(self, project: Project, listener: Listener):
        super().__init__(project, listener)
        self._lent: set[Connection] = set()
        self._closing = False
        self._guard = threading.Lock()

    @classmethod
    @abstractmethod
    def read_profile(cls, output: Mapping[str, Any]) -> dict[str, Any]:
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
    def address(cls, options: Mapping[str, Any], working_dir: Path) -> str:
        """The same for two targets that reach the same databases."""
        return f"{options.get('host')}:{options.get('port')}"

    @classmethod
    def relation_of(cls, node: Node) -> Relation:
        """Where a node lives. A warehouse may point a source at a file instead."""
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
        with self.project.env.exported():
            with self._guard:
                self.refuse_if_cancelled()
                connection = self._acquire()
                self._lent.add(connection)
            try:
                yield connection
            finally:
                self._take_back(connection)

    def _take_back(self, connection: Connection) -> None:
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
