"""A seed's file as cells of text, read whole by DuckDB's CSV reader whichever the warehouse."""

import csv
import io
import re
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transform_assets.core.errors import DataError
from transform_assets.warehouses.relation import literal

MAX_ROW_BYTES = 8 * 1024 * 1024

_SPREADSHEET_DELIMITERS = ";\t|"
_BEFORE_THE_HEADER = re.compile(r'(?:"?sep=(.)"?\n)?(?:[ \t]*\n)*')
_NOTHING = r"[ \t]*(?i:null)?[ \t]*"
_HEADER_HINT = "The first line must name every column. Remove titles and notes above it."
_FAULTS = {
    "UNQUOTED VALUE": (
        "has a quote that is not closed, or text after a closing one",
        'Write a quote in a value as "".',
    ),
    "LINE SIZE OVER MAXIMUM": (f"is longer than {MAX_ROW_BYTES >> 20} MB", "Look for a quote that is not closed."),
}


class Cells:
    """The table `cells` of a private database: a column c0, c1, ... for each name, with NULL for empty and `null`."""

    def __init__(self, file: Path, delimiter: str):
        import duckdb

        self._database = duckdb.connect(config={"temp_directory": ""})
        self.query("set TimeZone = 'UTC'")
        text = _decoded(file)
        lead = _BEFORE_THE_HEADER.match(text)
        assert lead is not None
        self._skipped_lines = lead[0].count("\n")
        text = text[lead.end() :]
        self.delimiter = lead[1] or _delimiter(text, "\t" if delimiter == "\\t" else delimiter)
        self._text = _without_empty_end(text, self.delimiter)
        header: list[str] = next(self._rows(), [])
        if not any(name.strip() for name in header):
            raise DataError("The file has no column names.", line=self._skipped_lines + 1, hint=_HEADER_HINT)
        with TemporaryDirectory(prefix="ta-seed-") as folder:
            self._load(header, Path(folder, "cells.csv"))
        self.names = self._names([name.strip() for name in header])

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        import duckdb

        try:
            return self._database.execute(sql).fetchall()
        except duckdb.Error as error:
            raise DataError(f"The file cannot be loaded: {str(error).splitlines()[0]}") from None

    def line_of(self, index: int, value: str) -> int | None:
        """The line of the file on which a column first holds this value."""
        rows = self._rows()
        next(rows)
        found = next((rows.line_num for row in rows if row[index : index + 1] and row[index].strip() == value), None)
        return found and found + self._skipped_lines

    def _rows(self) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES * 4))
        return csv.reader(io.StringIO(self._text), delimiter=self.delimiter, skipinitialspace=self.delimiter != " ")

    def _load(self, header: list[str], copy: Path) -> None:
        content = self._text.encode()
        copy.write_bytes(content)
        first_line = self._text[: self._text.find("\n")]
        # "a, b" throughout the header means that the space belongs to the delimiter, not to the values.
        spaced = 0 < first_line.count(self.delimiter) == first_line.count(f"{self.delimiter} ")
        names = [f"c{index}" for index in range(len(header))]
        kept: Callable[[str], str] = (lambda name: f"ltrim({name}, ' ')") if spaced else str
        values = (f"case when not regexp_full_match({n}, '{_NOTHING}') then {kept(n)} end as {n}" for n in names)
        read = f"""
            create table cells as select {", ".join(values)} from read_csv(
                {literal(copy)}, columns = {dict.fromkeys(names, "varchar")}, delim = {literal(self.delimiter)},
                header = true, auto_detect = false, quote = '"', escape = '"', new_line = '\\n',
                max_line_size = {MAX_ROW_BYTES}, store_rejects = true"""
        self.query(f"{read})")
        rejected = "from reject_errors where trim(csv_line, ' \t\n') <> ''"
        if self.query(f"{rejected} and error_type = 'MISSING COLUMNS' limit 1"):
            # A row may leave out its last cells. Only one thread can pad them, so other files are spared this.
            self.query("drop table cells; delete from reject_errors")
            # No unquoted cell is a line end: NULL marks the padding, and tells a blank line from a row of empty cells.
            self.query(f"""
                {read}, null_padding = true, parallel = false, nullstr = chr(10), allow_quoted_nulls = false)
                where c1 is not null or trim(c0, ' \t') <> ''
            """)
        first_fault = f"select line_byte_position, error_type, csv_line {rejected} order by line limit 1"
        for position, kind, row in self.query(first_fault):
            blank_lines = len(row) - len(row.lstrip("\n"))  # DuckDB counts those before a row as part of it
            line = self._skipped_lines + content.count(b"\n", 0, max(position - 1, 0) + blank_lines) + 1
            quoting = f"Put values that hold {self.delimiter!r} in double quotes. {_HEADER_HINT}"
            fault, hint = _FAULTS.get(kind, (f"has more values than the header's {len(header)}", quoting))
            raise DataError(f"The row on line {line} {fault}: {row.strip()[:120]}", line=line, hint=hint)

    def _names(self, header: list[str]) -> dict[int, str]:
        """By position. A column with neither a name nor values, which spreadsheets leave behind, is passed over."""
        names: dict[int, str] = {}
        taken: set[str] = set()
        for index, name in enumerate(header):
            if not name and not self.query(f"from cells where c{index} is not null limit 1"):
                continue
            if not name and index > 0:
                line = self._skipped_lines + 1
                raise DataError(f"Column {index + 1} has values but no name.", line=line, hint=_HEADER_HINT)
            # As in dbt: the nameless row numbers that pandas and R write are `a`, and a repeated name is numbered.
            unique, number = name or "a", 1
            while unique.lower() in taken:
                number += 1
                unique = f"{name}_{number}"
            taken.add(unique.lower())
            names[index] = unique
        return names


def _decoded(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"The text on line {line} is not UTF-8.", line=line, hint="Save the file as CSV UTF-8."
        ) from None
    except OSError as error:
        raise DataError(f"The file cannot be read: {error.strerror}.") from None


def _delimiter(text: str, configured: str) -> str:
    """The configured one, unless that is the default comma and the header is plainly split by another."""
    if len(configured) != 1 or configured in '"\n':
        raise DataError(f"The delimiter {configured!r} must be one character, and no quote.", hint='A tab is "\\t".')
    header = re.sub(r'"[^"]*"', "", text.partition("\n")[0])
    if configured != "," or "," in header:
        return configured
    return max("," + _SPREADSHEET_DELIMITERS, key=header.count)


def _without_empty_end(text: str, delimiter: str) -> str:
    """Rows of bare delimiters after the data are a spreadsheet's leftovers. Between rows they are rows of NULLs."""
    end = text.find("\n", len(text.rstrip(f"{delimiter} \t\n")))
    return (text if end < 0 else text[:end]) + "\n"
