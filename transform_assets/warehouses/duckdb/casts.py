"""DuckDB's casts."""

from collections.abc import Callable

from transform_assets.core.errors import DatabaseError
from transform_assets.warehouses.casts import Casts
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.types.names import Kind, SqlType


def _wraps(old: SqlType, new: SqlType) -> bool:
    """JSON and VARIANT take a value as it is, where its text would be something else."""
    return new.name == "variant" or (new.kind is Kind.JSON and (bool(old.parts) or old.kind is Kind.MOMENT))


class DuckDBCasts(Casts):
    def try_cast(self, value: str, data_type: str) -> str:
        return f"try(cast({value} as {data_type}))"  # try_cast still fails on some values, which ends the transaction

    def exact_text(self, value: str) -> str:
        return f"encode(cast({value} as text))"

    def any_element(self, values: str, condition: Callable[[str], str]) -> str:
        return f"len(list_filter({values}, lambda element: {condition('element')})) > 0"

    def is_temporary(self, table: Relation) -> bool:
        found = self.connection.find_uncached(table)
        return found is not None and found.is_table and found.database == "temp"

    def is_refusal(self, error: DatabaseError) -> bool:
        return error.message.startswith("Binder Error")

    def goes_by_text(self, old: SqlType, new: SqlType) -> bool:
        if old.name.startswith("timestamp_") and new.name.startswith("timestamp_"):  # not all have a cast
            return True
        return not _wraps(old, new) and super().goes_by_text(old, new)

    def differs(self, value: str, converted: str, old: SqlType, new: SqlType) -> str:
        if _wraps(old, new):
            return f"{self.exact_text(self.try_cast(converted, old.sql))} is distinct from {self.exact_text(value)}"
        return super().differs(value, converted, old, new)
