"""A fact about all rows of a table, which shows whether anything has written to it since."""

from transform_assets.templating.context import Context

NO_ROWS = "no rows"


def content_of(context: Context) -> str | None:
    """A digest of the node's rows, in any order. None where it has no table, or the warehouse no such digest."""
    found = context.connection.find(context.this)
    if found is None or not found.is_table:
        return None
    [(count, digested)] = context.connection.rows(content_sql(context, str(found)))
    if not count:
        return NO_ROWS
    return None if digested is None else f"{count} {digested}"


def content_sql(context: Context, rows: str) -> str:
    return f"select count(*), {context.dialect.digest_of_rows('dbt_row')} from {rows} as dbt_row"
