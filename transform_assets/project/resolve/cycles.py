"""No node may depend on itself, directly or through others."""

from graphlib import CycleError, TopologicalSorter

from transform_assets.core.problems import Problems
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import TESTS
from transform_assets.project.resolve.linking import error_at

_MAX_REPORTED = 10


def check_cycles(graph: Graph) -> None:
    parents = {key: node.depends_on for key, node in graph.nodes.items() if node.kind not in TESTS}
    problems = Problems()
    while len(problems.errors) < _MAX_REPORTED:
        try:
            TopologicalSorter(parents).prepare()
            break
        except CycleError as error:
            cycle = [graph.nodes[key] for key in reversed(error.args[1][1:])]
        start = next((index for index, node in enumerate(cycle) if not node.imported), 0)
        first, second, *rest = [*cycle[start:], *cycle[: start + 1]]
        message = f"These form a cycle, each reading the next: {' -> '.join(n.name for n in (first, second, *rest))}."
        hint = "Remove one of these references. A model reads its own table through {{ this }}."
        problems.errors.append(error_at(graph.project_of(first), first, second.name, message, hint))
        parents |= {node.unique_id: [] for node in cycle}
    problems.stop_if_any()
