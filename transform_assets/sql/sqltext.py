"""The little that we need to know about SQL as text: where comments and strings are, and where a query starts."""

from collections.abc import Mapping

from transform_assets.warehouses.sql_tokens import tokens as tokens

_AFTER_A_TABLE = frozenset(
    "where group order having limit offset fetch for window qualify union intersect except on using join "  # noqa: SIM905
    "inner left right full cross natural positional asof semi anti tablesample pivot unpivot select returning "
    "when set with".split()
)


def is_blank(sql: str) -> bool:
    return all(token == ";" for token, _ in tokens(sql))


def without_terminator(sql: str) -> str:
    """A query that can stand in parentheses: its closing semicolons, and what follows them, are dropped."""
    if ";" not in sql:
        return sql
    cut = None
    for token, end in tokens(sql):
        cut = None if token != ";" else end - 1 if cut is None else cut
    return sql[:cut]


def with_ctes(sql: str, ctes: Mapping[str, str]) -> str:
    """The query with these CTEs, by name, before its own."""
    if not ctes:
        return sql
    added = ", ".join(f" {name} as (\n{body}\n)" for name, body in ctes.items())
    words = tokens(sql)
    first, end = next(words, ("", 0))
    if first.lower() != "with":
        return f"with{added} {sql}"
    second, second_end = next(words, ("", 0))
    end = second_end if second.lower() == "recursive" else end
    return f"{sql[:end]}{added}, {sql[end:].lstrip(' ')}"


def with_replaced(sql: str, replacements: Mapping[str, str]) -> str:
    """Replace whole words and quoted names, but nothing in strings and comments."""
    for token, end in reversed(list(tokens(sql))):
        if token in replacements:
            sql = sql[: end - len(token)] + replacements[token] + sql[end:]
    return sql


def with_aliases(sql: str, subqueries: Mapping[str, str]) -> str:
    """Give each of these subqueries its alias, wherever the SQL does not name it already."""
    for subquery, alias in subqueries.items():
        head, *rests = sql.split(subquery)
        sql = head + "".join(subquery + ("" if starts_with_alias(rest) else f" as {alias}") + rest for rest in rests)
    return sql


def starts_with_alias(sql: str) -> bool:
    word = next(tokens(sql), ("", 0))[0].lower()
    return word.startswith('"') or (word.isidentifier() and word not in _AFTER_A_TABLE)
