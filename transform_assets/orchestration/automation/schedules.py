"""Jobs, and the schedules that start them."""

from collections.abc import Iterable
from datetime import datetime
from typing import cast

import dagster as dg

from transform_assets.graph.graph import Graph
from transform_assets.graph.settings import Settings
from transform_assets.orchestration.definitions.selection import Runnables
from transform_assets.orchestration.internals.jobs import AssetJob, is_cron, previous_tick, range_tags
from transform_assets.orchestration.runs.project_set import launchpad_config
from transform_assets.orchestration.runs.ticks import CATCH_UP_TAG
from transform_assets.orchestration.translation.partitions import KEY, TIME, dimension
from transform_assets.project.config.automation import Job, Schedule

CRON_HINT = 'Write five fields in quotes, minute first: "0 6 * * *" is every day at 06:00.'


def job_definition(job: Job, runnables: Runnables, graph: Graph) -> AssetJob:
    for name in job.tags:
        if graph.mask_names(name) != name:  # Dagster allows no mask in a name
            raise job.entry.error("A tag's name holds a secret.", "tags", name, hint="Choose another name.")
    settings = Settings(full_refresh=job.full_refresh, vars=job.vars)
    return AssetJob(
        name=job.entry.name,
        selection=runnables.selection(job.nodes),
        description=graph.mask(job.entry.text("description")) or None,
        config=launchpad_config(settings, graph.mask_names) if job.full_refresh or job.vars else None,
        tags={name: graph.mask(value) for name, value in job.tags.items()},
    )


def schedule_definition(
    schedule: Schedule, job: AssetJob, assets: Iterable[dg.AssetsDefinition], graph: Graph
) -> dg.ScheduleDefinition:
    """Each model catches up, as in `ta build`. A run also names partitions if the job's are all alike."""
    entry = schedule.entry
    partitionings = {asset.partitions_def for asset in assets} - {None}
    only = partitionings.pop() if len(partitionings) == 1 else None
    windows, keys = cast("dg.TimeWindowPartitionsDefinition | None", dimension(only, TIME)), dimension(only, KEY)
    cron = schedule.cron or (windows.cron_schedule if windows else None)
    if not cron:
        raise entry.error("`cron` is missing here.", hint=CRON_HINT)
    if not is_cron(cron):
        raise entry.error(f"'{cron}' is not a cron expression.", "cron", hint=CRON_HINT)
    timezone = schedule.timezone or (windows.timezone if windows else "UTC")

    def request(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if windows is None or schedule.job.full_refresh:  # a full refresh of one partition would erase the others
            return dg.RunRequest()
        if isinstance(keys, dg.DynamicPartitionsDefinition):  # the run may find more keys than there are now
            return dg.RunRequest()
        tick = context.scheduled_execution_time
        return _request_ended_partitions(windows, keys, previous_tick(cron, timezone, tick), tick)

    return dg.ScheduleDefinition(
        name=entry.name,
        description=graph.mask(entry.text("description")) or None,
        job=job,
        cron_schedule=cron,
        execution_timezone=timezone,
        execution_fn=request,
        default_status=dg.DefaultScheduleStatus.RUNNING if schedule.running else dg.DefaultScheduleStatus.STOPPED,
    )


def _request_ended_partitions(
    windows: dg.TimeWindowPartitionsDefinition, keys: dg.PartitionsDefinition | None, since: datetime, until: datetime
) -> dg.RunRequest | dg.SkipReason:
    """The partitions that have ended between two ticks or, if none has, the last one before."""
    with dg.partition_loading_context(effective_dt=since):
        before = windows.get_last_partition_key()
    with dg.partition_loading_context(effective_dt=until):
        last = windows.get_last_partition_key()
        first = windows.get_next_partition_key(before) if before else windows.get_first_partition_key()
    if last is None:
        return dg.SkipReason("No partition has ended yet.")
    tags = {CATCH_UP_TAG: "true"}
    if keys:
        listed = keys.get_partition_keys()
        first = dg.MultiPartitionKey({TIME: first or last, KEY: listed[0]})
        last = dg.MultiPartitionKey({TIME: last, KEY: listed[-1]})
    if first is None or first == last:
        return dg.RunRequest(partition_key=last, tags=tags)
    return dg.RunRequest(tags=tags | range_tags(dg.PartitionKeyRange(first, last)))
