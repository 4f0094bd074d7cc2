"""How old a source's newest row is."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from transform_assets.core.errors import DataError, ProjectError
from transform_assets.graph.results import Freshness, NodeResult, Status
from transform_assets.sql import sqltext
from transform_assets.sql.queries import collect_freshness, collect_freshness_custom_sql
from transform_assets.sql.results import raw_rows
from transform_assets.templating.context import Context

EARLIEST, LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_DATE_AS_TEXT = re.compile(r"(\d{4,})-\d\d-\d\d")


def measure(context: Context, result: NodeResult) -> None:
    source = context.node.source
    assert source is not None
    limits = source.freshness or {}
    if source.loaded_at_query:
        query = sqltext.without_terminator(context.render(source.loaded_at_query))
        collected = collect_freshness_custom_sql(context, context.this, query)
    elif source.loaded_at_field:
        collected = collect_freshness(context, context.this, source.loaded_at_field, limits.get("filter"))
    else:
        raise ProjectError("Nothing says when this source was loaded.", hint="Set loaded_at_field or loaded_at_query.")
    newest, now = raw_rows(collected)[1][0]
    loaded_at, now = None if newest is None else _instant(newest), _instant(now)
    result.freshness = Freshness(max_loaded_at=loaded_at, snapshotted_at=now)
    age = timedelta.max if loaded_at is None else now - loaded_at
    if _exceeds(age, limits.get("error_after")):
        result.status = Status.ERROR
    else:
        result.status = Status.WARN if _exceeds(age, limits.get("warn_after")) else Status.PASS
    result.message = (
        "The source is empty." if loaded_at is None else f"Last loaded at {loaded_at:%Y-%m-%d %H:%M:%S} UTC."
    )


def _instant(value: Any) -> datetime:
    """As in dbt, a time without a zone is in UTC. One beyond Python's years counts as the first or last moment."""
    if isinstance(value, str) and (written := _DATE_AS_TEXT.match(value)):
        if "BC" in value:
            return EARLIEST
        if written[1] == "9999" or len(written[1]) > 4:
            return LATEST
    if not isinstance(value, date):
        raise DataError(f"The source was loaded at {value!r}, which is no timestamp.", hint="Cast it to a timestamp.")
    moment = datetime.combine(value, value.timetz() if isinstance(value, datetime) else time())
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        return EARLIEST if moment.year == EARLIEST.year else LATEST


def _exceeds(age: timedelta, limit: Mapping[str, Any] | None) -> bool:
    if not limit or limit.get("count") is None or not limit.get("period"):
        return False
    return age > timedelta(**{f"{limit['period']}s": limit["count"]})
