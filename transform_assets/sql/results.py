"""Query results as macros see them: dbt's response objects and agate tables."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

from transform_assets.warehouses.connection import QueryResult


@dataclass
class Response:
    message: str = "OK"
    code: str | None = None
    rows_affected: int | None = None

    @classmethod
    def of(cls, result: QueryResult) -> Response:
        return cls(result.message, result.code, result.rows_affected)

    def to_dict(self, omit_none: bool = True) -> dict[str, Any]:
        fields = {"_message": self.message, "code": self.code, "rows_affected": self.rows_affected}
        return {key: value for key, value in fields.items() if value is not None or not omit_none}

    def __str__(self) -> str:
        return str(self.message)


class StatementResult(Mapping[str, Any]):
    """What `load_result` gives. The table is made on first use, since importing agate is slow."""

    def __init__(self, response: Any, rows: QueryResult | None = None, table: Any = None):
        self.response = response
        self._rows = rows or QueryResult()
        self._table = table

    @property
    def table(self) -> Any:
        if self._table is None:
            self._table = to_table(self._rows.columns, self._rows.rows)
        return self._table

    @property
    def data(self) -> list[tuple[Any, ...]]:
        return [row.values() for row in self.table.rows]

    def __getitem__(self, key: str) -> Any:
        if key not in ("response", "data", "table"):
            raise KeyError(key)
        return getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return iter(("response", "data", "table"))

    def __len__(self) -> int:
        return 3


def raw_rows(result: StatementResult) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
    """The column names and rows, without making a table where there is none yet."""
    if result._table is None:
        return result._rows.columns, result._rows.rows
    return result._table.column_names, result._table.rows


def distinct_names(columns: Sequence[str]) -> list[str]:
    """As in dbt, the second column of a name gets `_2`."""
    seen: Counter[str] = Counter()
    names = []
    for name in columns:
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return names


def bytes_text(value: bytes) -> str:
    return f"\\x{value.hex()}"


def to_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Any:
    import agate

    values = [[_cell(value) for value in row] for row in rows]
    kinds = [_kind({type(row[i]) for row in values if row[i] is not None}) for i in range(len(columns))]
    return agate.Table(values, distinct_names(columns), list(map(_column_type, kinds)))


def _kind(types: set[type]) -> type:
    """A column is text where its values differ in kind, as dates do beside the text of one that Python cannot hold."""
    known = (bool, int, Decimal, datetime, date, timedelta)
    kinds = {next((kind for kind in known if issubclass(each, kind)), str) for each in types} or {int}
    return kinds.pop() if len(kinds) == 1 else str


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, str | int | Decimal | date | timedelta):
        return value
    if isinstance(value, float):
        return Decimal(repr(value))
    if isinstance(value, bytes):
        return bytes_text(value)
    return json.dumps(_with_text_keys(value), default=str) if isinstance(value, dict | list | tuple) else str(value)


def _with_text_keys(value: Any) -> Any:
    """The keys of DuckDB's maps may be of any type."""
    if isinstance(value, dict):
        return {key if isinstance(key, int) else str(key): _with_text_keys(item) for key, item in value.items()}
    return list(map(_with_text_keys, value)) if isinstance(value, list | tuple) else value


@cache
def _column_type(kind: type) -> Any:
    """An agate type that keeps values as the warehouse gave them, where agate's own would parse them again."""
    import agate

    # agate prints only Decimals as a Number.
    bases = {bool: agate.Boolean, int: agate.DataType, Decimal: agate.Number, date: agate.Date}
    base = (bases | {datetime: agate.DateTime, timedelta: agate.TimeDelta}).get(kind, agate.Text)
    members = {"cast": lambda self, value: value} | ({"jsonify": lambda self, value: value} if kind is int else {})
    return type("Integer" if kind is int else base.__name__, (base,), members)()
