"""A column of a relation or query: dbt's `Column`, as macros use it."""

from dataclasses import dataclass


@dataclass
class Column:
    column: str
    dtype: str
    char_size: int | None = None
    numeric_precision: int | None = None
    numeric_scale: int | None = None

    @property
    def name(self) -> str:
        return self.column

    @property
    def data_type(self) -> str:
        return self.dtype
