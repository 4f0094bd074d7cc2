"""Keeping names distinct in a warehouse that ignores case or truncates long names."""

from collections.abc import Iterable

from transform_assets.core.digests import hash_of
from transform_assets.graph.nodes import Node

EPHEMERAL_PREFIX = "__dbt__cte__"
_MAX_BYTES = 63  # PostgreSQL truncates a longer name


def truncated(name: str, size: int = _MAX_BYTES) -> str:
    return name.encode()[:size].decode(errors="ignore")


def with_unique_suffix(name: str, owner: str) -> str:
    """The name with a hash of `owner` at its end, short enough for every warehouse."""
    ending = f"_{hash_of('md5', owner)[:8]}"
    return truncated(name, _MAX_BYTES - len(ending)) + ending


def cte_names(nodes: Iterable[Node]) -> dict[str, str]:
    """A name for each node's CTE, by unique id. It is dbt's, unless an earlier node has that one."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for node in nodes:
        name = EPHEMERAL_PREFIX + node.alias
        if truncated(name).lower() in taken:
            name = with_unique_suffix(name, node.unique_id)
        taken.add(truncated(name).lower())
        names[node.unique_id] = name
    return names
