"""What Dagster records beside a materialization, for a step that reports each partition's by itself."""

from collections.abc import Iterable, Set
from itertools import batched

import dagster as dg

from transform_assets.orchestration.internals import private

_PER_QUERY = 500

CheckTarget = private.AssetCheckEvaluationTargetMaterializationData


def latest(instance: dg.DagsterInstance, asset: dg.AssetKey) -> dg.EventLogRecord | None:
    return next((each.asset_entry.last_materialization_record for each in instance.get_asset_records([asset])), None)


def as_target(record: dg.EventLogRecord) -> CheckTarget:
    return CheckTarget(storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp)


def targets(instance: dg.DagsterInstance, asset: dg.AssetKey, keys: Set[str]) -> dict[str | None, CheckTarget | None]:
    """Dagster shows a partition's check result only if it names that partition's own latest materialization."""
    found: dict[str | None, CheckTarget | None] = dict.fromkeys(keys)
    for some in batched(keys, _PER_QUERY, strict=False):
        ids = instance.get_latest_storage_id_by_partition(asset, dg.DagsterEventType.ASSET_MATERIALIZATION, set(some))
        if ids:
            page = instance.fetch_materializations(dg.AssetRecordsFilter(asset, storage_ids=[*ids.values()]), len(ids))
            found |= {record.partition_key: as_target(record) for record in page.records}
    return found


def plan(context: dg.OpExecutionContext, asset: dg.AssetKey, keys: Iterable[str]) -> None:
    """A partition is red if a run that failed has planned it, and did not materialize it."""
    step = context.get_step_execution_context().step.key
    for key in keys:
        planned = private.AssetMaterializationPlannedData(asset, partition=key)
        event = dg.DagsterEvent.build_asset_materialization_planned_event(context.job_name, step, planned)
        context.instance.report_dagster_event(event, context.run.run_id, "DEBUG")


def has_version(context: dg.OpExecutionContext, parent: dg.AssetKey) -> bool:
    """Whether a parent was ever materialized or observed, which Dagster has looked up as the step started."""
    return context.get_step_execution_context().maybe_fetch_and_get_input_asset_version_info(parent) is not None


def forget_version(context: dg.OpExecutionContext, parent: dg.AssetKey) -> None:
    """Have Dagster look the parent up again for the provenance."""
    context.get_step_execution_context().wipe_input_asset_version_info(parent)


def provenance_tags(context: dg.OpExecutionContext, asset: dg.AssetKey, code_version: str) -> dict[str, str]:
    """What the UI compares to tell whether a materialization is in sync."""
    inputs = dict(private.get_input_provenance_data(asset, context.get_step_execution_context()))
    if asset in inputs and (before := latest(context.instance, asset)):
        # A model that reads its past has read the window that this very step reported last.
        inputs[asset] = {**inputs[asset], "storage_id": before.storage_id}
    versions = {key: each["data_version"] for key, each in inputs.items()}
    version = private.compute_logical_data_version(code_version, versions)
    return private.build_data_version_tags(version, code_version, inputs, False)
