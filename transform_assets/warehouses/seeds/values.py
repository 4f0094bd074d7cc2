"""One column of a seed's cells, and the questions that typing it asks."""

import re
from typing import Any, NamedTuple

from transform_assets.core.errors import DataError
from transform_assets.warehouses.relation import literal
from transform_assets.warehouses.seeds.file import Cells


class Reading(NamedTuple):
    type: str  # of the warehouse's column
    sql: str  # turns a row of `cells` into text that both warehouses read as that type, unchanged


class Values:
    def __init__(self, cells: Cells, index: int, first: str | None, padded: bool):
        self.cells = cells
        self.name = cells.names[index]
        self.first = first and first.strip(" \t")  # None where the column is empty
        self.raw = f"c{index}"
        self.sql = f"trim({self.raw}, ' \t')" if padded else self.raw  # trimming costs more than all else
        self._index = index

    def like(self, pattern: str) -> str:
        return f"regexp_full_match({self.sql}, {literal(pattern)})"

    def first_where(self, condition: str) -> str | None:
        rows = self.select(self.sql, f"and ({condition}) limit 1")
        return rows[0][0] if rows else None

    def select(self, fields: str, rest: str = "") -> list[tuple[Any, ...]]:
        return self.cells.query(f"select {fields} from cells where {self.raw} is not null {rest}")

    def are_all(self, pattern: str, valid: str = "true") -> bool:
        if self.first is not None and not re.fullmatch(pattern, self.first, re.ASCII):  # this spares most queries
            return False
        return self.first_where(f"not ({self.like(pattern)} and {valid})") is None

    def line_of(self, value: str) -> int | None:
        return self.cells.line_of(self._index, value.strip())

    def refuse_any(self, condition: str, fault: str, hint: str) -> None:
        if (value := self.first_where(condition)) is not None:
            line = self.line_of(value)
            raise DataError(f"'{value}' on line {line}, in the column '{self.name}', {fault}.", line=line, hint=hint)


def survey(cells: Cells) -> tuple[int, list[Values]]:
    """The number of rows, and the columns."""
    padded = "prefix(c{0}, ' ') or suffix(c{0}, ' ') or contains(c{0}, '\t')"
    facts = ", ".join(f"any_value(c{index}), bool_or({padded.format(index)})" for index in cells.names)
    [(count, *found)] = cells.query(f"select count(*), {facts} from cells")
    return count, [Values(cells, *column) for column in zip(cells.names, found[::2], found[1::2], strict=True)]
