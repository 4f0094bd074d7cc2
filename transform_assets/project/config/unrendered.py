"""A `config()` call as it is written, in the form that dbt keeps for `state:modified`."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from transform_assets.templating.jinja.blocks import tags

_OPERATORS = {"eq": "==", "ne": "!=", "gt": ">", "gteq": ">=", "lt": "<", "lteq": "<=", "notin": "not in"}


def unrendered_call(code: str) -> dict[str, Any]:
    """The keywords of the first `config()` call: literals as values, and all else as text."""
    for start, end in tags(code) if "config(" in code else ():
        if "config" in code[start:end] and (keywords := _keywords(code[start:end])) is not None:
            return dict(keywords)
    return {}


@lru_cache(maxsize=1000)
def _keywords(tag: str) -> dict[str, Any] | None:
    from jinja2 import TemplateSyntaxError, nodes

    from transform_assets.templating.jinja.sandbox import environment

    with suppress(TemplateSyntaxError):  # the opening tag of a block does not parse alone
        for call in environment(False, True).parse(tag).find_all(nodes.Call):
            if isinstance(call.node, nodes.Name) and call.node.name == "config":
                return {keyword.key: _value(keyword.value) for keyword in call.kwargs}
    return None


def _value(node: Any) -> Any:
    match type(node).__name__:
        case "Const":
            return node.value
        case "List" | "Tuple":
            return [_value(item) for item in node.items]
        case "Dict":
            return {_value(pair.key): _value(pair.value) for pair in node.items}
        case "Neg" if isinstance(number := _value(node.node), int | float):
            return -number
    return _text(node)


def _text(node: Any) -> str:
    match type(node).__name__:
        case "Const":
            return repr(node.value)
        case "Name":
            return str(node.name)
        case "Call":
            arguments = [*map(_text, node.args), *(f"{keyword.key}={_text(keyword.value)}" for keyword in node.kwargs)]
            starred = (("*", node.dyn_args), ("**", node.dyn_kwargs))
            arguments += [stars + _text(rest) for stars, rest in starred if rest]
            return f"{_text(node.node)}({', '.join(arguments)})"
        case "List":
            return f"[{', '.join(map(_text, node.items))}]"
        case "Tuple":
            return f"({', '.join(map(_text, node.items))}{',' * (len(node.items) == 1)})"
        case "Dict":
            return "{" + ", ".join(f"{_text(pair.key)}: {_text(pair.value)}" for pair in node.items) + "}"
        case "Getattr":
            return f"{_text(node.node)}.{node.attr}"
        case "Getitem":
            return f"{_text(node.node)}[{_text(node.arg)}]"
        case "Concat":
            return " ~ ".join(map(_text, node.nodes))
        case "Compare":
            rest = (f" {_OPERATORS.get(op.op, op.op)} {_text(op.expr)}" for op in node.ops)
            return _text(node.expr) + "".join(rest)
        case "Not":
            return f"not {_text(node.node)}"
        case "Neg":
            return f"-{_text(node.node)}"
        case "And" | "Or":
            return f"{_text(node.left)} {node.operator} {_text(node.right)}"
    return str(node)
