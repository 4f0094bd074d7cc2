"""PostgreSQL's columns and cross-database SQL."""

from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.dialect import Dialect
from transform_assets.warehouses.postgres.casts import PostgresCasts
from transform_assets.warehouses.postgres.constraints import PostgresConstraints
from transform_assets.warehouses.types.names import postgres_contract_name

# Each unit of datediff: the coarser one that it is counted from, and how many of it that holds.
_WITHIN = {
    "quarter": ("year", 4),
    "month": ("year", 12),
    "hour": ("day", 24),
    "minute": ("hour", 60),
    "second": ("minute", 60),
    "millisecond": ("minute", 60_000),
    "microsecond": ("minute", 60_000_000),
}


class PostgresColumn(Column):
    @property
    def data_type(self) -> str:
        if self.dtype in ("ARRAY", "USER-DEFINED"):  # information_schema's words, which no cast accepts
            return self.exact_type
        if self.exact_type == "bpchar":  # has no limit, whereas a plain `character` holds one letter
            return self.exact_type
        unlimited = self.dtype.lower() in ("text", "character varying") and self.char_size is None
        return self.dtype if unlimited else super().data_type

    @property
    def contract_type(self) -> str:
        name = self.exact_type.split("(")[0].removesuffix("[]") if self.dtype == "ARRAY" else self.dtype
        name = self.exact_type if name == "USER-DEFINED" else postgres_contract_name(name)
        return f"{name}[]" if self.dtype == "ARRAY" else name


class PostgresDialect(Dialect):
    column_class = PostgresColumn
    casts_class = PostgresCasts
    constraints_class = PostgresConstraints
    sqlglot_name = "postgres"

    def any_value(self, expression: Any) -> str:
        return f"min({expression})"

    def dateadd(self, datepart: str, interval: Any, from_date_or_timestamp: Any) -> str:
        step = "3 month" if datepart.lower() == "quarter" else f"1 {datepart}"
        return f"{from_date_or_timestamp} + (interval '{step}' * ({interval}))"

    def datediff(self, first_date: Any, second_date: Any, datepart: str) -> str:
        part = datepart.lower()
        if part == "day":
            return f"(({second_date})::date - ({first_date})::date)"
        if part == "week":
            days = self.datediff(first_date, second_date, "day")
            return f"({days} / 7 + {self._partial_week(first_date, second_date)})"
        first, second = (f"floor(date_part('{part}', ({date})::timestamp))" for date in (first_date, second_date))
        if part == "year":
            return f"({second} - {first})"
        if part not in _WITHIN:
            raise TemplateError(
                f"datediff cannot count in '{datepart}' on PostgreSQL.",
                hint=f"Choose one of year, week, day, {', '.join(_WITHIN)}.",
            )
        coarser, count = _WITHIN[part]
        return f"({self.datediff(first_date, second_date, coarser)} * {count} + {second} - {first})"
