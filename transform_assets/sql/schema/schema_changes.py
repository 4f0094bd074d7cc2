"""`on_schema_change`: what becomes of a stored table when its model's columns change."""

from collections.abc import Mapping, Sequence
from typing import Any

from transform_assets.core.errors import DataError
from transform_assets.sql.builtin import dispatched, macro
from transform_assets.sql.context import SqlContext
from transform_assets.sql.schema.column_types import alter_relation_add_remove_columns, by_name, fit_column_types
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.types.names import Kind, parse_type

_MODES = ("ignore", "fail", "append_new_columns", "sync_all_columns")


@macro
def incremental_validate_on_schema_change(context: SqlContext, on_schema_change: Any, default: str = "ignore") -> str:
    if on_schema_change in _MODES:
        return str(on_schema_change)
    if on_schema_change:
        context.warn(f"on_schema_change is one of {', '.join(_MODES)}, not {on_schema_change!r}. Using {default}.")
    return default


@macro
def diff_columns(
    context: SqlContext, source_columns: Sequence[Column], target_columns: Sequence[Column]
) -> list[Column]:
    known = by_name(context, target_columns)
    return [column for name, column in by_name(context, source_columns).items() if name not in known]


@dispatched
def diff_column_data_types(
    context: SqlContext, source_columns: Sequence[Column], target_columns: Sequence[Column]
) -> list[dict[str, str]]:
    """As in dbt, text of another length is no change, nor is a time with another precision on PostgreSQL."""
    stored = by_name(context, target_columns)
    return [
        {"column_name": stored[name].name, "new_type": column.exact_type}
        for name, column in by_name(context, source_columns).items()
        if name in stored and _compared_type(column) != _compared_type(stored[name])
    ]


def _compared_type(column: Column) -> str:
    parsed = parse_type(column.data_type)
    if parsed.kind is Kind.LIST and not parsed.element.is_number and not parsed.element.parts:
        return "text[]" if parsed.element.kind is Kind.TEXT else f"{parsed.element.name}[]"
    return "text" if parsed.kind is Kind.TEXT else parsed.sql


@dispatched
def check_for_schema_changes(
    context: SqlContext, source_relation: Relation, target_relation: Relation
) -> dict[str, Any]:
    source, target = context.connection.columns(source_relation), context.connection.columns(target_relation)
    changes = {
        "source_not_in_target": diff_columns(context, source, target),
        "target_not_in_source": diff_columns(context, target, source),
        "new_target_types": diff_column_data_types(context, source, target),
    }
    return changes | {
        "schema_changed": any(changes.values()),
        "source_relation": source_relation,
        "source_columns": source,
        "target_columns": target,
    }


@dispatched
def sync_column_schemas(
    context: SqlContext, on_schema_change: str, target_relation: Relation, schema_changes_dict: Mapping[str, Any]
) -> str:
    changes, syncs = schema_changes_dict, on_schema_change == "sync_all_columns"
    added, removed = changes["source_not_in_target"], changes["target_not_in_source"] if syncs else []
    if added or removed:
        alter_relation_add_remove_columns(context, target_relation, added, removed)
    if syncs and changes["new_target_types"] and "source_relation" in changes:
        fit_column_types(context, changes["source_relation"], target_relation, follow=True)
    return ""


@dispatched
def process_schema_changes(
    context: SqlContext, on_schema_change: str, source_relation: Relation, target_relation: Relation
) -> Sequence[Column]:
    """The columns to write, or none when the stored ones stay as they are."""
    if on_schema_change == "ignore":
        return []
    changes = check_for_schema_changes(context, source_relation, target_relation)
    if not changes["source_columns"]:  # or a sync would drop every column
        raise DataError(f"The columns of {source_relation} cannot be read.", hint="Create it before comparing schemas.")
    if changes["schema_changed"]:
        if on_schema_change == "fail":
            raise _out_of_sync(target_relation, changes)
        sync_column_schemas(context, on_schema_change, target_relation, changes)
    return list(changes["source_columns"])


def _out_of_sync(target: Relation, changes: Mapping[str, Any]) -> DataError:
    differences = [
        *(f"{column.name} is new" for column in changes["source_not_in_target"]),
        *(f"{column.name} is gone" for column in changes["target_not_in_source"]),
        *(f"{change['column_name']} is now {change['new_type']}" for change in changes["new_target_types"]),
    ]
    return DataError(
        f"The model's columns and those of {target} are out of sync: {'; '.join(differences)}.",
        hint="Set on_schema_change to append_new_columns or sync_all_columns, or run with --full-refresh.",
    )
