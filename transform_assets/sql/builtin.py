"""dbt's built-in macros as typed objects. Calling one runs the project's override, if there is one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, Protocol


class Macros(Protocol):
    """Knows which macro a name means for the running node."""

    def macro(self, name: str) -> Callable[..., Any]: ...

    def dispatch(self, name: str) -> Callable[..., Any]: ...


@dataclass(frozen=True, eq=False)
class Builtin[S: Macros, **P, R]:
    name: str
    default: Callable[Concatenate[S, P], R]
    dispatches: bool = False  # to whichever of `<warehouse>__name` and `default__name` wins

    def __call__(self, context: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = context.macro(self.name)(*args, **kwargs)
        return result

    def dispatch(self, context: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """For `default__name`, where dbt has no macro `name` that only dispatches."""
        result: R = context.dispatch(self.name.removeprefix("default__"))(*args, **kwargs)
        return result

    def named(self, name: str) -> Builtin[S, P, R]:
        """The default under another name, such as `postgres__name`."""
        return Builtin(name, self.default)

    @property
    def unique_id(self) -> str:
        return f"macro.dbt.{self.name}"


type AnyBuiltin = Builtin[Any, ..., Any]


def macro[S: Macros, **P, R](default: Callable[Concatenate[S, P], R], name: str = "") -> Builtin[S, P, R]:
    """A macro that a project overrides by its name, which is the function's. Jinja sees it once macros/ lists it."""
    return Builtin(name or default.__name__, default)


def dispatched[S: Macros, **P, R](default: Callable[Concatenate[S, P], R], name: str = "") -> Builtin[S, P, R]:
    """One that a project may also override as `default__name` or `<warehouse>__name`."""
    return Builtin(name or default.__name__, default, dispatches=True)


def constant[R](name: str, value: R, *, dispatches: bool = False) -> Builtin[Macros, [], R]:
    """A macro without arguments that always gives the same."""

    def default(context: Macros) -> R:
        return value

    default.__qualname__ = name  # which the error about wrong arguments shows
    return Builtin(name, default, dispatches)
