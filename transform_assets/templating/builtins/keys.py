"""A `unique_key` as SQL. NULL matches NULL, in a form that the warehouse can still hash."""

from collections.abc import Iterable, Sequence
from typing import Any

from transform_assets.templating.context import Context
from transform_assets.templating.registry import dispatched, macro
from transform_assets.templating.sqltext import tokens
from transform_assets.warehouse.column import Column


class FilledKey(str):
    """A key that is NULL in no incoming row, so that a plain `=` matches rightly and can use an index.

    It is a string so that it passes unharmed through a project's own strategy macros.
    """

    __slots__ = ()


def listed(value: Any) -> list[Any]:
    """A config that takes one item or several."""
    return [] if not value else [value] if isinstance(value, str | dict) else list(value)


def key_parts(unique_key: Any) -> list[str]:
    """The columns or expressions of a key, which is a list or a string with commas."""
    if not isinstance(unique_key, str):
        return listed(unique_key)
    parts, start, depth = [], 0, 0
    for token, end in tokens(unique_key):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and depth == 0:
            parts.append(unique_key[start : end - 1])
            start = end
    return [type(unique_key)(part.strip()) for part in (*parts, unique_key[start:]) if part.strip()]


def qualified(key: str, alias: str, columns: Iterable[Column]) -> str:
    """The key with each of its columns read from `alias`."""
    found = list(tokens(key))
    if len(found) == 1:
        return f"{alias}.{key.strip()}"
    names = {column.name.lower() for column in columns}
    words = ["", "", *(token.lower() for token, _ in found), ""]
    for index, (token, end) in reversed(list(enumerate(found))):
        call, before, word, after = words[index : index + 4]
        # A column may share its name with a function, a type or a part of a date.
        is_syntax = before in (".", ":", "as") or after[:1] in ("(", "'") or call == "extract"
        if word.strip('"') in names and not is_syntax:
            key = f"{key[: end - len(token)]}{alias}.{key[end - len(token) :]}"
    return f"({key})"


def keys_match(
    context: Context, keys: Sequence[str], pairs: Iterable[tuple[str, str]], relations: Sequence[Any]
) -> str:
    """That the two sides of each key are the same. Each key can be selected from all of `relations`."""
    conditions = []
    for key, (left, right) in zip(keys, pairs, strict=True):
        if isinstance(key, FilledKey):
            conditions.append(f"{left} = {right}")
        else:
            values = " union all ".join(f"select {key} from {relation} as typed" for relation in relations)
            conditions.append(context.call("null_safe_key_match", left, right, f"({values} limit 0)"))
    return " and ".join(conditions)


@dispatched()
def null_safe_key_match(context: Context, left: str, right: str, typed_null: str) -> str:
    return f"{left} is not distinct from {right}"


@macro()
def postgres__null_safe_key_match(context: Context, left: str, right: str, typed_null: str) -> str:
    """`is not distinct from` would be a nested loop. Arrays hash and match NULLs, but must be of the very same type."""
    return f"array[coalesce({typed_null}, {left})] = array[coalesce({typed_null}, {right})]"
