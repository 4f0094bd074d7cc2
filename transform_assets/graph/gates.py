"""dbt's rules for what waits for what, and for what a failure holds back.

Dagster's plan knows only the direct edges between the steps of a run. dbt has four rules more:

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


class Gates:
    """Follows a run, and opens the gate of each node once all that it waits for has settled."""

    def __init__(self, graph: Graph, selected: Collection[str], *, tests_block: bool):
        self._graph = graph
        self._selected = selected
        self._next: dict[str, list[str]] = defaultdict(list)
        self._waiting: dict[str, int] = {}
        self._blocked: set[str] = set()

        reached = {*selected, *graph.descendants(selected)}
        involved = {key for key in reached if key in selected or graph.nodes[key].kind not in TESTS}
        guards = guarding_tests(graph, selected, involved) if tests_block else {}
        for key in involved:
            awaited = [*(parent for parent in graph.parents[key] if parent in involved), *guards.get(key, ())]
            self._waiting[key] = len(awaited)
            for other in awaited:
                self._next[other].append(key)
        self._opened([key for key, count in self._waiting.items() if not count])

    def is_open(self, key: str) -> bool:
        return not self._waiting.get(key)

    def is_blocked(self, key: str) -> bool:
        """Whether something that the node waits for failed or was skipped."""
        return key in self._blocked

    def settle(self, key: str, *, failed: bool = False, skipped: bool = False) -> list[str]:
        """Take note of how a selected node ended. Returns the nodes whose gates that opens."""
        if skipped or (failed and not self._graph.nodes[key].config.continues_on_error):
            self._blocked.add(key)
        return self._opened(self._pass_on(key))

    def _pass_on(self, key: str) -> list[str]:
        following = self._next.get(key, ())
        if key in self._blocked:
            self._blocked.update(following)
        for other in following:
            self._waiting[other] -= 1
        return [other for other in following if not self._waiting[other]]

    def _opened(self, keys: list[str]) -> list[str]:
        for key in keys:  # the list grows, as a node that is not selected settles once it is reached
            if key not in self._selected:
                keys.extend(self._pass_on(key))
        return keys


def guarding_tests(graph: Graph, selected: Iterable[str], among: Collection[str]) -> dict[str, list[str]]:
    """For each node of `among`, the selected data tests for which it is a first node below all their parents."""
    tests = [key for key in selected if graph.nodes[key].kind is Kind.TEST and graph.parents[key]]
    if not tests:
        return {}
    tested = {parent for test in tests for parent in graph.parents[test]}
    reached = {key for key in tested | graph.descendants(tested) if graph.nodes[key].kind not in TESTS}
    edges = {key: [parent for parent in graph.parents[key] if parent in reached] for key in reached}
    order = list(TopologicalSorter(edges).static_order())
    below = _bits_below(order, edges, {key for key in among if graph.nodes[key].kind in BUILDABLE})

    guards: dict[str, list[str]] = defaultdict(list)
    for test in tests:
        common = -1
        for parent in graph.parents[test]:
            common &= below[parent]
        while common:
            lowest = common & -common
            first = order[lowest.bit_length() - 1]
            guards[first].append(test)
            common &= ~(lowest | below[first])
    return guards


def _bits_below(order: list[str], parents: Mapping[str, list[str]], counted: set[str]) -> dict[str, int]:
    """The counted descendants of each node, as one bit for each position in the topological order."""
    below = dict.fromkeys(order, 0)
    for position, key in reversed(list(enumerate(order))):
        bits = below[key] | (1 << position if key in counted else 0)
        for parent in parents[key]:
            below[parent] |= bits
    return below
