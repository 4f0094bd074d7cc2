"""How a model is cut into partitions, and the calendar arithmetic of time windows."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from transform_assets.core.errors import ProjectError, did_you_mean
from transform_assets.graph.config import Config
from transform_assets.graph.nodes import Node
from transform_assets.graph.results import Slice

GRAINS = ("hour", "day", "month", "year")  # dbt's
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
# Dynamic partitions that have no key yet are built for this one, which no row has. That gives an empty table.
NO_KEY = "\0"
_DECLARED_GRAINS = ("hour", "day", "week", "month", "year")
_HOURS = {"hour": 1, "day": 24, "week": 7 * 24}
_THIS = re.compile(r"\{[{%][^}]*?(?<![\w.'\"])this\b")
_NOT_IN_A_KEY = re.compile(r"\.\.\.|[\x00\x07-\r]")
_OF_TIME = ("grain", "begin", "week_start")
_OF_KEYS = ("keys", "dynamic", "keys_from", "key_column")
_SETTINGS = ("column", "timezone", *_OF_TIME, *_OF_KEYS)
_EXAMPLE = "Write partitions: {column: day, grain: day, begin: 2024-01-01} or {column: region, keys: [eu, us]}."
_DYNAMIC_EXAMPLE = "Write partitions: {column: customer_id, dynamic: customers, keys_from: stg_customers.id}."
_BOTH_EXAMPLE = "Write partitions: {column: day, grain: day, begin: 2024-01-01, key_column: region, keys: [eu, us]}."


@dataclass(frozen=True, kw_only=True)
class Partitioning:
    """A table is cut by time if it has a `grain` and a `begin`, by key if it has a `key_column`, or both ways."""

    column: str  # that of the time, or else that of the keys
    grain: str | None = None  # that of a week names its first day: "week from monday"
    begin: datetime | None = None
    timezone: str = "UTC"
    key_column: str | None = None
    keys: tuple[str, ...] = ()  # of dynamic partitions, only a run knows them
    dynamic: str | None = None  # the name under which the Dagster instance holds the keys
    keys_from: tuple[str, str] | None = None  # a parent's name and column, whose values are added to the keys

    @property
    def columns(self) -> list[str]:
        return [self.column, self.key_column] if self.grain and self.key_column else [self.column]

    def takes_keys_of(self, parent: Partitioning) -> bool:
        """Whether each of its keys is one of the parent's, and so is taken to read only that one."""
        if self.dynamic or parent.dynamic:
            return self.dynamic == parent.dynamic
        return bool(self.keys) and set(self.keys) <= set(parent.keys)

    def check_keys(self, keys: Iterable[str]) -> None:
        """Raises ProjectError for a key that Dagster cannot hold."""
        for key in keys:
            if _NOT_IN_A_KEY.search(key):
                raise ProjectError(
                    f"Dagster does not take {key!r} as a partition key.",
                    hint="Partition by a column whose values hold no '...', tab, line break or control character.",
                )
            if self.grain and (sign := re.search(r"\|" if self.dynamic else r"[|,[\]]", key)):
                raise ProjectError(
                    f"Dagster does not take {key!r} as a key beside a time, because of its '{sign[0]}'.",
                    hint="Take that key out of the partitions, or partition by a column without that character.",
                )


@dataclass
class DynamicKeys:
    """The keys of dynamic partitions during one run, by the partitions' name."""

    in_instance: Callable[[str], Sequence[str]] = lambda _name: ()
    # What `keys_from` gave. The models below get these also where the run may not add them to the instance.
    found: dict[str, list[str]] = field(default_factory=dict)

    def of(self, name: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.in_instance(name), *self.found.get(name, ()))))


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
        if key not in _SETTINGS:
            hint = did_you_mean(str(key), _SETTINGS) or f"They take {', '.join(_SETTINGS)}."
            raise ProjectError(f"Partitions have no setting '{key}'.", hint=hint)
    partitioning, by_key = Partitioning(column=declared["column"]), declared.keys() & _OF_KEYS
    if declared.keys() & _OF_TIME or not by_key:
        partitioning = _with_time(partitioning, declared, timezone)
    return _with_keys(partitioning, declared) if by_key else partitioning


def _with_time(partitioning: Partitioning, declared: Mapping[str, Any], timezone: str) -> Partitioning:
    grain, weekday = declared.get("grain"), declared.get("week_start", WEEKDAYS[0])
    if grain not in _DECLARED_GRAINS:
        raise ProjectError(f"A partition spans one of {', '.join(_DECLARED_GRAINS)}, not {grain!r}.", hint=_EXAMPLE)
    if grain == "week":
        if str(weekday).lower() not in WEEKDAYS:
            raise ProjectError(f"A week cannot start on {weekday!r}.", hint="Name the day, as in week_start: sunday.")
        grain = f"week from {weekday.lower()}"
    elif "week_start" in declared:
        raise ProjectError(f"Partitions by {grain} have no `week_start`.", hint="Remove it, or write grain: week.")
    try:
        begin = floor(datetime.fromisoformat(str(declared.get("begin"))).replace(tzinfo=None), grain)
    except ValueError, OverflowError:
        raise ProjectError(f"Partitions cannot begin at {declared.get('begin')!r}.", hint=_EXAMPLE) from None
    return replace(partitioning, grain=grain, begin=begin, timezone=known_zone(declared.get("timezone", timezone)))


def _with_keys(partitioning: Partitioning, declared: Mapping[str, Any]) -> Partitioning:
    column = declared.get("key_column", partitioning.column)
    if partitioning.grain and (column == partitioning.column or not isinstance(column, str)):
        message = "Partitions by time and by key need two columns: `column` for the time, `key_column` for the keys."
        raise ProjectError(message, hint=_BOTH_EXAMPLE)
    if not partitioning.grain and column != partitioning.column:
        raise ProjectError("With a `key_column`, `column` is a time, and needs a `grain`.", hint=_BOTH_EXAMPLE)
    partitioning = replace(partitioning, key_column=column)
    if declared.keys() & {"dynamic", "keys_from"}:
        return _with_dynamic_keys(partitioning, declared)
    listed = declared.get("keys")
    if not isinstance(listed, list) or not listed:
        hint = "Write keys: [eu, us], or name keys that are added over time, as in dynamic: customers."
        raise ProjectError("Static partitions take a list of keys.", hint=hint)
    partitioning.check_keys(keys := tuple(dict.fromkeys(map(str, listed))))
    return replace(partitioning, keys=keys)


def _with_dynamic_keys(partitioning: Partitioning, declared: Mapping[str, Any]) -> Partitioning:
    name, origin = declared.get("dynamic"), declared.get("keys_from")
    if not (isinstance(name, str) and name.strip()):
        raise ProjectError("Dynamic partitions need a name for their keys, under `dynamic`.", hint=_DYNAMIC_EXAMPLE)
    if "keys" in declared:
        raise ProjectError("Partitions are either listed or dynamic.", hint="Remove `keys` or `dynamic`.")
    found = re.fullmatch(r'([^"]+)\.(\w+|"[^"]+")', origin) if isinstance(origin, str) else None
    if origin is not None and not found:
        message = f"`keys_from` is model.column or source.table.column, not {origin!r}."
        raise ProjectError(message, hint=_DYNAMIC_EXAMPLE)
    return replace(partitioning, dynamic=name, keys_from=(found[1], found[2]) if found else None)


def call_of_parent(node: Node, name: str) -> str:
    """The `ref()` or `source()` of what `keys_from` names. Only a parent is sure to be built before it is read."""
    for ref in node.uses.refs:
        if ref.name == name:
            return f"ref({', '.join(map(repr, filter(None, (ref.package, name))))}, version={ref.version!r})"
    for source, table in node.uses.sources:
        if f"{source}.{table}" == name:
            return f"source({source!r}, {table!r})"
    call = "source" if "." in name else "ref"
    raise ProjectError(
        f"`keys_from` names {name}, which is no parent of {node.name}.",
        hint=f"Name a parent, or add this to the model: -- depends_on: {{{{ {call}({str(name.split('.'))[1:-1]}) }}}}",
    )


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


def unit_of(grain: str) -> str:
    """The grain as SQL names it."""
    return grain.partition(" ")[0]


def first_weekday(grain: str) -> int:
    """Of a week's grain. Monday is 0."""
    return WEEKDAYS.index(grain.rpartition(" ")[2])


def floor(moment: datetime, grain: str) -> datetime:
    """The start of the window that holds the moment."""
    hour = moment.replace(minute=0, second=0, microsecond=0)
    if grain == "hour":
        return hour
    day = hour.replace(hour=0)
    if unit_of(grain) == "week":
        return day - timedelta(days=(day.weekday() - first_weekday(grain)) % 7)
    return day if grain == "day" else day.replace(day=1, month=day.month if grain == "month" else 1)


def shift(start: datetime, grain: str, count: int) -> datetime:
    """The start of the window `count` windows after the one that begins at `start`."""
    if hours := _HOURS.get(unit_of(grain)):
        return start + timedelta(hours=count * hours)
    year, month = divmod(start.year * 12 + start.month - 1 + count * (1 if grain == "month" else 12), 12)
    return start.replace(year=year, month=month + 1)


def one_by_one(keys: Sequence[str]) -> list[tuple[str, ...]]:
    """The `keys` of each batch of one window."""
    return [(key,) for key in keys] if keys else [()]


def windows(start: datetime, end: datetime, grain: str, keys: Sequence[str] = ()) -> Iterator[Slice]:
    """The whole windows that cover the time from `start` up to `end`. With `keys`, each once for each key."""
    current, each_key = floor(start, grain), one_by_one(keys)
    while current < end:
        following = shift(current, grain, 1)
        yield from (Slice(current, following, key) for key in each_key)
        current = following
