"""The `materialized_view` materialization, and its steps as macros for a project's own version."""

from typing import Any

from transform_assets.build.materializations.steps import building
from transform_assets.core.errors import TemplateError
from transform_assets.sql.results import Response, StatementResult
from transform_assets.templating.context import Context
from transform_assets.templating.registry import macro
from transform_assets.warehouses.relation import Relation, literal, quote


@macro("materialization_materialized_view_default")
def materialized_view(context: Context) -> dict[str, Any]:
    with building(context, Relation.MaterializedView) as build:
        if refresh := _refresh_sql(context, build.existing, build.target):
            context.execute(refresh, "main")
        else:
            build.replace_table(context.sql or "")
    return build.relations


def _defined_as(context: Context, view: Relation, sql: str) -> bool:
    """Whether the materialized view has this query, so that refreshing it gives the model's rows."""
    probe = quote(context.warehouse.scratch_name(view.identifier))
    context.run_header()
    context.execute(f"create temporary view {probe} as (\n{sql}\n)")
    same = " = ".join(f"pg_get_viewdef({literal(name)}::regclass)" for name in (probe, view.render()))
    [(answer,)] = context.connection.run(f"select {same}", fetch=True).rows
    context.connection.run(f"drop view {probe}")
    return bool(answer)


def _refresh_sql(context: Context, old: Relation | None, target: Relation) -> str | None:
    """None where the view has to be made anew."""
    sql = context.sql or ""
    if not (old and old.is_materialized_view) or context.call("should_full_refresh"):
        return None
    if not _defined_as(context, target, sql):
        return None
    refresh: str = context.call("refresh_materialized_view", target)
    changes = context.call("get_materialized_view_configuration_changes", old, context.names["config"])
    policy = context.config.get("on_configuration_change") or "apply"
    if changes and policy == "apply":
        spares = (context.call("make_backup_relation", old, old.type), context.call("make_intermediate_relation", old))
        alter = context.call("get_alter_materialized_view_as_sql", target, changes, sql, old, *spares)
        return f"{alter}\n;\n{refresh}"
    if changes:
        fact = f"The indexes of {target.render()} differ from its config, and on_configuration_change is '{policy}'."
        if policy == "fail":
            raise TemplateError(fact, hint="Set it to 'apply', or run with --full-refresh.")
        context.warn(fact)
    return refresh


@macro("materialized_view_setup", "materialized_view_teardown")
def _tidy(context: Context, backup_relation: Relation, intermediate_relation: Relation, hooks: Any) -> Any:
    for spare in (backup_relation, intermediate_relation):
        context.call("drop_relation_if_exists", context.call("load_cached_relation", spare))
    return context.call("run_hooks", hooks, False)


@macro()
def materialized_view_get_build_sql(
    context: Context,
    existing_relation: Relation | None,
    target_relation: Relation,
    backup_relation: Relation,
    intermediate_relation: Relation,
) -> Any:
    if existing_relation is None:
        return context.call("get_create_materialized_view_as_sql", target_relation, context.sql)
    refresh = _refresh_sql(context, existing_relation, target_relation)
    return refresh or context.call("get_replace_sql", existing_relation, target_relation, context.sql)


@macro()
def materialized_view_execute_no_op(context: Context, target_relation: Relation) -> str:
    context.results["main"] = StatementResult(Response(f"skip {target_relation}", "skip"))
    return ""


@macro()
def materialized_view_execute_build_sql(
    context: Context, build_sql: str, existing_relation: Relation | None, target_relation: Relation, post_hooks: Any
) -> str:
    context.call("run_hooks", context.names["pre_hooks"])
    context.execute(build_sql, "main")
    revoke = context.call("should_revoke", existing_relation, True)
    context.call("apply_grants", target_relation, context.config.get("grants"), revoke)
    context.call("persist_docs", target_relation, context.names["model"])
    context.call("run_hooks", post_hooks)
    context.commit()
    return ""
