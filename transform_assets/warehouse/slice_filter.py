"""The SQL condition that picks a slice of a table."""

from datetime import datetime, time

from transform_assets.graph.results import Slice
from transform_assets.warehouse.relation import literal


def slice_filter(column: str, part: Slice) -> str:
    if part.keys:
        return f"{column} in ({', '.join(map(literal, part.keys))})"
    bounds = ((">=", part.start), ("<", part.end))
    return " and ".join(f"{column} {operator} {_bound(moment)}" for operator, moment in bounds if moment)


def _bound(moment: datetime) -> str:
    """It has no offset, so the warehouse reads it in the zone in which the model's own SQL makes dates.

    A bare date also compares rightly with ISO text. A time of day is typed, or a date column would cut it off.
    """
    return f"'{moment.date()}'" if moment.time() == time() else f"timestamp '{moment.replace(tzinfo=None)}'"
