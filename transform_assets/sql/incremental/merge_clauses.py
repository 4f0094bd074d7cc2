"""The `when` clauses of a merge, from dbt's and dbt-duckdb's `merge_*` configs."""

from collections.abc import Mapping, Sequence
from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.core.lists import listed
from transform_assets.sql.builtin import dispatched, macro
from transform_assets.sql.context import SqlContext
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import quote

DEST = "DBT_INTERNAL_DEST"
SOURCE = "DBT_INTERNAL_SOURCE"

Clause = Mapping[str, Any]

_SHORTHANDS = {
    "merge_update_condition": str,
    "merge_insert_condition": str,
    "merge_update_columns": list,
    "merge_exclude_columns": list,
    "merge_update_set_expressions": dict,
}
_SIDES = ("when_matched", "when_not_matched")
_EXAMPLE = "Write merge_clauses: {when_matched: [{action: update, mode: by_name}], when_not_matched: [...]}."


@dispatched
def get_merge_update_columns(
    context: SqlContext, merge_update_columns: Any, merge_exclude_columns: Any, dest_columns: Sequence[Column]
) -> list[str]:
    if merge_update_columns and merge_exclude_columns:
        raise TemplateError("Both merge_update_columns and merge_exclude_columns are set.", hint="Keep one of them.")
    excluded = set(map(_bare, listed(merge_exclude_columns or None)))
    kept = [quote(column.name) for column in dest_columns if column.name.lower() not in excluded]
    return listed(merge_update_columns or None) or kept


def merge_clauses(context: SqlContext, columns: Sequence[Column], *, has_key: bool) -> str:
    sides = _configured(context.config)
    lines = []
    for side in _SIDES if has_key else _SIDES[1:]:
        for clause in sides[side]:
            by = f" by {clause['by']}" if clause.get("by") else ""
            conditions = "".join(f" and ({condition})" for condition in listed(clause.get("condition") or None))
            lines.append(f"{side.replace('_', ' ')}{by}{conditions} then {_action(context, clause, columns)}")
    if returning := listed(context.config.get("merge_returning_columns") or None):
        lines.append(f"returning {', '.join(returning)}")
    return "\n".join(lines)


def only_copies_rows(config: Mapping[str, Any]) -> bool:
    """Whether merging a row into an equal one is sure to change nothing."""
    return not (config.get("merge_clauses") or config.get("merge_update_set_expressions"))


def changes_unmatched_rows(config: Mapping[str, Any]) -> bool:
    """Whether the merge deletes or updates the stored rows that do not arrive."""
    clauses = _configured(config)["when_not_matched"]
    return any(str(each.get("by")).lower() == "source" and each.get("action") != "do_nothing" for each in clauses)


@macro
def validate_merge_config(context: SqlContext, config: Any, target_relation: Any = None) -> str:
    _configured(config)
    return ""


@macro
def merge_clause_defaults(
    context: SqlContext,
    merge_update_condition: Any,
    merge_insert_condition: Any,
    merge_update_columns: Any = (),
    merge_exclude_columns: Any = (),
    merge_update_set_expressions: Any = None,
) -> dict[str, Clause]:
    update = {"action": "update", "condition": merge_update_condition, "mode": "by_name"}
    columns = {
        "include": merge_update_columns,
        "exclude": merge_exclude_columns,
        "set_expressions": merge_update_set_expressions or {},
    }
    return {
        "when_matched_update_by_name": update,
        "when_matched_update_explicit": update | {"mode": "explicit", "update": columns},
        "when_not_matched_insert_by_name": update | {"action": "insert", "condition": merge_insert_condition},
    }


def _configured(config: Mapping[str, Any]) -> dict[str, list[Clause]]:
    for key, kind in _SHORTHANDS.items():
        if config.get(key) and not isinstance(listed(config[key]) if kind is list else config[key], kind):
            raise TemplateError(f"{key} must be {'text' if kind is str else 'a mapping'}, not {config[key]!r}.")
    update = {
        "include": config.get("merge_update_columns"),
        "exclude": config.get("merge_exclude_columns"),
        "set_expressions": config.get("merge_update_set_expressions"),
    }
    sides: dict[str, list[Clause]] = {
        "when_matched": [{"action": "update", "condition": config.get("merge_update_condition"), "update": update}],
        "when_not_matched": [{"action": "insert", "condition": config.get("merge_insert_condition")}],
    }
    given = config.get("merge_clauses")
    if given is None:
        return sides
    if not isinstance(given, Mapping) or not given or not all(map(_is_side, given.items())):
        raise TemplateError(f"merge_clauses cannot be read: {given!r}.", hint=_EXAMPLE)
    if clashing := [key for key in _SHORTHANDS if config.get(key)]:
        raise TemplateError(
            f"merge_clauses is set together with {', '.join(clashing)}.", hint="Say it all in merge_clauses."
        )
    return sides | dict(given)


def _is_side(item: tuple[str, Any]) -> bool:
    side, clauses = item
    is_list = isinstance(clauses, list) and bool(clauses)
    return side in _SIDES and is_list and all(isinstance(clause, Mapping) for clause in clauses)


def _action(context: SqlContext, clause: Clause, columns: Sequence[Column]) -> str:
    match clause.get("action"), clause.get("mode"):
        case "update" | "insert" as action, "by_position":
            return f"{action} by position"
        case "update", "star":
            return "update set *"
        case "insert", "star":
            return "insert *"
        case "update", "by_name" | "explicit" | None:
            return _update(context, clause, columns)
        case "insert", "explicit":
            insert = clause.get("insert") or {}
            names, values = (", ".join(map(str, listed(insert.get(key) or None))) for key in ("columns", "values"))
            return f"insert ({names}) values ({values})"
        case "insert", "by_name" | None:
            quoted = [quote(column.name) for column in columns]
            return f"insert ({', '.join(quoted)}) values ({', '.join(f'{SOURCE}.{name}' for name in quoted)})"
        case "delete" | "do_nothing" as action, _:
            return str(action).replace("_", " ")
        case "error", _:
            message = str(clause.get("error_message") or "").replace("'", "''")
            return f"error '{message}'" if message else "error"
    raise TemplateError(
        f"The merge clause {dict(clause)} has no known action and mode.",
        hint="Actions: update, insert, delete, do_nothing, error. Modes: by_name, by_position, star, explicit.",
    )


def _update(context: SqlContext, clause: Clause, columns: Sequence[Column]) -> str:
    if clause.get("by"):  # no incoming row stands beside the stored one
        assignments = dict(clause.get("set_expressions") or {})
    else:
        options = clause.get("update") or {}
        assignments = dict(options.get("set_expressions") or {})
        computed = set(map(_bare, assignments))
        copied = get_merge_update_columns(context, options.get("include"), options.get("exclude"), columns)
        assignments |= {name: f"{SOURCE}.{name}" for name in copied if _bare(name) not in computed}
    sets = ", ".join(f"{name} = {value}" for name, value in assignments.items())
    return f"update set {sets}" if sets else "do nothing"


def _bare(name: str) -> str:
    return name.strip('"').lower()
