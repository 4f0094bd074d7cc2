"""The `test` materialization, which counts a data test's failures and may store them."""

from contextlib import ExitStack

from transform_assets.build.materializations.replace import replace_relation
from transform_assets.sql.data_tests import get_test_sql
from transform_assets.sql.queries import get_limit_subquery_sql
from transform_assets.sql.run_modes import should_store_failures
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation

DEFAULT_RULES = {"fail_calc": "count(*)", "warn_if": "!= 0", "error_if": "!= 0"}


def stores_failures(context: Context) -> bool:
    return context.config.get("store_failures_as") != "ephemeral" and bool(should_store_failures(context))


def test(context: Context) -> dict[str, list[Relation]]:
    config = context.config
    header = config.get("sql_header") if context.project.flags.get("require_sql_header_in_test_configs") else None
    if header:
        context.execute(header, begin=False)
        context.use_header(None)  # or storing the failures would run it again
    sql = get_limit_subquery_sql(context, context.sql or "", config.get("limit"))
    stored = []
    if stores_failures(context):
        stored.append(context.this.incorporate(type=config.get("store_failures_as") or "table"))
        with context.connection.transaction(), ExitStack() as undo:
            replace_relation(context, stored[0], sql, "sql", undo)
        sql = f"select * from {stored[0]}"
    fail_calc, warn_if, error_if = (config.get(key) or default for key, default in DEFAULT_RULES.items())
    context.execute(get_test_sql(context, sql, fail_calc, warn_if, error_if, None), "main", fetch=True, begin=False)
    return {"relations": stored}
