"""Which SQL type holds every value of two others."""

import re
from typing import NamedTuple

_SIZE = re.compile(r"\s*\((\d+)(?:,\s*(\d+))?\)")
_SIGNED = {"tinyint": 8, "smallint": 16, "integer": 32, "bigint": 64, "hugeint": 128}
_INTEGERS = {name: (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for name, bits in _SIGNED.items()} | {
    f"u{name}": (0, 2**bits - 1) for name, bits in _SIGNED.items()
}
_DECIMALS = ("decimal", "numeric")
_MAX_PRECISION = 38
_FLOAT_DIGITS = {"real": 6, "float": 6, "double": 15, "double precision": 15}  # decimal digits that always survive
_TEXTS = ("text", "varchar", "character varying", "character", "bpchar")
_FRACTION_DIGITS = {
    "date": -1,
    "timestamp_s": 0,
    "timestamp_ms": 3,
    "timestamp": 6,
    "timestamp without time zone": 6,
    "timestamp with time zone": 6,
    "timestamp_ns": 9,
}


class _Type(NamedTuple):
    name: str
    size: int | None
    scale: int


def _parse(data_type: str) -> _Type:
    size = _SIZE.search(data_type)
    name = _SIZE.sub("", data_type).lower()
    return _Type(name, int(size[1]), int(size[2] or 0)) if size else _Type(name, None, 0)


def is_text(data_type: str) -> bool:
    return _parse(data_type).name in _TEXTS


def is_moment(data_type: str) -> bool:
    """Whether it is a date or a timestamp."""
    return _parse(data_type).name in _FRACTION_DIGITS


def common_type(stored: str, incoming: str) -> str | None:
    """A type that changes no value of either, `stored` if that will do. None where only the values can tell."""
    if _holds(stored, incoming):
        return stored
    if _holds(incoming, stored):
        return incoming
    if stored.endswith("[]") and incoming.endswith("[]"):
        element = common_type(stored[:-2], incoming[:-2])
        return element and f"{element}[]"
    first, second = _digits(_parse(stored)), _digits(_parse(incoming))
    if first is None or second is None:
        return None
    whole, scale = max(first[0], second[0]), max(first[1], second[1])
    return f"decimal({whole + scale},{scale})" if whole + scale <= _MAX_PRECISION else None


def _holds(wide_type: str, narrow_type: str) -> bool:
    if wide_type == narrow_type:
        return True
    wide, narrow = _parse(wide_type), _parse(narrow_type)
    if wide.name in _TEXTS and narrow.name in _TEXTS:
        pads = wide.name == "character" != narrow.name
        return not pads and (wide.size is None or (narrow.size is not None and narrow.size <= wide.size))
    if wide.name in _FRACTION_DIGITS and narrow.name in _FRACTION_DIGITS:
        keeps_zone = _has_zone(wide) or not _has_zone(narrow)
        return keeps_zone and _fraction_digits(wide) >= _fraction_digits(narrow)
    if wide.name in _INTEGERS and narrow.name in _INTEGERS:
        (low, high), (narrow_low, narrow_high) = _INTEGERS[wide.name], _INTEGERS[narrow.name]
        return low <= narrow_low and narrow_high <= high
    if wide.name in _FLOAT_DIGITS and narrow.name in _FLOAT_DIGITS:
        return _FLOAT_DIGITS[wide.name] >= _FLOAT_DIGITS[narrow.name]
    if wide.name in _DECIMALS and wide.size is None:
        return narrow.name in _DECIMALS or narrow.name in _INTEGERS
    if (needed := _digits(narrow)) is None:
        return False
    if wide.name in _FLOAT_DIGITS:
        return sum(needed) <= _FLOAT_DIGITS[wide.name]
    room = _digits(wide) if wide.name in _DECIMALS else None
    return room is not None and room[0] >= needed[0] and room[1] >= needed[1]


def _digits(number: _Type) -> tuple[int, int] | None:
    """How many digits a bounded exact number has before and after its point."""
    if number.name in _INTEGERS:
        return len(str(_INTEGERS[number.name][1])), 0
    if number.name in _DECIMALS and number.size is not None:
        return number.size - number.scale, number.scale
    return None


def _fraction_digits(moment: _Type) -> int:
    return _FRACTION_DIGITS[moment.name] if moment.size is None else moment.size


def _has_zone(moment: _Type) -> bool:
    return moment.name.endswith("with time zone")
