"""The incremental strategies: SQL that brings staged rows into a stored table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from transform_assets.graph.errors import TemplateError
from transform_assets.templating.builtins.keys import key_parts, keys_match, listed, qualified
from transform_assets.templating.builtins.merge_clauses import DEST, SOURCE, merge_clauses
from transform_assets.templating.context import Context
from transform_assets.templating.references import event_time_column
from transform_assets.templating.registry import also_for, dispatched, macro
from transform_assets.warehouse.column import Column
from transform_assets.warehouse.relation import quote

Arguments = Mapping[str, Any]  # dbt's arg_dict


@macro()
def get_quoted_csv(context: Context, column_names: Iterable[Any]) -> str:
    return ", ".join(quote(str(name)) for name in column_names)


@macro()
def normalize_incremental_predicates(context: Context, incremental_predicates: Any) -> list[str]:
    return listed(incremental_predicates)


@macro()
def get_insert_into_sql(
    context: Context, target_relation: Any, temp_relation: Any, dest_columns: Sequence[Column]
) -> str:
    names = context.call("get_quoted_csv", [column.name for column in dest_columns])
    return f"insert into {target_relation} ({names})\nselect {names} from {temp_relation}"


@dispatched()
@also_for("duckdb")
def get_delete_insert_merge_sql(
    context: Context,
    target: Any,
    source: Any,
    unique_key: Any,
    dest_columns: Sequence[Column],
    incremental_predicates: Any = None,
) -> str:
    insert: str = context.call("get_insert_into_sql", target, source, dest_columns)
    if not (keys := key_parts(unique_key)):
        return insert
    replaced = key_is_in(context, keys, source, target)
    return f"{_delete(target, replaced, incremental_predicates)};\n{insert}"


def key_is_in(context: Context, keys: Sequence[str], source: Any, target: Any) -> str:
    """That a row of `target` has a key that `source` has too. Only the keys are in scope, so no name is ambiguous."""
    selected = ", ".join(f"{key} as dbt_unique_key_{number}" for number, key in enumerate(keys))
    pairs = [(f"{SOURCE}.dbt_unique_key_{number}", f"({key})") for number, key in enumerate(keys)]
    match = keys_match(context, keys, pairs, (source, target))
    return f"exists (select 1 from (select {selected} from {source} as staged) as {SOURCE} where {match})"


def _delete(target: Any, condition: str, predicates: Any) -> str:
    """dbt's adapters give the table different aliases, or none, so it gets the one that the predicates use."""
    where = " and ".join([condition, *(f"({predicate})" for predicate in listed(predicates))])
    used = (name for name in (DEST, "DBT_INCREMENTAL_TARGET") if name in where.upper())
    return f"delete from {target} {next(used, '')}\nwhere {where}"


@dispatched()
def get_merge_unique_key_match(context: Context, source_unique_key: str, target_unique_key: str) -> str:
    return str(context.call("equals", source_unique_key, target_unique_key)).strip()


def _merge_condition(
    context: Context, target: Any, source: Any, key: Any, columns: Sequence[Column], predicates: Any
) -> str:
    keys = key_parts(key)
    pairs = [(qualified(key, SOURCE, columns), qualified(key, DEST, columns)) for key in keys]
    if context.overridden("get_merge_unique_key_match"):
        match = " and ".join(f"({context.call('get_merge_unique_key_match', *pair)})" for pair in pairs)
    else:
        match = keys_match(context, keys, pairs, (source, target))
    return " and ".join([match or "false", *(f"({predicate})" for predicate in listed(predicates))])


@macro()
def duckdb__merge_join_clause(
    context: Context, unique_key: Any, merge_on_using_columns: Any, incremental_predicates: Any
) -> str:
    keys = key_parts(merge_on_using_columns or unique_key)
    matches = [f"{SOURCE}.{key} is not distinct from {DEST}.{key}" for key in keys] or ["false"]
    return f"on {' and '.join(f'({each})' for each in (*matches, *listed(incremental_predicates)))}"


@macro("default__get_merge_sql", "duckdb__get_merge_sql")
def merge_sql(
    context: Context,
    target: Any,
    source: Any,
    unique_key: Any,
    dest_columns: Sequence[Column],
    incremental_predicates: Any = None,
) -> str:
    condition = _merge_condition(context, target, source, unique_key, dest_columns, incremental_predicates)
    return (
        f"merge into {target} as {DEST}\nusing {source} as {SOURCE}\non {condition}\n"
        f"{merge_clauses(context, dest_columns, has_key=bool(unique_key))}"
    )


@macro()
def get_merge_sql(
    context: Context,
    target: Any,
    source: Any,
    unique_key: Any,
    dest_columns: Sequence[Column],
    incremental_predicates: Any = None,
    predicates: Any = None,
) -> Any:
    """It dispatches by hand, because it also takes the predicates under their old name."""
    chosen = context.templates.macros.dispatch("get_merge_sql", "dbt", context.node.package)
    return context.invoke(chosen, (target, source, unique_key, dest_columns, predicates or incremental_predicates), {})


@dispatched()
def get_insert_overwrite_merge_sql(
    context: Context,
    target: Any,
    source: Any,
    dest_columns: Sequence[Column],
    predicates: Any,
    include_sql_header: bool = False,
) -> str:
    header = context.config.get("sql_header") if include_sql_header else None
    insert = context.call("get_insert_into_sql", target, source, dest_columns)
    return f"{header or ''}\n{_delete(target, 'true', predicates)};\n{insert}"


def _spread(arg_dict: Arguments) -> tuple[Any, ...]:
    names = ("target_relation", "temp_relation", "unique_key", "dest_columns", "incremental_predicates")
    return tuple(arg_dict.get(name) for name in names)


@dispatched()
def get_incremental_append_sql(context: Context, arg_dict: Arguments) -> Any:
    target, source, _, columns, _ = _spread(arg_dict)
    return context.call("get_insert_into_sql", target, source, columns)


@dispatched()
def get_incremental_delete_insert_sql(context: Context, arg_dict: Arguments) -> Any:
    return context.call("get_delete_insert_merge_sql", *_spread(arg_dict))


@dispatched()
@also_for("duckdb")
def get_incremental_merge_sql(context: Context, arg_dict: Arguments) -> Any:
    return context.call("get_merge_sql", *_spread(arg_dict))


@dispatched()
def get_incremental_insert_overwrite_sql(context: Context, arg_dict: Arguments) -> Any:
    target, source, _, columns, predicates = _spread(arg_dict)
    return context.call("get_insert_overwrite_merge_sql", target, source, columns, predicates)


@dispatched()
@also_for("duckdb", "postgres")
def get_incremental_default_sql(context: Context, arg_dict: Arguments) -> Any:
    strategy = "delete_insert" if arg_dict.get("unique_key") else "append"
    return context.call(f"get_incremental_{strategy}_sql", arg_dict)


@dispatched()
@also_for("duckdb", "postgres")
def get_incremental_microbatch_sql(context: Context, arg_dict: Arguments) -> str:
    column = event_time_column(context.node)
    if context.window is None or column is None:
        raise TemplateError("This strategy writes one batch.", hint="Set incremental_strategy: microbatch.")
    in_window = context.within(column, context.window)
    target, _, key, _, predicates = _spread(arg_dict)
    merges = keeps_stored_columns(context)
    write: str = context.call(f"get_incremental_{'merge' if merges else 'default'}_sql", arg_dict)
    if arg_dict.get("keeps_window"):  # it holds rows of other batches
        return write
    if merges:
        return f"{clear_unmatched_sql(context, in_window, arg_dict)};\n{write}"
    # With a key, the predicates bound the search for that key. Without one, they spare rows of the window.
    return f"{_delete(target, in_window, None if key else predicates)};\n{write}"


def keeps_stored_columns(context: Context) -> bool:
    """Whether a row that arrives again keeps some of its stored values, which only a merge can do."""
    config = context.config
    return bool(
        config.get("unique_key") and (config.get("merge_update_columns") or config.get("merge_exclude_columns"))
    )


def clear_unmatched_sql(context: Context, condition: str, arg_dict: Arguments) -> str:
    """Delete the rows under the condition, except those that a merge is about to update."""
    target, source, *_ = arguments = _spread(arg_dict)
    matched = f"exists (select 1 from {source} as {SOURCE} where {_merge_condition(context, *arguments)})"
    return f"delete from {target} as {DEST}\nwhere {condition} and not {matched}"
