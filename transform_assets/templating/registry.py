"""dbt's built-in macros, which are Python functions here. Each takes the running `Context` first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Builtin:
    name: str
    function: Callable[..., Any]
    dispatches: bool = False  # calls whichever `<adapter>__name` or `default__name` wins, with this signature

    @property
    def unique_id(self) -> str:
        return f"macro.dbt.{self.name}"


BUILTINS: dict[str, Builtin] = {}


def register(name: str, function: Callable[..., Any], *, dispatches: bool = False) -> None:
    BUILTINS[name] = Builtin(name, function, dispatches)


def macro[Function: Callable[..., Any]](*names: str) -> Callable[[Function], Function]:
    """Register a function under its own name, or under these, such as `postgres__get_create_index_sql`."""

    def decorate(function: Function) -> Function:
        for name in names or (function.__name__,):
            register(name, function)
        return function

    return decorate


def also_for[Function: Callable[..., Any]](*adapters: str) -> Callable[[Function], Function]:
    """Register a function as `<adapter>__name` too, where dbt has such a macro for overrides to call."""
    return lambda function: macro(*(f"{adapter}__{function.__name__}" for adapter in adapters))(function)


def dispatched[Function: Callable[..., Any]](*names: str) -> Callable[[Function], Function]:
    """Register a function as `default__name`, and `name` as the macro that dispatches to it or to an override."""

    def decorate(function: Function) -> Function:
        for name in names or (function.__name__,):
            register(f"default__{name}", function)
            register(name, function, dispatches=True)
        return function

    return decorate
