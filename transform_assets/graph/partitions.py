"""How a model is cut into partitions, and the calendar arithmetic of time windows."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from transform_assets.core.errors import ProjectError, did_you_mean
from transform_assets.graph.config import Config
from transform_assets.graph.nodes import Node
from transform_assets.graph.results import Slice

GRAINS = ("hour", "day", "month", "year")
_THIS = re.compile(r"\{[{%][^}]*?(?<![\w.'\"])this\b")
_NOT_IN_A_KEY = re.compile(r"\.\.\.|[\x00\x07-\r]")
_KEYS = ("column", "grain", "begin", "keys", "timezone")
_EXAMPLE = "Write partitions: {column: day, grain: day, begin: 2024-01-01} or {column: region, keys: [eu, us]}."


@dataclass(frozen=True, kw_only=True)
class Partitioning:
    """Time partitions have a `grain` and a `begin`; static ones have `keys`."""

    column: str
    grain: str | None = None
    begin: datetime | None = None
    keys: tuple[str, ...] = ()
    timezone: str = "UTC"


def partitioning_of(node: Node) -> Partitioning | None:
    """From a microbatch model's config, or from `meta.dagster.partitions`."""
    declared = node.dagster_meta.get("partitions")
    timezone = node.dagster_meta.get("timezone", "UTC")
    config = node.config
    try:
        if config.is_microbatch:
            if declared is not None:
                raise ProjectError("A microbatch model is partitioned already.", hint="Remove meta.dagster.partitions.")
            return _of_microbatch(config, timezone)
        if declared is None:
            return None
        if config.materialized != "incremental":
            raise ProjectError("Only an incremental model can have partitions.", hint="Set materialized: incremental.")
        return _read(declared, timezone)
    except ProjectError as error:
        raise error.at(node.original_file_path) from None


def _of_microbatch(config: Config, timezone: str) -> Partitioning:
    example = "Write event_time='ordered_at', batch_size='day', begin='2024-01-01' in its config."
    for key in ("event_time", "batch_size", "begin"):
        if not config.get(key):
            raise ProjectError(f"A microbatch model needs `{key}`.", hint=example)
    if config["batch_size"] not in GRAINS:
        raise ProjectError(f"`batch_size` is one of {', '.join(GRAINS)}, not {config['batch_size']!r}.", hint=example)
    try:
        return _read({"column": config.event_time, "grain": config["batch_size"], "begin": config["begin"]}, timezone)
    except ProjectError as error:
        raise ProjectError(error.message, hint=example if error.hint == _EXAMPLE else error.hint) from None


def _read(declared: Any, timezone: str) -> Partitioning:
    if not isinstance(declared, Mapping) or not isinstance(declared.get("column"), str):
        raise ProjectError("The partitions name no column.", hint=_EXAMPLE)
    for key in declared:
        if key not in _KEYS:
            raise ProjectError(f"Partitions have no setting '{key}'.", hint=did_you_mean(str(key), _KEYS) or _EXAMPLE)
    if "keys" in declared:
        keys = declared["keys"]
        if not isinstance(keys, list) or not keys or declared.keys() & {"grain", "begin"}:
            raise ProjectError("Static partitions take a list of keys, and no grain or begin.", hint=_EXAMPLE)
        if refused := [key for key in map(str, keys) if _NOT_IN_A_KEY.search(key)]:
            raise ProjectError(
                f"Dagster does not take {refused[0]!r} as a partition key.",
                hint="Partition by a column whose values hold no '...', tab, line break or other control character.",
            )
        return Partitioning(column=declared["column"], keys=tuple(dict.fromkeys(map(str, keys))))
    grain = declared.get("grain")
    if grain not in GRAINS:
        raise ProjectError(f"A partition spans one of {', '.join(GRAINS)}, not {grain!r}.", hint=_EXAMPLE)
    try:
        begin = datetime.fromisoformat(str(declared.get("begin"))).replace(tzinfo=None)
    except ValueError:
        raise ProjectError(f"Partitions cannot begin at {declared.get('begin')!r}.", hint=_EXAMPLE) from None
    zone = known_zone(declared.get("timezone", timezone))
    return Partitioning(column=declared["column"], grain=grain, begin=floor(begin, grain), timezone=zone)


def known_zone(name: Any) -> str:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(str(name)).key
    except KeyError, ValueError, OSError:
        raise ProjectError(f"{name!r} is not a time zone.", hint="Use a name such as Europe/Berlin.") from None


def wall_clock(written: object) -> datetime:
    """An ISO date or time as the bound of a window, which has no zone. Raises ValueError, also for an offset."""
    moment = datetime.fromisoformat(str(written))
    if moment.utcoffset():
        raise ValueError(written)
    return moment.replace(tzinfo=None)


def names_this(node: Node) -> bool:
    """Whether the node's Jinja uses `this`, as a model does that reads its own past."""
    return _THIS.search(node.raw_code) is not None


def floor(moment: datetime, grain: str) -> datetime:
    """The start of the window that holds the moment."""
    hour = moment.replace(minute=0, second=0, microsecond=0)
    if grain == "hour":
        return hour
    day = hour.replace(hour=0)
    return day if grain == "day" else day.replace(day=1, month=day.month if grain == "month" else 1)


def shift(start: datetime, grain: str, count: int) -> datetime:
    """The start of the window `count` windows after the one that begins at `start`."""
    if grain in ("hour", "day"):
        return start + timedelta(hours=count * (1 if grain == "hour" else 24))
    year, month = divmod(start.year * 12 + start.month - 1 + count * (1 if grain == "month" else 12), 12)
    return start.replace(year=year, month=month + 1)


def windows(start: datetime, end: datetime, grain: str) -> Iterator[Slice]:
    """The whole windows that cover the time from `start` up to `end`."""
    current = floor(start, grain)
    while current < end:
        following = shift(current, grain, 1)
        yield Slice(current, following)
        current = following
