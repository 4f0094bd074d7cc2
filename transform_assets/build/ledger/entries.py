"""What the ledger holds of one relation."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Self

import orjson

from transform_assets.warehouses.relation import literal

_AS_JSON = ("logic", "row_logic", "inputs")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """Each field is a column of the table `relations`."""

    database_name: str  # empty for the target's own, so that a copy of it under another name keeps its ledger
    schema_name: str
    relation_name: str
    project: str
    node: str  # its unique id
    materialized: str
    logic: dict[str, str] = field(default_factory=dict)  # the parts of `Logic`
    row_logic: dict[str, str] = field(default_factory=dict)  # of an incremental model or a snapshot
    version: str  # new with each build
    inputs: dict[str, str | None] = field(default_factory=dict)  # the parents' versions then, where they had one
    built_at: datetime  # in UTC
    partial: str | None = None  # `empty` or `sample`, if such a run gave it its rows, or gave a parent's
    content: str | None = None  # a digest of a partial table's rows

    @property
    def key(self) -> tuple[str, str, str]:
        return self.database_name, self.schema_name, self.relation_name

    @classmethod
    def of_row(cls, row: tuple[Any, ...]) -> Self:
        values = dict(zip(COLUMNS, row, strict=True))
        return cls(**values | {name: orjson.loads(values[name]) for name in _AS_JSON})

    def as_sql(self) -> str:
        """Its values, in the order of `COLUMNS`."""
        values = vars(self) | {name: orjson.dumps(getattr(self, name)).decode() for name in _AS_JSON}
        return ", ".join("null" if values[name] is None else literal(str(values[name])) for name in COLUMNS)


COLUMNS = {each.name: "timestamp" if each.type is datetime else "text" for each in fields(Entry)}
KEY_COLUMNS = ("database_name", "schema_name", "relation_name")
