"""DuckDB's columns and SQL."""

from collections.abc import Mapping
from typing import Any

from transform_assets.warehouses.column import Column
from transform_assets.warehouses.dialect import Dialect
from transform_assets.warehouses.relation import Relation, literal
from transform_assets.warehouses.relation_cache import Key
from transform_assets.warehouses.types.names import Kind, names_of, parse_type


def in_schema_of(key: Key) -> str:
    """A condition on the rows of `duckdb_tables()` and its like."""
    return f"lower(database_name) = {literal(key[0])} and lower(schema_name) = {literal(key[1])}"


class DuckDBColumn(Column):
    INTEGERS = names_of(Kind.INTEGER)

    def is_struct(self) -> bool:
        return parse_type(self.dtype).name == "struct"

    @property
    def fields(self) -> list[DuckDBColumn]:
        return [DuckDBColumn(name, part.sql) for name, part in parse_type(self.dtype).fields.items()]

    def flatten(self) -> list[Column]:
        leaves = [leaf for field in self.fields for leaf in field.flatten()]
        return [DuckDBColumn(f"{self.name}.{leaf.name}", leaf.dtype) for leaf in leaves] or [self]


class DuckDBDialect(Dialect):
    column_class = DuckDBColumn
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

    def seed_column_type(self, declared: Any, flags: Mapping[str, Any]) -> Any:
        widens = flags.get("duckdb_float_as_double") and str(declared).strip().lower() == "float"
        return "double" if widens else declared

    def row_address(self) -> str:
        return "coalesce(cast(rowid as text), '')"  # a column of that name would hide the real one, and may be NULL

    def digest_of_rows(self, alias: str) -> str:
        return f"sum(hash({self.row_as_text(alias)}))"

    def show_indexes(self, relation: Relation, key: Key) -> str:
        return f"""
            select index_name as name, 'art' as method, is_unique as "unique", trim(expressions, '[]') as column_names
            from duckdb_indexes() where {in_schema_of(key)} and lower(table_name) = {literal(key[2])}
        """
