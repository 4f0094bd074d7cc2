"""A column of a relation or query: dbt's `Column`, as macros use it."""

import re
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from transform_assets.core.errors import TemplateError
from transform_assets.warehouses.relation import quote
from transform_assets.warehouses.types.names import POSTGRES_INTEGERS, Kind, names_of

_UNSIZED_STRING = 256  # the size that dbt reports for text without a limit
_SIZED_TYPE = re.compile(r"([^(]+)(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\).*)?", re.DOTALL)


@dataclass
class Column:
    column: str
    dtype: str
    char_size: int | None = None
    numeric_precision: int | None = None
    numeric_scale: int | None = None
    exact_type: str = field(default="", compare=False, repr=False)  # as the warehouse spells it in DDL

    # dbt's own lists, which know fewer spellings than the warehouses do.
    STRINGS: ClassVar[frozenset[str]] = names_of(Kind.TEXT) - {"char", "bpchar"}
    FLOATS: ClassVar[frozenset[str]] = names_of(Kind.FLOAT)
    NUMERICS: ClassVar[frozenset[str]] = names_of(Kind.DECIMAL)
    INTEGERS: ClassVar[frozenset[str]] = POSTGRES_INTEGERS

    def __post_init__(self) -> None:
        if not self.exact_type:
            sized = self.char_size is not None or self.numeric_precision is not None
            self.exact_type = self.data_type if sized else self.dtype

    @classmethod
    def create(cls, name: str, label_or_dtype: str) -> Self:
        return cls(name, cls.translate_type(label_or_dtype))

    @classmethod
    def from_description(cls, name: str, raw_data_type: str) -> Self:
        match = _SIZED_TYPE.fullmatch(raw_data_type)
        if match is None:
            raise TemplateError(f"'{raw_data_type}' is not a data type such as text, varchar(10) or numeric(12,2).")
        dtype, size, scale = match.groups()
        if scale is not None:
            return cls(name, dtype, numeric_precision=int(size), numeric_scale=int(scale))
        return cls(name, dtype, char_size=None if size is None else int(size))

    @staticmethod
    def translate_type(dtype: str) -> str:
        return "TEXT" if dtype.upper() == "STRING" else dtype

    @staticmethod
    def string_type(size: int) -> str:
        return f"character varying({size})"

    @staticmethod
    def numeric_type(dtype: str, precision: Any, scale: Any) -> str:
        return dtype if precision is None or scale is None else f"{dtype}({precision},{scale})"

    @property
    def name(self) -> str:
        return self.column

    @property
    def quoted(self) -> str:
        return quote(str(self.column))

    @property
    def data_type(self) -> str:
        if self.is_string():
            return self.string_type(self.string_size())
        if self.is_numeric():
            return self.numeric_type(self.dtype, self.numeric_precision, self.numeric_scale)
        return self.dtype

    @property
    def expanded_data_type(self) -> str:
        return self.data_type

    @property
    def contract_type(self) -> str:
        """A query's column honours a contract's column when the two have the same one."""
        return self.dtype

    def is_string(self) -> bool:
        return self.dtype.lower() in self.STRINGS

    def is_float(self) -> bool:
        return self.dtype.lower() in self.FLOATS

    def is_integer(self) -> bool:
        return self.dtype.lower() in self.INTEGERS

    def is_numeric(self) -> bool:
        return self.dtype.lower() in self.NUMERICS

    def is_number(self) -> bool:
        return self.is_integer() or self.is_numeric() or self.is_float()

    def string_size(self) -> int:
        if not self.is_string():
            raise TemplateError(f"string_size() was called on the column '{self.name}', which is {self.dtype}.")
        return _UNSIZED_STRING if self.dtype == "text" or self.char_size is None else int(self.char_size)

    def can_expand_to(self, other_column: Column) -> bool:
        return self.is_string() and other_column.is_string() and other_column.string_size() > self.string_size()

    def flatten(self) -> list[Column]:
        """The leaves of a nested type, under dotted names."""
        return [self]

    def literal(self, value: Any) -> str:
        return f"{value}::{self.data_type}"
