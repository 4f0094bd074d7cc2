"""A shortcut for templates that only call things with literal arguments, as most models and tests do.

Jinja needs milliseconds to compile a template. Such calls are also valid Python, whose parser needs microseconds.
Whatever is not plainly of this shape is left to Jinja.
"""

import ast
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import FrameType
from typing import Any

Expression = Callable[[Mapping[str, Any], bool], Any]  # from the names and whether undefined ones are forgiven

_TAG = re.compile(r"\{\{(.*?)\}\}|\{#(?![-+]).*?(?<![-+])#\}", re.DOTALL)
OPENER = re.compile(r"\{[{%#]")
_DIFFERS_IN_JINJA = re.compile(r"""[\\#\r]|^[-+]|-$|'''|\"\"\"""")
_CONSTANTS = {"true": True, "false": False, "none": None}
_MISSING = object()


class _NotLiteral(Exception):
    pass


def has_jinja(text: str) -> bool:
    return "{" in text and OPENER.search(text) is not None


def literal_parts(source: str) -> list[tuple[int, str | Expression]] | None:
    """The template as texts and expressions in turn, each with where it starts, or None where it needs Jinja."""
    if "{%" in source or "\r" in source or source.rfind("{{") > source.rfind("}}"):
        return None
    if "{#" in source and ("-#}" in source or "+#}" in source or source.rfind("{#") > source.rfind("#}")):
        return None
    parts: list[tuple[int, str | Expression]] = []
    source, position = source.removesuffix("\n"), 0
    for tag in (*_TAG.finditer(source), None):
        if text := source[position : tag.start() if tag else None]:
            if has_jinja(text):
                return None
            parts.append((position, text))
        if tag and tag[1] is not None:
            if (expression := _expression(tag[1])) is None:
                return None
            parts.append((tag.start(), expression))
        position = tag.end() if tag else position
    return parts


def evaluate(
    source: str, parts: list[tuple[int, str | Expression]], names: Mapping[str, Any], forgiving: bool
) -> list[Any]:
    output = []
    for start, part in parts:  # noqa: B007 - `place_in` reads it
        output.append(part if isinstance(part, str) else part(names, forgiving))
    return output


def place_in(frame: FrameType) -> tuple[str, int] | None:
    """The template and the line that a frame of a traceback was evaluating, if it was."""
    if frame.f_code is not evaluate.__code__:
        return None
    source = frame.f_locals["source"]
    return source, source.count("\n", 0, frame.f_locals["start"]) + 1


@lru_cache(maxsize=50_000)
def _expression(text: str) -> Expression | None:
    if _DIFFERS_IN_JINJA.search(text):
        return None
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        return _compile(tree) if isinstance(tree, ast.Call) else None
    except SyntaxError, ValueError, RecursionError, MemoryError, _NotLiteral:
        return None


def _compile(tree: ast.expr | None) -> Expression:
    match tree:
        case ast.Constant(value=str() | int() | float() | None as value):
            return lambda names, forgiving: value
        case ast.Name(id=name) if name in _CONSTANTS:
            return lambda names, forgiving: _CONSTANTS[name]
        case ast.Name(id=name):
            return lambda names, forgiving: _look_up(names, name, forgiving)
        case ast.Attribute(value=owner, attr=name):
            get_owner = _compile(owner)
            return lambda *scope: _sandbox(scope[1]).getattr(get_owner(*scope), name)
        case ast.List(elts=elements):
            items = [_compile(element) for element in elements]
            return lambda *scope: [item(*scope) for item in items]
        case ast.Dict(keys=keys, values=values):
            pairs = [(_compile(key), _compile(value)) for key, value in zip(keys, values, strict=True)]
            return lambda *scope: {key(*scope): value(*scope) for key, value in pairs}
        case ast.Call(func=func, args=args, keywords=keywords):
            function, positional = _compile(func), [_compile(argument) for argument in args]
            named = {keyword.arg: _compile(keyword.value) for keyword in keywords if keyword.arg}
            if len(named) == len(keywords):
                return lambda *scope: function(*scope)(
                    *[argument(*scope) for argument in positional], **{k: v(*scope) for k, v in named.items()}
                )
    raise _NotLiteral


def _look_up(names: Mapping[str, Any], name: str, forgiving: bool) -> Any:
    value = names.get(name, _MISSING)
    return _sandbox(forgiving).undefined(name=name) if value is _MISSING else value


def _sandbox(forgiving: bool) -> Any:
    from transform_assets.templating.jinja.sandbox import environment

    return environment(False, forgiving)
