"""Columns of dates and times. Only ISO forms are inferred; a declared type admits all that has one meaning."""

from transform_assets.warehouses.seeds.values import Reading, Values
from transform_assets.warehouses.types.names import Kind, parse_type

DATE = r"\d{4}-\d{1,2}-\d{1,2}"
_OFFSET = r"(?:Z|[-+]\d\d(?::?\d\d)?)"
SPACED_TIME = rf"{DATE} \d{{1,2}}:\d\d:\d\d"
ISO_TIME = rf"\d{{4}}-\d\d-\d\dT\d\d:\d\d(?::\d\d(?:\.\d{{1,6}}0*)?)?{_OFFSET}?"

_READ_DIGITS = 6  # of a second. A finer type is left to the warehouse to read.
_YEAR_FIRST = r"\d{4}-.*|(?i:-?infinity)"
_ONE_MEANING = (
    *("%Y/%m/%d", "%Y.%m.%d", "%Y%m%d"),
    *(form.replace("M", month) for form in ("%d M %Y", "%d-M-%Y", "M %d, %Y", "M %d %Y") for month in ("%b", "%B")),
)
_DAY_FIRST = ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def _in_utc(text: str) -> str:
    """The reader's database runs in UTC, so this moves a time with an offset there and leaves others alone."""
    with_seconds = rf"regexp_replace({text}, '([T ]\d\d:\d\d)\s*({_OFFSET})$', '\1:00\2')"
    return f"try_cast({with_seconds} as timestamptz)::timestamp"


def infer(values: Values) -> Reading | None:
    date = f"try_cast({values.sql} as date)"
    if values.are_all(DATE, f"year({date}) > 0 is true"):
        return Reading("date", date)
    for pattern, moment in ((SPACED_TIME, f"try_cast({values.sql} as timestamp)"), (ISO_TIME, _in_utc(values.sql))):
        if values.are_all(pattern, f"year({moment}) > 0 is true"):
            return Reading("timestamp without time zone", moment)
    return None


def declared(values: Values, dtype: str) -> Reading | None:
    """None unless the type is a date's or a timestamp's."""
    parsed = parse_type(dtype)
    if parsed.kind is not Kind.MOMENT or (parsed.size or 0) > _READ_DIGITS:
        return None
    iso = values.like(_YEAR_FIRST)
    if parsed.name == "date":
        written = rf"try_cast(regexp_replace({values.sql}, '(:\d\d(?:\.\d+)?)\s*{_OFFSET}$', '\1') as timestamp)"
        moment = _moment(values, dtype, written)
        hint = "Declare the column a timestamp, or remove the times."
        values.refuse_any(f"isfinite({moment}) and {moment} <> {moment}::date", "would lose its time of day", hint)
        return Reading(dtype, f"{moment}::date")
    moment = _moment(values, dtype, _in_utc(values.sql))
    if parsed.has_zone:
        # The warehouse reads a time without an offset in its own zone.
        zoned = rf"{iso} and regexp_matches({values.sql}, ':\d\d(\.\d+)?\s*[-+A-Za-z]')"
        return Reading(dtype, f"{moment} || case when {zoned} then '+00' else '' end")
    return Reading(dtype, moment)


def _moment(values: Values, dtype: str, iso_moment: str) -> str:
    """SQL for the values as timestamps, in the one order of day and month that fits them all."""
    iso = f"case when {values.like(_YEAR_FIRST)} then {iso_moment} end"
    if values.first_where(f"{iso} is null") is None:
        return iso
    day_first, month_first = (f"coalesce({iso}, {_parsed(values, order)})" for order in (_DAY_FIRST, _MONTH_FIRST))
    hint = "Write dates as 2024-01-31, and times as 2024-01-31 13:30:00."
    values.refuse_any(f"{day_first} is null and {month_first} is null", f"cannot be read as {dtype}", hint)
    if values.first_where(f"{day_first} is null") is not None:
        values.refuse_any(f"{month_first} is null", "has the day first, but other rows have the month first", hint)
        return month_first
    if values.first_where(f"{month_first} is null") is None:
        values.refuse_any(f"{day_first} <> {month_first}", "can be read with the day or the month first", hint)
    return day_first


def _parsed(values: Values, order: tuple[str, ...]) -> str:
    formats = [date + clock for date in (*order, *_ONE_MEANING) for clock in _CLOCKS]
    parsed = f"try_strptime({values.sql}, {formats})"
    # A year of two digits has no century, and a run of other than eight digits is a spreadsheet's serial number.
    whole_year = rf"year({parsed}) >= 1000 and regexp_matches({values.sql}, '\b(\d{{4}}|\d{{8}})\b')"
    return rf"case when {whole_year} and not {values.like(r'[0-9]{1,7}')} then {parsed} end"
