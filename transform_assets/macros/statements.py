"""The macros that run SQL and hooks, and the one that finds a snapshot's strategy."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.graph.nodes import BUILDABLE
from transform_assets.macros.python_models import submit_python_job
from transform_assets.sql.builtin import macro
from transform_assets.sql.results import Response, StatementResult
from transform_assets.templating.context import Context


@macro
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
        response = submit_python_job(context, context.names["model"], caller())
        if name is not None:
            context.results[name] = StatementResult(response)
    else:
        raise TemplateError(f"A statement is in sql or python, not in {language}.")
    return ""


@macro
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


@macro
def run_query(context: Context, sql: Any) -> Any:
    if context.run is None:
        from jinja2 import Undefined

        # As in dbt, it can be looped over and counted, but not looked into.
        return Undefined("run_query() gives no result while parsing, so read it under {% if execute %}")
    statement(context, "run_query_statement", fetch_result=True, auto_begin=False, caller=lambda: str(sql))
    result = context.results["run_query_statement"]
    return result and result.table


@macro
def run_hooks(context: Context, hooks: Iterable[Mapping[str, Any]], inside_transaction: bool = True) -> str:
    due = [hook for hook in hooks if hook.get("transaction", True) == inside_transaction and context.run]
    if not due:
        return ""
    with context.connection.recording_attachments(context.this) if context.node.kind in BUILDABLE else nullcontext():
        for hook in due:
            if not inside_transaction:
                context.connection.commit()
            context.execute(context.render(hook["sql"]), begin=inside_transaction)
    return ""


@macro
def make_hook_config(context: Context, sql: str, inside_transaction: bool) -> str:
    return json.dumps({"sql": str(sql), "transaction": inside_transaction})


@macro
def before_begin(context: Context, sql: str) -> str:
    return make_hook_config.default(context, sql, False)


@macro
def in_transaction(context: Context, sql: str) -> str:
    return make_hook_config.default(context, sql, True)


@macro
def set_sql_header(context: Context, config: Any, *, caller: Callable[[], str]) -> Any:
    return config.set("sql_header", caller())


@macro
def strategy_dispatch(context: Context, name: str | None) -> Callable[..., Any]:
    package, _, bare = str(name).rpartition(".")
    names = context.names.get(package) if package else context.names
    found: Callable[..., Any] | None = names.get(f"snapshot_{bare}_strategy") if isinstance(names, Mapping) else None
    if found is None:
        raise TemplateError(
            f"There is no snapshot strategy '{name}'.",
            hint=f"Choose timestamp or check, or define the macro snapshot_{bare}_strategy.",
        )
    return found
