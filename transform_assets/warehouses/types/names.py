"""What the name of a SQL type says about its values. Both warehouses' names, and their short forms, are read here."""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache

from transform_assets.warehouses.sql_tokens import split_at_commas

MAX_DIGITS = 38  # of a decimal that every warehouse has
DOUBLE_DIGITS = 15  # that a double always keeps


class Kind(Enum):
    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    TEXT = auto()
    BOOLEAN = auto()
    MOMENT = auto()  # a date or a timestamp
    JSON = auto()
    LIST = auto()
    MAP = auto()
    STRUCT = auto()
    OPAQUE = auto()  # its text does not tell all of a value, such as which field is which
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class SqlType:
    sql: str  # as it was written
    kind: Kind
    name: str  # in lower case, without sizes
    size: int | None = None  # characters of a text, elements of a list, digits of a number or of a second's fraction
    scale: int = 0
    values: range | None = None  # of an integer
    parts: tuple[tuple[str, SqlType], ...] = ()  # the types inside a nested one, with a struct's field names
    is_domain: bool = False  # `sql` names a type of the user's that rests on the one described

    @property
    def is_number(self) -> bool:
        return self.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)

    @property
    def has_zone(self) -> bool:
        return self.name.endswith("with time zone") or self.name.startswith("timestamptz")

    @property
    def is_padded(self) -> bool:
        return self.name in ("character", "char", "bpchar")

    @property
    def has_equality(self) -> bool:
        """Whether `=` compares two values, or lists of them, whole."""
        return self.sql.removesuffix("[]") not in _WITHOUT_EQUALITY

    @property
    def element(self) -> SqlType:
        return self.parts[0][1]

    @property
    def fields(self) -> dict[str, SqlType]:
        """Those of a struct, by their names without quotes."""
        parts = self.parts if self.kind is Kind.STRUCT else ()
        return {name[1:-1].replace('""', '"') if name.startswith('"') else name: part for name, part in parts}

    @property
    def digits(self) -> tuple[int, int] | None:
        """How many digits a bounded exact number has before and after its point."""
        if self.values is not None:
            return len(str(self.values[-1])), 0
        return (self.size - self.scale, self.scale) if self.kind is Kind.DECIMAL and self.size else None

    def sql_with(self, parts: list[str]) -> str:
        """This nested type's name, with other types inside."""
        if self.kind is Kind.LIST:
            return f"{parts[0]}[{self.size or ''}]"
        fields = (f"{name} {part}".strip() for (name, _), part in zip(self.parts, parts, strict=True))
        return f"{self.name}({', '.join(fields)})"


_BITS = {
    **dict.fromkeys(("tinyint", "int1"), 8),
    **dict.fromkeys(("smallint", "int2", "short"), 16),
    **dict.fromkeys(("integer", "int", "int4", "signed"), 32),
    **dict.fromkeys(("bigint", "int8", "long"), 64),
    "hugeint": 128,
}
_INTEGERS = {name: range(-(2 ** (bits - 1)), 2 ** (bits - 1)) for name, bits in _BITS.items()} | {
    f"u{name}": range(2 ** _BITS[name]) for name in ("tinyint", "smallint", "integer", "bigint", "hugeint")
}
POSTGRES_INTEGERS = frozenset(
    {"smallint", "integer", "bigint", "int2", "int4", "int8"}
    | {"smallserial", "serial", "bigserial", "serial2", "serial4", "serial8"}
)
# The kind, and the size that the name stands for when it gives none.
_NAMES: dict[str, tuple[Kind, int | None]] = {
    **dict.fromkeys(_INTEGERS, (Kind.INTEGER, None)),
    **dict.fromkeys(("decimal", "numeric"), (Kind.DECIMAL, None)),
    **dict.fromkeys(("real", "float", "float4"), (Kind.FLOAT, 6)),
    **dict.fromkeys(("double", "double precision", "float8"), (Kind.FLOAT, DOUBLE_DIGITS)),
    **dict.fromkeys(("text", "varchar", "character varying", "character", "char", "bpchar"), (Kind.TEXT, None)),
    **dict.fromkeys(("timestamp", "timestamp without time zone", "datetime"), (Kind.MOMENT, 6)),
    **dict.fromkeys(("timestamptz", "timestamp with time zone"), (Kind.MOMENT, 6)),
    **dict.fromkeys(("timestamp_ns", "timestamptz_ns"), (Kind.MOMENT, 9)),
    "time_ns": (Kind.OTHER, 9),
    "timestamp_ms": (Kind.MOMENT, 3),
    "timestamp_s": (Kind.MOMENT, 0),
    "date": (Kind.MOMENT, -1),
    **dict.fromkeys(("boolean", "bool"), (Kind.BOOLEAN, None)),
    **dict.fromkeys(("json", "jsonb"), (Kind.JSON, None)),
    **dict.fromkeys(("union", "tuple", "variant"), (Kind.OPAQUE, None)),
}
# As PostgreSQL spells them. It has no `=` for these, or one that compares only their size.
_WITHOUT_EQUALITY = ("json", "jsonpath", "xml", "point", "polygon", "path", "box", "circle")
_LIST = re.compile(r"(.+)\[(\d*)\]", re.DOTALL)
_NESTED = re.compile(r"(struct|map|union|tuple|enum)\s*\((.*)\)", re.DOTALL | re.IGNORECASE)
_FIELD = re.compile(r'((?:"[^"]*")+|\S+)\s+(.*)', re.DOTALL)
_SIZE = re.compile(r"\s*\(\s*(\d+)\s*(?:,\s*(-?\d+)\s*)?\)")


@cache
def parse_type(sql: str) -> SqlType:
    sql = sql.strip()
    if listed := _LIST.fullmatch(sql):
        return SqlType(sql, Kind.LIST, "list", int(listed[2] or 0) or None, parts=(("", parse_type(listed[1])),))
    if nested := _NESTED.fullmatch(sql):
        return _nested(sql, nested[1].lower(), split_at_commas(nested[2]))
    name = " ".join(_SIZE.sub("", sql).lower().split())
    kind, usual_size = _NAMES.get(name, (Kind.OTHER, None))
    plain = SqlType(sql, kind, name, usual_size, values=_INTEGERS.get(name))
    size = _SIZE.search(sql)
    return replace(plain, size=int(size[1]), scale=int(size[2] or 0)) if size else plain


def _nested(sql: str, name: str, items: list[str]) -> SqlType:
    if name == "map":
        return SqlType(sql, Kind.MAP, name, parts=tuple(("", parse_type(item)) for item in items))
    fields = [field for item in items if (field := _FIELD.fullmatch(item))]
    if name == "struct" and len(fields) == len(items):
        return SqlType(sql, Kind.STRUCT, name, parts=tuple((field[1], parse_type(field[2])) for field in fields))
    return SqlType(sql, Kind.OTHER if name == "enum" else Kind.OPAQUE, name)


def field_types(struct: SqlType) -> dict[str, SqlType]:
    """By the key under which a cast matches the fields of two structs."""
    return {name.lower(): part for name, part in struct.fields.items()}


def names_of(kind: Kind) -> frozenset[str]:
    return frozenset(name for name, (each, _) in _NAMES.items() if each is kind)


def is_text(data_type: str) -> bool:
    return parse_type(data_type).kind is Kind.TEXT


def is_moment(data_type: str) -> bool:
    """Whether it is a date or a timestamp."""
    return parse_type(data_type).kind is Kind.MOMENT
