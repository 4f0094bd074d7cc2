"""Rows whose `unique_key` is NULL in all its parts.

Such a key identifies nothing, so the row is known by its content: the values of all its columns. Equal rows are
numbered, and so pair off one for one.
"""

from collections.abc import Iterable, Sequence

from transform_assets.sql.context import SqlContext
from transform_assets.sql.incremental.keys import FilledKey, MissingKey
from transform_assets.sql.schema.column_types import by_name
from transform_assets.warehouses.column import Column


def has_keyless(keys: Sequence[str]) -> bool:
    return any(isinstance(key, MissingKey) for key in keys)


def may_have_keyless(keys: Sequence[str]) -> bool:
    return not any(isinstance(key, FilledKey) for key in keys)


def is_keyless(keys: Iterable[str]) -> str:
    return f"({' and '.join(f'({key}) is null' for key in keys)})"


def shared_columns(context: SqlContext, incoming: Iterable[Column], stored: Iterable[Column]) -> list[Column]:
    """The stored columns that also arrive."""
    names = by_name(context, incoming)
    return [column for name, column in by_name(context, stored).items() if name in names]


def content(context: SqlContext, columns: Sequence[Column], alias: str = "") -> str:
    """A row's values as they would be stored in these columns, in one text.

    Text can be compared and hashed where a type such as json cannot, and no collation takes two values for one.
    """
    values = [(f"cast({alias and f'{alias}.'}{c.quoted} as {c.exact_type})", c.exact_type) for c in columns]
    return context.dialect.values_as_text(values)


def content_if_keyless(context: SqlContext, keys: Sequence[str], columns: Sequence[Column]) -> str:
    return f"case when {is_keyless(keys)} then {content(context, columns)} else '' end"


def numbered(context: SqlContext, rows: str, keys: Sequence[str], columns: Sequence[Column], order: str = "") -> str:
    """The rows, with `_ta_content` and `_ta_copy`, which counts equal ones. They are '' and 1 for a row with a key."""
    text, keyless = content(context, columns), is_keyless(keys)
    return f"""
    select *, '' as _ta_content, 1 as _ta_copy from {rows} as keyed where not {keyless}
    union all
    select *, {text}, row_number() over (partition by {text} {order}) from {rows} as keyless where {keyless}"""


def not_yet_stored(
    context: SqlContext, source: str, stored: str, keys: Sequence[str], columns: Sequence[Column]
) -> str:
    """The rows of `source`, less one keyless row for each equal one in `stored`."""
    return f"""(
  select staged.* from ({numbered(context, source, keys, columns)}
  ) as staged left join (
    select {content(context, columns)} as _ta_content, count(*) as _ta_copies
    from {stored} as stored where {is_keyless(keys)} group by 1
  ) as stored on stored._ta_content = staged._ta_content
  where staged._ta_copy > coalesce(stored._ta_copies, 0)
)"""
