"""Every name that a node's templates can use, each made when first asked for."""

import threading
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from datetime import UTC
from importlib import import_module
from typing import TYPE_CHECKING, Any

from transform_assets.graph.nodes import TESTS, Kind
from transform_assets.sql.results import Response, StatementResult
from transform_assets.templating import standard
from transform_assets.templating.macro_lookup import AnyMacro
from transform_assets.templating.variables import objects
from transform_assets.templating.variables.records import invocation_args

if TYPE_CHECKING:
    from transform_assets.templating.context import Context

Maker = Callable[["Context"], Any]
_MISSING = object()
_UTC_NAMES = ("UTC", "ETC/UTC", "GMT", "ETC/GMT")


def bound(context: Context, macro: AnyMacro) -> Callable[..., Any]:
    """A closure, because the sandbox lets a template read the attributes of most other callables."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return context.invoke(macro, args, kwargs)

    call.macro = {"name": macro.name, "unique_id": macro.unique_id}  # type: ignore[attr-defined]
    return call


class _Lazy(MutableMapping[str, Any]):
    def __init__(self, context: Context):
        self._context = context
        self._values: dict[str, Any] = {}

    def _make(self, name: str) -> Any:
        raise NotImplementedError

    def _known(self) -> list[str]:
        raise NotImplementedError

    def get(self, name: str, default: Any = None) -> Any:
        value = self._values.get(name, _MISSING)
        if value is _MISSING:
            value = self._make(name) if isinstance(name, str) else _MISSING
            if value is _MISSING:
                return default
            self._values[name] = value
        return value

    def __contains__(self, name: Any) -> bool:
        return self.get(name, _MISSING) is not _MISSING

    def __getitem__(self, name: str) -> Any:
        value = self.get(name, _MISSING)
        if value is _MISSING:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        self._values[name] = value

    def __delitem__(self, name: str) -> None:
        del self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._values, *self._known()]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    def update(self, other: Any = (), /, **more: Any) -> None:
        self._values.update(other, **more)


class Names(_Lazy):
    """Jinja's `context`. Macros come first, so that a project can override even `ref`."""

    def holds(self, name: str) -> bool:
        return name in self._values

    def _make(self, name: str) -> Any:
        context = self._context
        macros = context.templates.macros
        macro = macros.find(name, context.node.package)
        if macros.is_package(name) and not (macro and macro.unique_id.split(".")[1] != "dbt"):
            return PackageNames(context, name)
        if macro:
            return bound(context, macro)
        value, test = _provided(context, name), context.node.test
        # While it parses a package's test, dbt finds that package's macros by their bare names too.
        if value is _MISSING and context.parsed is not None and test and test.namespace:
            macro = macros.in_package(test.namespace, name)
        return bound(context, macro) if macro else value

    def _known(self) -> list[str]:
        context = self._context
        macros, project = context.templates.macros, context.project
        visible = [name for owner in (context.node.package, project.name, "dbt") for name in macros.names_in(owner)]
        return [*visible, "dbt", *filter(macros.is_package, project.macros), *standard.FUNCTIONS, *MAKERS]


class PackageNames(_Lazy):
    def __init__(self, context: Context, package: str):
        super().__init__(context)
        self._package = package

    def _make(self, name: str) -> Any:
        macro = self._context.templates.macros.in_package(self._package, name)
        return bound(self._context, macro) if macro else _MISSING

    def _known(self) -> list[str]:
        return self._context.templates.macros.names_in(self._package)


class _Builtins(_Lazy):
    def _make(self, name: str) -> Any:
        return _provided(self._context, name)

    def _known(self) -> list[str]:
        return [*standard.FUNCTIONS, *MAKERS]


def _provided(context: Context, name: str) -> Any:
    if maker := MAKERS.get(name):
        return maker(context)
    return standard.jinja_global(name) if name in standard.JINJA_GLOBALS else standard.FUNCTIONS.get(name, _MISSING)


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
        zone = UTC if context.time_zone().upper() in _UTC_NAMES else None
        start, end = (bound and bound.replace(tzinfo=zone) for bound in (window.start, window.end))
        model["batch"] = {"id": batch_id, "event_time_start": start, "event_time_end": end}
        model["config"] |= {f"{objects.BATCH_BOUND}start": start, f"{objects.BATCH_BOUND}end": end}
    return model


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


MAKERS: dict[str, Maker] = {
    "context": lambda context: context.names,
    "builtins": _Builtins,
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
    "invocation_args_dict": lambda context: _volatile(context, invocation_args(context.templates)),
    "thread_id": lambda context: _volatile(context, threading.current_thread().name),
    "dbt_metadata_envs": lambda context: _volatile(context, context.project.custom_env),
    "selected_resources": lambda context: sorted(context.run.selected) if context.run else [],
    "log": _log,
    "print": _print,
    "ref": lambda context: objects.Resolver(context, context.references.ref),
    "source": lambda context: objects.Resolver(context, context.references.source),
    "function": lambda context: context.references.function,
    "metric": lambda context: context.references.metric,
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
    "adapter": lambda context: import_module("transform_assets.macros.adapter").Adapter(context),
    "api": lambda context: {
        "Relation": objects.RelationFactory(context.project.quoting),
        "Column": context.names["column"],
    },
    "column": lambda context: context.templates.warehouse_class.dialect.column_class,
    "sql_now": lambda context: context.templates.warehouse_class.dialect.current_timestamp(),
    "load_result": lambda context: lambda name: context.results.get(name),
    "store_result": _store_result,
    "store_raw_result": _store_raw_result,
    "render": lambda context: lambda string: context.render(str(string)),
    "write": lambda context: lambda payload: "",
    "exceptions": objects.exceptions,
    "validation": lambda context: {"any": objects.AnyOf()},
    "try_or_compiler_error": lambda context: objects.try_or_compiler_error,
}
