"""Holding a model's rows against the expected ones, with no value of either changed."""

import json
from collections import Counter
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any

from transform_assets.build.testing.unit_tests.fixtures import in_order, named, rows_sql
from transform_assets.build.testing.unit_tests.values import holds, is_long_form, is_number, shown
from transform_assets.graph.nodes import Fixture
from transform_assets.sql import sqltext
from transform_assets.sql.results import distinct_names
from transform_assets.sql.shown_rows import cell
from transform_assets.templating.context import Context
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.types.names import Kind, parse_type

_SHOWN_ROWS = 20


def difference(context: Context, sql: str, expect: Fixture, model: str) -> list[list[str]] | None:
    """The rows that only one side has, below a heading. None where the query gives the expected rows, in any order."""
    columns = context.connection.describe(sql)
    impossible = []  # expected rows with a value that the model's column cannot hold
    if isinstance(expect.rows, str):
        expected_sql = sqltext.without_terminator(expect.rows)
        expected = context.connection.describe(expected_sql)
        compared = [named(columns, [column.name], model)[0] for column in expected]
    else:
        written = expect.written or []
        expected = compared = named(columns, (name for row in written for name in row), model) or columns
        possible = []
        for row in in_order(written, compared, model):
            if all(holds(column.exact_type, value) for column, value in zip(compared, row, strict=True)):
                possible.append(row)
            else:
                impossible.append([None if value is None else shown(value) for value in row])
        expected_sql = rows_sql(context, possible, compared)
    actual, wanted = _fetch(context, sql, expected_sql, list(map(_Pair, compared, expected, strict=True)))
    if not impossible and actual.counts == wanted.counts:
        return None
    table = [distinct_names(["only in", *(cell(column.name, None) for column in compared)])]
    for label, rows in (("expected", [*impossible, *wanted.without(actual)]), ("actual", actual.without(wanted))):
        table += sorted([label, *(_shown(context, value) for value in row)] for row in rows)[:_SHOWN_ROWS]
        if len(rows) > _SHOWN_ROWS:
            table.append([f"and {len(rows) - _SHOWN_ROWS} more", *[""] * len(compared)])
    return table


def _shown(context: Context, value: Any) -> str:
    """In full, and in quotes where the table would hide what sets it apart."""
    text = None if value is None else context.project.secrets.mask(str(value))
    return cell(repr(text) if text is not None and (text in ("", "NULL") or text != text.strip()) else text, None)


class _Pair:
    """A column of the model and the expected one. They are read as text where a common type or Python would round."""

    def __init__(self, actual: Column, expected: Column):
        self.columns = actual, expected
        types = [parse_type(column.exact_type) for column in self.columns]
        items = [parse_type(dtype.sql.split("[")[0]) for dtype in types]
        self._is_number = all(map(is_number, types))
        self._is_double = types[0].name.startswith("double")
        self._is_jsons = items != types and all(item.kind is Kind.JSON for item in items)
        self._is_json = any(dtype.kind is Kind.JSON for dtype in types)
        # A list of numbers is JSON too, once it has square brackets.
        self._is_numbers = items != types and items[0] != items[1] and all(map(is_number, items))
        has_nanoseconds = any("_ns" in dtype.sql.lower() for dtype in types)
        self._as_text = self._is_number or self._is_json or self._is_numbers or has_nanoseconds

    def sql(self, side: int) -> str:
        column = self.columns[side]
        if self._is_jsons:
            return f"cast({column.quoted} as text[])"
        return f"cast({column.quoted} as text)" if self._as_text else column.quoted

    def key(self, value: Any) -> Any:
        """Equal for equal values."""
        if value is None:
            return None
        if self._is_number:
            number = Decimal(value)
            if self._is_double and number.is_finite() and is_long_form(number, float(number)):
                number = Decimal(repr(float(number)))
            return _hashable(number)
        if self._is_numbers:
            return _json_key(value.lower().replace("{", "[").replace("}", "]"))
        if self._is_jsons:
            return tuple(item and _json_key(str(item)) for item in value)
        return _json_key(value) if self._is_json else _hashable(value)


class _Rows:
    def __init__(self, rows: Sequence[Sequence[Any]], pairs: Sequence[_Pair]):
        keys = [tuple(pair.key(value) for pair, value in zip(pairs, row, strict=True)) for row in rows]
        self._rows = dict(zip(keys, rows, strict=True))
        self.counts = Counter(keys)

    def without(self, other: _Rows) -> list[Sequence[Any]]:
        return [self._rows[key] for key in (self.counts - other.counts).elements()]


def _fetch(context: Context, actual: str, expected: str, pairs: Sequence[_Pair]) -> tuple[_Rows, _Rows]:
    """In one query, so that the warehouse brings a date and a time, say, to one type."""
    selects = (
        f"select {side}, {', '.join(pair.sql(side) for pair in pairs)} from (\n{sql}\n) as compared"
        for side, sql in enumerate((actual, expected))
    )
    rows = context.execute(" union all ".join(selects), fetch=True, begin=False).rows
    return _Rows([row[1:] for row in rows if row[0] == 0], pairs), _Rows([row[1:] for row in rows if row[0]], pairs)


def _json_key(text: str) -> Any:
    try:
        return "json", _hashable(json.loads(text, parse_float=Decimal))
    except ValueError:
        return text


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(_hashable(item) for item in value)
    if isinstance(value, Decimal | float) and value != value:
        return "NaN"
    if isinstance(value, bool):  # or true would equal 1
        return bool, value
    return value if isinstance(value, Hashable) else repr(value)
