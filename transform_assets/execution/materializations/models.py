"""Tables, views, materialized views and clones."""

from typing import Any

from transform_assets.execution.materializations.steps import Build, building
from transform_assets.graph.errors import TemplateError
from transform_assets.graph.nodes import Kind
from transform_assets.templating.context import Context
from transform_assets.templating.registry import macro
from transform_assets.templating.results import Response, StatementResult
from transform_assets.warehouse.relation import Relation, literal, quote


@macro("materialization_table_default")
def table(context: Context) -> dict[str, Any]:
    with building(context, Relation.Table) as build:
        count = build.replace_table(context.sql or "").rows_affected
    # A post-hook may have changed the rows.
    if context.outcome and count is not None and count >= 0 and not context.config.hooks("post-hook"):
        context.outcome.rows = count
    return build.relations


@macro("materialization_view_default", "create_or_replace_view")
def view(context: Context) -> dict[str, Any]:
    with building(context, Relation.View) as build:
        build.replace_table(context.sql or "")
    return build.relations


@macro("materialization_materialized_view_default")
def materialized_view(context: Context) -> dict[str, Any]:
    sql = context.sql or ""
    with building(context, Relation.MaterializedView) as build:
        old = build.existing
        if old and old.is_materialized_view and not context.call("should_full_refresh") and _defined_as(build, sql):
            _refresh(build, old, sql)
        else:
            build.replace_table(sql)
    return build.relations


def _defined_as(build: Build, sql: str) -> bool:
    """Whether the materialized view has this query, so that refreshing it gives the model's rows."""
    context = build.context
    probe = quote(context.warehouse.scratch_name(build.target.identifier))
    context.execute(f"{context.config.get('sql_header') or ''}\ncreate temporary view {probe} as (\n{sql}\n)")
    same = " = ".join(f"pg_get_viewdef({literal(name)}::regclass)" for name in (probe, build.target.render()))
    [(answer,)] = context.connection.run(f"select {same}", fetch=True).rows
    context.connection.run(f"drop view {probe}")
    return bool(answer)


def _refresh(build: Build, old: Relation, sql: str) -> None:
    context, target = build.context, build.target
    changes = context.call("get_materialized_view_configuration_changes", old, context.names["config"])
    policy = context.config.get("on_configuration_change") or "apply"
    if changes and policy == "apply":
        spares = (context.call("make_backup_relation", old, old.type), context.call("make_intermediate_relation", old))
        context.execute(context.call("get_alter_materialized_view_as_sql", target, changes, sql, old, *spares))
    elif changes:
        fact = f"The indexes of {target.render()} differ from its config, and on_configuration_change is '{policy}'."
        if policy == "fail":
            raise TemplateError(fact, hint="Set it to 'apply', or run with --full-refresh.")
        context.warn(fact)
    context.execute(context.call("refresh_materialized_view", target), "main")


@macro("materialization_clone_default")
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
