"""What the staged rows tell about a `unique_key`, before anything is written."""

from collections.abc import Sequence
from typing import Any

from transform_assets.graph.errors import DataError
from transform_assets.templating.builtins.keys import FilledKey, key_parts
from transform_assets.templating.context import Context
from transform_assets.warehouse.relation import Relation

_SHOWN_KEYS = 5


def marked_keys(context: Context, staged: Relation, unique_key: Any) -> Any:
    """The key in its own shape, with each part that is never NULL marked as filled."""
    keys = key_parts(unique_key)
    counts = ", ".join(f"count(*) - count({key})" for key in keys)
    nulls = context.execute(f"select {counts} from {staged}", fetch=True).rows[0]
    if isinstance(unique_key, str):
        return unique_key if any(nulls) else FilledKey(unique_key)
    return [key if count else FilledKey(key) for key, count in zip(keys, nulls, strict=True)]


def refuse_duplicates(context: Context, rows: Relation | str, keys: Sequence[str], hint: str) -> None:
    repeated = f"select {key_columns(keys)} from {rows} group by {', '.join(keys)} having count(*) > 1"
    if examples := some_keys(context, keys, repeated):
        raise DataError(f"More than one row has the same unique_key: {examples}. Nothing was written.", hint=hint)


def key_columns(keys: Sequence[str]) -> str:
    return ", ".join(f"{key} as dbt_key_{number}" for number, key in enumerate(keys))


def some_keys(context: Context, keys: Sequence[str], query: str) -> str:
    """The first keys that a query of `key_columns` finds, in words. Empty if it finds none."""
    names = [f"found.dbt_key_{number}" for number in range(len(keys))]
    texts = ", ".join(f"coalesce(cast({name} as varchar), 'NULL')" for name in names)
    sql = f"select count(*) over (), {texts} from ({query}) as found order by {', '.join(names)} limit {_SHOWN_KEYS}"
    rows = context.execute(sql, fetch=True).rows
    shown = [", ".join(f"{key} = {value}" for key, value in zip(keys, row[1:], strict=True)) for row in rows]
    others = rows[0][0] - len(rows) if rows else 0
    return "; ".join(shown) + (f"; and {others} more" if others else "")
