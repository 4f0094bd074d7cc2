"""What the staged rows tell about a `unique_key`, before anything is written."""

from collections.abc import Sequence
from typing import Any

from transform_assets.core.errors import DataError
from transform_assets.core.lists import listed
from transform_assets.sql.incremental.keyless_rows import has_keyless, is_keyless
from transform_assets.sql.incremental.keys import FilledKey, MissingKey, key_parts, qualified
from transform_assets.sql.incremental.merge_clauses import DEST, SOURCE
from transform_assets.sql.incremental.merging import get_merge_unique_key_match, merge_condition, reads_incoming_row
from transform_assets.sql.schema.schema_changes import diff_columns
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation

_SHOWN_KEYS = 5
_ONE_ROW_A_KEY = "Keep one row for each key, or use delete+insert."


def marked_keys(context: Context, staged: Relation, unique_key: Any) -> Any:
    """The key in its own shape, marked as missing if a row has none, or else as filled where never NULL."""
    items = listed(unique_key or None)
    tests = [" or ".join(f"({part}) is null" for part in key_parts(item)) for item in items]
    counts = ", ".join(f"count(case when {test} then 1 end)" for test in (is_keyless(key_parts(items)), *tests))
    keyless, *nulls = context.execute(f"select {counts} from {staged}", fetch=True).rows[0]
    marked = [
        MissingKey(item) if keyless else str(item) if count else FilledKey(item)
        for item, count in zip(items, nulls, strict=True)
    ]
    return marked[0] if isinstance(unique_key, str) else marked


def refuse_duplicates(context: Context, rows: Relation | str, keys: Sequence[str], hint: str) -> None:
    _refuse(context, keys, repeated_keys(rows, keys), hint)


def refuse_ambiguous_merge(context: Context, staged: Relation, target: Relation, key: Any, predicates: Any) -> None:
    """Incoming rows may share a key only if the merge's condition tells them apart."""
    keys = key_parts(key)
    if not reads_incoming_row(predicates):
        refuse_duplicates(context, staged, keys, _ONE_ROW_A_KEY)
    elif context.execute(f"{repeated_keys(staged, keys)} limit 1", fetch=True).rows:
        _refuse_double_matches(context, staged, target, key, predicates)
        return
    if has_keyless(keys) and context.overridden(get_merge_unique_key_match):  # which may take NULL for a key
        _refuse_double_matches(context, staged, target, key, predicates)


def _refuse_double_matches(context: Context, staged: Relation, target: Relation, key: Any, predicates: Any) -> None:
    keys = key_parts(key)
    incoming, stored = context.connection.columns(staged), context.connection.columns(target)
    condition = merge_condition(context, target, staged, key, stored, predicates)
    absent = diff_columns(context, stored, incoming)
    nulls = "".join(f", cast(null as {column.exact_type}) as {column.quoted}" for column in absent)
    stored_keys = [qualified(part, DEST, stored) for part in keys]
    # The incoming rows stand in for stored ones too, since the next run would find them there.
    for rows in (target, f"(select *{nulls} from {staged})"):
        matched_twice = f"""
            select {key_columns(stored_keys)} from (
              select *, row_number() over () as _ta_row from {rows} as {DEST}
              where exists (select 1 from {staged} as {SOURCE} where {condition})
            ) as {DEST} join {staged} as {SOURCE} on {condition}
            group by _ta_row, {", ".join(stored_keys)} having count(*) > 1"""
        hint = f"The merge's condition does not tell them apart. {_ONE_ROW_A_KEY}"
        _refuse(context, keys, f"select distinct * from ({matched_twice}) as matched", hint)


def repeated_keys(rows: Relation | str, keys: Sequence[str]) -> str:
    """A query for the keys that several rows have. Rows that have no key do not share one."""
    keyed = f"{rows} where not {is_keyless(keys)}"
    return f"select {key_columns(keys)} from {keyed} group by {', '.join(keys)} having count(*) > 1"


def _refuse(context: Context, keys: Sequence[str], repeated: str, hint: str) -> None:
    if examples := example_keys(context, keys, repeated):
        raise DataError(f"More than one row has the same unique_key: {examples}. Nothing was written.", hint=hint)


def key_columns(keys: Sequence[str]) -> str:
    return ", ".join(f"{key} as dbt_key_{number}" for number, key in enumerate(keys))


def example_keys(context: Context, keys: Sequence[str], query: str) -> str:
    """The first keys that a query of `key_columns` finds, in words. Empty if it finds none."""
    names = [f"found.dbt_key_{number}" for number in range(len(keys))]
    texts = ", ".join(f"coalesce(cast({name} as varchar), 'NULL')" for name in names)
    sql = f"select count(*) over (), {texts} from ({query}) as found order by {', '.join(names)} limit {_SHOWN_KEYS}"
    rows = context.execute(sql, fetch=True).rows
    shown = [", ".join(f"{key} = {value}" for key, value in zip(keys, row[1:], strict=True)) for row in rows]
    others = rows[0][0] - len(rows) if rows else 0
    return "; ".join(shown) + (f"; and {others} more" if others else "")
