"""Sensors that start a run when a source has new data."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from dagster import (
    AssetKey,
    AssetMaterialization,
    AssetObservation,
    DagsterRunStatus,
    DefaultSensorStatus,
    RunRequest,
    RunsFilter,
    SensorDefinition,
    SensorEvaluationContext,
    SensorResult,
    SkipReason,
)

from transform_assets.build.session import Session
from transform_assets.build.source_versions import watermark
from transform_assets.core.errors import ProjectErrors, TaError
from transform_assets.graph.graph import Graph
from transform_assets.orchestration.automation.conditions import keeps_its_own_pace
from transform_assets.orchestration.definitions.selection import Runnables
from transform_assets.orchestration.internals.jobs import AssetJob
from transform_assets.orchestration.runs.deployment import Deployment
from transform_assets.project import load
from transform_assets.project.config.automation import Sensor
from transform_assets.project.files.problems import masked
from transform_assets.warehouses.base import WarehouseBusy

_PATIENCE_SECONDS = 1  # for a lock: the next tick comes soon enough
_UNDER_WAY = [DagsterRunStatus.QUEUED, DagsterRunStatus.STARTING, DagsterRunStatus.STARTED]


@dataclass(frozen=True)
class _Watched:
    key: AssetKey
    below: set[str]  # what a run for its new data holds
    wakes_conditions: bool


def sensor_definition(
    sensor: Sensor,
    job: AssetJob | None,
    deployment: Deployment,
    graph: Graph,
    runnables: Runnables,
    keys: Mapping[str, AssetKey],
) -> SensorDefinition:
    paced = {key for key in runnables.assets if keeps_its_own_pace(graph.nodes[key])}
    left_out = paced | graph.descendants(paced)
    watched = {}
    for source in sensor.sources:
        key = source.unique_id
        below = graph.descendants([key])
        watched[key] = _Watched(keys[key], {key, *below} - left_out, bool(below & paced))

    def tick(context: SensorEvaluationContext) -> SensorResult | SkipReason:
        own_runs = RunsFilter(tags={"dagster/sensor_name": sensor.entry.name}, statuses=_UNDER_WAY)
        if earlier := context.instance.get_run_ids(own_runs, limit=1):
            return SkipReason(f"The run {earlier[0][:8]} of this sensor has not finished yet.")
        known = json.loads(context.cursor or "{}")
        try:
            marks, errors = _watermarks(deployment, sensor)
        except WarehouseBusy as busy:
            return SkipReason(busy.message)
        new = {key: mark for key, mark in marks.items() if mark and mark != known.get(key)}
        if errors and not new:
            raise errors
        if errors:
            context.log.warning(str(errors))
        if not new:
            return SkipReason("No source has new data.")
        assets, checks = runnables.keys({node for key in new for node in watched[key].below})
        request = RunRequest() if job else RunRequest(asset_selection=assets, asset_check_keys=checks)
        return SensorResult(
            run_requests=[request] if job or assets or checks else [],
            asset_events=[_arrival(watched[key], mark) for key, mark in new.items()],
            cursor=json.dumps(known | new),
        )

    everything = {node for each in watched.values() for node in each.below}
    return SensorDefinition(
        name=sensor.entry.name,
        description=sensor.entry.text("description") or None,
        evaluation_fn=tick,
        job=job,
        asset_selection=None if job else runnables.selection(everything),
        minimum_interval_seconds=sensor.interval,
        default_status=DefaultSensorStatus.RUNNING if sensor.running else DefaultSensorStatus.STOPPED,
    )


def _watermarks(deployment: Deployment, sensor: Sensor) -> tuple[dict[str, str | None], ProjectErrors | None]:
    """A source that cannot be read does not hide the others' news. Raises WarehouseBusy."""
    graph = load(deployment.project_dirs, replace(deployment.settings, started_at=datetime.now(UTC)))
    marks: dict[str, str | None] = {}
    errors: list[TaError] = []
    with Session(graph.project_of(sensor.sources[0])) as session:
        session.warehouse.lock_timeout = _PATIENCE_SECONDS
        for source in sensor.sources:
            context = session.context(graph.nodes.get(source.unique_id, source))
            try:
                with context:
                    marks[source.unique_id] = watermark(context)
            except WarehouseBusy:
                raise
            except Exception as error:
                errors.append(context.explain(error))
    return marks, masked(errors, graph.mask) if errors else None


def _arrival(source: _Watched, mark: str) -> AssetMaterialization | AssetObservation:
    """Automation conditions take only a materialization for an update."""
    event = AssetMaterialization if source.wakes_conditions else AssetObservation
    return event(source.key, metadata={"watermark": mark})
