"""The SQL condition that picks a time window of a table."""

from collections.abc import Callable
from datetime import datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

from transform_assets.graph.results import Slice

_LONGEST_CLOCK_CHANGE = timedelta(hours=2)


def slice_filter(column: str, part: Slice, zone: Callable[[], str]) -> str:
    """`zone` gives the name of the connection's time zone."""
    bounds = ((">=", part.start), ("<", part.end))
    return " and ".join(_bound(column, sign, moment.replace(tzinfo=None), zone()) for sign, moment in bounds if moment)


def _bound(column: str, operator: str, moment: datetime, zone: str) -> str:
    """It has no offset, so the warehouse reads it in the zone in which the model's own SQL makes dates."""
    if moment.time() == time() and not _happens_twice(moment, zone):
        return f"{column} {operator} '{moment.date()}'"  # a bare date also compares rightly with ISO text
    # When clocks go back, a time of day happens twice and a literal means the second. So the clock's reading decides,
    # beside a looser bound on the column itself, which an index can serve.
    loose = moment - _LONGEST_CLOCK_CHANGE if operator == ">=" else moment
    return f"{column} {operator} timestamp '{loose}' and cast({column} as timestamp) {operator} timestamp '{moment}'"


def unambiguous(moment: datetime, zone: str) -> datetime:
    """A window's bound for the user's own SQL. One that the clock shows twice gets the offset of the first time."""
    if not _happens_twice(moment, zone):
        return moment
    return moment.replace(tzinfo=timezone(ZoneInfo(zone).utcoffset(moment) or timedelta()))


def _happens_twice(moment: datetime, zone: str) -> bool:
    try:
        local = moment.replace(tzinfo=ZoneInfo(zone))
    except KeyError, ValueError, OSError:  # a fixed offset
        return False
    return local.timestamp() < local.replace(fold=1).timestamp()
