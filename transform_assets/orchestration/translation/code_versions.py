"""Code versions: one changes exactly when something that shapes the node's table does."""

import json
from hashlib import sha1
from typing import Any

from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Kind, Node
from transform_assets.templating.macro_lookup import MacroTable


class CodeVersions:
    def __init__(self, graph: Graph):
        self._graph = graph
        self._macros = {name: MacroTable(project) for name, project in graph.projects.items()}
        self._known: dict[str, str] = {}

    def of(self, node: Node) -> str:
        if node.unique_id not in self._known:
            parents = (self._graph.nodes[parent] for parent in sorted(self._graph.parents[node.unique_id]))
            self._known[node.unique_id] = digest(
                node.checksum if node.kind is Kind.SEED else node.raw_code,
                node.config,
                [macro.sql for macro in self._macros[node.project].used_by(node)],
                node.vars_read,
                node.env_read,
                [self.of(parent) for parent in parents if parent.is_ephemeral],
            )
        return self._known[node.unique_id]


def digest(*values: Any) -> str:
    try:
        text = json.dumps(values, sort_keys=True, default=str)
    except TypeError:  # YAML allows keys that JSON cannot sort, such as dates among words
        text = repr(values)
    return sha1(text.encode(), usedforsecurity=False).hexdigest()
