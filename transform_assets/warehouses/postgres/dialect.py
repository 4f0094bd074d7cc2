"""PostgreSQL's columns and SQL."""

import re
from collections.abc import Sequence
from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.dialect import Dialect
from transform_assets.warehouses.postgres.catalog import literal, oid
from transform_assets.warehouses.relation import Relation, quote
from transform_assets.warehouses.relation_cache import Key
from transform_assets.warehouses.types.names import is_text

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
# In a contract, dbt-postgres lets each of these stand for the other, as it does all types of text.
_ALIKE = {"name": "text", "smallint": "integer", "real": "double precision"}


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
        name = "text" if is_text(name) else _ALIKE.get(name, name)
        name = self.exact_type if name == "USER-DEFINED" else name
        return f"{name}[]" if self.dtype == "ARRAY" else name


class PostgresDialect(Dialect):
    column_class = PostgresColumn
    sqlglot_name = "postgres"
    catalog_names = re.compile(
        r"information_schema|(to_)?regclass|has_\w+_privilege|(obj|col)_description|pg_(class|attribute|attrdef|tables"
        r"|(mat)?views|index(es)?|constraint|description|trigger|polic(y|ies)|depend|inherits|stat\w*|\w+_size)"
    )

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

    def literal(self, text: object) -> str:
        return literal(text)

    def values_as_text(self, values: Sequence[tuple[str, str]]) -> str:
        # An unsized numeric keeps its trailing zeros, though 1.0 is 1.00.
        trimmed = [(f"trim_scale({value})" if dtype == "numeric" else value, dtype) for value, dtype in values]
        return super().values_as_text(trimmed)

    def null_safe_match(self, left: str, right: str, typed_null: str) -> str:
        """`is not distinct from` would be a nested loop. Arrays hash and match NULLs, if their types are the same."""
        return f"array[coalesce({typed_null}, {left})] = array[coalesce({typed_null}, {right})]"

    def row_address(self) -> str:
        return "cast(row(tableoid, ctid) as text)"

    def time_index(self, table: Relation, column: str) -> str | None:
        name = column.strip('"') if column.startswith('"') else column.lower()
        return f"""
            select 1 from pg_index i join pg_class c on c.oid = i.indexrelid join pg_am m on m.oid = c.relam
            join pg_attribute a on (a.attrelid, a.attnum) = (i.indrelid, i.indkey[0])
            where i.indrelid = {oid(table)} and a.attname = {self.literal(name)} and m.amname = 'btree'
                and i.indisvalid and i.indpred is null
                and a.atttypid in ('date'::regtype, 'timestamp'::regtype, 'timestamptz'::regtype)"""

    def present_time(self) -> str:
        return "statement_timestamp()"

    def digest_of_rows(self, alias: str) -> str:
        return f"sum(hashtextextended({self.row_as_text(alias)}, 0))"

    def show_indexes(self, relation: Relation, key: Key) -> str:
        return f"""
            select c.relname as name, m.amname as method, i.indisunique as "unique",
                   (select string_agg(pg_get_indexdef(c.oid, n, true), ',' order by n)
                    from generate_series(1, i.indnkeyatts) n) as column_names
            from pg_index i join pg_class c on c.oid = i.indexrelid join pg_am m on m.oid = c.relam
            where i.indrelid = {oid(relation)}
            order by 1
        """

    def show_grants(self, relation: Relation) -> str:
        if relation.is_function:  # everyone may execute one by default, which no config granted
            held = f"""pg_proc o, aclexplode(o.proacl) g where g.grantee <> 0
                and o.proname = {literal(relation.identifier)}
                and o.pronamespace = {literal(quote(relation.schema or ""))}::regnamespace"""
        else:
            held = f"pg_class o, aclexplode(o.relacl) g where o.oid = {oid(relation)}"
        return f"""
            select distinct case g.grantee when 0 then 'PUBLIC' else pg_get_userbyid(g.grantee) end as grantee,
                   g.privilege_type
            from {held} and g.grantee <> g.grantor and pg_has_role(g.grantor, 'usage')
        """
