"""Columns of numbers: which spelling they use, and the type that keeps every digit."""

from decimal import Decimal
from typing import NamedTuple

from transform_assets.warehouses.relation import literal
from transform_assets.warehouses.seeds.values import Reading, Values
from transform_assets.warehouses.types.digits import prints_as, scale_of
from transform_assets.warehouses.types.names import DOUBLE_DIGITS, MAX_DIGITS, Kind, parse_type

# A leading zero or plus sign marks a code or a telephone number, so those are numbers only where declared so.
_WHOLE = r"(?:0|[1-9]\d*)"
_NOT_FINITE = r"(?i:nan|-?inf|-?infinity)"
PLAIN = rf"-?(?:{_WHOLE}(?:\.\d*)?|\.\d+|(?:\d|{_WHOLE}\.\d+)[eE][-+]?\d{{1,3}})|{_NOT_FINITE}"
_DECLARED = rf"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{{1,3}})?|{_NOT_FINITE}"
_THOUSANDS_COMMAS = rf"-?(?:{_WHOLE}|[1-9]\d{{0,2}}(?:,\d{{3}})+)(?:\.\d+)?"
_GROUPING = "[. \u00a0\u202f]"
DECIMAL_COMMA = rf"-?(?:{_WHOLE}|[1-9]\d{{0,2}}(?:{_GROUPING}\d{{3}})+)(?:,\d+)?"
_COMMA_EITHER_WAY = r"-?[1-9]\d{0,2},\d{3}"


class _Extent(NamedTuple):
    largest: Decimal
    scale: int
    finite: bool
    fits_float: bool

    @property
    def whole_digits(self) -> int:
        return max(self.largest.adjusted() + 1, 0) if self.largest else 0


def has_decimal_commas(values: Values) -> bool:
    """Only semicolons say that the file comes from where numbers are written so, and 1,234 alone proves nothing."""
    if values.cells.delimiter != ";" or not values.are_all(DECIMAL_COMMA):
        return False
    return values.first_where(f"contains({values.sql}, ',') and not {values.like(_COMMA_EITHER_WAY)}") is not None


def _spelled(values: Values, plain: str, decimal_commas: bool) -> str | None:
    """SQL for the values as plain numbers, if they can all be read in one way only."""
    # Beside a column with decimal commas, 1.234 is over a thousand.
    if has_decimal_commas(values) or (decimal_commas and values.are_all(DECIMAL_COMMA)):
        return f"replace(regexp_replace({values.sql}, '{_GROUPING}', '', 'g'), ',', '.')"
    if values.are_all(plain):
        return values.sql
    if values.are_all(_THOUSANDS_COMMAS) and values.first_where(values.like(r".*,.*[.,].*")):
        return f"replace({values.sql}, ',', '')"
    return None


def _extent(values: Values, number: str) -> _Extent:
    unusual = f"strlen({number}) > {DOUBLE_DIGITS} or regexp_matches({number}, '[a-zA-Z]')"
    decimals = "case when contains(n, '.') then strlen(rtrim(n, '0')) - instr(n, '.') end"
    [(largest, scale, texts)] = values.cells.query(f"""
        select max(abs(try_cast(n as double))) filter (not odd), max({decimals}) filter (not odd),
            list(distinct n) filter (odd)
        from (select {number} as n, {unusual} as odd from cells)
    """)
    others = list(map(Decimal, texts or ()))
    finite = [other for other in others if other.is_finite()]
    return _Extent(
        largest=max([Decimal(largest or 0), *(other.copy_abs() for other in finite)]),
        scale=max([scale or 0, *map(scale_of, finite)]),
        finite=len(finite) == len(others),
        fits_float=all(prints_as(float(other), other) for other in finite),
    )


def _whole(number: str, extent: _Extent) -> str:
    """12.0 and 1.2e1 as 12, which is all that PostgreSQL's integers accept."""
    return f"cast({number} as {'bigint' if extent.whole_digits <= 18 else f'decimal({MAX_DIGITS}, 0)'})"


def infer(values: Values, decimal_commas: bool) -> Reading | None:
    number = _spelled(values, PLAIN, decimal_commas)
    if number is None or values.are_all(_NOT_FINITE):
        return None
    extent = _extent(values, number)
    if extent.finite and extent.scale == 0 and extent.whole_digits <= MAX_DIGITS:
        narrow = (name for name in ("integer", "bigint") if int(extent.largest) in (parse_type(name).values or ()))
        return Reading(next(narrow, f"numeric({MAX_DIGITS},0)"), _whole(number, extent))
    if extent.fits_float:
        return Reading("float8", number)
    if extent.finite and extent.whole_digits + extent.scale <= MAX_DIGITS:
        return Reading(f"numeric({MAX_DIGITS},{extent.scale})", number)
    return None


def declared(values: Values, dtype: str, decimal_commas: bool, bare_decimal: tuple[int, int] | None) -> Reading | None:
    """None unless the type is a number's. `bare_decimal` is the size that the warehouse gives a plain `numeric`."""
    parsed = parse_type(dtype)
    if not parsed.is_number:
        return None
    number = _spelled(values, _DECLARED, decimal_commas)
    if number is None:
        hint = "Write numbers as 1234.5, without units, and leave a missing one empty."
        values.refuse_any(f"not {values.like(_DECLARED)}", f"is not plainly a number, as {dtype} needs", hint)
        return None
    if parsed.values is not None:
        _refuse_beyond(values, number, dtype, 0, min(parsed.values.stop, 10**MAX_DIGITS))
        return Reading(dtype, _whole(number, _extent(values, number)))
    if parsed.digits:
        whole, scale = parsed.digits
        _refuse_beyond(values, number, dtype, scale, 10 ** max(whole, 0))
    elif parsed.kind is Kind.DECIMAL and bare_decimal:
        extent = _extent(values, number)
        if extent.scale > bare_decimal[1] or extent.whole_digits > bare_decimal[0] - bare_decimal[1]:
            dtype = f"numeric({MAX_DIGITS},{min(extent.scale, MAX_DIGITS)})"
            return declared(values, dtype, decimal_commas, None)
    return Reading(dtype, number)


def _refuse_beyond(values: Values, number: str, dtype: str, scale: int, bound: int) -> None:
    extent = _extent(values, number)
    if extent.finite and extent.scale <= scale and extent.largest < bound:
        return
    for text, plain in values.select(f"{values.sql}, {number}"):
        value = Decimal(plain)
        if not (value.is_finite() and -bound <= value < bound and scale_of(value) <= scale):
            hint = "Give the column a wider type under column_types, or change the value."
            values.refuse_any(f"{values.sql} = {literal(text)}", f"does not fit {dtype} unchanged", hint)
