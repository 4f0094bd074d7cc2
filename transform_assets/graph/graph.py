"""The nodes of one or several projects, and the edges between them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from transform_assets.graph.nodes import Node
from transform_assets.graph.project import Project


class Graph:
    def __init__(self, projects: Iterable[Project]):
        self.projects = {project.name: project for project in projects}
        self.nodes: dict[str, Node] = {}
        for project in self.projects.values():
            for unique_id, node in project.nodes.items():
                # A project that is loaded knows its own node better than a manifest's copy of it.
                if unique_id not in self.nodes or self.nodes[unique_id].imported:
                    self.nodes[unique_id] = node

    @property
    def first_project(self) -> Project:
        """Where several projects run together, this one names the run's target and keeps its history."""
        return next(iter(self.projects.values()))

    def project_of(self, node: Node) -> Project:
        return self.projects[node.project]

    def mask_names(self, text: str) -> str:
        for project in self.projects.values():
            text = project.secrets.mask_names(text)
        return text

    def mask(self, text: str) -> str:
        for project in self.projects.values():
            text = project.secrets.mask(text)
        return text

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        return {key: [p for p in node.depends_on if p in self.nodes] for key, node in self.nodes.items()}

    @cached_property
    def children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {key: [] for key in self.nodes}
        for key, parents in self.parents.items():
            for parent in parents:
                children[parent].append(key)
        return children

    def ancestors(self, start: Iterable[str], depth: int | None = None) -> set[str]:
        return reach(self.parents, start, depth)

    def descendants(self, start: Iterable[str], depth: int | None = None) -> set[str]:
        return reach(self.children, start, depth)


def reach(edges: Mapping[str, Sequence[str]], start: Iterable[str], depth: int | None = None) -> set[str]:
    """All that lies between one and `depth` edges from any of `start`."""
    seen: set[str] = set()
    frontier = set(start)
    steps = 0
    while frontier and (depth is None or steps < depth):
        frontier = {other for key in frontier for other in edges.get(key, ())} - seen
        seen |= frontier
        steps += 1
    return seen
