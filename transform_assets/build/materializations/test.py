"""The `test` materialization, which counts a data test's failures and may store them."""

from contextlib import ExitStack

from transform_assets.build.materializations.replace import replace_relation
from transform_assets.sql.builtin import Builtin
from transform_assets.sql.data_tests import get_test_sql
from transform_assets.sql.queries import get_limit_subquery_sql
from transform_assets.sql.run_modes import should_store_failures
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation

DEFAULT_RULES = {"fail_calc": "count(*)", "warn_if": "!= 0", "error_if": "!= 0"}


def stores_failures(context: Context) -> bool:
    return context.config.get("store_failures_as") != "ephemeral" and bool(should_store_failures(context))


def is_built_in(context: Context) -> bool:
    """Whether the test runs by this materialization, and not by a project's own."""
    return isinstance(context.templates.macros.materialization(context.config.materialized or "test"), Builtin)


def test(context: Context) -> dict[str, list[Relation]]:
    sql = failing_rows_sql(context)
    stored = [failures_relation(context)] if stores_failures(context) else []
    for relation in stored:
        store_failures(context, sql, relation)
        sql = f"select * from {relation}"
    count_failures(context, sql)
    return {"relations": stored}


def failing_rows_sql(context: Context) -> str:
    """Also runs the test's header."""
    config = context.config
    header = config.get("sql_header") if context.project.flags.get("require_sql_header_in_test_configs") else None
    if header:
        context.execute(header, begin=False)
        context.use_header(None)  # or storing the failures would run it again
    return str(get_limit_subquery_sql(context, context.sql or "", config.get("limit")))


def failures_relation(context: Context) -> Relation:
    return context.this.incorporate(type=context.config.get("store_failures_as") or "table")


def store_failures(context: Context, sql: str, relation: Relation) -> None:
    with context.connection.transaction(), ExitStack() as undo:
        replace_relation(context, relation, sql, "sql", undo)


def count_failures(context: Context, sql: str) -> None:
    context.counted_sql = sql
    fail_calc, warn_if, error_if = (context.config.get(key) or default for key, default in DEFAULT_RULES.items())
    context.execute(get_test_sql(context, sql, fail_calc, warn_if, error_if, None), "main", fetch=True, begin=False)
