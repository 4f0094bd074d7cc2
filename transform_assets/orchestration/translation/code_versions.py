"""Code versions: an asset's is the digest of the logic that builds its node."""

import json
from hashlib import sha1
from typing import Any

from transform_assets.artifacts.logic import ProjectLogic
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Node


class CodeVersions:
    def __init__(self, graph: Graph):
        self._logic = {name: ProjectLogic(project) for name, project in graph.projects.items()}

    def of(self, node: Node) -> str:
        return self._logic[node.project].of(node).digest


def digest(*values: Any) -> str:
    try:
        text = json.dumps(values, sort_keys=True, default=str)
    except TypeError:  # YAML allows keys that JSON cannot sort, such as dates among words
        text = repr(values)
    return sha1(text.encode(), usedforsecurity=False).hexdigest()
