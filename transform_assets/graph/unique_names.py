"""Telling apart names that a warehouse would take for one."""

from collections.abc import Iterable

from transform_assets.core.digests import md5_of
from transform_assets.graph.nodes import Node

EPHEMERAL_PREFIX = "__dbt__cte__"
_MAX_BYTES = 63  # PostgreSQL reads no further


def cut(name: str, size: int = _MAX_BYTES) -> str:
    return name.encode()[:size].decode(errors="ignore")


def set_apart(name: str, owner: str) -> str:
    """The name with an ending that only its owner has, short enough for every warehouse."""
    ending = f"_{md5_of(owner)[:8]}"
    return cut(name, _MAX_BYTES - len(ending)) + ending


def cte_names(nodes: Iterable[Node]) -> dict[str, str]:
    """A name for each node's CTE, by unique id. It is dbt's, unless an earlier node has that one."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for node in nodes:
        name = EPHEMERAL_PREFIX + node.alias
        if cut(name).lower() in taken:
            name = set_apart(name, node.unique_id)
        taken.add(cut(name).lower())
        names[node.unique_id] = name
    return names
