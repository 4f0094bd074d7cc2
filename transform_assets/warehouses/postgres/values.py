"""Reading values from PostgreSQL. One that Python's types cannot hold stays the text that the server sent."""

import json
from collections.abc import Callable
from datetime import UTC, date, datetime, time

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader
from psycopg.types.datetime import IntervalLoader

from transform_assets.warehouses.connection import Infinite


class _InfiniteMoment(datetime, Infinite):
    __str__ = Infinite.__str__


def _date(text: str) -> date:
    if text.endswith("infinity"):
        return Infinite(1, 1, 1) if text[0] == "-" else Infinite(9999, 12, 31)
    return date.fromisoformat(text)


def _timestamp(text: str) -> datetime:
    if text.endswith("infinity"):
        end = datetime.min if text[0] == "-" else datetime.max
        return _InfiniteMoment.combine(end.date(), end.time())
    return datetime.fromisoformat(text)


def _timestamptz(text: str) -> datetime:
    moment = _timestamp(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _time(text: str) -> time | str:
    return text if text.startswith("24") else time.fromisoformat(text)  # Python would read 24:00 as 00:00


def _json(text: str) -> object:
    value = json.loads(text)
    # Raises for a number beyond a float, and for half of a character.
    json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    return value


def _loader(parse: Callable[[str], object]) -> type[Loader]:
    class OrText(Loader):
        def load(self, data: Buffer) -> object:
            text = str(data, "utf-8")
            try:
                return parse(text)
            except ValueError, RecursionError:
                return text

    return OrText


class _IntervalOrText(IntervalLoader):
    def load(self, data: Buffer) -> object:  # type: ignore[override]
        try:
            return super().load(data)
        except psycopg.DataError, NotImplementedError:  # too long, or in another IntervalStyle
            return str(data, "utf-8")


_PARSERS: dict[str, Callable[[str], object]] = {
    "date": _date,
    "timestamp": _timestamp,
    "timestamptz": _timestamptz,
    **dict.fromkeys(("time", "timetz"), _time),
    **dict.fromkeys(("json", "jsonb"), _json),
    "record": str,  # as dbt's driver leaves it
}
ADAPTERS = AdaptersMap(psycopg.adapters)  # arrays and ranges read their items with these too
ADAPTERS.register_loader("interval", _IntervalOrText)
for _name, _parse in _PARSERS.items():
    ADAPTERS.register_loader(_name, _loader(_parse))
