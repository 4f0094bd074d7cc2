"""A `unique_key` as SQL. In a part of a key NULL matches NULL, in a form that the warehouse can still hash."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from transform_assets.core.lists import listed
from transform_assets.sql.context import SqlContext
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.sql_tokens import split_at_commas, tokens

# Without quotes these are never a column's name.
_KEYWORDS = frozenset(
    {"and", "or", "not", "in", "is", "as", "case", "when", "then", "else", "end", "from", "for", "to", "with"}
    | {"null", "true", "false", "distinct", "like", "order", "desc", "asc", "array", "all", "any", "both"}
)


class FilledKey(str):
    """A key that is NULL in no incoming row, so that a plain `=` matches rightly and can use an index.

    It is a string so that it passes unharmed through a project's own strategy macros.
    """

    __slots__ = ()


class MissingKey(str):
    """A key, or a part of one, that some rows are known to lack altogether."""

    __slots__ = ()


def key_parts(unique_key: Any) -> list[str]:
    """The columns or expressions of a key, which is a list, or a string such as `a, b` or `(a, b)`."""
    return [part for item in listed(unique_key or None) for row in split_at_commas(item) for part in _fields(row)]


def _fields(key: str) -> list[str]:
    words = [token for token, _ in tokens(key)]
    depths = accumulate((word == "(") - (word == ")") for word in words[:-1])
    is_row = key.startswith("(") and all(depths) and words[1].lower() not in ("select", "with")
    fields = split_at_commas(type(key)(key[1:-1])) if is_row else []
    return fields if len(fields) > 1 else [key]


def column_names(sql: str, columns: Iterable[Column]) -> Iterator[tuple[str, int]]:
    """Each of the columns that an expression reads, in lower case, with where its name starts."""
    found, names = list(tokens(sql)), {column.name.lower() for column in columns}
    words = ["", "", *(token.lower() for token, _ in found), ""]
    for index, (token, end) in enumerate(found):
        call, before, word, after = words[index : index + 4]
        # A column may share its name with a function, a type or a part of a date.
        is_date_part = (call, before) == ("extract", "(") or (call == "interval" and before != "(")
        is_type = before in ("as", "double") or call == before == ":" or after[:1] == "'"
        is_zone = (word, after) in (("at", "time"), ("time", "zone")) or (before, word) == ("time", "zone")
        is_syntax = word in _KEYWORDS or before == "." or after == "(" or is_date_part or is_type or is_zone
        if word.strip('"') in names and not is_syntax:
            yield word.strip('"'), end - len(token)


def has_subquery(sql: str) -> bool:
    return any(token.lower() == "select" for token, _ in tokens(sql))


def qualified(key: str, alias: str, columns: Iterable[Column]) -> str:
    """The key with each of its columns read from `alias`."""
    words = [token for token, _ in tokens(key)]
    if len(words) == 1:
        return f"{alias}.{words[0]}"
    for _, start in reversed(list(column_names(key, columns))):
        key = f"{key[:start]}{alias}.{key[start:]}"
    return f"({key})"


def keys_match(
    context: SqlContext, keys: Sequence[str], pairs: Iterable[tuple[str, str]], relations: Sequence[Any]
) -> str:
    """That the two sides of each key are the same, or both NULL. Each can be selected from all `relations`."""
    conditions = []
    for key, (left, right) in zip(keys, pairs, strict=True):
        if isinstance(key, FilledKey):
            conditions.append(f"{left} = {right}")
        else:
            values = " union all ".join(f"select {key} from {relation} as typed" for relation in relations)
            conditions.append(context.dialect.null_safe_match(left, right, f"({values} limit 0)"))
    return " and ".join(conditions)
