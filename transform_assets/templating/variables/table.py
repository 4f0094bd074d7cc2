"""Every variable that a node's templates can use, with the function that makes it."""

import threading
from collections.abc import Callable, Mapping
from datetime import UTC
from typing import Any

from transform_assets.graph.nodes import TESTS, Kind
from transform_assets.sql.results import Response, StatementResult
from transform_assets.templating import standard
from transform_assets.templating.context import Context
from transform_assets.templating.namespace import Namespace
from transform_assets.templating.variables import objects
from transform_assets.templating.variables.references import References
from transform_assets.warehouses.slice_filter import unambiguous

Maker = Callable[[Context], Any]
_UTC_NAMES = ("UTC", "ETC/UTC", "GMT", "ETC/GMT")


def _volatile(context: Context, value: Any = None) -> Any:
    if context.parsed is not None:
        context.parsed.volatile = True
    return value


def _var(context: Context) -> standard.Var:
    values: Mapping[str, Any] = context.templates.vars_for(context.node.package)
    if context.extra_vars:
        values = {**values, **context.extra_vars}
    if context.parsed is None:
        return standard.Var(values, context.render, required=True)
    return standard.Var(values, context.render, required=False, on_read=context.parsed.vars_read.__setitem__)


def _env_var(context: Context) -> Callable[..., Any]:
    def env_var(var: str, default: Any = standard.UNSET) -> Any:
        value = standard.read_env_var(context.project.env, var, default)
        if context.parsed is not None:
            context.parsed.env_read[var] = context.project.env.get(var)
        return value

    return env_var


def _model(context: Context) -> dict[str, Any]:
    model: dict[str, Any] = objects.without_nones(context.templates.node_dict(context.node))
    if model.get("contract", {}).get("alias_types"):
        for column in (column for column in model["columns"].values() if column.get("data_type")):
            column["data_type"] = context.names["column"].translate_type(column["data_type"])
    if context.sql is not None:
        model.update(compiled_code=context.sql, compiled_sql=context.sql, compiled=True)
    if window := context.window:
        grain = context.config.get("batch_size")
        batch_id = f"{window.start:%Y%m%dT%H}"[: {"year": 4, "month": 6, "day": 8}.get(grain or "", 11)]
        # dbt's bounds are in UTC. In any other zone they have none, so that SQL reads them as it reads the window.
        zone = context.lease.time_zone
        start, end = (
            bound and (bound.replace(tzinfo=UTC) if zone.upper() in _UTC_NAMES else unambiguous(bound, zone))
            for bound in (window.start, window.end)
        )
        model["batch"] = {"id": batch_id, "event_time_start": start, "event_time_end": end}
        model["config"] |= {f"{objects.BATCH_BOUND}start": start, f"{objects.BATCH_BOUND}end": end}
    return model


def _invocation_args(context: Context) -> dict[str, Any]:
    settings = context.settings
    return {"which": settings.command, "vars": dict(settings.vars), "select": [], "exclude": [], **settings.arguments}


def _hooks(key: str) -> Maker:
    return lambda context: [] if context.node.kind in TESTS else [dict(hook) for hook in context.config.hooks(key)]


def _store_result(context: Context) -> Callable[..., str]:
    def store_result(name: str, response: Any, agate_table: Any = None) -> str:
        context.results[name] = StatementResult(response, table=agate_table)
        return ""

    return store_result


def _store_raw_result(context: Context) -> Callable[..., str]:
    def store_raw_result(
        name: str, message: Any = None, code: Any = None, rows_affected: Any = None, agate_table: Any = None
    ) -> str:
        return _store_result(context)(name, Response(message, code, rows_affected), agate_table)

    return store_raw_result


def _log(context: Context) -> Callable[..., str]:
    def log(msg: Any, info: bool = False) -> str:
        context.log("info" if info else "debug", msg)
        return ""

    return log


def _print(context: Context) -> Callable[..., str]:
    def print_(msg: Any) -> str:
        context.log("print", msg)
        return ""

    return print_


VARIABLES: dict[str, Maker] = {
    "context": lambda context: context.names,
    "builtins": lambda context: Namespace(context.variable, context.variable_names),
    "execute": lambda context: context.run is not None,
    "project_name": lambda context: context.project.name,
    "target": lambda context: context.templates.target,
    "env": lambda context: context.templates.target,
    "var": _var,
    "env_var": _env_var,
    "modules": lambda context: standard.Modules(lambda: _volatile(context)),
    "flags": lambda context: _volatile(context, standard.flags_of(context.settings)),
    "run_started_at": lambda context: _volatile(context, context.settings.started_at),
    "invocation_id": lambda context: _volatile(context, context.settings.invocation_id),
    "invocation_args_dict": lambda context: _volatile(context, _invocation_args(context)),
    "thread_id": lambda context: _volatile(context, threading.current_thread().name),
    "dbt_metadata_envs": lambda context: _volatile(context, context.project.custom_env),
    "selected_resources": lambda context: sorted(context.selected),
    "log": _log,
    "print": _print,
    "ref": lambda context: objects.Resolver(context, References(context).ref),
    "source": lambda context: objects.Resolver(context, References(context).source),
    "function": lambda context: References(context).function,
    "metric": lambda context: References(context).metric,
    "config": objects.ConfigObject,
    "this": lambda context: None if context.node.kind is Kind.OPERATION else context.this,
    "model": _model,
    "graph": lambda context: context.templates.graph if context.run else {},
    "database": lambda context: context.node.database,
    "schema": lambda context: context.node.schema,
    "sql": lambda context: None,
    "compiled_code": lambda context: None,
    "pre_hooks": _hooks("pre-hook"),
    "post_hooks": _hooks("post-hook"),
    "defer_relation": lambda context: context.run.deferred.get(context.node.unique_id) if context.run else None,
    "api": lambda context: {
        "Relation": objects.RelationFactory(context.project.quoting),
        "Column": context.names["column"],
    },
    "column": lambda context: context.dialect.column_class,
    "sql_now": lambda context: context.dialect.current_timestamp(),
    "load_result": lambda context: lambda name: context.results.get(name),
    "store_result": _store_result,
    "store_raw_result": _store_raw_result,
    "render": lambda context: lambda string: context.render(str(string)),
    "write": lambda context: lambda payload: "",
    "exceptions": objects.exceptions,
    "validation": lambda context: {"any": objects.AnyOf()},
    "try_or_compiler_error": lambda context: objects.try_or_compiler_error,
}
