"""A node's hold on a connection."""

from collections.abc import Callable
from contextlib import ExitStack
from enum import Enum, auto
from functools import cached_property

from transform_assets.core.errors import TemplateError
from transform_assets.warehouses.base import Warehouse
from transform_assets.warehouses.connection import Connection, StatementOrigin


class Begin(Enum):
    """When a node's first statement begins a transaction without being asked to."""

    NEVER = auto()
    AS_DBT = auto()  # where dbt's driver does
    ALWAYS = auto()


class Lease:
    """Borrows the connection at the first statement, so that a node that sends none needs none."""

    def __init__(self, warehouse: Warehouse, query_comment: Callable[[], Callable[[str], str] | None]):
        self.warehouse = warehouse
        self.begin = Begin.NEVER
        self.maker: StatementOrigin | None = None
        self._query_comment = query_comment
        self._stack = ExitStack()
        self._connection: Connection | None = None

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            if not self.warehouse.project.settings.introspect:
                raise TemplateError("This code queries the warehouse.", hint="Compile it without --no-introspect.")
            annotate = self._query_comment()
            self._connection = borrowed = self._stack.enter_context(self.warehouse.connection())
            borrowed.annotate, borrowed.maker = annotate, self.maker
            borrowed.begin_on_next_execute = (
                borrowed.driver_autobegins if self.begin is Begin.AS_DBT else self.begin is Begin.ALWAYS
            )
        return self._connection

    @cached_property
    def time_zone(self) -> str:
        return self.connection.time_zone() if self.warehouse.project.settings.introspect else "UTC"

    def commit(self) -> None:
        if self._connection:
            self._connection.commit()

    def release(self) -> None:
        """Give back the connection, which ends its settings and temporary tables. A later statement borrows anew."""
        self._connection = None
        self._stack.close()
