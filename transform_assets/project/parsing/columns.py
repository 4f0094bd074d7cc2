"""Declared columns and constraints."""

from collections.abc import Iterable
from typing import Any

from transform_assets.graph.nodes import ColumnInfo
from transform_assets.project.files.entries import Entry

CONSTRAINT_TYPES = ("check", "not_null", "unique", "primary_key", "foreign_key", "custom")
DESCRIBING_KEYS = {"name", "description", "meta", "tags", "config"}  # of columns, sources and their tables alike
_OWN_KEYS = DESCRIBING_KEYS | {"data_type", "quote", "constraints", "tests", "data_tests"}
_SEMANTIC_ROLES: dict[str, dict[str, Any]] = {
    "dimension": {"is_partition": False, "validity_params": None},
    "entity": {},
}
COLUMN_KEYS = _OWN_KEYS | {"docs", "granularity", *_SEMANTIC_ROLES}


def read_columns(entries: Iterable[Entry]) -> dict[str, ColumnInfo]:
    return {column.name: column for column in map(_column, entries)}


def _column(entry: Entry) -> ColumnInfo:
    column = ColumnInfo(name=entry.name, description=entry.text("description"), data_type=entry.get("data_type", str))
    data = entry.data
    if "quote" in data:
        column.quote = entry.get("quote", bool)
    if "constraints" in data:
        column.constraints = [_constraint(item) for item in entry.children("constraints")]
    if "config" in data or "meta" in data or "tags" in data:
        column.meta = entry.mapping("meta") | entry.child("config").mapping("meta")
        column.tags = column_tags(entry)
    if not data.keys() <= _OWN_KEYS:
        column.manifest_fields = {key: value for key, value in data.items() if key not in _OWN_KEYS}
        for key, defaults in _SEMANTIC_ROLES.items():
            if isinstance(role := data.get(key), dict):
                described = {"name": column.name, "description": column.description, "label": None}
                column.manifest_fields[key] = {**described, "config": {}, **defaults, **role}
    return column


def column_tags(entry: Entry) -> list[str]:
    if "tags" not in entry.data and "config" not in entry.data:
        return []
    return list(dict.fromkeys(entry.texts("tags") + entry.child("config").texts("tags")))


def model_constraints(entry: Entry) -> list[dict[str, Any]]:
    return [_constraint(item) | {"columns": item.texts("columns")} for item in entry.children("constraints")]


def _constraint(entry: Entry) -> dict[str, Any]:
    return {
        "type": entry.choice("type", CONSTRAINT_TYPES),
        "name": entry.get("name", str),
        "expression": entry.get("expression", str),
        "warn_unenforced": entry.get("warn_unenforced", bool) is not False,
        "warn_unsupported": entry.get("warn_unsupported", bool) is not False,
        "to": entry.get("to", str),
        "to_columns": entry.texts("to_columns"),
    }
