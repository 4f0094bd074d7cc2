"""From dbt's selectors to Dagster's keys."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import dagster as dg

from transform_assets.core.errors import ProjectError
from transform_assets.core.lists import listed
from transform_assets.graph.selection import select as select_nodes
from transform_assets.orchestration.definitions.freshness import FreshnessStep
from transform_assets.orchestration.runs.project_set import ProjectSet
from transform_assets.orchestration.runs.step import Step
from transform_assets.project import load


class Runnables:
    """The assets and checks that some steps can run, by the unique id of the node behind each."""

    def __init__(self, steps: Iterable[dg.AssetsDefinition]):
        self.assets: dict[str, dg.AssetsDefinition] = {}
        self.observed: dict[str, dg.AssetKey] = {}  # the observable sources
        self.checks: dict[str, dg.AssetCheckKey] = {}
        for definition in steps:
            step = _step_of(definition)
            if isinstance(step, Step) and definition.keys:
                self.assets[step.step_node] = definition
            elif isinstance(step, FreshnessStep) and step.observes:
                self.observed[step.source] = step.observes
            self.checks.update((spec.metadata["unique_id"], spec.key) for spec in definition.check_specs)

    def keys(self, nodes: Iterable[str]) -> tuple[list[dg.AssetKey], list[dg.AssetCheckKey]]:
        ordered = sorted(nodes)
        assets = [self.assets[key].key for key in ordered if key in self.assets]
        assets += [self.observed[key] for key in ordered if key in self.observed]
        return assets, [self.checks[key] for key in ordered if key in self.checks]

    def selection(self, nodes: Iterable[str]) -> dg.AssetSelection:
        assets, checks = self.keys(nodes)
        return dg.AssetSelection.assets(*assets).without_checks() | dg.AssetSelection.checks(*checks)


def asset_selection(
    definitions: dg.Definitions,
    select: str | Sequence[str] | None = None,
    *,
    exclude: str | Sequence[str] | None = None,
    selector: str | None = None,
) -> dg.AssetSelection:
    """The assets and checks among the definitions that `ta build` would run with these flags."""
    steps: dict[ProjectSet, list[dg.AssetsDefinition]] = defaultdict(list)
    for definition in definitions.assets or ():
        if isinstance(definition, dg.AssetsDefinition) and (step := _step_of(definition)):
            steps[step.project_set].append(definition)
    if not steps:
        raise ProjectError("These definitions hold no dbt project.", hint="Pass what load_definitions returned.")
    selection: dg.AssetSelection = dg.AssetSelection.assets()
    for project_set, its_steps in steps.items():
        graph = load(project_set.project_dirs, project_set.settings)
        nodes = select_nodes(graph, listed(select), listed(exclude), selector=selector)
        selection |= Runnables(its_steps).selection(nodes)
    return selection


def _step_of(definition: dg.AssetsDefinition) -> Step | FreshnessStep | None:
    node = definition.node_def if definition.is_executable else None
    step = getattr(node.compute_fn, "__self__", None) if isinstance(node, dg.OpDefinition) else None
    return step if isinstance(step, Step | FreshnessStep) else None
