"""PostgreSQL's casts, domains and collations."""

from collections.abc import Callable
from dataclasses import replace

from transform_assets.core.errors import DatabaseError
from transform_assets.warehouses.casts import Casts
from transform_assets.warehouses.postgres.catalog import literal, oid
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.types.names import Kind, SqlType, parse_type

_COLLATION = """
    select a.attcollation::regcollation::text from pg_attribute a, pg_type t
    where a.attrelid = {table} and a.attname = {column} and t.oid = to_regtype({type})
        and t.typcollation <> 0 and a.attcollation not in (0, t.typcollation)
"""


def _is_money(first: SqlType, second: SqlType) -> bool:
    return any(one.name == "money" and other.is_number for one, other in ((first, second), (second, first)))


class PostgresCasts(Casts):
    def try_cast(self, value: str, data_type: str) -> str:
        return f"cast({value} as {data_type})"

    def exact_text(self, value: str) -> str:
        return f'(cast({value} as text) collate "C")'

    def any_element(self, values: str, condition: Callable[[str], str]) -> str:
        return f"exists (select from (select unnest({values}) as element) as elements where {condition('element')})"

    def is_temporary(self, table: Relation) -> bool:
        return self._is_true(f"select relpersistence = 't' and relkind = 'r' from pg_class where oid = {oid(table)}")

    def is_refusal(self, error: DatabaseError) -> bool:
        # The classes of error for a bad value, a failed check of a domain, and a cast that does not exist.
        return str(getattr(error.__cause__, "sqlstate", "")).startswith(("22", "23", "42846", "42804", "0A"))

    def type_of(self, data_type: str) -> SqlType:
        parsed = parse_type(data_type)
        if parsed.kind is Kind.LIST:
            return replace(parsed, parts=(("", self.type_of(parsed.element.sql)),))
        if parsed.kind is not Kind.OTHER:
            return parsed
        sql = "select typtype::text, format_type(typbasetype, typtypmod) from pg_type where oid = to_regtype({})"
        [(sort, base)] = self.connection.rows(sql.format(literal(data_type)))
        if sort == "d":
            return replace(self.type_of(base), sql=data_type, is_domain=True)
        if sort == "e":
            return replace(parsed, name="enum")
        return replace(parsed, kind=Kind.OPAQUE) if sort == "c" else parsed

    def lock_against_writes(self, table: Relation) -> bool:
        lock = f"lock table {table.render()} in share row exclusive mode"
        return self._is_true(f"{lock}; select not row_security_active({oid(table)})")

    def collation(self, table: Relation, column: str, data_type: str) -> str:
        sql = _COLLATION.format(table=oid(table), column=literal(column), type=literal(data_type))
        return "".join(f" collate {name}" for (name,) in self.connection.rows(sql))

    def number_from_text(self, text: str, number: SqlType) -> str:
        return f"cast({text} as {number.sql if number.kind is Kind.FLOAT else 'numeric'})"  # no integer reads 1e+15

    def wider_types(self, stored: SqlType, incoming: SqlType) -> list[str]:
        """The types without a size leave each stored value its padding, its bits or its decimals."""
        if stored.is_domain:
            return []
        if stored.is_padded:
            return ["bpchar"]
        if stored.name.startswith("bit") and incoming.name.startswith("bit"):
            return ["bit varying"]
        if stored.kind is Kind.DECIMAL and incoming.kind is Kind.FLOAT:
            return ["numeric"]
        unbounded = ["numeric"] if stored.digits and incoming.is_number else []
        return super().wider_types(stored, incoming) + unbounded

    def goes_by_text(self, old: SqlType, new: SqlType) -> bool:
        return not _is_money(old, new) and super().goes_by_text(old, new)

    def differs(self, value: str, converted: str, old: SqlType, new: SqlType) -> str:
        if _is_money(old, new):
            return f"cast({converted} as numeric) <> cast({value} as numeric)"
        if (old.name, new.name) == ("json", "jsonb"):
            # Spaces and the order of keys mean nothing, but of two equal keys jsonb keeps one: count the quotes.
            before, after = (
                rf"""regexp_replace(cast({each} as text), E'\\\\.|[^"]', '', 'g')""" for each in (value, converted)
            )
            return f"{before} <> {after}"
        return super().differs(value, converted, old, new)

    def _is_true(self, sql: str) -> bool:
        return any(answer for (answer,) in self.connection.rows(sql))
