"""A query that gives a table as an increment with other columns will leave it, so that tests need not lock it."""

from collections.abc import Sequence

from transform_assets.build.materializations.unique_keys import repeated_keys
from transform_assets.core.errors import DatabaseError
from transform_assets.sql.incremental import merging
from transform_assets.sql.incremental.keys import FilledKey, key_parts
from transform_assets.sql.schema.column_types import by_name
from transform_assets.templating.context import Context
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import Relation

_STRATEGY_MACROS = (
    merging.get_incremental_default_sql,
    merging.get_incremental_append_sql,
    merging.get_incremental_delete_insert_sql,
    merging.get_incremental_merge_sql,
    merging.get_delete_insert_merge_sql,
    merging.get_insert_into_sql,
    merging.get_merge_sql,
    merging.get_merge_unique_key_match,
)


def increment_draft(
    context: Context, mode: str, staged: Relation, incoming: Sequence[Column], stored: Sequence[Column]
) -> Relation | None:
    """None unless columns are only added or dropped, and the staged rows plainly replace those with their keys."""
    new, old = by_name(context, incoming), by_name(context, stored)
    syncs = mode == "sync_all_columns" or (mode == "append_new_columns" and old.keys() <= new.keys())
    is_retyped = any(new[name].exact_type != old[name].exact_type for name in new.keys() & old.keys())
    if not syncs or is_retyped or new.keys() == old.keys() or (staying := _staying(context, staged)) is None:
        return None
    return Relation(external=f"({_union(context, staged, staying, new, old)})")


def table_with_increment(context: Context, sql: str) -> str:
    """A query for people to run: the stored rows, with those of the model's SQL added or replacing them by key."""
    increment, connection = Relation(identifier="increment"), context.connection
    new, old = by_name(context, connection.describe(sql)), by_name(context, connection.columns(context.this))
    keys = _keys(context)
    staying = f"not {merging.key_is_in(context, keys, increment, context.this.render())}" if keys else "true"
    return f"with {increment} as (\n{sql}\n)\n{_union(context, increment, staying, new, old)}"


def _keys(context: Context) -> list[FilledKey]:
    appends = context.config.get("incremental_strategy") == "append"
    return [] if appends else [FilledKey(key) for key in key_parts(context.config.get("unique_key"))]


def _union(context: Context, staged: Relation, staying: str, new: dict[str, Column], old: dict[str, Column]) -> str:
    kept = [column.quoted for name, column in old.items() if name in new]
    added = [column for name, column in new.items() if name not in old]
    padded = [*kept, *(f"cast(null as {column.exact_type}) as {column.quoted}" for column in added)]
    given = [*kept, *(column.quoted for column in added)]
    return (
        f"select {', '.join(padded)} from {context.this.render()} where {staying}\n"
        f"union all select {', '.join(given)} from {staged}"
    )


def _staying(context: Context, staged: Relation) -> str | None:
    """The condition on the stored rows that stay. None where only the strategy's own SQL can tell."""
    config, target = context.config, context.this.render()
    strategy = config.get("incremental_strategy") or "delete+insert"
    is_tuned = any(value for key, value in config.items() if key.startswith("merge_") or key.endswith("predicates"))
    if strategy not in ("append", "delete+insert", "merge") or is_tuned or context.overridden(*_STRATEGY_MACROS):
        return None
    if not (keys := _keys(context)):
        return "true"
    replaced = merging.key_is_in(context, keys, staged, target)
    doubts = [
        f"select 1 from {staged} where {' or '.join(f'({key}) is null' for key in keys)}",
        f"select 1 from {target} where false and {replaced}",  # an error if the key reads a column that is new
    ]
    if strategy == "merge":  # which updates each of several stored rows with one key
        doubts.append(repeated_keys(f"(select * from {target} where {replaced}) as matched", keys))
    try:
        with context.connection.savepoint():
            [(is_in_doubt,)] = context.connection.rows("select " + " or ".join(f"exists ({each})" for each in doubts))
    except DatabaseError:
        return None
    return None if is_in_doubt else f"not {replaced}"
