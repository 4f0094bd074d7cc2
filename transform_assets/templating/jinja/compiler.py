"""From a template's text to its output. Each text is compiled once, and project files' bytecode is kept on disk."""

import marshal
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from types import CodeType
from typing import Any

from transform_assets.core.cache import CacheFile
from transform_assets.graph.nodes import Macro
from transform_assets.templating.jinja.conversions import Marked
from transform_assets.templating.jinja.literal import evaluate, has_jinja, literal_parts

Program = Callable[[Mapping[str, Any], bool], Iterable[Any]]  # from the names and whether undefined ones are forgiven

_DEFINED = "defined__"  # a macro's own name must resolve through the context, where a project may override it
_HEADER = re.compile(r"(\{%[-+]?\s*)(macro|test|data_test|materialization)\s+(\w+)(.*?)([-+]?%\})", re.DOTALL)
_FOOTER = re.compile(r"end(?:test|data_test|materialization)(?=\s*[-+]?%\}\s*$)")


def render(source: str, names: Mapping[str, Any], *, forgiving: bool = False, keep: bool = False) -> str:
    """`keep` is for the text of project files, whose bytecode is worth storing."""
    if not has_jinja(source):
        return source
    return "".join(map(str, _program(source, False, keep)(names, forgiving)))


def render_native(source: str, names: Mapping[str, Any], *, forgiving: bool = False) -> Any:
    """A template that is one expression gives that expression's value."""
    if not has_jinja(source):
        return source
    parts = list(_program(source, True, False)(names, forgiving))
    if len(parts) != 1:
        return "".join(map(str, parts))
    return parts[0].converted() if isinstance(parts[0], Marked) else parts[0]


@lru_cache(maxsize=50_000)
def _program(source: str, native: bool, keep: bool) -> Program:
    parts = literal_parts(source)
    if parts is not None:
        return partial(evaluate, source, parts)
    from transform_assets.templating.jinja.sandbox import environment

    root = _load(source, native, keep, None)

    def run(names: Mapping[str, Any], forgiving: bool) -> Iterable[Any]:
        env = environment(native, forgiving)
        return root(env.context_class(env, names, None, {}), environment=env)  # type: ignore[arg-type]

    return run


def instantiate(macro: Macro, names: Mapping[str, Any], *, keep: bool) -> Callable[..., Any]:
    """The macro as a function whose free names resolve in `names`."""
    from transform_assets.templating.jinja.sandbox import environment

    env = environment(False, False)
    scope = env.context_class(env, names, None, {})  # type: ignore[arg-type]
    for _ in _macro_root(macro, keep)(scope):
        pass
    function: Callable[..., Any] = scope.vars[_DEFINED]
    function.name = macro.name  # type: ignore[attr-defined]
    return function


@lru_cache(maxsize=50_000)
def _macro_root(macro: Macro, keep: bool) -> Callable[..., Iterable[Any]]:
    def header(match: re.Match[str]) -> str:
        opener, kind, _, rest, closer = match.groups()
        if kind == "materialization":
            rest = "()" + "\n" * rest.count("\n")
        return f"{opener}macro {_DEFINED}{rest if '(' in rest else '()' + rest}{closer}"

    return _load(_FOOTER.sub("endmacro", _HEADER.sub(header, macro.sql, count=1)), False, keep, macro)


def _load(source: str, native: bool, keep: bool, macro: Macro | None) -> Callable[..., Iterable[Any]]:
    from jinja2 import TemplateSyntaxError

    from transform_assets.templating.jinja.sandbox import environment

    env = environment(native, False)
    try:
        code = _stored(source, env.compile) if keep else env.compile(source)
    except TemplateSyntaxError as error:
        error.origin = macro or source  # type: ignore[attr-defined]
        raise error.with_traceback(None) from None
    # Errors find their file and line through `origin` and Jinja's `debug_info` in these globals.
    namespace: dict[str, Any] = {"environment": env, "origin": macro or source}
    exec(code, namespace)
    root: Callable[..., Iterable[Any]] = namespace["root"]
    return root


def _stored(source: str, compile_source: Callable[[str], CodeType]) -> CodeType:
    import jinja2

    file = CacheFile("templates", source, jinja2.__version__)
    code: CodeType = marshal.loads(file.get(lambda: marshal.dumps(compile_source(source))))
    return code
