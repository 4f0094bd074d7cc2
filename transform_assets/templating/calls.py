"""Calling macros, in Jinja or in Python, as dbt calls them."""

from collections.abc import Callable
from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.graph.nodes import Macro
from transform_assets.sql.context import SqlContext
from transform_assets.templating import standard
from transform_assets.templating.jinja import compiler
from transform_assets.templating.macro_lookup import AnyMacro, MacroTable
from transform_assets.templating.namespace import Namespace

MAX_MACRO_DEPTH = 120


class MacroCalls:
    """Calls the macros of one context, and keeps each Jinja macro that it has made ready."""

    def __init__(self, context: SqlContext, macros: MacroTable, names: Namespace, called: list[str] | None):
        self._context = context
        self._macros = macros
        self._names = names
        self._called = called  # while parsing, it gets the macros that the node's own code calls
        self._instances: dict[Macro, Callable[..., Any]] = {}
        self._depth = 0

    def bound(self, macro: AnyMacro) -> Callable[..., Any]:
        """A closure, because the sandbox lets a template read the attributes of most other callables."""

        def call(*args: Any, **kwargs: Any) -> Any:
            return self.invoke(macro, *args, **kwargs)

        call.macro = {"name": macro.name, "unique_id": macro.unique_id}  # type: ignore[attr-defined]
        return call

    def invoke(self, macro: AnyMacro, /, *args: Any, **kwargs: Any) -> Any:
        if self._called is not None and self._depth == 0 and macro.unique_id not in self._called:
            self._called.append(macro.unique_id)
        if self._depth >= MAX_MACRO_DEPTH:
            raise TemplateError(
                f"Macros call each other more than {MAX_MACRO_DEPTH} deep.", hint="Give the recursion an end."
            )
        if not isinstance(macro, Macro) and macro.dispatches:
            signature, macro = macro.default, self._macros.dispatch(macro.name, "dbt", self._context.node.package)
            if isinstance(macro, Macro):
                args, kwargs = _by_position(signature, args, kwargs)
        self._depth += 1
        try:
            if not isinstance(macro, Macro):
                return macro.default(self._context, *args, **kwargs)
            if macro not in self._instances:
                keep = not self._context.project.secrets.occur_in(macro.sql)
                self._instances[macro] = compiler.instantiate(macro, self._names, keep=keep)
            return self._instances[macro](*args, **kwargs)
        except standard.Return as returned:
            return returned.value
        finally:
            self._depth -= 1


def _by_position(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """dbt hands an override every argument by position, defaults filled in, so its parameters may have any names."""
    import inspect

    bound = inspect.signature(function).bind(None, *args, **kwargs)
    bound.apply_defaults()
    return bound.args[1:], bound.kwargs
