"""A shortcut for templates that only call things with literal arguments, as most models and tests do.

Jinja needs milliseconds to compile a template. Such calls are also valid Python, whose parser needs microseconds.
Whatever is not plainly of this shape is left to Jinja.
"""

import ast
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

Expression = Callable[[Mapping[str, Any], bool], Any]  # from the names and whether undefined ones are forgiven

_TAG = re.compile(r"\{\{(.*?)\}\}|\{#(?![-+]).*?(?<![-+])#\}", re.DOTALL)
_OPENER = re.compile(r"\{[{%#]")
_DIFFERS_IN_JINJA = re.compile(r"""[\\#\r]|^[-+]|-$|'''|\"\"\"""")
_CONSTANTS = {"true": True, "false": False, "none": None}
_MISSING = object()


class _NotLiteral(Exception):
    pass


def has_jinja(text: str) -> bool:
    return "{" in text and _OPENER.search(text) is not None


def literal_parts(source: str) -> list[str | Expression] | None:
    """The template as texts and expressions in turn, or None where it needs Jinja."""
    if "{%" in source or "\r" in source or source.count("{{") > source.count("}}"):
        return None
    if "{#" in source and ("-#}" in source or "+#}" in source or source.count("{#") > source.count("#}")):
        return None
    parts: list[str | Expression] = []
    for position, piece in enumerate(_TAG.split(source.removesuffix("\n"))):
        if position % 2 == 0:
            if has_jinja(piece):
                return None
            parts += [piece] if piece else []
        elif piece is not None:
            if (expression := _expression(piece)) is None:
                return None
            parts.append(expression)
    return parts


@lru_cache(maxsize=50_000)
def _expression(text: str) -> Expression | None:
    if _DIFFERS_IN_JINJA.search(text):
        return None
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        return _compile(tree) if isinstance(tree, ast.Call) else None
    except (SyntaxError, ValueError, RecursionError, MemoryError, _NotLiteral):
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
    from transform_assets.templating.sandbox import environment

    return environment(False, forgiving)
