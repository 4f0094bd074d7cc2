"""Which of a parent's partitions each partition of a model depends on."""

import dagster as dg

from transform_assets.graph.partitions import Partitioning, unit_of
from transform_assets.orchestration.translation.partitions import KEY, TIME

_WINDOW_BEFORE = dg.TimeWindowPartitionMapping(start_offset=-1, end_offset=-1)
_MADE_OF = {"day": ("hour",), "week": ("hour", "day"), "month": ("hour", "day"), "year": ("hour", "day", "month")}


def mapping_to_parent(own: Partitioning | None, parent: Partitioning | None) -> dg.PartitionMapping | None:
    """The windows that overlap, and the same key. Where that says nothing, all. None leaves it to Dagster."""
    if own is None or parent is None:
        return None
    timed, same_key = own.grain and parent.grain, own.takes_keys_of(parent)
    # Models begin on different days, and a window before its parent's first is simply empty there.
    overlapping = dg.TimeWindowPartitionMapping(allow_nonexistent_upstream_partitions=True)
    match len(own.columns) + len(parent.columns):
        case 2 if timed or same_key:
            return overlapping if timed else None
        case 3 if _has_each_window(own, parent) if timed else (own.keys, own.dynamic) == (parent.keys, parent.dynamic):
            return None
        case 4:
            return _by_dimension(overlapping, same_key=same_key)
    return dg.AllPartitionMapping()


def mapping_to_itself(own: Partitioning) -> dg.PartitionMapping:
    """For a model with time partitions that reads its past."""
    return _by_dimension(_WINDOW_BEFORE, same_key=True) if own.key_column else _WINDOW_BEFORE


def _by_dimension(by_time: dg.PartitionMapping, *, same_key: bool) -> dg.PartitionMapping:
    mappings = {TIME: by_time} | ({KEY: dg.IdentityPartitionMapping()} if same_key else {})
    return dg.MultiPartitionMapping({name: dg.DimensionPartitionMapping(name, each) for name, each in mappings.items()})


def _has_each_window(own: Partitioning, parent: Partitioning) -> bool:
    """Between one dimension and two, Dagster cannot be told to pass over a window that the parent lacks."""
    assert own.grain and own.begin and parent.begin
    ends_in_time = parent.grain in (own.grain, *_MADE_OF.get(unit_of(own.grain), ()))
    return ends_in_time and parent.begin <= own.begin and parent.timezone == own.timezone
