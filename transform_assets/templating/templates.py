"""What all contexts of a project share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from transform_assets.graph.nodes import Node
from transform_assets.graph.project import Project
from transform_assets.templating import standard
from transform_assets.templating.macro_lookup import MacroTable
from transform_assets.warehouses import warehouse_class


@dataclass(eq=False, repr=False)
class Templates:
    """`variables` make the values of a context. `describe_*` give dbt's dictionaries for `model` and `graph`."""

    project: Project
    macros: MacroTable
    variables: Mapping[str, Callable[[Any], Any]]
    describe_node: Callable[[Node, Project], dict[str, Any]]
    describe_graph: Callable[[Project], dict[str, Any]]

    def __post_init__(self) -> None:
        self.warehouse_class = warehouse_class(self.project.target.type)
        self.target = standard.target_of(self.project.target)
        self.vars_for = cache(self.project.vars_for)
        self._compiled: dict[str, str] = {}

    def node_dict(self, node: Node) -> dict[str, Any]:
        return self.describe_node(node, self.project)

    @cached_property
    def graph(self) -> dict[str, Any]:
        """One dictionary for the whole run, because packages keep state in it."""
        graph = self.describe_graph(self.project)
        for unique_id, code in list(self._compiled.items()):
            _show_compiled(graph, unique_id, code)
        return graph

    def note_compiled(self, node: Node, code: str) -> None:
        """`graph` shows the SQL of the nodes that this run has compiled so far."""
        self._compiled[node.unique_id] = code
        if "graph" in vars(self):
            _show_compiled(self.graph, node.unique_id, code)


def _show_compiled(graph: dict[str, Any], unique_id: str, code: str) -> None:
    graph["nodes"].get(unique_id, {}).update(compiled=True, compiled_code=code)
