"""Whether a materialized view can be refreshed, and with which statements."""

from transform_assets.core.errors import TemplateError
from transform_assets.sql.context import SqlContext
from transform_assets.sql.run_modes import should_full_refresh
from transform_assets.sql.schema import ddl, indexes
from transform_assets.sql.schema.relations import make_backup_relation, make_intermediate_relation
from transform_assets.warehouses.relation import Relation


def refresh_sql(context: SqlContext, old: Relation | None, target: Relation) -> str | None:
    """None where the view has to be made anew."""
    sql = context.sql or ""
    if not (old and old.is_materialized_view) or should_full_refresh(context):
        return None
    if not _defined_as(context, target, sql):
        return None
    refresh: str = ddl.refresh_materialized_view(context, target)
    changes = indexes.get_materialized_view_configuration_changes(context, old, context.evaluate("config"))
    policy = context.config.get("on_configuration_change") or "apply"
    if changes and policy == "apply":
        spares = (make_backup_relation(context, old, old.type), make_intermediate_relation(context, old))
        alter = indexes.get_alter_materialized_view_as_sql(context, target, changes, sql, old, *spares)
        return f"{alter}\n;\n{refresh}"
    if changes:
        fact = f"The indexes of {target.render()} differ from its config, and on_configuration_change is '{policy}'."
        if policy == "fail":
            raise TemplateError(fact, hint="Set it to 'apply', or run with --full-refresh.")
        context.warn(fact)
    return refresh


def _defined_as(context: SqlContext, view: Relation, sql: str) -> bool:
    """Whether the materialized view has this query, so that refreshing it gives the model's rows."""
    probe = Relation(identifier=context.warehouse.scratch_name(view.identifier))
    context.run_header()
    context.execute(f"create temporary view {probe} as (\n{sql}\n)")
    answer = context.connection.have_same_query(view, probe)
    context.connection.run(f"drop view {probe}")
    return answer
