"""What starts runs without a person: jobs, schedules, source sensors and automation conditions."""

from collections.abc import Callable, Mapping, Sequence

import dagster as dg

from transform_assets.core.problems import Problems
from transform_assets.graph.graph import Graph
from transform_assets.orchestration.automation.alerts import alert_sensor
from transform_assets.orchestration.automation.conditions import condition_sensors
from transform_assets.orchestration.automation.schedules import job_definition, schedule_definition
from transform_assets.orchestration.automation.sensors import sensor_definition
from transform_assets.orchestration.definitions.selection import Runnables
from transform_assets.orchestration.internals.jobs import RESERVED_NAMES
from transform_assets.orchestration.runs.project_set import ProjectSet
from transform_assets.project.config.automation import read_automation


def automation_definitions(
    project_set: ProjectSet,
    graph: Graph,
    steps: Sequence[dg.AssetsDefinition],
    keys: Mapping[str, dg.AssetKey],
    warn: Callable[[str], object],
) -> dg.Definitions:
    """Where the steps are only a part of the graph, whatever would start none of them is left out."""
    declared, runnables, problems = read_automation(graph, warn), Runnables(steps), Problems()
    jobs, schedules, sensors = {}, [], condition_sensors(graph, runnables, declared.running)
    for entry in declared.entries:
        if entry.name in RESERVED_NAMES:
            raise entry.error(f"Dagster keeps the name {entry.name} for itself.", "name", hint="Choose another.")
    for job in declared.jobs:
        if any(runnables.keys(job.nodes)):
            jobs[job.entry.name] = job_definition(job, runnables, graph)
    for schedule in declared.schedules:
        if schedule.job.entry.name in jobs:
            assets = [runnables.assets[key] for key in schedule.job.nodes if key in runnables.assets]
            with problems:
                schedules.append(schedule_definition(schedule, jobs[schedule.job.entry.name], assets, graph))
    for sensor in declared.sensors:
        target = jobs.get(sensor.job.entry.name) if sensor.job else None
        below = graph.descendants(source.unique_id for source in sensor.sources)
        if target or (not sensor.job and any(runnables.keys(below))):
            sensors.append(sensor_definition(sensor, target, project_set, graph, runnables, keys))
    if declared.alerts:
        sensors.append(alert_sensor(declared.alerts, graph, steps))
    problems.stop_if_any()
    return dg.Definitions(jobs=list(jobs.values()), schedules=schedules, sensors=sensors)
