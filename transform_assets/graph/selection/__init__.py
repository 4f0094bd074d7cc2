"""dbt's node selection: `--select`, `--exclude` and selectors.yml."""

from collections.abc import Collection, Sequence

from transform_assets.core.errors import ProjectError, Warn
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Kind
from transform_assets.graph.selection.evaluate import evaluate
from transform_assets.graph.selection.scope import SELECTORS_FILE, Scope, State
from transform_assets.graph.selection.syntax import EVERYTHING, INDIRECT_MODES, Combination, Spec, parse_expression

__all__ = ["INDIRECT_MODES", "State", "select"]


def select(
    graph: Graph,
    select: Sequence[str],
    exclude: Sequence[str] = (),
    *,
    selector: str | None = None,
    indirect: str = "eager",
    kinds: Collection[Kind] | None = None,
    state: State | None = None,
    warn: Warn = lambda name, message: None,
) -> set[str]:
    """The unique ids of the chosen nodes, imported ones included.

    `selector` names an entry of selectors.yml, and outranks `select` and `exclude`. Without any of the three, each
    project's default selector applies. `warn` is called for each term that matches nothing.
    """
    scope = Scope(graph, indirect=indirect, state=state, warn=warn)
    if selector:
        chosen = _evaluate_defined(scope.selector(selector), scope)
    elif select or exclude:
        wanted: Spec = parse_expression(select, indirect, must_match=True) if select else EVERYTHING
        unwanted = parse_expression(exclude, indirect, must_match=True)
        chosen = evaluate(Combination("difference", (wanted, unwanted)), scope)
    else:
        chosen = {
            key
            for project in graph.projects.values()
            for key in _evaluate_defined(scope.default_selector(project), scope)
            if graph.nodes[key].project == project.name
        }
    return chosen if kinds is None else {key for key in chosen if graph.nodes[key].kind in kinds}


def _evaluate_defined(spec: Spec, scope: Scope) -> set[str]:
    try:
        return evaluate(spec, scope)
    except ProjectError as error:
        raise error.at(SELECTORS_FILE) from None
