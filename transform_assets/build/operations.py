"""Work that builds no node: calling a macro, and showing a query's rows."""

from collections.abc import Callable, Mapping
from typing import Any

from transform_assets.core.errors import ProjectError, TemplateError, did_you_mean
from transform_assets.graph.nodes import Kind, Macro, Node
from transform_assets.graph.project import Project
from transform_assets.graph.results import NodeResult
from transform_assets.sql.queries import get_show_sql
from transform_assets.sql.seeds import load_agate_table
from transform_assets.templating.compiling import compile_code
from transform_assets.templating.context import Context
from transform_assets.templating.templates import Templates
from transform_assets.warehouses.connection import QueryResult


def loose_node(project: Project, name: str, code: str = "", package: str | None = None) -> Node:
    """An operation that is in no file. It may refer to any node."""
    package = package or project.name
    return Node(
        unique_id=f"sql_operation.{package}.{name}",
        kind=Kind.OPERATION,
        name=name,
        package=package,
        project=project.name,
        fqn=[package, name],
        path=name,
        original_file_path=name,
        raw_code=code,
        database=project.target.database,
        schema=project.target.schema,
        alias=name,
    )


def macro_call(
    templates: Templates, full_name: str, arguments: Mapping[str, Any]
) -> tuple[Node, Callable[[Context, NodeResult], object]]:
    """A bare name is looked for in the project, then in its packages, then among the built-ins."""
    project, macros = templates.project, templates.macros
    package, _, name = full_name.rpartition(".")
    searched = [package] if package else [project.name, *project.macros, "dbt"]
    macro = next(filter(None, (macros.in_package(owner, name) for owner in searched)), None)
    if macro is None:
        known = (each for owner in searched for each in macros.names_in(owner))
        raise ProjectError(f"There is no macro '{full_name}'.", hint=did_you_mean(name, known))
    node = loose_node(project, name, package=macro.package if isinstance(macro, Macro) else None)
    node.unique_id = macro.unique_id
    if isinstance(macro, Macro):
        node.original_file_path = macro.original_file_path
    return node, lambda context, result: context.calls.invoke(macro, **arguments)


def show(context: Context, limit: int | None, shown: QueryResult) -> None:
    if context.node.kind is Kind.SEED:
        table = load_agate_table(context)
        shown.columns, shown.rows = table.column_names, [tuple(row) for row in table.rows[:limit]]
        return
    if context.node.language != "sql":
        raise TemplateError("A Python model has no query to show.", hint="Build it, and show `select * from` its ref.")
    sql = get_show_sql(context, compile_code(context), context.config.get("sql_header"), limit)
    if not context.connection.in_transaction:
        context.connection.run("begin")  # whatever the profile says, so that what the query writes is rolled back
    found = context.execute(sql, fetch=True)
    shown.columns, shown.rows = found.columns, found.rows
