"""dbt's rules for which nodes wait for which, and which are skipped after a failure.

An asset graph has only the direct edges between nodes. dbt has four rules more:

- order and skipping pass through nodes that are not selected;
- a test with several parents holds back the nodes that lie below all of them;
- a test needs its parents built, not their other tests passed;
- a model with `on_error: continue` holds back nothing when it fails.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from graphlib import TopologicalSorter

from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import BUILDABLE, TESTS, Kind


def awaited_nodes(graph: Graph, selected: Collection[str], *, tests_block: bool) -> dict[str, set[str]]:
    """For each selected node and each one below, the nearest selected nodes that it waits for."""
    reached = {*selected, *graph.descendants(selected)}
    involved = {key for key in reached if key in selected or graph.nodes[key].kind not in TESTS}
    blockers = blocking_tests(graph, selected, involved) if tests_block else {}
    direct = {key: [*involved.intersection(graph.parents[key]), *blockers.get(key, ())] for key in involved}
    awaited: dict[str, set[str]] = {}
    for key in TopologicalSorter(direct).static_order():
        awaited[key] = set().union(*({other} if other in selected else awaited[other] for other in direct[key]))
    return awaited


def blocking_tests(graph: Graph, selected: Iterable[str], among: Collection[str]) -> dict[str, list[str]]:
    """The selected data tests that each node of `among` waits for directly.

    A test blocks the nodes that descend from all its parents. Only the topmost are listed, as the rest wait for those.
    """
    tests = [key for key in selected if graph.nodes[key].kind is Kind.TEST and graph.parents[key]]
    if not tests:
        return {}
    tested = {parent for test in tests for parent in graph.parents[test]}
    reached = {key for key in tested | graph.descendants(tested) if graph.nodes[key].kind not in TESTS}
    edges = {key: [parent for parent in graph.parents[key] if parent in reached] for key in reached}
    order = list(TopologicalSorter(edges).static_order())
    below = _bits_below(order, edges, {key for key in among if graph.nodes[key].kind in BUILDABLE})

    blockers: dict[str, list[str]] = defaultdict(list)
    for test in tests:
        common = -1  # every bit set
        for parent in graph.parents[test]:
            common &= below[parent]
        while common:
            lowest = common & -common  # the lowest bit, which is the first such node in the order
            first = order[lowest.bit_length() - 1]
            blockers[first].append(test)
            common &= ~(lowest | below[first])
    return blockers


def inputs_by_depth(graph: Graph, key: str) -> list[set[str]]:
    """A node's parents, then those that it reads through the views and ephemeral models among them, and so on."""
    levels: list[set[str]] = []
    seen, passing = {key}, [key]
    while level := {parent for each in passing for parent in graph.parents[each]} - seen:
        levels.append(level)
        seen |= level
        passing = [each for each in level if graph.nodes[each].config.materialized in ("view", "ephemeral")]
    return levels


def tests_of_inputs(graph: Graph, key: str) -> list[str]:
    """The data tests that would hold a node back in a build, as far as they are about rows that it reads."""
    inputs = set().union(*inputs_by_depth(graph, key))
    tests = {graph.nodes[child] for each in inputs for child in graph.children[each]}
    blocking = [test.unique_id for test in tests if test.kind is Kind.TEST and not test.config.warns_only]
    above = inputs if all(inputs.issuperset(graph.parents[test]) for test in blocking) else graph.ancestors([key])
    return sorted(test for test in blocking if above.issuperset(graph.parents[test]))


def _bits_below(order: list[str], parents: Mapping[str, list[str]], counted: set[str]) -> dict[str, int]:
    """The counted descendants of each node, as one bit for each position in the topological order."""
    below = dict.fromkeys(order, 0)
    for position, key in reversed(list(enumerate(order))):
        bits = below[key] | (1 << position if key in counted else 0)
        for parent in parents[key]:
            below[parent] |= bits
    return below
