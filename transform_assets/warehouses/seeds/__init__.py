"""One reader of seeds for every warehouse: it types each column, and never changes a value to fit."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transform_assets.warehouses.relation import literal
from transform_assets.warehouses.seeds import dates, numbers
from transform_assets.warehouses.seeds.file import Cells
from transform_assets.warehouses.seeds.values import Reading, Values, survey
from transform_assets.warehouses.types.names import Kind, parse_type

_BOOLEAN = r"(?i:true|false)"
_DECLARED_BOOLEAN = r"(?i:true|false|t|f|yes|no|y|n|1|0|on|off)"
_FORMATTED_NUMBER = r"[-(]?[$€£]?\d{1,3}(?:[,. ]\d+)* ?(?:[%$€£)-]|,\d+)|[$€£] ?-?[\d,.]+|[\d,.]+ [a-z]{1,3}"
_OTHER_DATE = r"(?:\d\d?[-./]\d\d?[-./]\d{4}|\d{4}[./]\d\d?[./]\d\d?|\d\d? [A-Z][a-z]{2} \d{4})(?: \d.*)?"


class Seed:
    """A seed's file, read and typed. Raises DataError, with the line where there is one."""

    def __init__(
        self,
        file: Path,
        *,
        column_types: Mapping[str, str],
        delimiter: str = ",",
        bare_decimal: tuple[int, int] | None = None,
        empty: bool = False,
    ):
        self._cells = cells = Cells(file, delimiter)
        count, columns = survey(cells)
        self.row_count: int = 0 if empty else count
        self.notes: list[str] = []  # on columns that look typed, but had to stay text
        self._readings: dict[str, Reading] = {}
        self._declared: set[str] = set()

        decimal_commas = any(map(numbers.has_decimal_commas, columns))
        declared = {str(name).strip().lower(): str(dtype) for name, dtype in column_types.items()}
        for values in columns:
            if dtype := declared.pop(values.name.lower(), None):
                self._declared.add(values.name)
                reading = numbers.declared(values, dtype, decimal_commas, bare_decimal) or dates.declared(values, dtype)
                reading = reading or _as_declared(values, dtype)
            elif (reading := _inferred(values, decimal_commas)) is None:
                reading = Reading("text", values.raw)
                self.notes += _why_text(values)
            self._readings[values.name] = reading
        self.unknown_columns = list(declared)  # under column_types, but not in the file

    @property
    def types(self) -> dict[str, str]:
        """By column name, in the file's order."""
        return {name: reading.type for name, reading in self._readings.items()}

    @contextmanager
    def as_csv(self) -> Iterator[Path]:
        """The rows as `Connection.load_csv` takes them."""
        select = self._select(reading.sql for reading in self._readings.values())
        with TemporaryDirectory(prefix="ta-seed-") as folder:
            file = Path(folder, "rows.csv")
            self._cells.query(rf"copy ({select}) to {literal(file)} (header false, nullstr '\N', force_quote *)")
            yield file

    def rows(self) -> list[tuple[Any, ...]]:
        """As Python values. Those of a declared type stay text, since only the warehouse may know the type."""
        types = self.types | dict.fromkeys(self._declared, "text")
        return self._cells.query(self._select(f"cast({r.sql} as {types[name]})" for name, r in self._readings.items()))

    def texts(self) -> list[tuple[str | None, ...]]:
        """Each row of the file, also under --empty, as the text that the warehouse is given to load."""
        fields = (f"cast({reading.sql} as text)" for reading in self._readings.values())
        return self._cells.query(f"select {', '.join(fields)} from cells")

    def _select(self, fields: Iterable[str]) -> str:
        return f"select {', '.join(fields)} from cells{'' if self.row_count else ' limit 0'}"


def _inferred(values: Values, decimal_commas: bool) -> Reading | None:
    if values.first is None:
        return Reading("integer", values.raw)
    if values.are_all(_BOOLEAN):
        return Reading("boolean", f"lower({values.sql})")
    return dates.infer(values) or numbers.infer(values, decimal_commas)


def _as_declared(values: Values, dtype: str) -> Reading:
    if parse_type(dtype).kind is not Kind.BOOLEAN:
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
