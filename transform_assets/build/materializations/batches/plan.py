"""Which batches a run of a partitioned model writes."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from transform_assets.build.materializations.incremental_steps import is_table
from transform_assets.core.errors import TemplateError
from transform_assets.graph.partitions import Partitioning, floor, shift, wall_clock, windows
from transform_assets.graph.results import Slice
from transform_assets.templating.context import Context


@dataclass(frozen=True)
class Plan:
    batches: list[Slice]
    refresh: bool
    tentative: frozenset[Slice] = frozenset()  # dbt would not replace these, so we do only where that loses nothing
    late_before: datetime | None = None  # where a plain run starts: no later one returns to the windows before


def plan_batches(context: Context, partitioning: Partitioning, column: str, *, refresh: bool) -> Plan:
    grain, begin, settings = partitioning.grain, partitioning.begin, context.settings
    if grain is None or begin is None:
        batches = [Slice(keys=(key,)) for key in _asked_keys(context, partitioning)]
        return Plan(batches, refresh, frozenset(batches if settings.sample else ()))
    if failed := settings.retry_batches.get(context.node.unique_id):
        return Plan([Slice(start, end) for start, end in sorted(failed)], refresh=False)
    start, end = _asked_range(context)
    end = end or context.execute(f"select {context.dialect.local_now()}", fetch=True, begin=False).rows[0][0]
    carries_on = start is None and not refresh
    if carries_on and (latest := _latest_stored(context, column, shift(floor(end, grain), grain, 1))):
        lookback = _lookback_start(context, grain, end)
        batches = list(windows(max(begin, min(latest, lookback)), end, grain))
        # The last stored batch is redone since it may have been written before its window was over.
        tentative = frozenset(batches[:1] if begin <= latest < lookback else ())
        return Plan(batches, refresh, tentative, batches[0].start if batches else None)
    batches = list(windows(start or begin, end, grain))
    return Plan(batches, refresh, frozenset(batches if settings.sample else ()))


def _lookback_start(context: Context, grain: str, end: datetime) -> datetime:
    lookback = context.config.get("lookback")
    return shift(floor(end, grain), grain, -(1 if lookback is None else int(lookback)))


def _asked_range(context: Context) -> tuple[datetime | None, datetime | None]:
    settings = context.settings
    if context.slice:
        return context.slice.start, context.slice.end
    start, end = settings.sample or (settings.event_time_start, settings.event_time_end)
    if not context.config.is_microbatch:
        start, end = start or settings.vars.get("partition_start"), end or settings.vars.get("partition_end")
    return _moment(start), _moment(end)


def _moment(value: Any) -> datetime | None:
    try:
        return None if value is None else wall_clock(value)
    except ValueError:
        raise TemplateError(f"A partition cannot start or end at {value!r}.", hint="Write it as 2024-01-31.") from None


def _asked_keys(context: Context, partitioning: Partitioning) -> list[str]:
    given = context.slice.keys if context.slice else context.settings.vars.get("partition_keys", partitioning.keys)
    keys = [str(key) for key in (given if isinstance(given, list | tuple) else [given])]
    if unknown := [key for key in keys if key not in partitioning.keys]:
        raise TemplateError(
            f"The model has no partition {unknown[0]!r}.", hint=f"Its partitions are {', '.join(partitioning.keys)}."
        )
    return keys


def _latest_stored(context: Context, column: str, before: datetime) -> datetime | None:
    """A row that is dated in the future says nothing about how far the loads have come."""
    if not is_table(context.connection.find(context.this)):
        return None
    earlier = context.within(column, Slice(None, before))
    sql = f"select cast(max({column}) as timestamp) from {context.this} where {earlier}"
    latest: datetime | str | None = context.execute(sql, fetch=True, begin=False).rows[0][0]
    return datetime.min if isinstance(latest, str) else latest  # a BC date comes as text
