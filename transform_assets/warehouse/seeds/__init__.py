"""One reader of seeds for every warehouse: it types each column, and never changes a value to fit."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transform_assets.graph.errors import DataError
from transform_assets.warehouse.relation import literal
from transform_assets.warehouse.seeds import dates, numbers
from transform_assets.warehouse.seeds.file import Cells
from transform_assets.warehouse.seeds.values import Reading, Values

_BOOLEAN = r"(?i:true|false)"
_DECLARED_BOOLEAN = r"(?i:true|false|t|f|yes|no|y|n|1|0|on|off)"
_FORMATTED_NUMBER = r"[-(]?[$€£]?\d{1,3}(?:[,. ]\d+)* ?(?:[%$€£)-]|,\d+)|[$€£] ?-?[\d,.]+|[\d,.]+ [a-z]{1,3}"
_OTHER_DATE = r"(?:\d\d?[-./]\d\d?[-./]\d{4}|\d{4}[./]\d\d?[./]\d\d?|\d\d? [A-Z][a-z]{2} \d{4})(?: \d.*)?"


@dataclass
class Seed:
    """Valid inside `read_seed`'s block."""

    _cells: Cells
    _folder: Path
    _select: str
    types: dict[str, str]  # by column name, in the file's order
    row_count: int
    notes: list[str] = field(default_factory=list)  # columns that look typed, but had to stay text
    unknown_columns: list[str] = field(default_factory=list)  # under column_types, but not in the file

    def write_csv(self) -> Path:
        """The rows as `Connection.load_csv` takes them."""
        file = self._folder / "rows.csv"
        self._cells.query(rf"copy ({self._select}) to {literal(file)} (header false, nullstr '\N', force_quote *)")
        return file

    def rows(self) -> list[tuple[Any, ...]]:
        return self._cells.query(self._select)


@contextmanager
def read_seed(
    file: Path,
    *,
    delimiter: str = ",",
    column_types: Mapping[str, str],
    bare_decimal: tuple[int, int] | None = None,
    empty: bool = False,
) -> Iterator[Seed]:
    """Raises DataError, with the line where there is one."""
    import duckdb

    with TemporaryDirectory(prefix="ta-seed-") as name, duckdb.connect(config={"temp_directory": name}) as database:
        try:
            database.execute("set TimeZone = 'UTC'")
            seed = _read(Cells(database, file, delimiter, Path(name)), Path(name), column_types, bare_decimal, empty)
        except duckdb.Error as error:
            raise DataError(f"The file cannot be read as CSV: {str(error).splitlines()[0]}") from None
        yield seed


def _read(
    cells: Cells, folder: Path, column_types: Mapping[str, str], bare_decimal: tuple[int, int] | None, empty: bool
) -> Seed:
    [(count, *firsts)] = cells.query(
        f"select count(*), {', '.join(f'any_value(c{i})' for i in cells.names)} from cells"
    )
    columns = [Values(cells, index, first) for index, first in zip(cells.names, firsts, strict=True)]
    decimal_commas = any(map(numbers.has_decimal_commas, columns))
    declared = {str(name).strip().lower(): str(dtype) for name, dtype in column_types.items()}
    readings: dict[str, Reading] = {}
    notes = []
    for values in columns:
        if dtype := declared.pop(values.name.lower(), None):
            reading = numbers.declared(values, dtype, decimal_commas, bare_decimal) or dates.declared(values, dtype)
            readings[values.name] = reading or _as_declared(values, dtype)
        elif reading := _inferred(values, decimal_commas):
            readings[values.name] = reading
        else:
            readings[values.name] = Reading("text", values.raw)
            notes += _why_text(values)
    select = f"select {', '.join(reading.sql for reading in readings.values())} from cells{' limit 0' if empty else ''}"
    types = {name: reading.type for name, reading in readings.items()}
    return Seed(cells, folder, select, types, 0 if empty else count, notes, list(declared))


def _inferred(values: Values, decimal_commas: bool) -> Reading | None:
    if values.first is None:
        return Reading("integer", values.raw)
    if values.are_all(_BOOLEAN):
        return Reading("boolean", f"lower({values.sql})")
    return dates.infer(values) or numbers.infer(values, decimal_commas)


def _as_declared(values: Values, dtype: str) -> Reading:
    if dtype.strip().lower() not in ("boolean", "bool"):
        return Reading(dtype, values.raw)
    values.refuse_any(f"not {values.like(_DECLARED_BOOLEAN)}", "is neither true nor false", "Write true or false.")
    return Reading(dtype, f"case when {values.raw} is not null then {values.like('(?i:true|t|yes|y|1|on)')} end")


def _why_text(values: Values) -> list[str]:
    """A total, a unit or a slip turns a whole column into text, which is hard to see from the table."""
    typed = values.like("|".join((numbers.PLAIN, _BOOLEAN, dates.DATE, dates.SPACED_TIME, dates.ISO_TIME)))
    dated, formatted = values.like(_OTHER_DATE), values.like(_FORMATTED_NUMBER)
    code = values.like(r"[+0]\d+")
    sample = f"select * from cells where {values.raw} is not null limit 1000"
    shares = ", ".join(f"avg(({condition})::integer)" for condition in (typed, dated, f"{typed} or {formatted}", code))
    [(typed_share, dated_share, number_share, code_share)] = values.cells.query(f"select {shares} from ({sample})")
    if code_share or not (typed_share > 0.6 or dated_share == 1 or number_share == 1):
        return []
    odd = values.first_where(f"not {typed}")
    if odd is None:
        return []
    remedy = "Set its type under column_types" if dated_share == 1 else "Change that, or set a type under column_types"
    return [f"the column '{values.name}' is text because of '{odd}' on line {values.line_of(odd)}. {remedy}."]
