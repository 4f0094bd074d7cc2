"""The statements that create a user-defined function."""

from transform_assets.sql.builtin import dispatched
from transform_assets.sql.context import SqlContext
from transform_assets.warehouses.relation import Relation

_VOLATILITIES = {"deterministic": "immutable", "stable": "stable", "non-deterministic": "volatile"}


def return_type(context: SqlContext) -> str:
    assert context.node.function
    return context.node.function.returns.data_type


def argument_list(context: SqlContext, default_sign: str, *, typed: bool = True) -> str:
    assert context.node.function
    return ", ".join(
        (f"{argument.name} {argument.data_type}" if typed else argument.name)
        + ("" if argument.default_value is None else f" {default_sign} {argument.default_value}")
        for argument in context.node.function.arguments
    )


@dispatched
def formatted_scalar_function_args_sql(context: SqlContext) -> str:
    return argument_list(context, "default")


@dispatched
def scalar_function_volatility_sql(context: SqlContext) -> str:
    volatility = context.config.get("volatility")
    if volatility and volatility not in _VOLATILITIES:
        context.warn(f"The volatility '{volatility}' is not one of {', '.join(_VOLATILITIES)}, and has no effect.")
    return _VOLATILITIES.get(volatility or "", "")


@dispatched
def scalar_function_create_replace_signature_sql(context: SqlContext, target_relation: Relation) -> str:
    arguments, volatility = formatted_scalar_function_args_sql(context), scalar_function_volatility_sql(context)
    name = target_relation.render()
    return f"create or replace function {name} ({arguments}) returns {return_type(context)} {volatility} as"


@dispatched
def scalar_function_body_sql(context: SqlContext) -> str:
    return f"$function$\n{context.sql}\n$function$ language sql"


@dispatched
def scalar_function_sql(context: SqlContext, target_relation: Relation) -> str:
    signature = scalar_function_create_replace_signature_sql(context, target_relation)
    return f"{signature}\n{scalar_function_body_sql(context)};"
