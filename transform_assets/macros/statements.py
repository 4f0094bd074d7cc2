"""Running SQL and hooks, and the questions that models ask about the run."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.graph.nodes import BUILDABLE
from transform_assets.sql.results import Response, StatementResult
from transform_assets.templating.context import Context
from transform_assets.templating.registry import dispatched, macro


@macro()
def statement(
    context: Context,
    name: str | None = None,
    fetch_result: bool = False,
    auto_begin: bool = True,
    language: str = "sql",
    *,
    caller: Callable[[], str],
) -> str:
    if context.run is None:
        return ""
    if language == "sql":
        context.execute(caller(), name, fetch=fetch_result, begin=auto_begin)
    elif language == "python":
        response = context.call("submit_python_job", context.names["model"], caller())
        if name is not None:
            context.results[name] = StatementResult(response)
    else:
        raise TemplateError(f"A statement is in sql or python, not in {language}.")
    return ""


@macro()
def noop_statement(
    context: Context,
    name: str | None = None,
    message: Any = None,
    code: Any = None,
    rows_affected: Any = None,
    res: Any = None,
    *,
    caller: Callable[[], str],
) -> str:
    caller()
    if name is not None:
        context.results[name] = StatementResult(Response(message, code, rows_affected), table=res)
    return ""


@macro()
def run_query(context: Context, sql: Any) -> Any:
    if context.run is None:
        from jinja2 import Undefined

        # As in dbt, it can be looped over and counted, but not looked into.
        return Undefined("run_query() gives no result while parsing, so read it under {% if execute %}")
    context.call("statement", "run_query_statement", fetch_result=True, auto_begin=False, caller=lambda: str(sql))
    return context.call("load_result", "run_query_statement").table


@macro()
def run_hooks(context: Context, hooks: Iterable[Mapping[str, Any]], inside_transaction: bool = True) -> str:
    due = [hook for hook in hooks if hook.get("transaction", True) == inside_transaction and context.run]
    if not due:
        return ""
    with context.connection.owning(context.this) if context.node.kind in BUILDABLE else nullcontext():
        for hook in due:
            if not inside_transaction:
                context.connection.commit()
            context.execute(context.render(hook["sql"]), begin=inside_transaction)
    return ""


@macro()
def make_hook_config(context: Context, sql: str, inside_transaction: bool) -> str:
    return json.dumps({"sql": str(sql), "transaction": inside_transaction})


@macro("before_begin", "after_commit")
def outside_transaction(context: Context, sql: str) -> str:
    return make_hook_config(context, sql, False)


@macro()
def in_transaction(context: Context, sql: str) -> str:
    return make_hook_config(context, sql, True)


@macro()
def set_sql_header(context: Context, config: Any, *, caller: Callable[[], str]) -> Any:
    return config.set("sql_header", caller())


@macro()
def should_full_refresh(context: Context) -> bool:
    if context.incremental:  # only the first batch of a full refresh replaces the table
        return False
    configured = context.config.get("full_refresh")
    return context.run is not None and bool(context.settings.full_refresh if configured is None else configured)


@macro()
def should_store_failures(context: Context) -> bool:
    configured = context.config.get("store_failures")
    return context.run is not None and bool(context.settings.store_failures if configured is None else configured)


@macro()
def is_incremental(context: Context) -> bool:
    if context.incremental is not None:
        return context.incremental
    if context.run is None or context.config.materialized != "incremental" or context.call("should_full_refresh"):
        return False
    existing = context.connection.find(context.this)
    return existing is not None and existing.is_table


@macro()
def is_core_v2(context: Context) -> bool:
    return False


@dispatched("get_limit_sql")
def get_limit_sql(context: Context, sql: str, limit: int | None) -> str:
    return sql if limit is None else f"{sql}\nlimit {limit}"


@macro()
def get_limit_subquery_sql(context: Context, sql: str, limit: int | None) -> Any:
    return context.call("get_limit_sql", sql, limit)


@macro()
def get_show_sql(context: Context, compiled_code: str, sql_header: str | None, limit: int | None) -> str:
    # In a subquery, the limit cannot collide with one that the query has itself.
    query = compiled_code if limit is None else f"select * from (\n{compiled_code}\n) as shown"
    return f"{sql_header or ''}\n{context.call('get_limit_subquery_sql', query, limit)}"


@dispatched()
def collect_freshness(context: Context, source: Any, loaded_at_field: str, filter: str | None) -> Any:
    where = f" where {filter}" if filter else ""
    return _freshness(context, "collect_freshness", f"select max({loaded_at_field}) from {source}{where}")


@dispatched()
def collect_freshness_custom_sql(context: Context, source: Any, loaded_at_query: str) -> Any:
    return _freshness(context, "collect_freshness_custom_sql", loaded_at_query)


def _freshness(context: Context, name: str, query: str) -> Any:
    sql = f"select (\n{query}\n) as max_loaded_at, {context.call('current_timestamp')} as snapshotted_at"
    context.execute(sql, name, fetch=True, begin=False)
    return context.results[name]
