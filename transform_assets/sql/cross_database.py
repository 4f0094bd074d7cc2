"""The cross-database macros that other built-in macros call. Their SQL is the warehouse's `Dialect`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate

from transform_assets.sql.builtin import Builtin, dispatched
from transform_assets.sql.context import SqlContext
from transform_assets.warehouses.dialect import Dialect


def dialect_macro[**P](method: Callable[Concatenate[Any, P], str]) -> Builtin[SqlContext, P, str]:
    @wraps(method)  # so that an override is handed the method's arguments
    def default(context: SqlContext, /, *args: P.args, **kwargs: P.kwargs) -> str:
        return method(context.dialect, *args, **kwargs)

    return dispatched(default, method.__name__.removesuffix("_"))


cast = dialect_macro(Dialect.cast)
current_timestamp = dialect_macro(Dialect.current_timestamp)
dateadd = dialect_macro(Dialect.dateadd)
datediff = dialect_macro(Dialect.datediff)
