"""User-defined functions, and DuckDB's table functions."""

from typing import Any

from transform_assets.build.materializations.steps import building
from transform_assets.core.errors import TemplateError
from transform_assets.templating.compiling import overloads
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation


def function(context: Context) -> dict[str, Any]:
    kind, language = context.config.get("type") or "scalar", context.node.language
    name = f"{kind}_function_{language}"
    try:
        creator = context.templates.macros.dispatch(name, "dbt", context.node.package)
    except TemplateError:
        raise TemplateError(
            f"{kind.capitalize()} functions in {language} are not supported on {context.project.target.type}.",
            hint=f"Write a scalar function in SQL, or define the macro default__{name}.",
        ) from None
    with building(context, Relation.Function) as build:
        together = context.warehouse.creates_overloads_together and not creator.name.startswith("default__")
        forms = [context] if together else [context, *overloads(context)]
        for form in forms:
            context.execute(form.calls.invoke(creator, build.target), "main")
        context.connection.remember(build.target, build.target)
    return build.relations


def table_function(context: Context) -> dict[str, Any]:
    context.require(context.warehouse.supports_table_functions, "A table_function", "Use a table or a view.")
    parameters = context.config.get("parameters") or ()
    listed = ", ".join(map(str, parameters)) if isinstance(parameters, list | tuple) else parameters
    with building(context, Relation.Function) as build:
        header = context.config.get("sql_header") or ""
        create = f"create or replace function {build.target.render()}({listed}) as table (\n{context.sql}\n)"
        context.execute(f"{header}\n{create}", "main")
    return build.relations
