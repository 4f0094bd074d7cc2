"""Runs of numbers and dates."""

from datetime import datetime, timedelta
from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.sql.builtin import dispatched, macro
from transform_assets.sql.cross_database import dateadd, datediff
from transform_assets.templating.context import Context


@dispatched
def get_powers_of_two(context: Context, upper_bound: Any) -> int:
    if upper_bound <= 0:
        raise TemplateError(f"A series needs a positive upper bound, not {upper_bound}.")
    return max(1, (int(upper_bound) - 1).bit_length())


@dispatched
def generate_series(context: Context, upper_bound: Any) -> str:
    get_powers_of_two(context, upper_bound)
    # dbt's numbers come from power(), so they are floating point.
    numbers = context.dialect.integers_up_to(int(upper_bound))
    return f"select cast(n as double precision) as generated_number from {numbers} order by 1"


@dispatched
def get_intervals_between(context: Context, start_date: str, end_date: str, datepart: str) -> Any:
    if context.run is None:
        return 1
    difference = datediff(context, start_date, end_date, datepart)
    return context.execute(f"select {difference}", fetch=True, begin=False).rows[0][0]


@dispatched
def date_spine(context: Context, datepart: str, start_date: str, end_date: str) -> str:
    numbers = generate_series(context, get_intervals_between(context, start_date, end_date, datepart))
    moment = dateadd(context, datepart, "row_number() over (order by generated_number) - 1", start_date)
    return (
        f"select * from (select ({moment}) as date_{datepart} from ({numbers}) as numbers) as periods\n"
        f"where date_{datepart} <= {end_date}"
    )


@macro
def convert_datetime(context: Context, date_str: str, date_fmt: str) -> datetime:
    try:
        return datetime.strptime(str(date_str), date_fmt)
    except ValueError:
        raise TemplateError(f"The date '{date_str}' is not in the format {date_fmt}.") from None


@macro
def dates_in_range(
    context: Context,
    start_date_str: str,
    end_date_str: str | None = None,
    in_fmt: str = "%Y%m%d",
    out_fmt: str = "%Y%m%d",
) -> list[Any]:
    start = convert_datetime.default(context, start_date_str, in_fmt)
    end = convert_datetime.default(context, end_date_str or start_date_str, in_fmt)
    if end < start:
        raise TemplateError(f"The range starts at {start}, after its end at {end}.")
    days = [start + timedelta(days=offset) for offset in range((end - start).days + 1)]
    return [day.strftime(out_fmt) if out_fmt else day for day in days]


@macro
def partition_range(context: Context, raw_partition_date: Any, date_fmt: str = "%Y%m%d") -> list[Any]:
    bounds = [bound.strip() for bound in str(raw_partition_date).split(",")]
    if len(bounds) > 2:
        raise TemplateError(f"A partition range is one date or two, not '{raw_partition_date}'.")
    return dates_in_range.default(context, bounds[0], bounds[-1], date_fmt)


@macro
def py_current_timestring(context: Context) -> Any:
    return context.names["modules"].datetime["datetime"].now().strftime("%Y%m%d%H%M%S%f")
