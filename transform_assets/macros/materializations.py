"""The built-in materializations as macros, and the steps from which projects write their own materialized view."""

from typing import Any

from transform_assets.macros.adapter import drop_relation_if_exists, load_cached_relation
from transform_assets.macros.statements import run_hooks
from transform_assets.sql.builtin import AnyBuiltin, macro
from transform_assets.sql.results import Response, StatementResult
from transform_assets.sql.schema import comments, ddl, grants, materialized_views, replacing
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation


def _materialization(name: str) -> AnyBuiltin:
    """Its code lies in build/materializations, above this package, and so arrives with the run."""

    def run(context: Context) -> Any:
        return context.run.materializations[name](context) if context.run else ""

    return macro(run, f"materialization_{name}_default")


MATERIALIZATIONS = {
    name: _materialization(name)
    for name in (
        *("table", "view", "incremental", "snapshot", "seed", "test", "clone"),
        *("materialized_view", "function", "table_function", "external"),
    )
}


@macro
def materialized_view_setup(
    context: Context, backup_relation: Relation, intermediate_relation: Relation, hooks: Any
) -> Any:
    for spare in (backup_relation, intermediate_relation):
        drop_relation_if_exists(context, load_cached_relation(context, spare))
    return run_hooks(context, hooks, False)


@macro
def materialized_view_get_build_sql(
    context: Context,
    existing_relation: Relation | None,
    target_relation: Relation,
    backup_relation: Relation,
    intermediate_relation: Relation,
) -> Any:
    if existing_relation is None:
        return ddl.get_create_materialized_view_as_sql(context, target_relation, context.sql or "")
    refresh = materialized_views.refresh_sql(context, existing_relation, target_relation)
    return refresh or replacing.get_replace_sql(context, existing_relation, target_relation, context.sql or "")


@macro
def materialized_view_execute_no_op(context: Context, target_relation: Relation) -> str:
    context.results["main"] = StatementResult(Response(f"skip {target_relation}", "skip"))
    return ""


@macro
def materialized_view_execute_build_sql(
    context: Context, build_sql: str, existing_relation: Relation | None, target_relation: Relation, post_hooks: Any
) -> str:
    run_hooks(context, context.names["pre_hooks"])
    context.execute(build_sql, "main")
    revoke = grants.should_revoke(context, existing_relation, True)
    grants.apply_grants(context, target_relation, context.config.get("grants"), revoke)
    comments.persist_docs(context, target_relation, context.names["model"])
    run_hooks(context, post_hooks)
    context.commit()
    return ""
