"""Which batches a run of a partitioned model writes."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from transform_assets.build.ledger.recording import intent_of
from transform_assets.build.ledger.slices import State
from transform_assets.build.materializations.batches.checks import SlicedModel
from transform_assets.build.materializations.batches.keys import asked_keys
from transform_assets.build.materializations.batches.record import SliceRecord, start_of
from transform_assets.build.materializations.incremental_steps import is_table
from transform_assets.core.errors import DatabaseError, TemplateError
from transform_assets.graph.partitions import NO_KEY, floor, one_by_one, shift, wall_clock, windows
from transform_assets.graph.results import CatchUp, Slice
from transform_assets.templating.context import Context


@dataclass(frozen=True)
class Plan:
    batches: list[Slice]
    refresh: bool
    tentative: frozenset[Slice] = frozenset()  # dbt would not replace these, so we do only where that loses nothing
    late_before: datetime | None = None  # from here on a plain run builds every window
    open_after: datetime = datetime.max  # a window that ends later may still get rows
    held: frozenset[Slice] | None = None  # the windows that held rows, where a plain run has looked


def plan_batches(model: SlicedModel, record: SliceRecord, *, refresh: bool) -> Plan:
    context, partitioning = model.context, model.partitioning
    grain, begin, settings = partitioning.grain, partitioning.begin, context.settings
    keys = asked_keys(context, partitioning) if partitioning.key_column else []
    if grain is None or begin is None or (partitioning.key_column and not keys):
        return Plan([Slice(keys=(key,)) for key in keys], refresh)
    now = context.execute(f"select {context.dialect.local_now()}", fetch=True, begin=False).rows[0][0]
    start, end = _asked_range(context)
    end = end or now
    if keys == [NO_KEY]:
        return Plan([model.window(end, (NO_KEY,))], refresh)
    failed = settings.retry_batches.get(context.node.unique_id)
    refresh = refresh and not failed
    keeps_rows = not (refresh or intent_of(context).fills) and is_table(context.connection.find(context.this))
    catches_up = start is None or isinstance(context.slice, CatchUp)
    held = None
    if keeps_rows and record.is_kept and not settings.empty and (catches_up or not record.slices.states):
        held = model.stored_windows(replace(model.every_slice, end=model.window(max(end, now)).end))
        if not record.slices.states:
            record.take_over(held)
    lookback = min(start or end, shift(floor(end, grain), grain, -_lookback(context)))
    if failed:
        batches = [Slice(start, end, key) for start, end in sorted(failed) for key in one_by_one(keys)]
        plan = Plan(batches, refresh, frozenset(part for part in batches if catches_up and _before(part, lookback)))
    elif not (keeps_rows and catches_up) or settings.empty:
        batches = list(windows(begin if catches_up else start or begin, end, grain, keys))
        plan = Plan(batches, refresh)
    elif held is None:
        plan = _joined([_by_newest_row(model, grain, Slice(begin, end, key), lookback) for key in one_by_one(keys)])
    else:
        by_key = defaultdict[tuple[str, ...], set[Slice]](set)
        for part in held:
            by_key[part.keys].add(part)
        spans = (Slice(begin, end, key) for key in one_by_one(keys))
        plans = [_by_ledger(model, record, grain, span, lookback, by_key[span.keys]) for span in spans]
        plan = replace(_joined(plans), held=held)
    return replace(plan, open_after=_open_after(context, partitioning.timezone, grain, now))


def _joined(plans: list[Plan]) -> Plan:
    """Each key catches up by itself, since its input may lag by itself. The batches still go in the order of time."""
    return Plan(
        sorted((part for plan in plans for part in plan.batches), key=start_of),
        refresh=False,
        tentative=frozenset(part for plan in plans for part in plan.tentative),
        late_before=max((plan.late_before for plan in plans if plan.late_before), default=None),
    )


def _by_ledger(
    model: SlicedModel, record: SliceRecord, grain: str, span: Slice, lookback: datetime, held: set[Slice]
) -> Plan:
    begin, end = span.start, span.end
    assert begin and end
    earlier = list(windows(begin, lookback, grain, span.keys))
    due = _due(model, record, earlier, held)
    unbroken = next((part.end for part in reversed(earlier) if part not in due), begin)
    batches = [*(part for part in earlier if part in due), *windows(max(begin, lookback), end, grain, span.keys)]
    return Plan(batches, False, frozenset(due), unbroken)


def _due(model: SlicedModel, record: SliceRecord, earlier: list[Slice], held: set[Slice]) -> set[Slice]:
    """Of the windows before the lookback: those that are not complete, have lost all rows, or have got late ones."""
    states = record.slices.states
    due = {
        part
        for part in earlier
        if not ((state := states.get(part)) is State.EMPTY or (state is State.STORED and part in held))
    }
    newest = max((part.start for part in held if part.start), default=datetime.min)
    quiet = [part for part in earlier if not _before(part, newest) and part not in due]
    return due | _with_late_rows(model, quiet) if quiet else due


def _with_late_rows(model: SlicedModel, quiet: list[Slice]) -> set[Slice]:
    """The input may have lagged since the newest stored row. One query over all that time tells."""
    context, span = model.context, replace(quiet[0], end=quiet[-1].end)
    probe = model.context_for(span)
    probe.incremental = True
    try:
        with model.staged(probe, span) as rows:
            late = set(model.held(rows, span)).intersection(quiet)
            if quiet[0] in late and model.has_same_rows(context.this, rows, quiet[0]):
                late.remove(quiet[0])
            return late
    except DatabaseError:  # the query may need its pre-hooks. If it is wrong, the batches will say so.
        context.warehouse.refuse_if_cancelled()
        return set(quiet)
    finally:
        context.connection.rollback()
        if context.node.sets_header or context.config.get("sql_header"):
            context.lease.release()  # what the header created would be in the way of the first batch's


def _by_newest_row(model: SlicedModel, grain: str, span: Slice, lookback: datetime) -> Plan:
    """Without a ledger, all that is known is how far the stored rows reach."""
    begin, end = span.start, span.end
    assert begin and end
    latest = _latest_stored(model, Slice(None, model.window(end).end, span.keys)) or datetime.min
    batches = list(windows(max(begin, min(latest, lookback)), end, grain, span.keys))
    # The last stored batch is redone since it may have been written before its window was over.
    tentative = frozenset(batches[:1] if begin <= latest < lookback else ())
    return Plan(batches, False, tentative, batches[0].start if batches else None)


def _before(part: Slice, moment: datetime) -> bool:
    return part.start is not None and part.start < moment


def _lookback(context: Context) -> int:
    lookback = context.config.get("lookback")
    return 1 if lookback is None else int(lookback)


def _open_after(context: Context, zone: str, grain: str, now: datetime) -> datetime:
    """A window is complete once it has ended, and the next window's lookback would no longer reach it."""
    if zone != "UTC":  # the rows' times may be in the model's zone, and that may be behind the connection's
        now = min(now, datetime.now(ZoneInfo(zone)).replace(tzinfo=None))
    return shift(floor(now, grain), grain, -max(_lookback(context) - 1, 0))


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


def _latest_stored(model: SlicedModel, so_far: Slice) -> datetime | None:
    """A row that is dated in the future says nothing about how far the loads have come."""
    sql = f"select cast(max({model.column}) as timestamp) from {model.context.this} where {model.within(so_far)}"
    latest: datetime | str | None = model.context.execute(sql, fetch=True, begin=False).rows[0][0]
    return datetime.min if isinstance(latest, str) else latest  # a BC date comes as text
