"""Between a model's slices and Dagster's partitions."""

from collections.abc import Iterable
from datetime import UTC, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import dagster as dg

from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.partitions import Partitioning, partitioning_of
from transform_assets.graph.results import Slice

_CRON = {"hour": "0 * * * *", "day": "0 0 * * *", "month": "0 0 1 * *", "year": "0 0 1 1 *"}


def partitions_of(node: Node) -> dg.PartitionsDefinition | None:
    partitioning = partitioning_of(node) if node.kind is Kind.MODEL else None
    return None if partitioning is None else _definition(partitioning)


@cache
def _definition(partitioning: Partitioning) -> dg.PartitionsDefinition:
    if partitioning.grain is None or partitioning.begin is None:
        return dg.StaticPartitionsDefinition(list(partitioning.keys))
    # The formats are those of Dagster's hourly and daily definitions, so that these equal a user's own.
    key_format = "%Y-%m-%d-%H:%M" if partitioning.grain == "hour" else "%Y-%m-%d"
    return dg.TimeWindowPartitionsDefinition(
        start=partitioning.begin.strftime(key_format),
        fmt=key_format,
        cron_schedule=_CRON[partitioning.grain],
        timezone=partitioning.timezone,
    )


def slice_of(partitions: dg.PartitionsDefinition, keys: dg.PartitionKeyRange) -> Slice:
    if not isinstance(partitions, dg.TimeWindowPartitionsDefinition):
        return Slice(keys=tuple(partitions.get_partition_keys_in_range(keys)))
    last = partitions.time_window_for_partition_key(keys.end)
    # The hour that is repeated when the clocks go back would otherwise end where it starts.
    end = max(last.end.replace(tzinfo=None), last.start.replace(tzinfo=None) + timedelta(hours=1))
    return Slice(partitions.time_window_for_partition_key(keys.start).start.replace(tzinfo=None), end)


def keys_of(partitions: dg.PartitionsDefinition, slices: Iterable[Slice]) -> list[str]:
    """The partitions that the slices hold in full, in order. One that has not ended yet is left out."""
    if not isinstance(partitions, dg.TimeWindowPartitionsDefinition):
        built = {key for part in slices for key in part.keys}
        return [key for key in partitions.get_partition_keys() if key in built]
    first, last = partitions.get_first_partition_window(), partitions.get_last_partition_window()
    if first is None or last is None:
        return []
    zone = ZoneInfo(partitions.timezone)
    keys: list[str] = []
    for start, end in sorted((part.start, part.end) for part in slices if part.start and part.end):
        # In UTC, because two times of one zone are compared as the clock shows them, which skips and repeats hours.
        since = max(each.astimezone(UTC) for each in (start.replace(tzinfo=zone), first.start))
        until = min(each.astimezone(UTC) for each in (end.replace(tzinfo=zone), last.end))
        if since < until:
            window = dg.TimeWindow(since.astimezone(zone), until.astimezone(zone))
            inside = list(partitions.get_partition_keys_in_time_window(window))
            whole = not inside or partitions.time_window_for_partition_key(inside[-1]).end.astimezone(UTC) <= until
            keys += inside if whole else inside[:-1]
    return list(dict.fromkeys(keys))
