"""Tables, views, materialized views, clones, and DuckDB's external models."""

from typing import Any

from transform_assets.build.materializations.replace import temporary_table
from transform_assets.build.materializations.steps import building
from transform_assets.graph.nodes import Kind
from transform_assets.macros.external import ExternalFiles, write_to_file
from transform_assets.sql.results import Response, StatementResult
from transform_assets.sql.schema.materialized_views import refresh_sql
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation


def table(context: Context) -> dict[str, Any]:
    with building(context, Relation.Table) as build:
        count = build.replace_table(context.sql or "").rows_affected
    # A post-hook may have changed the rows.
    if context.outcome and count is not None and count >= 0 and not context.config.hooks("post-hook"):
        context.outcome.rows = count
    return build.relations


def view(context: Context) -> dict[str, Any]:
    with building(context, Relation.View) as build:
        build.replace_table(context.sql or "")
    return build.relations


def clone(context: Context) -> Any:
    """Neither warehouse copies tables for free, so a clone is a view on the other environment's relation."""
    origin = context.names["defer_relation"]
    key = context.warehouse.key
    reason = None
    if not origin or context.node.kind is Kind.FUNCTION:
        reason = "the state has no relation for it"
    elif key(origin) == key(context.this):
        reason = "it would be a clone of itself"
    elif context.connection.find(context.this) and not context.settings.full_refresh:
        reason = "it exists already"
    elif context.config.get("full_refresh") is False and context.connection.find(context.this):
        reason = "it exists already, and has full_refresh: false"
    if reason:
        context.log("info", f"{context.node.name} was not cloned: {reason}.")
        context.results["main"] = StatementResult(Response("No-op"))
        return {"relations": []}
    context.use_sql(f"select * from {origin.render()}")
    with building(context, Relation.View) as build:
        build.replace_table(context.sql or "", "sql")
    return build.relations


def materialized_view(context: Context) -> dict[str, Any]:
    with building(context, Relation.MaterializedView) as build:
        if refresh := refresh_sql(context, build.existing, build.target):
            context.execute(refresh, "main")
        else:
            build.replace_table(context.sql or "")
    return build.relations


def external(context: Context) -> dict[str, Any]:
    """A file, and a view that reads it."""
    context.require(context.warehouse.supports_external_files, "An external model", "Use a table or a view.")
    files = ExternalFiles(context)
    with building(context, Relation.View) as build, temporary_table(context, context.sql or "") as rows:
        columns = [column.name for column in context.connection.columns(rows)]
        [(count,)] = context.execute(f"select count(*) from {rows}", fetch=True).rows
        padded = count == 0 and files.needs_a_row
        if padded:
            context.execute(f"insert into {rows} default values")
        write_to_file(context, rows, files.location, files.write_options)
        build.replace_table(files.select(columns, empty=padded), "sql")
    if context.outcome:
        context.outcome.rows = count
    return build.relations
