"""A generic test's SQL: its arguments are rendered, then its macro is called."""

import inspect
import re
from functools import cache
from typing import Any

from transform_assets.core.errors import TemplateError, did_you_mean
from transform_assets.graph.nodes import GenericTest
from transform_assets.sql.builtin import AnyBuiltin, Builtin
from transform_assets.templating.context import Context
from transform_assets.templating.jinja.compiler import render_native
from transform_assets.templating.macro_lookup import AnyMacro
from transform_assets.templating.templates import Templates

_BARE_CALL = re.compile(r"\s*(env_var|ref|var|source|doc)\s*\(.+\)\s*")


def rendered_arguments(context: Context, test: GenericTest) -> dict[str, Any]:
    def rendered(value: Any) -> Any:
        if isinstance(value, str):
            text = f"{{{{ {value} }}}}" if _BARE_CALL.fullmatch(value) else value.removesuffix("\n")
            return render_native(text, context.names, forgiving=context.run is None)
        if isinstance(value, list):
            return [rendered(item) for item in value]
        return {key: rendered(item) for key, item in value.items()} if isinstance(value, dict) else value

    return {key: value if key == "column_name" else rendered(value) for key, value in test.kwargs.items()}


def macro_of(templates: Templates, test: GenericTest, package: str) -> AnyMacro | None:
    macros, name = templates.macros, f"test_{test.name}"
    return macros.in_package(test.namespace, name) if test.namespace else macros.find(name, package)


def no_such_test(templates: Templates, test: GenericTest, package: str) -> TemplateError:
    packages = [test.namespace] if test.namespace else [package, templates.project.name, "dbt"]
    known = (each[5:] for owner in packages for each in templates.macros.names_in(owner) if each.startswith("test_"))
    return TemplateError(
        f"There is no generic test '{'.'.join(filter(None, (test.namespace, test.name)))}'.",
        hint=did_you_mean(test.name, known) or "Define it, or install its package with `ta deps`.",
    )


def render_test(context: Context, test: GenericTest) -> str:
    macro = macro_of(context.templates, test, context.node.package)
    if macro is None:
        raise no_such_test(context.templates, test, context.node.package)
    if context.parsed is not None:  # listed before the macros of its arguments
        context.parsed.macros.append(macro.unique_id)
    arguments = rendered_arguments(context, test)
    required = _required(macro) if isinstance(macro, Builtin) else []  # in Jinja, any argument may be left out
    if missing := [name for name in required if name not in arguments]:
        if context.parsed is not None:  # As in dbt, only the test itself fails, when it is run.
            return ""
        raise TemplateError(
            f"The test `{test.name}` needs {' and '.join(f'`{name}`' for name in missing)}.",
            hint="Add what is missing under its `arguments`.",
        )
    return str(context.calls.invoke(macro, **arguments))


@cache
def _required(macro: AnyBuiltin) -> list[str]:
    _context, *parameters = inspect.signature(macro.default).parameters.values()
    return [parameter.name for parameter in parameters if parameter.default is parameter.empty]
