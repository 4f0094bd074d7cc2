"""The part of a node's logic that decides which rows it stores, and the notice that it has changed."""

import ast
import re
import shlex
from contextlib import suppress
from typing import Any

from transform_assets.artifacts.documents import encode
from transform_assets.core.digests import hash_of
from transform_assets.core.errors import TemplateError
from transform_assets.core.lists import listed
from transform_assets.graph.nodes import Kind, Macro, Node
from transform_assets.templating.context import Context
from transform_assets.templating.jinja.blocks import tags

_SETTINGS = ("incremental_strategy", "merge_update_columns", "merge_exclude_columns", "batch_size")
_CONFIG_CALL = re.compile(r"\{\{-?\s*config\s*\(")
_TOKEN = re.compile(
    r"""(?P<text>'[^']*'|"[^"]*"|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$)"""
    r"|(?P<word>\{[{%]|[%}]\}|\w+)(?:(?<=\{[{%])-)?"
    r"|\{\#.*?\#\}|--[^\n]*|/\*.*?\*/|-(?=[%}]\})"  # comments, and Jinja's control of white space
    r"|(?P<sign>\S)",
    re.DOTALL,
)


def row_logic(context: Context) -> dict[str, str]:
    """Digests of the `query`, of the `key`, and of the relations that it `reads`. Only for nodes that keep rows.

    Values from `--vars`, the environment and the target are left out, since they may differ in each run by design.
    """
    node = context.node
    if node.kind is not Kind.SNAPSHOT and node.config.materialized != "incremental":
        return {}
    parts = {
        "query": [_query(context, node), [node.config.get(name) for name in _SETTINGS]],
        "key": sorted(str(part).lower() for part in listed(node.config.get("unique_key"))),
        "reads": sorted((parent.schema, parent.alias) for parent in stored_parents(context, node)),
    }
    mask = context.project.secrets.mask_names
    return {name: hash_of("sha256", mask(encode(part).decode()))[:16] for name, part in parts.items() if part}


def tell_of_change(context: Context, before: dict[str, str], now: dict[str, str]) -> None:
    """For an incremental model that has just added to rows which were stored under `before`."""
    if not (before and now) or all(before.get(part) == now.get(part) for part in ("query", "key")):
        return
    unlock = "take out `full_refresh: false` and " if context.config.get("full_refresh") is False else ""
    # Not through `warn`: the rows are written, so --warn-error must not call the build failed.
    context.log(
        "warning",
        f"The logic of {context.node.name} has changed since its stored rows were built, and they stay as they are. "
        f"To rebuild them, {unlock}run: {command(context, 'run --full-refresh', context.node)}",
    )


def command(context: Context, verb: str, node: Node, *, with_ancestors: bool = False) -> str:
    """The command line that does this to the node, in this run's target."""
    name = node.name if node.version is None else f"{node.name}.v{node.version}"
    target = f" --target {shlex.quote(context.settings.target)}" if context.settings.target else ""
    return f"ta {verb} -s {shlex.quote('+' * with_ancestors + name)}{target}"


def stored_parents(context: Context, node: Node) -> list[Node]:
    """Those that the node reads, itself or through ephemeral models."""
    return [parent for parent in all_parents(context, node) if not parent.is_ephemeral]


def all_parents(context: Context, node: Node) -> list[Node]:
    """The same, and the ephemeral models in between."""
    found: dict[str, Node] = {}
    pending = list(node.depends_on)
    while pending:
        if (key := pending.pop()) not in found and (parent := context.project.nodes.get(key)):
            found[key] = parent
            pending += parent.depends_on if parent.is_ephemeral else ()
    return list(found.values())


def _query(context: Context, node: Node) -> list[Any]:
    parents = all_parents(context, node)
    inlined = sorted((parent for parent in parents if parent.is_ephemeral), key=lambda parent: parent.name)
    versions = sorted(f"{parent.name} {parent.version}" for parent in parents if parent.version is not None)
    return [versions, [_code(context, each) for each in (node, *inlined)]]


def _code(context: Context, node: Node) -> Any:
    if node.language == "python":
        return ast.unparse(_WithoutNotes().visit(ast.parse(node.raw_code)))
    code = _without_config(node.raw_code)
    named = context.templates.macros.closure([code], node.package)
    macros = sorted(_tokens(macro.sql) for macro in named.macros if isinstance(macro, Macro))
    declared = context.project.declared_vars(node.package)
    return [_tokens(code), macros, [declared.get(name) for name in sorted(named.vars)]]


def _without_config(code: str) -> str:
    with suppress(TemplateError):  # rendering reports it, with its place
        for start, end in reversed(list(tags(code))):
            if _CONFIG_CALL.match(code, start):
                code = code[:start] + code[end:]
    return code


def _tokens(code: str) -> list[str]:
    """Without comments, layout and the case of words."""
    found = _TOKEN.finditer(code.replace("\r\n", "\n"))
    return [token for each in found if (token := each["text"] or (each["word"] or "").lower() or each["sign"])]


class _WithoutNotes(ast.NodeTransformer):
    """Takes docstrings and `dbt.config()` out of a Python model."""

    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) or ast.unparse(node).startswith("dbt.config(") else node
