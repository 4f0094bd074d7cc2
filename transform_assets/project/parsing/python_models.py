"""What a Python model reads and configures, found in its syntax tree. Its code is never run while loading."""

import ast
from typing import Any

from transform_assets.core.errors import ProjectError
from transform_assets.graph.nodes import Ref
from transform_assets.project.config.merging import Layer
from transform_assets.project.parsing.parser import Draft

_SIGNATURE = "Define one function `def model(dbt, session):` that returns a relation or data frame."
_KEY_READERS = {"dbt.config.get": "config_keys", "dbt.config.meta_get": "meta_keys"}


def parse_python(draft: Draft) -> None:
    node = draft.node
    try:
        tree = ast.parse(node.raw_code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause, line = getattr(error, "msg", "it cannot be parsed"), getattr(error, "lineno", None) or 1
        raise _error(draft, f"Bad Python: {cause}.", line) from None
    if not tree.body:
        return
    _check_signature(draft, tree)
    keys_read: dict[str, list[Any]] = {
        f"{keys}_{part}": [] for keys in _KEY_READERS.values() for part in ("used", "defaults")
    }
    calls = [item for item in ast.walk(tree) if isinstance(item, ast.Call) and isinstance(item.func, ast.Attribute)]
    for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
        name = ast.unparse(call.func)
        if name not in ("dbt.ref", "dbt.source", "dbt.config", *_KEY_READERS):
            continue
        match name, *_literals(draft, name, call):
            case "dbt.ref", [str(model)], options:
                node.uses.refs.append(Ref(model, None, options.get("version", options.get("v"))))
            case "dbt.ref", [str(package), str(model)], options:
                node.uses.refs.append(Ref(model, package, options.get("version", options.get("v"))))
            case "dbt.source", [str(source), str(table)], _:
                node.uses.sources.append((source, table))
            case ("dbt.config", [], values) | ("dbt.config", [dict(values)], _):
                draft.calls.append(Layer(values, values, draft.error_at))
            case _, [str(key), *default], options if name in _KEY_READERS and len(default) < 2:
                keys_read[f"{_KEY_READERS[name]}_used"].append(key)
                fallback = default[0] if default else options.get("default")
                keys_read[f"{_KEY_READERS[name]}_defaults"].append(fallback)
            case _:
                raise _error(draft, f"{name}() does not take these arguments.", call.lineno)
    if any(keys_read.values()):
        draft.calls.append(Layer(keys_read, keys_read, draft.error_at))


def _check_signature(draft: Draft, tree: ast.Module) -> None:
    found = [item for item in tree.body if isinstance(item, ast.FunctionDef) and item.name == "model"]
    if len(found) != 1:
        raise _error(draft, f"The file defines `model` {len(found)} times.", 1, _SIGNATURE)
    parameters = [parameter.arg for parameter in found[0].args.args]
    if len(parameters) != 2 or parameters[0] != "dbt":
        raise _error(draft, "`model` must take `dbt` and a session.", found[0].lineno, _SIGNATURE)
    last = found[0].body[-1]
    if not isinstance(last, ast.Return) or isinstance(last.value, ast.Tuple):
        raise _error(draft, "`model` must end by returning one value.", last.lineno, _SIGNATURE)


def _literals(draft: Draft, name: str, call: ast.Call) -> tuple[list[Any], dict[str, Any]]:
    try:
        positional = [ast.literal_eval(argument) for argument in call.args]
        named = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    except ValueError, TypeError:
        hint = (
            "Write them out as plain strings, numbers, lists or dictionaries: they are read without running the code."
        )
        raise _error(draft, f"The arguments of {name}() must be literals.", call.lineno, hint) from None
    return positional, {**named.pop(None, {}), **{key: value for key, value in named.items() if key}}


def _error(draft: Draft, message: str, line: int, hint: str | None = None) -> ProjectError:
    return ProjectError(message, path=draft.file.shown, line=draft.node.line + line - 1, hint=hint)
