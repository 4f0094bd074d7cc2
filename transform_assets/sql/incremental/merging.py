"""The incremental strategies: SQL that brings staged rows into a stored table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.core.lists import listed
from transform_assets.sql.builtin import dispatched, macro
from transform_assets.sql.context import SqlContext
from transform_assets.sql.incremental import keyless_rows
from transform_assets.sql.incremental.keys import key_parts, keys_match, qualified
from transform_assets.sql.incremental.merge_clauses import DEST, SOURCE, merge_clauses, only_copies_rows
from transform_assets.sql.schema.relations import equals, event_time_column
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import quote

Arguments = Mapping[str, Any]  # dbt's arg_dict


@macro
def get_quoted_csv(context: SqlContext, column_names: Iterable[Any]) -> str:
    return ", ".join(quote(str(name)) for name in column_names)


@macro
def normalize_incremental_predicates(context: SqlContext, incremental_predicates: Any) -> list[str]:
    return listed(incremental_predicates or None)


@macro
def get_insert_into_sql(
    context: SqlContext, target_relation: Any, temp_relation: Any, dest_columns: Sequence[Column]
) -> str:
    names = get_quoted_csv(context, [column.name for column in dest_columns])
    return f"insert into {target_relation} ({names})\nselect {names} from {temp_relation}"


@dispatched
def get_delete_insert_merge_sql(
    context: SqlContext,
    target: Any,
    source: Any,
    unique_key: Any,
    dest_columns: Sequence[Column],
    incremental_predicates: Any = None,
) -> str:
    if not (keys := key_parts(unique_key)):
        return str(get_insert_into_sql(context, target, source, dest_columns))
    pairs = _staged_pairs(keys)
    replaced = _is_staged(source, keys, _same_key(context, keys, pairs, (source, target)))
    if keyless_rows.has_keyless(keys):
        stored = f"(select * {_rows_where(target, 'true', incremental_predicates)})"
        compared = _written_columns(context, target, dest_columns)
        source = f"{keyless_rows.not_yet_stored(context, source, stored, keys, compared)} as new_rows"
    insert = get_insert_into_sql(context, target, source, dest_columns)
    return f"{_delete(target, replaced, incremental_predicates)};\n{insert}"


def key_is_in(context: SqlContext, keys: Sequence[str], source: Any, target: Any) -> str:
    """That a row of `target` is in `source` too: by its key, or by its content if it has none."""
    pairs = _staged_pairs(keys)
    match = keys_match(context, keys, pairs, (source, target))
    if not keyless_rows.may_have_keyless(keys):
        return _is_staged(source, keys, match)
    compared = _written_columns(context, target, context.connection.describe(f"select * from {source} as staged"))
    values = [*keys, keyless_rows.content_if_keyless(context, keys, compared)]
    return _is_staged(source, values, f"{match} and {' = '.join(_staged_pairs(values)[-1])}")


def _staged_pairs(values: Sequence[str]) -> list[tuple[str, str]]:
    return [(f"{SOURCE}.dbt_unique_key_{number}", f"({value})") for number, value in enumerate(values)]


def _is_staged(source: Any, values: Sequence[str], match: str) -> str:
    """Of the staged rows only these values are in scope, so no name is ambiguous."""
    selected = ", ".join(f"{value} as dbt_unique_key_{number}" for number, value in enumerate(values))
    return f"exists (select 1 from (select {selected} from {source} as staged) as {SOURCE} where {match})"


def _same_key(
    context: SqlContext, keys: Sequence[str], pairs: Sequence[tuple[str, str]], relations: Sequence[Any]
) -> str:
    """That an incoming and a stored row have a key, and the same one."""
    if len(pairs) == 1:
        return " = ".join(pairs[0])
    match = keys_match(context, keys, pairs, relations)
    if keys and keyless_rows.may_have_keyless(keys):
        # As an equality it is part of the join's key. A filter would first pair each keyless row with all others.
        has_key = (f"nullif({keyless_rows.is_keyless(side)}, true)" for side in zip(*pairs, strict=True))
        return f"{match} and {' = '.join(has_key)}"
    return match


def _written_columns(context: SqlContext, target: Any, columns: Sequence[Column]) -> list[Column]:
    """These columns with the types that the table gives them."""
    return keyless_rows.shared_columns(context, columns, context.connection.describe(f"select * from {target}"))


def _delete(target: Any, condition: str, predicates: Any) -> str:
    return f"delete {_rows_where(target, condition, predicates)}"


def _rows_where(target: Any, condition: str, predicates: Any) -> str:
    """dbt's adapters give the table different aliases, or none, so it gets the one that the predicates use."""
    where = _all_of(condition, predicates)
    used = (name for name in (DEST, "DBT_INCREMENTAL_TARGET") if name in where.upper())
    return f"from {target} {next(used, '')}\nwhere {where}"


def _all_of(condition: str, predicates: Any) -> str:
    return " and ".join([condition, *(f"({predicate})" for predicate in listed(predicates or None))])


@dispatched
def get_merge_unique_key_match(context: SqlContext, source_unique_key: str, target_unique_key: str) -> str:
    return str(equals(context, source_unique_key, target_unique_key)).strip()


def merge_condition(
    context: SqlContext, target: Any, source: Any, key: Any, columns: Sequence[Column], predicates: Any
) -> str:
    keys = key_parts(key)
    pairs = [(qualified(key, SOURCE, columns), qualified(key, DEST, columns)) for key in keys]
    if context.overridden(get_merge_unique_key_match):
        match = " and ".join(f"({get_merge_unique_key_match(context, *pair)})" for pair in pairs)
    else:
        match = _same_key(context, keys, pairs, (source, target))
    return _all_of(match or "false", predicates)


def _rows_to_merge(
    context: SqlContext, target: Any, source: Any, key: Any, columns: Sequence[Column], predicates: Any
) -> Any:
    """A keyless row matches nothing, so one that is stored is left out, where merging would only copy it."""
    keys = key_parts(key)
    is_plain = only_copies_rows(context.config) and not context.overridden(get_merge_unique_key_match)
    if not (keyless_rows.has_keyless(keys) and is_plain):
        return source
    compared, stored = _written_columns(context, target, columns), target
    if predicates:
        equal = " = ".join(keyless_rows.content(context, compared, alias) for alias in (SOURCE, DEST))
        keyless = f"(select * from {source} as staged where {keyless_rows.is_keyless(keys)})"
        arrives = f"exists (select 1 from {keyless} as {SOURCE} where {_all_of(equal, predicates)})"
        stored = f"(select * from {target} as {DEST} where {arrives})"
    return keyless_rows.not_yet_stored(context, source, stored, keys, compared)


@macro
def default__get_merge_sql(
    context: SqlContext,
    target: Any,
    source: Any,
    unique_key: Any,
    dest_columns: Sequence[Column],
    incremental_predicates: Any = None,
) -> str:
    arguments = (target, source, unique_key, dest_columns, incremental_predicates)
    rows, condition = _rows_to_merge(context, *arguments), merge_condition(context, *arguments)
    return (
        f"merge into {target} as {DEST}\nusing {rows} as {SOURCE}\non {condition}\n"
        f"{merge_clauses(context, dest_columns, has_key=bool(unique_key))}"
    )


@macro
def get_merge_sql(
    context: SqlContext,
    target: Any,
    source: Any,
    unique_key: Any,
    dest_columns: Sequence[Column],
    incremental_predicates: Any = None,
    predicates: Any = None,
) -> str:
    """It dispatches by hand, because it also takes the predicates under their old name."""
    predicates = predicates or incremental_predicates
    return default__get_merge_sql.dispatch(context, target, source, unique_key, dest_columns, predicates)


@dispatched
def get_insert_overwrite_merge_sql(
    context: SqlContext,
    target: Any,
    source: Any,
    dest_columns: Sequence[Column],
    predicates: Any,
    include_sql_header: bool = False,
) -> str:
    header = context.config.get("sql_header") if include_sql_header else None
    insert = get_insert_into_sql(context, target, source, dest_columns)
    return f"{header or ''}\n{_delete(target, 'true', predicates)};\n{insert}"


def _in_order(arg_dict: Arguments) -> tuple[Any, ...]:
    names = ("target_relation", "temp_relation", "unique_key", "dest_columns", "incremental_predicates")
    return tuple(arg_dict.get(name) for name in names)


@dispatched
def get_incremental_append_sql(context: SqlContext, arg_dict: Arguments) -> str:
    target, source, _, columns, _ = _in_order(arg_dict)
    return get_insert_into_sql(context, target, source, columns)


@dispatched
def get_incremental_delete_insert_sql(context: SqlContext, arg_dict: Arguments) -> str:
    return get_delete_insert_merge_sql(context, *_in_order(arg_dict))


@dispatched
def get_incremental_merge_sql(context: SqlContext, arg_dict: Arguments) -> str:
    return get_merge_sql(context, *_in_order(arg_dict))


@dispatched
def get_incremental_insert_overwrite_sql(context: SqlContext, arg_dict: Arguments) -> str:
    target, source, _, columns, predicates = _in_order(arg_dict)
    return get_insert_overwrite_merge_sql(context, target, source, columns, predicates)


@dispatched
def get_incremental_default_sql(context: SqlContext, arg_dict: Arguments) -> str:
    strategy = get_incremental_delete_insert_sql if arg_dict.get("unique_key") else get_incremental_append_sql
    return strategy(context, arg_dict)


@dispatched
def get_incremental_microbatch_sql(context: SqlContext, arg_dict: Arguments) -> str:
    column = event_time_column(context.node)
    if context.window is None or column is None:
        raise TemplateError("This strategy writes one batch.", hint="Set incremental_strategy: microbatch.")
    in_window = context.within(column, context.window)
    target, _, key, _, predicates = _in_order(arg_dict)
    merges = batches_need_merge(context)
    write = (get_incremental_merge_sql if merges else get_incremental_default_sql)(context, arg_dict)
    if arg_dict.get("keeps_window"):  # it holds rows of other batches
        return write
    if merges:
        return f"{clear_unmatched_sql(context, in_window, arg_dict)};\n{write}"
    # With a key, the predicates bound the search for that key. Without one, they spare rows of the window.
    return f"{_delete(target, in_window, None if key else predicates)};\n{write}"


def batches_need_merge(context: SqlContext) -> bool:
    """Only a merge can keep some stored values of a row that arrives again, or hold a predicate against both rows."""
    config = context.config
    keeps_columns = config.get("merge_update_columns") or config.get("merge_exclude_columns")
    predicates = config.get("predicates") or config.get("incremental_predicates")
    return bool(config.get("unique_key") and (context.must_merge or keeps_columns or reads_incoming_row(predicates)))


def reads_incoming_row(predicates: Any) -> bool:
    return any(SOURCE in str(predicate).upper() for predicate in listed(predicates or None))


def clear_unmatched_sql(context: SqlContext, condition: str, arg_dict: Arguments) -> str:
    """Delete the rows under the condition, except those that a merge is about to update."""
    target = arg_dict["target_relation"]
    return f"delete from {target} as {DEST}\nwhere {condition} and not {_is_matched(context, arg_dict)}"


def count_replaced_sql(context: SqlContext, condition: str, arg_dict: Arguments, *, merges: bool) -> str:
    """Count the stored rows under the condition that incoming ones are about to replace or update."""
    target, source, key, *_ = _in_order(arg_dict)
    if merges:
        return f"select count(*) from {target} as {DEST} where {condition} and {_is_matched(context, arg_dict)}"
    return f"select count(*) from {target} where {condition} and {key_is_in(context, key_parts(key), source, target)}"


def _is_matched(context: SqlContext, arg_dict: Arguments) -> str:
    condition = merge_condition(context, *_in_order(arg_dict))
    return f"exists (select 1 from {arg_dict['temp_relation']} as {SOURCE} where {condition})"
