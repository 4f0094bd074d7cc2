"""A source's freshness as a check, and as an observation of its asset."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import dagster as dg

from transform_assets.build.session import Session
from transform_assets.graph.nodes import SourceTable
from transform_assets.graph.results import Status
from transform_assets.orchestration.internals import private
from transform_assets.orchestration.runs.observations import age_metadata, observation
from transform_assets.orchestration.runs.opening import RESOURCES
from transform_assets.orchestration.runs.project_set import ProjectSet
from transform_assets.orchestration.runs.step import RESULT, run_of
from transform_assets.orchestration.translation.io_managers import output_of
from transform_assets.orchestration.translation.layout import Layout

_NAME = "freshness"
_THRESHOLDS = {"Warns": "warn_after", "Fails": "error_after"}


@dataclass(frozen=True)
class FreshnessStep:
    project_set: ProjectSet
    source: str
    observes: dg.AssetKey | None  # the source's asset, unless someone else defines that

    def compute(self, context: dg.OpExecutionContext, _inputs: Mapping[str, Any]) -> Iterator[Any]:
        run = run_of(self.project_set, context)
        node = run.graph.nodes.get(self.source)
        if node is None:
            raise dg.Failure(f"The project no longer has {self.source}. Reload the code location.", allow_retries=False)
        with Session(run.graph.project_of(node), run.listener) as session:
            result = session.freshness(node)
            observed = observation(session, result, self.observes) if self.observes else None
        if observed:
            yield observed
        if context.assets_def.keys:
            # It lets the models below start even if nothing could be measured, so it must not count as an observation.
            yield dg.Output(None, RESULT, metadata={private.SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION: True})
        if context.selected_asset_check_keys:
            yield dg.AssetCheckResult(
                passed=result.status is Status.PASS,
                severity=dg.AssetCheckSeverity.WARN if result.status is Status.WARN else dg.AssetCheckSeverity.ERROR,
                description=result.message,
                metadata=age_metadata(result),
            )


def freshness_steps(
    project_set: ProjectSet,
    layout: Layout,
    specs: Mapping[str, dg.AssetSpec],
    selected: Collection[str],
    declared: Mapping[dg.AssetKey, dg.AssetSpec],
) -> list[dg.AssetsDefinition]:
    """A source among the `declared` assets becomes observable. As in `dbt build`, a stale one holds nothing back."""
    steps: list[dg.AssetsDefinition] = []
    taken: set[dg.AssetKey] = set()  # several sources may be one asset
    of_models = {spec.key for key, spec in specs.items() if not layout.graph.nodes[key].source}
    declared = {key: spec for key, spec in declared.items() if key not in of_models}
    for key in sorted(selected):
        node = layout.graph.nodes[key]
        if node.source and node.source.is_measured and not node.imported:
            asset = specs[key].key
            name, observed = (f"{_NAME}_{layout.names[key]}", None) if asset in taken else (_NAME, declared.get(asset))
            taken.add(asset)
            description = _describe_thresholds(node.source)
            check = dg.AssetCheckSpec(name, asset=asset, description=description, metadata={"unique_id": key})
            step = FreshnessStep(project_set, key, asset if observed else None)
            steps.append(_definition(step, f"{_NAME}__{layout.names[key]}", check, observed))
    return steps


def _definition(
    step: FreshnessStep, name: str, check: dg.AssetCheckSpec, observed: dg.AssetSpec | None
) -> dg.AssetsDefinition:
    inputs = {} if observed else {"after": check.asset_key}
    op = dg.OpDefinition(
        step.compute,
        name=name,
        ins=dict.fromkeys(inputs, dg.In(dg.Nothing)),
        outs=({RESULT: output_of(observed)} if observed else {}) | {_NAME: dg.Out(dg.Nothing, is_required=False)},
        required_resource_keys=set(RESOURCES),
    )
    return (dg.AssetsDefinition if observed else dg.AssetChecksDefinition)(
        node_def=op,
        specs=[observed] if observed else [],
        keys_by_input_name=inputs,
        keys_by_output_name={RESULT: observed.key} if observed else {},
        check_specs_by_output_name={_NAME: check},
        can_subset=True,
        resource_defs=RESOURCES,
        execution_type=private.AssetExecutionType.OBSERVATION if observed else None,
    )


def _describe_thresholds(source: SourceTable) -> str:
    limits = {word: (source.freshness or {}).get(key) or {} for word, key in _THRESHOLDS.items()}
    return " ".join(
        f"{word} after {limit['count']} {limit['period']}{'s' * (limit['count'] != 1)} without new rows."
        for word, limit in limits.items()
        if limit.get("count") is not None
    )
