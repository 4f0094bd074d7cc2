"""DuckDB's columns and cross-database SQL."""

from typing import Any

from transform_assets.warehouses.column import Column
from transform_assets.warehouses.dialect import Dialect
from transform_assets.warehouses.duckdb.casts import DuckDBCasts
from transform_assets.warehouses.duckdb.constraints import DuckDBConstraints
from transform_assets.warehouses.types.names import Kind, names_of


class DuckDBColumn(Column):
    INTEGERS = names_of(Kind.INTEGER)

    def is_struct(self) -> bool:
        return self.dtype.lower().startswith("struct") and self.dtype.endswith(")")

    @property
    def fields(self) -> list[DuckDBColumn]:
        import duckdb

        children = duckdb.sqltype(self.dtype).children if self.is_struct() else []
        return [DuckDBColumn(name, str(child)) for name, child in children]

    def flatten(self) -> list[Column]:
        leaves = [leaf for field in self.fields for leaf in field.flatten()]
        return [DuckDBColumn(f"{self.name}.{leaf.name}", leaf.dtype) for leaf in leaves] or [self]


class DuckDBDialect(Dialect):
    column_class = DuckDBColumn
    casts_class = DuckDBCasts
    constraints_class = DuckDBConstraints
    contracts_compare_sizes = True
    sqlglot_name = "duckdb"
    ignores_case = True

    def safe_cast(self, field: Any, type: str) -> str:
        return f"try_cast({field} as {type})"

    def split_part(self, string_text: Any, delimiter_text: Any, part_number: Any) -> str:
        return f"string_split({string_text}, {delimiter_text})[{part_number}]"

    def any_value(self, expression: Any) -> str:
        return f"arbitrary({expression})"

    def listagg(
        self, measure: Any, delimiter_text: Any = "','", order_by_clause: Any = None, limit_num: Any = None
    ) -> str:
        if not limit_num:
            return super().listagg(measure, delimiter_text, order_by_clause)
        first = f"(array_agg({measure} {order_by_clause or ''}))[1:{limit_num}]"
        return f"list_aggr({first}, 'string_agg', {delimiter_text})"

    def date(self, year: Any, month: Any, day: Any) -> str:
        return f"make_date({year}, {month}, {day})"

    def dateadd(self, datepart: str, interval: Any, from_date_or_timestamp: Any) -> str:
        return f"({from_date_or_timestamp} + cast({interval} as bigint) * interval 1 {datepart})"

    def datediff(self, first_date: Any, second_date: Any, datepart: str) -> str:
        if datepart == "week":
            days = self.datediff(first_date, second_date, "day")
            return f"({days} // 7 + {self._partial_week(first_date, second_date)})"
        return f"date_diff('{datepart}', ({first_date})::timestamp, ({second_date})::timestamp)"
