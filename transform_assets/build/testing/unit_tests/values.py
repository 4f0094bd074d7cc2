"""A fixture's values as SQL. A cast rounds and cuts without a word, so each value is first held against its type."""

import json
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal, InvalidOperation
from typing import Any

import yaml

from transform_assets.graph.nodes import Unquoted
from transform_assets.warehouses.relation import literal
from transform_assets.warehouses.types.digits import prints_as, scale_of, significant_digits
from transform_assets.warehouses.types.names import DOUBLE_DIGITS, Kind, SqlType, parse_type

Literal = Callable[[object], str]  # `Dialect.literal`

_CLOCK = re.compile(r"(\d\d?:\d\d(?::\d\d)?)(?:\.(\d+))?\s*([AP]M)?\s*(.*)", re.IGNORECASE)
_DATE = re.compile(r"\d+[-/]\d+[-/]\d+")
_NO_OFFSET = re.compile(r"(?:Z|UTC|GMT|BC|\(BC\))?(?:[-+][0:]+)?", re.IGNORECASE)
_JSON_SCALAR = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false")

_LIKE_TEXT = ("name", '"char"', "enum")
_TEXT_SIZES = {"name": 63, '"char"': 1}
_MAX_DIGITS = 1000  # of any type's size


class WouldChange(Exception):
    """The type cannot hold the value as it is written."""


def is_number(dtype: SqlType) -> bool:
    return dtype.is_number or dtype.name == "bignum"


def _takes_text(dtype: SqlType) -> bool:
    return dtype.kind is Kind.TEXT or dtype.name in _LIKE_TEXT


def value_sql(value: Any, dtype: str, literal: Literal = literal) -> str:
    """Raises WouldChange. What the warehouse cannot read as that type at all is left for it to refuse."""
    return f"cast({_uncast(value, parse_type(dtype), literal)} as {dtype})"


def holds(dtype: str, value: Any) -> bool:
    try:
        value_sql(value, dtype)
    except WouldChange:
        return False
    return True


def wider_types(dtype: SqlType, values: Sequence[Any]) -> Iterator[str]:
    """The types of the same kind that may hold what this one does not, the narrowest first."""
    name = dtype.name
    if dtype.kind is Kind.LIST:
        yield from (f"{wider}[]" for wider in wider_types(dtype.element, list(_leaves(values))))
    elif _takes_text(dtype):
        yield "bpchar" if name == "character" else "varchar"
    elif is_number(dtype):
        if dtype.kind is Kind.FLOAT:
            yield "double precision"
        elif dtype.kind is not Kind.DECIMAL:
            yield "bigint"
        numbers = [number for value in values if (number := _number(value)) is not None and number.is_finite()]
        scale = max([dtype.scale, *map(scale_of, numbers)])
        digits = max([0, *(number.adjusted() + 1 for number in numbers)]) + scale
        yield f"numeric({max(digits, 18 if digits <= 18 else 38)},{scale})"
    elif name == "date" or name.startswith("timestamp"):
        yield "timestamp with time zone" if "with time zone" in name else "timestamp"


def shown(value: Any) -> str:
    return "NULL" if value is None else _json(value) if isinstance(value, dict | list) else _text(value)


def _uncast(value: Any, dtype: SqlType, literal: Literal) -> str:
    name = dtype.name
    if value is None:
        return "null"
    if dtype.kind is Kind.JSON:
        return literal(value if isinstance(value, str) else _json(value))
    if _takes_text(dtype):
        text, size = shown(value), dtype.size or _TEXT_SIZES.get(name)
        _require(not size or len(text.rstrip(" ") if name == "character" else text) <= size)
        return literal(text)
    if isinstance(value, str) and value.strip().lower() == "null":
        return "null"
    if isinstance(value, dict | list):
        return _nested(value, dtype, literal)
    if name in ("list", "struct", "map"):
        # The warehouse reads the text itself. Its parts are read here only to check them.
        if (parts := _parts(_text(value), name)) is not None:
            _nested(parts, dtype, literal)
        return literal(_text(value))
    return _scalar(value, dtype, literal)


def _scalar(value: Any, dtype: SqlType, literal: Literal) -> str:
    text, name = _text(value), dtype.name
    if not text.strip() and (is_number(dtype) or name.startswith(("boolean", "date", "time"))):
        return "null"  # as an empty cell is
    if is_number(dtype) or name == "money":
        if (number := _number(value)) is not None:
            _require(_holds_number(dtype, number))
            is_whole = number.is_finite() and dtype.kind is not Kind.FLOAT and scale_of(number) == 0
            text = str(int(number)) if is_whole else f"{number:f}"
    elif name == "boolean":
        number = _number(value)
        _require(number is None or (number.is_finite() and number in (0, 1)))
        text = text if number is None else str(bool(number))
    elif name.startswith(("date", "time", "interval")):
        _require(_holds_time(dtype, text))
        if isinstance(value, Unquoted) and isinstance(value.value, date) and "_ns" not in name:
            text = str(value.value)  # YAML knows spellings that a warehouse may not
    elif name in ("bit", "bit varying") and (size := dtype.size):
        _require(len(text) == size if name == "bit" else len(text) <= size)
    return literal(text)


def _nested(value: dict[Any, Any] | list[Any], dtype: SqlType, literal: Literal) -> str:
    if isinstance(value, list) and dtype.kind is Kind.LIST:
        # PostgreSQL gives an array one type, however deep it is.
        element, deeper = dtype.element.sql, dtype.element.kind not in (Kind.LIST, Kind.JSON)
        items = (
            value_sql(item, dtype.sql if deeper and isinstance(item, list) else element, literal) for item in value
        )
        return f"array[{', '.join(items)}]"
    if not (isinstance(value, dict) and dtype.kind in (Kind.STRUCT, Kind.MAP)):
        raise WouldChange
    if dtype.kind is Kind.MAP:
        sides = zip((list(value), list(value.values())), dtype.parts, strict=True)
        keys, values = (", ".join(value_sql(item, part.sql) for item in side) for side, (_, part) in sides)
        return f"map([{keys}], [{values}])"
    fields = {field: part.sql for field, part in dtype.fields.items()}
    given = {str(key).lower(): item for key, item in value.items()}
    _require(given.keys() <= set(map(str.lower, fields)))
    cells = (f"{literal(field)}: {value_sql(given.get(field.lower()), child)}" for field, child in fields.items())
    return "{" + ", ".join(cells) + "}"


def _parts(text: str, name: str) -> Any:
    """The list or mapping that a text such as `[1, 2]`, `{1,2}` or `{a=1}` spells, if it plainly does."""
    if name == "list" and text.lstrip().startswith("{"):
        text = text.replace("{", "[").replace("}", "]")
    with suppress(yaml.YAMLError):
        parts = yaml.load(text.replace("=", ": ") if name == "map" else text, yaml.CBaseLoader)
        return parts if isinstance(parts, list if name == "list" else dict) else None
    return None


def _leaves(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        parts = _parts(value, "list") if isinstance(value, str) else value
        yield from _leaves(parts) if isinstance(parts, list) else [value]


def _holds_number(dtype: SqlType, number: Decimal) -> bool:
    if dtype.kind is Kind.FLOAT:
        return not number.is_finite() or _is_float(number, "d" if dtype.size == DOUBLE_DIGITS else "f")
    precision, scale = (19, 2) if dtype.name == "money" else (dtype.size, dtype.scale)
    if not number.is_finite():
        return dtype.kind is Kind.DECIMAL
    if dtype.kind is Kind.DECIMAL and not precision:
        return True
    if precision:
        return scale_of(number) <= scale and number.copy_abs() < 10 ** (precision - scale)
    return scale_of(number) == 0 and (dtype.values is None or dtype.values.start <= number < dtype.values.stop)


def _is_float(number: Decimal, width: str) -> bool:
    try:
        [nearest] = struct.unpack(width, struct.pack(width, float(number)))
    except OverflowError:
        return False
    return prints_as(nearest, number) or (width == "d" and is_long_form(number, nearest))


def is_long_form(number: Decimal, double: float) -> bool:
    """A fraction that fills a double, such as a third or pi, may be written with more digits than that has."""
    return float(number) == double and not double.is_integer() and significant_digits(Decimal(repr(double))) >= 15


def _holds_time(dtype: SqlType, text: str) -> bool:
    if not (clock := _CLOCK.search(text)):
        return True
    time, fraction, half_day, zone = (part or "" for part in clock.groups())
    name, digits = dtype.name, dtype.size
    if len(fraction.rstrip("0")) > (6 if digits is None else max(digits, 0)):
        return False
    if name.startswith("interval"):
        return True
    if "with time zone" not in name and not _NO_OFFSET.fullmatch(zone.strip()):
        return False
    if name == "date":
        return not (time + fraction).strip("0:") and half_day.upper() != "PM"
    return name.startswith("timestamp") or not _DATE.search(text)


def _number(value: Any) -> Decimal | None:
    """Digits count as they are written: 010 is ten. YAML has a say only in 0x1F, .inf, true and their like."""
    text = _text(value)
    with suppress(InvalidOperation):
        number = Decimal(value if isinstance(value, bool) else text)
        return number if abs(number.adjusted()) < _MAX_DIGITS else None
    is_read = isinstance(value, Unquoted) and isinstance(value.value, int | float) and ":" not in text
    return Decimal(value.value) if is_read else None


def _text(value: Any) -> str:
    return value.text if isinstance(value, Unquoted) else str(value).lower() if isinstance(value, bool) else str(value)


def _json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json(str(key))}: {_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_json, value))}]"
    if isinstance(value, Unquoted):
        if isinstance(value.value, float) and (number := _number(value)) is not None and number.is_finite():
            return f"{number:f}"
        return value.text.lower() if _JSON_SCALAR.fullmatch(value.text.lower()) else _json(value.text)
    return json.dumps(value, default=str, ensure_ascii=False)


def _require(is_unchanged: bool) -> None:
    if not is_unchanged:
        raise WouldChange
