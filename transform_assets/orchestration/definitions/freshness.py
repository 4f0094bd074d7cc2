"""A source's freshness as a check."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import dagster as dg

from transform_assets.build.session import Session
from transform_assets.graph.nodes import SourceTable
from transform_assets.graph.results import Status
from transform_assets.orchestration.runs.opening import RESOURCES
from transform_assets.orchestration.runs.project_set import ProjectSet
from transform_assets.orchestration.runs.step import run_of
from transform_assets.orchestration.translation.layout import Layout

_NAME = "freshness"
_THRESHOLDS = {"Warns": "warn_after", "Fails": "error_after"}


@dataclass(frozen=True)
class FreshnessStep:
    project_set: ProjectSet
    source: str

    def compute(self, context: dg.OpExecutionContext, _inputs: Mapping[str, Any]) -> Iterator[dg.AssetCheckResult]:
        run = run_of(self.project_set, context)
        node = run.graph.nodes[self.source]
        with Session(run.graph.project_of(node), run.listener) as session:
            result = session.freshness(node)
        metadata: dict[str, Any] = {}
        if result.freshness and (loaded_at := result.freshness.max_loaded_at):
            metadata["max_loaded_at"] = dg.MetadataValue.timestamp(loaded_at.timestamp())
            metadata["age_seconds"] = (result.freshness.snapshotted_at - loaded_at).total_seconds()
        yield dg.AssetCheckResult(
            passed=result.status is Status.PASS,
            severity=dg.AssetCheckSeverity.WARN if result.status is Status.WARN else dg.AssetCheckSeverity.ERROR,
            description=result.message,
            metadata=metadata,
        )


def freshness_checks(
    project_set: ProjectSet, layout: Layout, specs: Mapping[str, dg.AssetSpec], selected: Collection[str]
) -> list[dg.AssetsDefinition]:
    """As in `dbt build`, a stale source holds nothing back."""
    checks: list[dg.AssetsDefinition] = []
    taken: set[dg.AssetKey] = set()  # several sources may be one asset
    for key in sorted(selected):
        node = layout.graph.nodes[key]
        if node.source and node.source.is_measured and not node.imported:
            asset = specs[key].key
            name = f"{_NAME}_{layout.names[key]}" if asset in taken else _NAME
            taken.add(asset)
            description = _describe_thresholds(node.source)
            spec = dg.AssetCheckSpec(name, asset=asset, description=description, metadata={"unique_id": key})
            op = dg.OpDefinition(
                FreshnessStep(project_set, key).compute,
                name=f"{_NAME}__{layout.names[key]}",
                ins={"after": dg.In(dg.Nothing)},
                outs={_NAME: dg.Out(dg.Nothing)},
                required_resource_keys=set(RESOURCES),
            )
            checks.append(
                dg.AssetChecksDefinition(
                    node_def=op,
                    specs=[],
                    keys_by_input_name={"after": asset},
                    keys_by_output_name={},
                    check_specs_by_output_name={_NAME: spec},
                    resource_defs=RESOURCES,
                )
            )
    return checks


def _describe_thresholds(source: SourceTable) -> str:
    limits = {word: (source.freshness or {}).get(key) or {} for word, key in _THRESHOLDS.items()}
    return " ".join(
        f"{word} after {limit['count']} {limit['period']}{'s' * (limit['count'] != 1)} without new rows."
        for word, limit in limits.items()
        if limit.get("count") is not None
    )
