"""Nodes and columns by the names that people type and read."""

from transform_assets.analysis.lineage.nodes import imported_sources
from transform_assets.core.errors import ProjectError, did_you_mean
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import REFABLE, Kind, Node


class Addresses:
    def __init__(self, graph: Graph) -> None:
        self._first_project = graph.first_project.name
        self._nodes = {s.unique_id: s for node in graph.nodes.values() for s in imported_sources(node)} | graph.nodes

    def label(self, unique_id: str) -> str:
        """A node's name, after that of its project or package unless that is the first one loaded."""
        node = self._nodes[unique_id]
        name = _names(node)[0]
        return name if node.package == self._first_project else f"{node.package}.{name}"

    def find(self, address: str) -> tuple[Node, str]:
        """The node and column of `[project.]model[.vN].column` or `[project.]source.table.column`."""
        by_name: dict[str, list[Node]] = {}
        for node in self._nodes.values():
            if node.kind in REFABLE or node.kind is Kind.SOURCE:
                for name in {node.unique_id, *_names(node), *(f"{node.package}.{name}" for name in _names(node))}:
                    by_name.setdefault(name, []).append(node)
        name = address = address.removeprefix("source:")
        # A column's own name may hold dots, so the longest name of a node wins.
        while (name := name.rpartition(".")[0]) and address not in by_name:
            if found := by_name.get(name):
                return self._only(name, found), address[len(name) + 1 :]
        if address in by_name or "." not in address:
            raise ProjectError(f"'{address}' names no column.", hint="Write model.column or source.table.column.")
        name = address.rpartition(".")[0]
        raise ProjectError(f"There is no model, seed, snapshot or source '{name}'.", hint=did_you_mean(name, by_name))

    def _only(self, name: str, found: list[Node]) -> Node:
        found = [node for node in found if node.package == self._first_project] or found
        if len(found) > 1:
            choices = " or ".join(sorted(node.unique_id for node in found))
            raise ProjectError(f"'{name}' is ambiguous.", hint=f"Write {choices} in its place.")
        return found[0]


def _names(node: Node) -> list[str]:
    if node.version is None:
        return [node.full_name]
    latest = [node.name] if node.is_latest_version else []
    return [f"{node.name}.v{node.version}", f"{node.name}_v{node.version}", *latest]
