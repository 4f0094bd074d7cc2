"""The statements that create a user-defined function."""

from dataclasses import replace
from typing import Any

from transform_assets.templating.context import Context
from transform_assets.templating.registry import also_for, dispatched, macro
from transform_assets.warehouses.relation import Relation

_VOLATILITIES = {"deterministic": "immutable", "stable": "stable", "non-deterministic": "volatile"}


def _returns(context: Context) -> str:
    return str(context.node.properties["returns"]["data_type"])


def _arguments(context: Context, default_sign: str, *, typed: bool = True) -> str:
    return ", ".join(
        (f"{argument['name']} {argument['data_type']}" if typed else argument["name"])
        + ("" if argument.get("default_value") is None else f" {default_sign} {argument['default_value']}")
        for argument in context.node.properties.get("arguments") or ()
    )


@dispatched()
@also_for("postgres")
def formatted_scalar_function_args_sql(context: Context) -> str:
    return _arguments(context, "default")


@dispatched()
def scalar_function_volatility_sql(context: Context) -> str:
    volatility = context.config.get("volatility")
    if volatility and volatility not in _VOLATILITIES:
        context.warn(f"The volatility '{volatility}' is not one of {', '.join(_VOLATILITIES)}, and has no effect.")
    return _VOLATILITIES.get(volatility or "", "")


@dispatched()
def scalar_function_create_replace_signature_sql(context: Context, target_relation: Relation) -> str:
    arguments, volatility = map(context.call, ("formatted_scalar_function_args_sql", "scalar_function_volatility_sql"))
    name = target_relation.render()
    return f"create or replace function {name} ({arguments}) returns {_returns(context)} {volatility} as"


@dispatched()
def scalar_function_body_sql(context: Context) -> str:
    return f"$function$\n{context.sql}\n$function$ language sql"


@dispatched()
def scalar_function_sql(context: Context, target_relation: Relation) -> str:
    signature = context.call("scalar_function_create_replace_signature_sql", target_relation)
    return f"{signature}\n{context.call('scalar_function_body_sql')};"


@macro()
def duckdb__scalar_function_sql(context: Context, target_relation: Relation) -> Any:
    """A DuckDB macro is made with all its overloads at once. Only these need types, which files of DuckDB 1 refuse."""
    others = overloads(context)
    forms = (
        f"({_arguments(each, ':=', typed=bool(others))}) as cast((\n{each.sql}\n) as {_returns(each)})"
        for each in (context, *others)
    )
    return f"create or replace macro {target_relation.render()} {', '.join(forms)};"


def overloads(context: Context) -> list[Context]:
    """A compiled context for each overload of the function."""
    found = []
    for overload in context.node.properties.get("overloads") or ():
        returns = overload.get("returns") or context.node.properties["returns"]
        signature = {"arguments": overload["arguments"], "returns": returns}
        found.append(context.derive(replace(context.node, raw_code=overload["raw_body"], properties=signature)))
        found[-1].compile()
    return found
