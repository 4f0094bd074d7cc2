"""A node's hold on a connection."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import Enum, auto
from functools import cached_property

from transform_assets.core.errors import TemplateError
from transform_assets.sql.drafts import Draft
from transform_assets.sql.review import Review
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
        self.review = Review()
        self.draft: Draft | None = None  # SQL that names its target is sent to its rows instead
        self._query_comment = query_comment
        self._stack = ExitStack()
        self._connection: Connection | None = None

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            if not self.warehouse.project.settings.introspect:
                raise TemplateError("This code queries the warehouse.", hint="Compile it without --no-introspect.")
            self._connection = self._stack.enter_context(self._borrowing(self._query_comment()))
        return self._connection

    @contextmanager
    def _borrowing(self, annotate: Callable[[str], str] | None) -> Iterator[Connection]:
        with self.warehouse.connection() as borrowed:
            borrowed.annotate, borrowed.maker = annotate, self.maker
            borrowed.begin_on_next_execute = (
                borrowed.driver_autobegins if self.begin is Begin.AS_DBT else self.begin is Begin.ALWAYS
            )
            yield borrowed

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
