"""What a node's templates run in. One class serves parsing and running: while parsing there is no `Run`."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache, cached_property
from typing import Any, Self

from transform_assets.core.errors import TaError, TemplateError
from transform_assets.graph.config import Config
from transform_assets.graph.nodes import Macro, Node, Ref
from transform_assets.graph.project import Project
from transform_assets.graph.results import Level, Listener, NodeResult, Slice
from transform_assets.graph.settings import Settings
from transform_assets.sql import sqltext
from transform_assets.sql.results import Response, StatementResult
from transform_assets.sql.stand_ins import StandIns
from transform_assets.templating import headers, standard
from transform_assets.templating.generic_tests import render_test
from transform_assets.templating.jinja import compiler
from transform_assets.templating.jinja.tracing import explain
from transform_assets.templating.macro_lookup import AnyMacro, MacroTable
from transform_assets.templating.variables.records import CommentedNode, node_record
from transform_assets.templating.variables.references import References
from transform_assets.templating.variables.table import Names
from transform_assets.warehouses import warehouse_class
from transform_assets.warehouses.base import Warehouse
from transform_assets.warehouses.connection import Connection, QueryResult
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.slice_filter import slice_filter

MAX_MACRO_DEPTH = 120


class Begin(Enum):
    """When a context's first statement begins a transaction without being asked to."""

    NEVER = auto()
    AS_DBT = auto()  # where dbt's driver does
    ALWAYS = auto()


class Templates:
    """What all contexts of a project share. `describe_*` give dbt's dictionaries for `model` and `graph`."""

    def __init__(
        self,
        project: Project,
        describe_node: Callable[[Node, Project], dict[str, Any]],
        describe_graph: Callable[[Project], dict[str, Any]],
    ):
        self.project = project
        self.macros = MacroTable(project)
        self.warehouse_class: type[Warehouse] = warehouse_class(project.target.type)
        self.target: dict[str, Any] = standard.target_of(project.target)
        self.vars_for = cache(project.vars_for)
        self._describe_node = describe_node
        self._describe_graph = describe_graph
        self._compiled: dict[str, str] = {}

    def node_dict(self, node: Node) -> dict[str, Any]:
        return self._describe_node(node, self.project)

    @cached_property
    def graph(self) -> dict[str, Any]:
        """One dictionary for the whole run, because packages keep state in it."""
        graph = self._describe_graph(self.project)
        for unique_id, code in list(self._compiled.items()):
            _show_compiled(graph, unique_id, code)
        return graph

    def note_compiled(self, node: Node, code: str) -> None:
        """`graph` shows the SQL of the nodes that this run has compiled so far."""
        self._compiled[node.unique_id] = code
        if "graph" in vars(self):
            _show_compiled(self.graph, node.unique_id, code)


def _show_compiled(graph: dict[str, Any], unique_id: str, code: str) -> None:
    graph["nodes"].get(unique_id, {}).update(compiled=True, compiled_code=code)


@dataclass(kw_only=True)
class Run:
    """What all contexts of one project in one run share."""

    warehouse: Warehouse
    listener: Listener
    selected: Collection[str] = ()
    deferred: Mapping[str, Relation] = field(default_factory=dict)  # where the state's run built each node
    ephemerals: dict[str, dict[str, str]] = field(default_factory=dict)  # each one's CTEs, its own last


@dataclass(slots=True)
class Parsed:
    """What a node's code asked for while it was parsed."""

    configs: list[dict[str, Any]] = field(default_factory=list)
    refs: list[Ref] = field(default_factory=list)
    sources: list[tuple[str, str]] = field(default_factory=list)
    functions: list[Ref] = field(default_factory=list)
    metrics: list[Ref] = field(default_factory=list)
    macros: list[str] = field(default_factory=list)
    vars_read: dict[str, Any] = field(default_factory=dict)
    env_read: dict[str, str | None] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    volatile: bool = False  # it read the clock or the invocation, so it may not be cached

    def parents(self, project: Project, caller: str) -> list[Node]:
        named = [("ref", ref) for ref in self.refs] + [("source", Ref(".".join(names))) for names in self.sources]
        return [project.lookup.require(call, ref, caller) for call, ref in named]


class Context:
    """Used in a `with` block when running, which gives back the connection that it may have borrowed."""

    def __init__(self, templates: Templates, node: Node, run: Run | None = None, *, parent: Context | None = None):
        self.templates: Templates = templates
        self.project: Project = templates.project
        self.settings: Settings = templates.project.settings
        self.node: Node = node
        self.config = node.config
        self.run: Run | None = run
        self.parsed = Parsed() if run is None else None
        self.names: Names = Names(self)
        self.sql: str | None = None  # the compiled code, once `compile` has run
        self.results: dict[str, StatementResult | None] = {}
        self.outcome: NodeResult | None = None  # for a materialization to note its rows and batches
        self.slice: Slice | None = None  # the partitions that the run asks for
        self.window: Slice | None = None  # parents with an event_time show only its rows
        self.incremental: bool | None = None  # decides is_incremental(), where a materialization knows better
        self.begin = Begin.NEVER
        self.extra_vars: Mapping[str, Any] = {}
        self.stand_ins: StandIns | None = None  # a unit test's fixtures
        self.ephemerals: dict[str, Node] = {}
        self.subqueries: dict[str, str] = {}  # filtered parents, each with the alias that it may need
        self._owner: Context = parent._owner if parent else self
        self._lease: tuple[ExitStack, Connection] | None = None
        self._instances: dict[Macro, Callable[..., Any]] = {}
        self._zone: str | None = None
        self._depth = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        """Give back the connection, which ends its settings and temporary tables. A later statement borrows anew."""
        if self._lease:
            stack, self._lease = self._lease[0], None
            stack.close()

    def derive(self, node: Node | None = None, *, window: Slice | None = None, **extra_vars: Any) -> Context:
        """A fresh context on the same connection: for another node, or for one batch or partition of this one."""
        derived = Context(self.templates, node or self.node, self.run, parent=self)
        derived.window, derived.extra_vars = window, extra_vars
        return derived

    @cached_property
    def this(self) -> Relation:
        return self.templates.warehouse_class.relation_of(self.node)

    @cached_property
    def references(self) -> References:
        return References(self)

    @property
    def warehouse(self) -> Warehouse:
        if self.run is None:
            raise TemplateError(
                "The warehouse cannot be reached while parsing.", hint="Guard it with {% if execute %}."
            )
        return self.run.warehouse

    @property
    def connection(self) -> Connection:
        owner = self._owner
        if owner._lease is None:
            if not self.settings.introspect:
                raise TemplateError("This code queries the warehouse.", hint="Compile it without --no-introspect.")
            stack = ExitStack()
            annotate = owner._query_comment()
            connection = stack.enter_context(self.warehouse.connection())
            connection.annotate = annotate
            connection.begins_next = owner.begin is Begin.ALWAYS or (
                owner.begin is Begin.AS_DBT and connection.begins_unasked
            )
            owner._lease = stack, connection
        return owner._lease[1]

    def time_zone(self) -> str:
        owner = self._owner
        if owner._zone is None:
            owner._zone = self.connection.time_zone() if self.settings.introspect else "UTC"
        return owner._zone

    def within(self, column: str, part: Slice) -> str:
        """The condition that picks a slice."""
        return slice_filter(column, part, self.time_zone)

    def commit(self) -> None:
        if self._owner._lease:
            self.connection.commit()

    def _query_comment(self) -> Callable[[str], str] | None:
        setting = self.project.query_comment
        if not setting or not setting.get("comment"):
            return None
        scope = Context(self.templates, self.node)
        scope.names.update(
            node=CommentedNode(node_record(self.templates, self.node)), connection_name=self.node.unique_id
        )
        try:
            text = scope.render(setting["comment"]).strip()
        except standard.Return as returned:
            text = str(returned.value).strip()
        # Comments nest on both warehouses, so neither edge may stand in the text.
        comment = f"/* {text.replace('*/', '* /').replace('/*', '/ *')} */"
        if not text:
            return None
        return (lambda sql: f"{sql}\n{comment}") if setting.get("append") else (lambda sql: f"{comment}\n{sql}")

    def render(self, text: str) -> str:
        keep = text is self.node.raw_code and not self.project.secrets.occur_in(text)
        return compiler.render(text, self.names, forgiving=self.run is None, keep=keep)

    def render_code(self) -> str:
        return render_test(self, self.node.test) if self.node.test else self.render(self.node.raw_code)

    def compile(self) -> str:
        """The node's SQL with its ephemeral parents inlined. Also sets `sql` and `compiled_code` for macros."""
        self.config = self.node.config
        if self.node.sets_header:
            self.use_header("")  # this run may take another branch than parsing did
        code = self.render_code()
        if header := self.config.get("sql_header"):
            self.use_header(headers.for_run(self, str(header)))
        code = self.inlined(code) if self.node.language == "sql" else code
        self.use_sql(code)
        return code

    def inlined(self, query: str) -> str:
        return sqltext.with_ctes(self._tidy(query), self.ctes())

    def use_header(self, header: str | None) -> None:
        """The `sql_header` of the statements to come. The node's config keeps what parsing made of it."""
        self.config = Config(self.config | {"sql_header": header})

    def run_header(self) -> None:
        """Run the `sql_header` now, and not again with a later statement."""
        if header := self.config.get("sql_header"):
            self.execute(header)
            self.use_header(None)

    def use_sql(self, code: str) -> None:
        self.sql = code
        self.templates.note_compiled(self.node, code)
        self.names.update(compiled_code=code, sql=code if self.node.language == "sql" else None)
        if self.names.holds("model"):
            self.names["model"].update(compiled_code=code, compiled_sql=code, compiled=True)

    def _tidy(self, code: str) -> str:
        return sqltext.with_aliases(sqltext.without_terminator(code), self.subqueries)

    def ctes(self) -> dict[str, str]:
        """The ephemeral models that were referred to, by CTE name, each after those that it reads."""
        ctes: dict[str, str] = {}
        for unique_id, node in self.ephemerals.items():
            compiled = self.run.ephemerals if self.run else {}
            if unique_id not in compiled:
                inner = self.derive(node)
                try:
                    body = inner._tidy(inner.render_code())
                except Exception as error:
                    raise inner.explain(error) from None
                compiled[unique_id] = inner.ctes() | {Relation.cte(self.project.cte_name(node)).render(): body}
            ctes |= compiled[unique_id]
        return ctes

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a macro by its bare name, so that a project's own version wins."""
        return self.names[name](*args, **kwargs)

    def overridden(self, *names: str) -> bool:
        return any(self.templates.macros.overridden(name, self.node.package) for name in names)

    def invoke(self, macro: AnyMacro, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.parsed is not None and self._depth == 0 and macro.unique_id not in self.parsed.macros:
            self.parsed.macros.append(macro.unique_id)
        if self._depth >= MAX_MACRO_DEPTH:
            raise TemplateError(
                f"Macros call each other more than {MAX_MACRO_DEPTH} deep.", hint="Give the recursion an end."
            )
        if not isinstance(macro, Macro) and macro.dispatches:
            signature, macro = macro.function, self.templates.macros.dispatch(macro.name, "dbt", self.node.package)
            if isinstance(macro, Macro):
                args, kwargs = _by_position(signature, args, kwargs)
        self._depth += 1
        try:
            if not isinstance(macro, Macro):
                return macro.function(self, *args, **kwargs)
            if macro not in self._instances:
                keep = not self.project.secrets.occur_in(macro.sql)
                self._instances[macro] = compiler.instantiate(macro, self.names, keep=keep)
            return self._instances[macro](*args, **kwargs)
        except standard.Return as returned:
            return returned.value
        finally:
            self._depth -= 1

    def execute(self, sql: str, name: str | None = None, *, fetch: bool = False, begin: bool = True) -> QueryResult:
        """Run SQL as dbt's `statement` does: inside a transaction unless told otherwise, its result kept by name."""
        if sqltext.is_blank(sql):
            result = QueryResult()
        else:
            if self.stand_ins:
                sql = self.stand_ins.under(sql)
            if begin:
                self.connection.begin()
            result = self.connection.execute(sqltext.with_aliases(sql, self.subqueries), fetch=fetch)
        if name is not None:
            self.results[name] = StatementResult(Response.of(result), result)
        return result

    def log(self, level: Level, text: Any) -> None:
        if self.run:
            self.run.listener.message(level, self.project.secrets.mask(str(text)))

    def warn(self, text: Any, name: str = "JinjaLogWarning") -> None:
        """A warning under dbt's name for it, which --warn-error and its options may raise or silence."""
        level = self.settings.warning_level(name)
        if self.parsed is not None:
            self.parsed.warnings.append(str(text))
        elif level == "error":
            raise TemplateError(str(text), hint="This warning is an error because of --warn-error.")
        elif level == "warn":
            self.log("warning", text)

    def explain(self, error: Exception) -> TaError:
        """Any failure in this context as one error, with the node's file and line."""
        node, path_of = self.node, self.project.display_path

        def known() -> list[str]:
            packaged = (f"{package}.{name}" for package, macros in self.project.macros.items() for name in macros)
            return [*self.names, *packaged]

        explained = explain(error, path_of(node), node.raw_code, node.line, path_of=path_of, known_names=known)
        return explained.with_traceback(None)  # so that an outer context does not name the macro again


def _by_position(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """dbt hands an override every argument by position, defaults filled in, so its parameters may have any names."""
    import inspect

    bound = inspect.signature(function).bind(None, *args, **kwargs)
    bound.apply_defaults()
    return bound.args[1:], bound.kwargs
