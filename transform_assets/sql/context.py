"""What a statement runs in: one node, its config and its connection."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.graph.config import Config
from transform_assets.graph.nodes import Node
from transform_assets.graph.partitions import DynamicKeys
from transform_assets.graph.project import Project
from transform_assets.graph.results import Level, Listener, Slice
from transform_assets.sql import sqltext
from transform_assets.sql.builtin import AnyBuiltin
from transform_assets.sql.drafts import Draft
from transform_assets.sql.lease import Lease
from transform_assets.sql.results import Response, StatementResult
from transform_assets.sql.stand_ins import StandIns
from transform_assets.warehouses import warehouse_class
from transform_assets.warehouses.base import Warehouse
from transform_assets.warehouses.connection import Connection, QueryResult
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.slice_filter import slice_filter


@dataclass(kw_only=True)
class ProjectRun:
    """What all nodes of one project share in one run."""

    listener: Listener
    materializations: Mapping[str, Callable[[Any], Any]]  # the built-in ones, by name
    selected: Collection[str] = ()
    deferred: Mapping[str, Relation] = field(default_factory=dict)  # where the state's run built each node
    ephemerals: dict[str, dict[str, str]] = field(default_factory=dict)  # each one's CTEs, its own last
    dynamic_keys: DynamicKeys = field(default_factory=DynamicKeys)

    def fills(self, node: Node) -> bool:
        """Whether the node's build is replacing the rows of a trial run."""
        return False


class SqlContext(ABC):
    """While parsing it has neither `run` nor `lease`. `templating.Context` supplies what needs Jinja."""

    def __init__(self, project: Project, node: Node, run: ProjectRun | None, lease: Lease | None):
        self.project = project
        self.settings = project.settings
        self.warehouse_class = warehouse_class(project.target.type)
        self.dialect = self.warehouse_class.dialect
        self.node = node
        self.config = node.config
        self.run = run
        self._lease = lease
        self.sql: str | None = None  # the node's code, once it is compiled
        self.counted_sql: str | None = None  # the query whose rows a data test has counted
        self.results: dict[str, StatementResult | None] = {}  # of the statements that have a name
        self.window: Slice | None = None  # parents with an event_time show only its rows
        self.incremental: bool | None = None  # decides is_incremental(), where a materialization knows better
        self.must_merge = False  # a batch may not delete a row in order to insert it again
        self.draft: Relation | None = None  # SQL that names the node's table is sent to this one instead
        self.stand_ins: StandIns | None = None  # a unit test's fixtures
        self.subqueries: dict[str, str] = {}  # filtered parents, each with the alias that it may need

    @abstractmethod
    def macro(self, name: str) -> Callable[..., Any]:
        """What a bare name means in the node's Jinja. Python calls a built-in macro through its `Builtin`."""

    @abstractmethod
    def dispatch(self, name: str) -> Callable[..., Any]:
        """Whichever of `<warehouse>__name` and `default__name` wins."""

    @abstractmethod
    def overridden(self, *macros: AnyBuiltin) -> bool:
        """Whether the project or a package has its own version of one of these."""

    @abstractmethod
    def render(self, text: str) -> str: ...

    @abstractmethod
    def evaluate(self, expression: str) -> Any:
        """The value of a Jinja expression, such as `ref('orders')`."""

    @property
    @abstractmethod
    def model(self) -> dict[str, Any]:
        """The node as the dictionary that macros are handed."""

    @cached_property
    def this(self) -> Relation:
        return self.warehouse_class.relation_of(self.node)

    @property
    def selected(self) -> Collection[str]:
        return self.run.selected if self.run else ()

    @property
    def lease(self) -> Lease:
        if self._lease is None:
            raise TemplateError(
                "The warehouse cannot be reached while parsing.", hint="Guard it with {% if execute %}."
            )
        return self._lease

    @property
    def warehouse(self) -> Warehouse:
        return self.lease.warehouse

    @property
    def connection(self) -> Connection:
        return self.lease.connection

    def execute(self, sql: str, name: str | None = None, *, fetch: bool = False, begin: bool = True) -> QueryResult:
        """Run SQL as dbt's `statement` does: inside a transaction unless told otherwise, its result kept by name."""
        if sqltext.is_blank(sql):
            result = QueryResult()
        else:
            if begin:
                self.connection.begin()
            result = self.connection.execute(self.runnable(sql), fetch=fetch)
        if name is not None:
            self.results[name] = StatementResult(Response.of(result), result)
        return result

    def runnable(self, sql: str) -> str:
        """The SQL with the fixtures that it reads, and with an alias for each filtered parent."""
        if self.draft:
            sql = Draft(self.warehouse, self.warehouse_class.relation_of(self.node), self.draft).renamed(sql)
        if self._lease and self._lease.draft:
            sql = self._lease.draft.redirected(sql)
        return sqltext.with_aliases(self.stand_ins.with_ctes(sql) if self.stand_ins else sql, self.subqueries)

    def require(self, supported: bool, what: str, hint: str) -> None:
        """Refuse by name what the warehouse does not state among its `Capabilities`."""
        if not supported:
            raise TemplateError(f"{what} is not supported on {self.project.target.type}.", hint=hint)

    def commit(self) -> None:
        if self._lease:
            self._lease.commit()

    def within(self, column: str, part: Slice) -> str:
        """The condition that picks a slice's time."""
        return slice_filter(column, part, lambda: self.lease.time_zone)

    def use_header(self, header: str | None) -> None:
        """The `sql_header` of the statements to come. The node's config keeps what parsing made of it."""
        self.config = Config(self.config | {"sql_header": header})

    def run_header(self) -> None:
        """Run the `sql_header` now, and not again with a later statement."""
        if header := self.config.get("sql_header"):
            self.execute(header)
            self.use_header(None)

    def log(self, level: Level, text: Any) -> None:
        if self.run:
            self.run.listener.message(level, self.project.secrets.mask(str(text)))

    def warn(self, text: Any, name: str = "JinjaLogWarning") -> None:
        """A warning under dbt's name for it, which --warn-error and its options may raise or silence."""
        level = self.settings.warning_level(name)
        if level == "error":
            raise TemplateError(str(text), hint="This warning is an error because of --warn-error.")
        if level == "warn":
            self.log("warning", text)
