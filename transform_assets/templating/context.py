"""What a node's templates run in: a `SqlContext` with Jinja's names. One class serves parsing and running."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from transform_assets.core.errors import TaError
from transform_assets.graph.nodes import Macro, Node, Ref, Uses
from transform_assets.graph.project import Project
from transform_assets.graph.results import NodeResult, Slice
from transform_assets.sql.builtin import AnyBuiltin
from transform_assets.sql.context import ProjectRun, SqlContext
from transform_assets.sql.lease import Lease
from transform_assets.templating import standard
from transform_assets.templating.calls import MacroCalls
from transform_assets.templating.jinja import compiler
from transform_assets.templating.jinja.tracing import explain
from transform_assets.templating.macro_lookup import AnyMacro
from transform_assets.templating.namespace import MISSING, Namespace, PackageMacros
from transform_assets.templating.templates import Templates


@dataclass(slots=True)
class Parsed(Uses):
    """All that parsing one template found."""

    configs: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    volatile: bool = False  # it read the clock or the invocation, so it may not be cached

    def parents(self, project: Project, caller: str) -> list[Node]:
        named = [("ref", ref) for ref in self.refs] + [("source", Ref(".".join(names))) for names in self.sources]
        return [project.lookup.require(call, ref, caller) for call, ref in named]


class Context(SqlContext):
    """Used in a `with` block when running, which gives back the connection that it may have borrowed."""

    def __init__(self, templates: Templates, node: Node, run: ProjectRun | None = None, lease: Lease | None = None):
        super().__init__(templates.project, node, run, lease)
        self.templates = templates
        self.parsed = Parsed() if run is None else None
        self.names = Namespace(self._value_of, self._known_names)
        self.calls = MacroCalls(self, templates.macros, self.names, self.parsed.macros if self.parsed else None)
        self.outcome: NodeResult | None = None  # for a materialization to note its rows and batches
        self.slice: Slice | None = None  # the partitions that the run asks for
        self.extra_vars: Mapping[str, Any] = {}
        self.ephemerals: dict[str, Node] = {}  # the ephemeral models that `ref` has named so far

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._lease:
            self._lease.release()

    def derive(self, node: Node | None = None, *, window: Slice | None = None, **extra_vars: Any) -> Context:
        """A fresh context on the same connection: for another node, or for one batch or partition of this one."""
        derived = Context(self.templates, node or self.node, self.run, self._lease)
        derived.window, derived.extra_vars = window, extra_vars
        return derived

    def macro(self, name: str) -> Callable[..., Any]:
        found: Callable[..., Any] = self.names[name]
        return found

    def dispatch(self, name: str) -> Callable[..., Any]:
        return self.calls.bound(self.templates.macros.dispatch(name, "dbt", self.node.package))

    def overridden(self, *macros: AnyBuiltin) -> bool:
        return any(self.templates.macros.overridden(macro.name, self.node.package) for macro in macros)

    @property
    def model(self) -> dict[str, Any]:
        described: dict[str, Any] = self.names["model"]
        return described

    def render(self, text: str) -> str:
        keep = text is self.node.raw_code and not self.project.secrets.occur_in(text)
        return compiler.render(text, self.names, forgiving=self.run is None, keep=keep)

    def evaluate(self, expression: str) -> Any:
        return compiler.render_native(f"{{{{ {expression} }}}}", self.derive().names, forgiving=self.run is None)

    def use_sql(self, code: str) -> None:
        """Show macros the node's compiled code."""
        self.sql = code
        self.templates.note_compiled(self.node, code)
        self.names.update(compiled_code=code, sql=code if self.node.language == "sql" else None)
        if self.names.holds("model"):
            self.model.update(compiled_code=code, compiled_sql=code, compiled=True)

    def warn(self, text: Any, name: str = "JinjaLogWarning") -> None:
        if self.parsed is None:
            super().warn(text, name)
        else:
            self.parsed.warnings.append(str(text))

    def explain(self, error: Exception) -> TaError:
        """Any failure in this context as one error, with the node's file and line."""
        node, path_of = self.node, self.project.display_path

        def known() -> list[str]:
            packaged = (f"{package}.{name}" for package, macros in self.project.macros.items() for name in macros)
            return [*self.names, *packaged]

        explained = explain(error, path_of(node), node.raw_code, node.line, path_of=path_of, known_names=known)
        return explained.with_traceback(None)  # so that an outer context does not name the macro again

    def variable(self, name: str) -> Any:
        """What dbt itself provides under the name, even where a macro hides it."""
        if make := self.templates.variables.get(name):
            return make(self)
        return standard.jinja_global(name) if name in standard.JINJA_GLOBALS else standard.FUNCTIONS.get(name, MISSING)

    def variable_names(self) -> list[str]:
        return [*standard.FUNCTIONS, *self.templates.variables]

    def _value_of(self, name: str) -> Any:
        """Macros come first, so that a project can override even `ref`."""
        macros = self.templates.macros
        macro = macros.find(name, self.node.package)
        if macros.is_package(name) and not isinstance(macro, Macro):
            return PackageMacros(
                lambda member: self._callable(macros.in_package(name, member)), lambda: macros.names_in(name)
            )
        if macro:
            return self.calls.bound(macro)
        value, test = self.variable(name), self.node.test
        # While it parses a package's test, dbt finds that package's macros by their bare names too.
        if value is MISSING and self.parsed is not None and test and test.namespace:
            return self._callable(macros.in_package(test.namespace, name))
        return value

    def _callable(self, macro: AnyMacro | None) -> Any:
        return self.calls.bound(macro) if macro else MISSING

    def _known_names(self) -> list[str]:
        macros, project = self.templates.macros, self.project
        visible = [name for owner in (self.node.package, project.name, "dbt") for name in macros.names_in(owner)]
        return [*visible, "dbt", *filter(macros.is_package, project.macros), *self.variable_names()]
