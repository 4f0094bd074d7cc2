"""Queries that build nothing: showing rows, and measuring a source's freshness."""

from typing import Any

from transform_assets.sql.builtin import dispatched, macro
from transform_assets.sql.context import SqlContext
from transform_assets.sql.cross_database import current_timestamp


@dispatched
def get_limit_sql(context: SqlContext, sql: str, limit: int | None) -> str:
    return sql if limit is None else f"{sql}\nlimit {limit}"


@macro
def get_limit_subquery_sql(context: SqlContext, sql: str, limit: int | None) -> str:
    return get_limit_sql(context, sql, limit)


@macro
def get_show_sql(context: SqlContext, compiled_code: str, sql_header: str | None, limit: int | None) -> str:
    # In a subquery, the limit cannot collide with one that the query has itself.
    query = compiled_code if limit is None else f"select * from (\n{compiled_code}\n) as shown"
    return f"{sql_header or ''}\n{get_limit_subquery_sql(context, query, limit)}"


@dispatched
def collect_freshness(context: SqlContext, source: Any, loaded_at_field: str, filter: str | None) -> Any:
    where = f" where {filter}" if filter else ""
    return _freshness(context, "collect_freshness", f"select max({loaded_at_field}) from {source}{where}")


@dispatched
def collect_freshness_custom_sql(context: SqlContext, source: Any, loaded_at_query: str) -> Any:
    return _freshness(context, "collect_freshness_custom_sql", loaded_at_query)


def _freshness(context: SqlContext, name: str, query: str) -> Any:
    sql = f"select (\n{query}\n) as max_loaded_at, {current_timestamp(context)} as snapshotted_at"
    context.execute(sql, name, fetch=True, begin=False)
    return context.results[name]
