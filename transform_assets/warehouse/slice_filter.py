"""The SQL condition that picks a slice of a table."""

from datetime import datetime, time, timedelta

from transform_assets.graph.results import Slice
from transform_assets.warehouse.relation import literal

_LONGEST_CLOCK_CHANGE = timedelta(hours=2)


def slice_filter(column: str, part: Slice) -> str:
    if part.keys:
        return f"{column} in ({', '.join(map(literal, part.keys))})"
    bounds = ((">=", part.start), ("<", part.end))
    return " and ".join(_bound(column, operator, moment.replace(tzinfo=None)) for operator, moment in bounds if moment)


def _bound(column: str, operator: str, moment: datetime) -> str:
    """It has no offset, so the warehouse reads it in the zone in which the model's own SQL makes dates."""
    if moment.time() == time():
        return f"{column} {operator} '{moment.date()}'"  # a bare date also compares rightly with ISO text
    # When clocks go back, a time of day happens twice and a literal means the second. So the clock's reading decides,
    # beside a looser bound on the column itself, which an index can serve.
    loose = moment - _LONGEST_CLOCK_CHANGE if operator == ">=" else moment
    return f"{column} {operator} timestamp '{loose}' and cast({column} as timestamp) {operator} timestamp '{moment}'"
