"""Between a model's slices and Dagster's partitions."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, timedelta
from functools import cache
from operator import itemgetter
from zoneinfo import ZoneInfo

import dagster as dg

from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.partitions import NO_KEY, Partitioning, first_weekday, partitioning_of
from transform_assets.graph.results import Slice

_CRON = {"hour": "0 * * * *", "day": "0 0 * * *", "month": "0 0 1 * *", "year": "0 0 1 1 *"}
# The same for all models, so that those with the same windows and keys can share a run.
TIME, KEY = "date", "key"
_ADDING_KEYS = threading.Lock()  # SQLite storage fails where two steps add the same key at once


def model_partitioning(node: Node) -> Partitioning | None:
    return partitioning_of(node) if node.kind is Kind.MODEL else None


def partitions_of(node: Node) -> dg.PartitionsDefinition | None:
    partitioning = model_partitioning(node)
    return None if partitioning is None else _definition(partitioning)


@cache
def _definition(partitioning: Partitioning) -> dg.PartitionsDefinition:
    if not (partitioning.grain and partitioning.key_column):
        return _by_time(partitioning) if partitioning.grain else _by_key(partitioning)
    return dg.MultiPartitionsDefinition({TIME: _by_time(partitioning), KEY: _by_key(partitioning)})


def _by_key(partitioning: Partitioning) -> dg.PartitionsDefinition:
    if partitioning.dynamic:
        return dg.DynamicPartitionsDefinition(name=partitioning.dynamic)
    return dg.StaticPartitionsDefinition(list(partitioning.keys))


def _by_time(partitioning: Partitioning) -> dg.PartitionsDefinition:
    assert partitioning.grain and partitioning.begin
    # The formats are those of Dagster's hourly and daily definitions, so that these equal a user's own.
    key_format = "%Y-%m-%d-%H:%M" if partitioning.grain == "hour" else "%Y-%m-%d"
    return dg.TimeWindowPartitionsDefinition(
        start=partitioning.begin.strftime(key_format),
        fmt=key_format,
        cron_schedule=_CRON.get(partitioning.grain) or f"0 0 * * {(first_weekday(partitioning.grain) + 1) % 7}",
        timezone=partitioning.timezone,
    )


def dimension(partitions: dg.PartitionsDefinition | None, name: str) -> dg.PartitionsDefinition | None:
    """The windows (TIME) or the keys (KEY) of a model's partitions, if it has them."""
    if isinstance(partitions, dg.MultiPartitionsDefinition):
        return partitions.get_partitions_def_for_dimension(name)
    return partitions if isinstance(partitions, dg.TimeWindowPartitionsDefinition) == (name == TIME) else None


def add_dynamic_keys(instance: dg.DagsterInstance, partitions: dg.PartitionsDefinition, slices: list[Slice]) -> None:
    """A key that a run has come up with joins the partitions once it is stored, so a wrong one is not kept."""
    if isinstance(by_key := dimension(partitions, KEY), dg.DynamicPartitionsDefinition) and by_key.name:
        keys = dict.fromkeys(key for part in slices for key in part.keys if key != NO_KEY)
        with _ADDING_KEYS:
            instance.add_dynamic_partitions(by_key.name, list(keys))


def slice_of(partitions: dg.PartitionsDefinition, keys: dg.PartitionKeyRange) -> Slice:
    if isinstance(partitions, dg.MultiPartitionsDefinition):
        first, final = (partitions.get_partition_key_from_str(key).keys_by_dimension for key in keys)
        window, by_key = (
            slice_of(partitions.get_partitions_def_for_dimension(name), dg.PartitionKeyRange(first[name], final[name]))
            for name in (TIME, KEY)
        )
        return replace(window, keys=by_key.keys)
    if not isinstance(partitions, dg.TimeWindowPartitionsDefinition):
        return Slice(keys=tuple(partitions.get_partition_keys_in_range(keys)))
    last = partitions.time_window_for_partition_key(keys.end)
    # The hour that is repeated when the clocks go back would otherwise end where it starts.
    end = max(last.end.replace(tzinfo=None), last.start.replace(tzinfo=None) + timedelta(hours=1))
    return Slice(partitions.time_window_for_partition_key(keys.start).start.replace(tzinfo=None), end)


def keys_of(partitions: dg.PartitionsDefinition, slices: Iterable[Slice]) -> list[str]:
    """The partitions that the slices hold in full, in order. One that has not ended yet is left out."""
    if isinstance(partitions, dg.MultiPartitionsDefinition):
        by_key = defaultdict[str, list[Slice]](list)
        for part in slices:
            by_key[part.keys[0]].append(part)
        time, listed = map(partitions.get_partitions_def_for_dimension, (TIME, KEY))
        order = keys_of(listed, [Slice(keys=tuple(by_key))])
        pairs = sorted(((each, key) for key in order for each in keys_of(time, by_key[key])), key=itemgetter(0))
        return [dg.MultiPartitionKey({TIME: each, KEY: key}) for each, key in pairs]
    if not isinstance(partitions, dg.TimeWindowPartitionsDefinition):
        built = {key for part in slices for key in part.keys}
        if len(built) == 1:  # spares listing all dynamic keys for each batch
            return [key for key in built if key != NO_KEY and partitions.has_partition_key(key)]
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
