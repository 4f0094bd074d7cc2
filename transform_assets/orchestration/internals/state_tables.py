"""Changes to the states of partitions and checks, for which Dagster has no event, or none that is small.

They are made in the tables of its SQL storages, and leave each run's own log as it is. Dagster+ has no such tables.
"""

import json
import logging
import time
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from itertools import batched
from typing import Any

import dagster as dg

from transform_assets.orchestration.internals import private

NO_RUN = ""  # the run id that Dagster gives an event outside any run
_PER_STATEMENT = 500


def exist_in(instance: dg.DagsterInstance) -> bool:
    return isinstance(instance.event_log_storage, private.SqlEventLogStorage)


def _connection(instance: dg.DagsterInstance) -> Any:
    storage: Any = instance.event_log_storage
    return storage.index_connection()


def failed_partitions(instance: dg.DagsterInstance, checks: Sequence[dg.AssetCheckKey]) -> list[tuple[str, str]]:
    """The name of the check and the partition, wherever the latest result is a failure. The checks have one asset."""
    if not exist_in(instance):
        states = instance.event_log_storage.get_asset_check_partition_info(list(checks))
        failed = (each for each in states if each.latest_execution_status.value == "FAILED")
        return [(each.check_key.name, each.partition_key) for each in failed if each.partition_key]
    from sqlalchemy import func, select  # slow, and a code location does not need it

    row = private.AssetCheckExecutionsTable.c
    of_asset = (row.asset_key == checks[0].asset_key.to_string(), row.partition.is_not(None))
    latest = select(func.max(row.id)).where(*of_asset).group_by(row.check_name, row.partition)
    query = select(row.check_name, row.partition).where(row.id.in_(latest), row.execution_status == "FAILED")
    with _connection(instance) as connection:
        return [(name, partition) for name, partition in connection.execute(query.order_by(row.partition))]


def store_check_results(context: dg.OpExecutionContext, results: Sequence[dg.AssetCheckEvaluation]) -> None:
    """Results of one check for many partitions, without an event for each.

    They replace all that the run has planned for that check, so that its events after them count as the latest.
    """
    table, run_id, now = private.AssetCheckExecutionsTable, context.run.run_id, time.time()
    check = {"asset_key": results[0].asset_key.to_string(), "check_name": results[0].check_name, "run_id": run_id}
    moment = datetime.fromtimestamp(now, UTC).replace(tzinfo=None)

    def row(result: dg.AssetCheckEvaluation) -> dict[str, Any]:
        event = dg.DagsterEvent(dg.DagsterEventType.ASSET_CHECK_EVALUATION.value, "", event_specific_data=result)
        entry = dg.EventLogEntry(None, logging.DEBUG, "", run_id, now, dagster_event=event)
        target = result.target_materialization_data
        return check | {
            "partition": result.partition,
            "execution_status": "SUCCEEDED" if result.passed else "FAILED",
            "evaluation_event": _short_text(entry),
            "evaluation_event_timestamp": moment,
            "evaluation_event_storage_id": target.storage_id if target else 1,  # a row without one is ignored
            "materialization_event_storage_id": target and target.storage_id,
        }

    planned = (table.c.partition.is_not(None), *(table.c[name] == value for name, value in check.items()))
    with _connection(context.instance) as connection:
        connection.execute(table.delete().where(*planned))
        for some in batched(results, _PER_STATEMENT, strict=False):
            connection.execute(table.insert(), [row(result) for result in some])


def _short_text(entry: dg.EventLogEntry) -> str:
    """Without the fields that Dagster's reader fills in by itself, and the target, which has a column of its own."""

    def needed(fields: dict[str, Any]) -> dict[str, Any]:
        fields.pop("target_materialization_data", None)
        return {name: value for name, value in fields.items() if value not in (None, {}) or name == "error_info"}

    return json.dumps(json.loads(dg.serialize_value(entry), object_hook=needed), separators=(",", ":"))


def skip_checks(instance: dg.DagsterInstance, run_id: str, checks: Collection[dg.AssetCheckKey]) -> None:
    """Dagster calls a check failed if its run planned it and failed, and skipped if that run cannot be found.

    So one plan of each check is parted from the run. The others are deleted, and each partition keeps its result.
    """
    if not (checks and exist_in(instance)):
        return
    from sqlalchemy import select

    table = private.AssetCheckExecutionsTable
    row, names = table.c, {(check.asset_key.to_string(), check.name) for check in checks}
    with _connection(instance) as connection:
        for assets in batched(sorted({asset for asset, _ in names}), _PER_STATEMENT, strict=False):
            planned = (row.asset_key.in_(assets), row.run_id == run_id, row.execution_status == "PLANNED")
            found = connection.execute(select(row.id, row.asset_key, row.check_name).where(*planned).order_by(row.id))
            plans = {row_id: (asset, name) for row_id, asset, name in found if (asset, name) in names}
            last = {check: row_id for row_id, check in plans.items()}.values()
            for ids in batched(last, _PER_STATEMENT, strict=False):
                connection.execute(table.update().where(row.id.in_(ids)).values(run_id=NO_RUN, partition=None))
            for ids in batched(plans.keys() - last, _PER_STATEMENT, strict=False):
                connection.execute(table.delete().where(row.id.in_(ids)))


def unmark_partitions(context: dg.OpExecutionContext, asset: dg.AssetKey, keys: Collection[str]) -> None:
    """Earlier runs' events and check results stay, and no longer count for these partitions.

    Dagster's SQL storages can only wipe a whole asset, which deletes the history of its checks.
    """
    instance = context.instance
    if not exist_in(instance):
        instance.wipe_asset_partitions(asset, sorted(keys))
        return
    with _connection(instance) as connection:
        for table in (private.SqlEventLogStorageTable, private.AssetCheckExecutionsTable):
            earlier = (table.c.asset_key == asset.to_string(), table.c.run_id != context.run.run_id)
            for some in batched(keys, _PER_STATEMENT, strict=False):
                connection.execute(table.update().where(*earlier, table.c.partition.in_(some)).values(partition=None))
    instance.wipe_asset_cached_status([asset])
