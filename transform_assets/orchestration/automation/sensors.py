"""Sensors that start a run when a source has new data."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import dagster as dg

from transform_assets.build.session import Session
from transform_assets.build.source_versions import is_missing, watermark
from transform_assets.core.errors import ProjectErrors, TaError
from transform_assets.core.problems import masked
from transform_assets.graph.graph import Graph
from transform_assets.orchestration.automation.conditions import has_timed_condition
from transform_assets.orchestration.definitions.selection import Runnables
from transform_assets.orchestration.internals.jobs import AssetJob
from transform_assets.orchestration.runs.observations import DATA_VERSION_TAG
from transform_assets.orchestration.runs.project_set import ProjectSet
from transform_assets.project import load
from transform_assets.project.config.automation import Sensor
from transform_assets.warehouses.state import WarehouseBusy

_LOCK_TIMEOUT_SECONDS = 1  # short, since the next tick comes soon enough
_IN_PROGRESS = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]


@dataclass(frozen=True)
class _WatchedSource:
    key: dg.AssetKey
    to_run: set[str]  # the nodes that run when it has new data
    is_observable: bool
    has_timed_reader: bool

    def report(self, watermark: str | None) -> dg.AssetMaterialization | dg.AssetObservation:
        """Automation conditions take a new version of an observable asset for an update, or else a materialization."""
        metadata = {"watermark": watermark}
        if self.is_observable:
            return dg.AssetObservation(self.key, metadata=metadata, tags={DATA_VERSION_TAG: str(watermark)})
        return (dg.AssetMaterialization if self.has_timed_reader else dg.AssetObservation)(self.key, metadata=metadata)


def sensor_definition(
    sensor: Sensor,
    job: AssetJob | None,
    project_set: ProjectSet,
    graph: Graph,
    runnables: Runnables,
    keys: Mapping[str, dg.AssetKey],
) -> dg.SensorDefinition:
    timed = {key for key in runnables.assets if has_timed_condition(graph.nodes[key])}
    # A node with a timed condition, and all below it, is left to that condition.
    left_out = timed | graph.descendants(timed)
    watched = {}
    for source in sensor.sources:
        key = source.unique_id
        below = graph.descendants([key])
        watched[key] = _WatchedSource(
            keys[key], {key, *below} - left_out, key in runnables.observed, bool(below & timed)
        )

    def tick(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        own_runs = dg.RunsFilter(tags={"dagster/sensor_name": sensor.entry.name}, statuses=_IN_PROGRESS)
        if earlier := context.instance.get_run_ids(own_runs, limit=1):
            return dg.SkipReason(f"The run {earlier[0][:8]} of this sensor has not finished yet.")
        known = json.loads(context.cursor or "{}")
        try:
            watermarks, missing, errors = _watermarks(project_set, sensor, known)
        except WarehouseBusy as busy:
            return dg.SkipReason(busy.message)
        new = {key: value for key, value in watermarks.items() if value and value != known.get(key)}
        if errors and not new:
            raise errors
        if errors:
            context.log.warning(str(errors))
        if not new:
            return dg.SkipReason(" ".join(["No source has new data.", *missing]))
        assets, checks = runnables.keys({node for key in new for node in watched[key].to_run})
        request = dg.RunRequest() if job else dg.RunRequest(asset_selection=assets, asset_check_keys=checks)
        return dg.SensorResult(
            run_requests=[request] if job or assets or checks else [],
            asset_events=[watched[key].report(new[key]) for key in new],
            cursor=json.dumps(known | new),
        )

    everything = {node for each in watched.values() for node in each.to_run}
    return dg.SensorDefinition(
        name=sensor.entry.name,
        description=graph.mask(sensor.entry.text("description")) or None,
        evaluation_fn=tick,
        job=job,
        asset_selection=None if job else runnables.selection(everything),
        minimum_interval_seconds=sensor.interval,
        default_status=dg.DefaultSensorStatus.RUNNING if sensor.running else dg.DefaultSensorStatus.STOPPED,
    )


def _watermarks(
    project_set: ProjectSet, sensor: Sensor, seen: Collection[str]
) -> tuple[dict[str, str | None], list[str], ProjectErrors | None]:
    """The watermarks, a sentence for each source that is still to be made, and the errors. Raises WarehouseBusy.

    A source that cannot be read does not hide the others' new data. One that was `seen` and is gone is an error.
    """
    graph = load(project_set.project_dirs, replace(project_set.settings, started_at=datetime.now(UTC)))
    watermarks: dict[str, str | None] = {}
    missing: list[str] = []
    errors: list[TaError] = []
    with Session(graph.project_of(sensor.sources[0])) as session:
        session.warehouse.lock_timeout = _LOCK_TIMEOUT_SECONDS
        for source in sensor.sources:
            context = session.context(graph.nodes.get(source.unique_id, source))
            try:
                with context:
                    watermarks[source.unique_id] = watermark(context)
            except WarehouseBusy:
                raise
            except Exception as error:
                if source.unique_id not in seen and is_missing(session.context(context.node), error):
                    missing.append(graph.mask(f"{context.this} does not exist yet."))
                else:
                    errors.append(context.explain(error))
    return watermarks, missing, masked(errors, graph.mask) if errors else None
