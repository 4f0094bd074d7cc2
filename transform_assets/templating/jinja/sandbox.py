"""The Jinja environments. Templates reach neither Python's internals nor the file system."""

import ast
from collections.abc import Callable
from functools import cache
from io import StringIO
from types import MethodType
from typing import Any, NoReturn

from jinja2 import ChainableUndefined, FunctionLoader, Undefined, pass_context
from jinja2.nativetypes import NativeCodeGenerator
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from transform_assets.core.errors import TemplateError
from transform_assets.templating.jinja.conversions import Marked

# agate's tables and charts read and write any path that they are given.
_FILE_METHODS = frozenset(
    {"from_csv", "from_json", "from_fixed", "to_csv", "to_json"}
    | {"bar_chart", "column_chart", "line_chart", "scatterplot"}
)
_PRINTERS = frozenset({"print_table", "print_csv", "print_json", "print_html", "print_bars", "print_structure"})


class Forgiving(ChainableUndefined):
    """While parsing, a name that exists only at run time can be called and looked into."""

    __slots__ = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Forgiving:  # type: ignore[override]
        return self


class Sandbox(SandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return attr not in _FILE_METHODS and super().is_safe_attribute(obj, attr, value)

    def unsafe_undefined(self, obj: Any, attribute: str) -> Undefined:
        raise TemplateError(f"Templates may not use '{attribute}' of a {type(obj).__name__}.")

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Nothing in our context wants Jinja's own context passed, so the checks for that are spared on every call.
        kwargs.pop("_loop_vars", None)
        kwargs.pop("_block_vars", None)
        if type(function) is MethodType and function.__name__ in _PRINTERS:
            return context.resolve("print")(_printed(function, args, kwargs))
        return function(*args, **kwargs)


def _printed(method: MethodType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """What agate would write straight to the console, past the masking of secrets."""
    output, form = StringIO(), method.__name__.removeprefix("print_")
    if form in ("csv", "json"):
        getattr(method.__self__, f"to_{form}")(output, *args, **kwargs)
    else:
        # A secret that is cut short could not be masked.
        whole = {"max_column_width": None} if form in ("table", "html") and not args else {}
        method(*args, **whole | kwargs | {"output": output})
    return output.getvalue().rstrip()


def _refuse_file(name: str) -> NoReturn:
    raise TemplateError(f"Templates cannot include or import the file '{name}'.", hint="Put its code into a macro.")


def as_native(value: Any) -> Any:
    try:
        return ast.literal_eval(str(value))
    except ValueError, SyntaxError:
        return str(value)


def as_bool(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "false"):
        raise TemplateError(f"as_bool takes true or false, not '{value}'.")
    return word == "true"


def as_number(value: Any) -> int | float:
    number = as_native(value)
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise TemplateError(f"as_number takes a number, not '{value}'.")
    return number


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "as_text": str,
    "as_bool": as_bool,
    "as_number": as_number,
    "as_native": as_native,
}


def _unfolded(convert: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
    """Jinja turns a constant expression into text as it compiles, unless a filter asks for the context."""
    return pass_context(lambda _, value: Marked(value, convert))


@cache
def environment(native: bool, forgiving: bool) -> Sandbox:
    """A `native` one yields values, for YAML and test arguments; the other yields text."""
    env = Sandbox(
        extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
        undefined=Forgiving if forgiving else Undefined,
        optimized=False,
        loader=FunctionLoader(_refuse_file),
    )
    for name, convert in _CONVERSIONS.items():
        env.filters[name] = _unfolded(convert) if native else lambda value: value
    env.filters["is_list"] = lambda value: isinstance(value, list)
    if native:
        env.code_generator_class = NativeCodeGenerator
    return env
