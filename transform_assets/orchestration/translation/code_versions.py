"""Code versions: an asset's is the digest of the logic that builds its node."""

from transform_assets.artifacts.logic import ProjectLogic
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Node


class CodeVersions:
    def __init__(self, graph: Graph):
        self._logic = {name: ProjectLogic(project) for name, project in graph.projects.items()}

    def of(self, node: Node) -> str:
        return self._logic[node.project].of(node).digest
