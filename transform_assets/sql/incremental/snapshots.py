"""Snapshot strategies, and the small macros from which projects write their own."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.core.lists import listed
from transform_assets.sql.builtin import constant, dispatched, macro
from transform_assets.sql.context import SqlContext
from transform_assets.sql.cross_database import current_timestamp
from transform_assets.sql.incremental.keys import column_names, has_subquery, qualified
from transform_assets.sql.schema.column_types import alter_relation_add_remove_columns, by_name, column_key
from transform_assets.sql.schema.relations import equals
from transform_assets.sql.schema.schema_changes import diff_columns
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import Relation, quote
from transform_assets.warehouses.sql_tokens import split_at_commas, tokens
from transform_assets.warehouses.types.names import parse_type

Strategy = Mapping[str, Any]  # unique_key, updated_at, row_changed and scd_id as SQL, and hard_deletes

get_true_sql = constant("get_true_sql", "TRUE", dispatches=True)


@macro
def get_snapshot_table_column_names(context: SqlContext) -> dict[str, str]:
    return context.config.snapshot_columns


@dispatched
def snapshot_get_time(context: SqlContext) -> str:
    return f"cast({current_timestamp(context)} as timestamp)"


@dispatched
def snapshot_string_as_time(context: SqlContext, timestamp: Any) -> str:
    return f"cast({context.dialect.literal(str(timestamp))} as timestamp)"


@dispatched
def snapshot_hash_arguments(context: SqlContext, args: Iterable[Any]) -> str:
    texts = " || '|' || ".join(f"coalesce(cast({argument} as varchar), '')" for argument in args)
    return f"md5({texts})"


def _required(context: SqlContext, name: str) -> Any:
    if name not in context.config:
        raise TemplateError(f"The config '{name}' is required.", hint=f"Add config({name}=...) to the model.")
    return context.config[name]


def _strategy(context: SqlContext, updated_at: str, row_changed: str) -> dict[str, Any]:
    unique_key, hard_deletes = _required(context, "unique_key"), hard_deletes_of(context.config)
    return {
        "unique_key": unique_key,
        "updated_at": updated_at,
        "row_changed": f"({row_changed})",
        "scd_id": snapshot_hash_arguments(context, [*listed(unique_key), updated_at]),
        "invalidate_hard_deletes": hard_deletes == "invalidate",
        "hard_deletes": hard_deletes,
    }


@macro
def snapshot_timestamp_strategy(
    context: SqlContext, node: Any, snapshotted_rel: str, current_rel: str, model_config: Any, target_exists: bool
) -> dict[str, Any]:
    meta = get_snapshot_table_column_names(context)
    updated_at, incoming = _required(context, "updated_at"), f"{current_rel}.{meta['dbt_updated_at']}"
    changed = f"coalesce({snapshotted_rel}.{meta['dbt_valid_from']} < {incoming}, {incoming} is not null)"
    # A version may start later than its source row says, so the time in its own columns is compared too.
    # dbt_updated_at would not do: hooks and other tools write to it.
    stored = context.connection.columns(context.this) if target_exists else []
    is_of_row = any(column_names(updated_at, stored)) and not has_subquery(updated_at)
    if is_of_row and not _reads_new_column(context, node, [updated_at], stored):
        changed += f" or coalesce({qualified(updated_at, snapshotted_rel, stored)} < {incoming}, false)"
    return _strategy(context, updated_at, changed)


@macro
def snapshot_check_strategy(
    context: SqlContext, node: Any, snapshotted_rel: str, current_rel: str, model_config: Any, target_exists: bool
) -> dict[str, Any]:
    names, expressions = _names_and_expressions(context, context.config.get("check_cols"))
    column_added = False
    columns: list[str] = []
    if names or not expressions:
        column_added, columns = snapshot_check_all_get_existing_columns(context, node, target_exists, names)
    stored = context.connection.columns(context.this) if target_exists else []
    types = {column.quoted: column.exact_type for column in stored}
    sides = (snapshotted_rel, current_rel)
    pairs = [[_comparable(f"{side}.{name}", types.get(name, "")) for side in sides] for name in columns]
    if expressions:
        aliased = ", ".join(f"{expression} as checked_{number}" for number, expression in enumerate(expressions))
        for expression, result in zip(expressions, _selected(context, node, aliased), strict=True):
            pairs.append([_comparable(qualified(expression, side, stored), result.exact_type) for side in sides])
        column_added = column_added or _reads_new_column(context, node, expressions, stored)
    changed = " or ".join(f"{old} is distinct from {new}" for old, new in pairs)
    updated_at = context.config.get("updated_at") or snapshot_get_time(context)
    return _strategy(context, updated_at, get_true_sql(context) if column_added else changed)


def _names_and_expressions(context: SqlContext, check_cols: Any) -> tuple[Any, list[str]]:
    """The entries of `check_cols` that select columns, and those that compute a value, without their aliases."""
    if not isinstance(check_cols, list | tuple) or context.overridden(snapshot_check_all_get_existing_columns):
        return check_cols, []
    names, expressions = [], []
    for entry in (entry for item in check_cols for entry in split_at_commas(item)):
        found = list(tokens(entry))
        words = [token.lower() for token, _ in found]
        if len(words) == 1 or words[0] == "*" or words[:2] in (["columns", "("], ["subq", "."]):
            names.append(entry)
        elif has_subquery(entry):
            raise TemplateError(
                f"check_cols holds a subquery, whose earlier value is not stored: {entry}",
                hint="Select it as a column of the snapshot, and check that column.",
            )
        else:
            expressions.append(entry[: found[-3][1]] if words[1:][-2:-1] == ["as"] else entry)
    return names, [f"({expression})" for expression in expressions]


def _comparable(value: str, data_type: str) -> str:
    return value if parse_type(data_type).has_equality else f"cast({value} as text)"


def _selected(context: SqlContext, node: Mapping[str, Any], selected: str) -> list[Column]:
    return context.connection.describe(f"select {selected} from (\n{node['compiled_code']}\n) as subq")


def _reads_new_column(
    context: SqlContext, node: Mapping[str, Any], expressions: Sequence[str], stored: Sequence[Column]
) -> bool:
    """Whether one of the expressions needs a column that the stored versions do not have yet."""
    known = {column.name.lower() for column in stored}
    if all(expression.lower() in known for expression in expressions):
        return False
    new = diff_columns(context, _selected(context, node, "*"), stored)
    return any(any(column_names(expression, new)) for expression in expressions)


@macro
def snapshot_check_all_get_existing_columns(
    context: SqlContext, node: Mapping[str, Any], target_exists: bool, check_cols_config: Any
) -> tuple[bool, list[str]]:
    """Whether a checked column is new, and the quoted names of those that are not."""
    if not check_cols_config or (isinstance(check_cols_config, str) and check_cols_config != "all"):
        raise TemplateError(f"check_cols is {check_cols_config!r}.", hint="Give a list of columns, or all.")
    selected = "*" if check_cols_config == "all" else ", ".join(check_cols_config)
    checked = _selected(context, node, selected)
    if not target_exists:
        return False, []
    stored = [column.name for column in context.connection.columns(context.this)]
    known = [quote(column.name) for column in checked if snapshot_check_column_exists(context, column.name, stored)]
    return len(known) < len(checked), known


@dispatched
def snapshot_check_column_exists(context: SqlContext, column_name: str, existing_columns: Sequence[str]) -> bool:
    return column_key(context, column_name) in (column_key(context, name) for name in existing_columns)


def meta_column(context: SqlContext, columns: Iterable[Column], name: str) -> Column | None:
    """A meta column's name is SQL, so it keeps its case only in quotes."""
    return by_name(context, columns).get(column_key(context, name[1:-1] if name.startswith('"') else name.lower()))


@macro
def get_dbt_valid_to_current(context: SqlContext, strategy: Strategy, columns: Mapping[str, str]) -> str:
    """The `nullif` gives the column the type of `updated_at`. Callers count on the space at the end."""
    updated_at, end = strategy["updated_at"], context.config.get("dbt_valid_to_current") or "null"
    return f"coalesce(nullif({updated_at}, {updated_at}), {end}) as {columns['dbt_valid_to']}\n"


@dispatched
def build_snapshot_table(context: SqlContext, strategy: Strategy, sql: str) -> str:
    meta = get_snapshot_table_column_names(context)
    added = [
        f"{strategy['scd_id']} as {meta['dbt_scd_id']}",
        f"{strategy['updated_at']} as {meta['dbt_updated_at']}",
        f"{strategy['updated_at']} as {meta['dbt_valid_from']}",
        get_dbt_valid_to_current(context, strategy, meta),
    ]
    if strategy.get("hard_deletes") == "new_record":
        added.append(f"'False' as {meta['dbt_is_deleted']}")
    return f"select *, {', '.join(added)}\nfrom (\n{sql}\n) as sbq"


@dispatched
def create_columns(context: SqlContext, relation: Relation, columns: Sequence[Column]) -> str:
    if columns:
        alter_relation_add_remove_columns(context, relation, columns, [])
    return ""


@dispatched
def post_snapshot(context: SqlContext, staging_relation: Relation) -> str:
    return ""


def deletions_of(strategy: Strategy) -> str:
    """Its `hard_deletes`, which a project's own strategy may give under the older name."""
    return str(strategy.get("hard_deletes") or hard_deletes_of(strategy))


def hard_deletes_of(config: Any) -> str:
    return "invalidate" if config.get("invalidate_hard_deletes") else config.get("hard_deletes") or "ignore"


def key_names(unique_key: Any) -> list[str]:
    """What a staging table calls the parts of the key."""
    if isinstance(unique_key, str):
        return ["dbt_unique_key"]
    return [f"dbt_unique_key_{number}" for number in range(1, len(unique_key) + 1)]


@macro
def unique_key_fields(context: SqlContext, unique_key: Any) -> str:
    return ", ".join(f"{key} as {name}" for key, name in zip(listed(unique_key), key_names(unique_key), strict=True))


@macro
def unique_key_join_on(context: SqlContext, unique_key: Any, identifier: str, from_identifier: str) -> str:
    sides = ((f"{identifier}.{name}", f"{from_identifier}.{name}") for name in key_names(unique_key))
    return " and ".join(equals(context, *pair) for pair in sides)


@macro
def unique_key_is_null(context: SqlContext, unique_key: Any, identifier: str) -> str:
    return f"{identifier}.{key_names(unique_key)[0]} is null"


@macro
def unique_key_is_not_null(context: SqlContext, unique_key: Any, identifier: str) -> str:
    return f"{identifier}.{key_names(unique_key)[0]} is not null"


@macro
def get_updated_at_column_data_type(context: SqlContext, snapshot_sql: str) -> str | None:
    name = get_snapshot_table_column_names(context)["dbt_updated_at"]
    column = meta_column(context, context.connection.describe(snapshot_sql), name)
    return column.dtype if column else None


@macro
def get_snapshot_get_time_data_type(context: SqlContext) -> str:
    return context.connection.describe(f"select {snapshot_get_time(context)} as moment")[0].dtype


@macro
def check_time_data_types(context: SqlContext, sql: str) -> str:
    """Only the time of a deletion comes from the clock."""
    if hard_deletes_of(context.config) != "ignore":
        clock, own = get_snapshot_get_time_data_type(context), get_updated_at_column_data_type(context, sql)
        if own not in (None, clock):
            context.warn(
                f"The snapshot {context.node.name} times deletions as {clock}, but its updated_at is {own}.",
                "SnapshotTimestampWarning",
            )
    return ""
