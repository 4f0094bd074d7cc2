"""From a selection's tree to its nodes: graph operators, set operators, and tests that follow their parents."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple

from transform_assets.core.errors import ProjectError, did_you_mean
from transform_assets.graph.nodes import TESTS, Kind
from transform_assets.graph.selection.methods import match
from transform_assets.graph.selection.scope import SELECTORS_FILE, Scope
from transform_assets.graph.selection.syntax import Combination, Criterion, Spec

_OPERATIONS: dict[str, Callable[..., set[str]]] = {
    "union": set.union,
    "intersection": set.intersection,
    "difference": set.difference,
}


class _Choice(NamedTuple):
    chosen: set[str]
    possible: set[str]  # the chosen, and the tests of which only some parents are chosen so far


def evaluate(spec: Spec, scope: Scope) -> set[str]:
    return _Evaluation(scope).of(spec).chosen


class _Evaluation:
    def __init__(self, scope: Scope):
        self._scope = scope
        self._graph = scope.graph
        self._selectors: dict[str, set[str] | None] = {}  # None while it is being evaluated

    def of(self, spec: Spec) -> _Choice:
        return self._criterion(spec) if isinstance(spec, Criterion) else self._combination(spec)

    def _criterion(self, criterion: Criterion) -> _Choice:
        graph, method, value = self._graph, criterion.method, criterion.value
        found = self._of_selectors(value) if method == "selector" else match(self._scope, method, value)
        chosen = found | graph.ancestors(found, criterion.parents_depth)
        chosen |= graph.descendants(found, criterion.children_depth)
        if criterion.childrens_parents:
            family = found | graph.descendants(found)
            chosen |= family | graph.ancestors(family)
        if method == "selector" or criterion.indirect == "empty" or len(chosen) == len(graph.nodes):
            return _Choice(chosen, chosen)
        tests = {child for key in chosen for child in graph.children[key] if graph.nodes[child].kind in TESTS}
        if criterion.indirect == "eager":
            return _Choice(chosen | tests, chosen | tests)
        # Under `buildable`, a source counts as chosen, since it needs no building.
        given = self._scope.where(lambda node: node.kind is Kind.SOURCE) if criterion.indirect == "buildable" else set()
        return _Choice(chosen | self._tests_with_parents_in(tests, chosen | given, criterion.indirect), chosen | tests)

    def _combination(self, combination: Combination) -> _Choice:
        parts = [self.of(part) for part in combination.parts] or [_Choice(set(), set())]
        combine = _OPERATIONS[combination.operator]
        chosen = combine(*(part.chosen for part in parts))
        possible = combine(*(part.possible for part in parts))
        if combination.indirect in ("cautious", "buildable"):
            chosen |= self._tests_with_parents_in(possible - chosen, chosen, combination.indirect)
        if combination.must_match and not chosen:
            term = combination.must_match
            hint = did_you_mean(term.strip("+@"), {node.name for node in self._graph.nodes.values()})
            self._scope.warn("NoNodesForSelectionCriteria", f"'{term}' matches no enabled node. {hint or ''}".strip())
        return _Choice(chosen, possible | chosen)

    def _tests_with_parents_in(self, tests: set[str], chosen: set[str], indirect: str) -> set[str]:
        """The tests whose parents are all chosen or, under `buildable`, lie upstream of what is."""
        if tests and indirect == "buildable":
            chosen = chosen | self._graph.ancestors(chosen)
        return {test for test in tests if chosen.issuperset(self._graph.parents[test])}

    def _of_selectors(self, pattern: str) -> set[str]:
        names = [name for name in self._scope.selector_names if fnmatchcase(name, pattern)] or [pattern]
        found: set[str] = set()
        for name in names:
            if name not in self._selectors:
                self._selectors[name] = None
                self._selectors[name] = self.of(self._scope.selector(name)).chosen
            nodes = self._selectors[name]
            if nodes is None:
                raise ProjectError(f"Selector '{name}' is defined through itself.", path=SELECTORS_FILE)
            found |= nodes
        return found
