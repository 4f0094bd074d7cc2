"""The four generic tests, and the query that counts any test's failures."""

import re
from collections.abc import Iterable
from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.sql.builtin import dispatched
from transform_assets.sql.context import SqlContext
from transform_assets.sql.run_modes import should_store_failures


@dispatched
def test_unique(context: SqlContext, model: Any, column_name: str) -> str:
    return (
        f"select {column_name} as unique_field, count(*) as n_records\nfrom {model}\n"
        f"where {column_name} is not null\ngroup by {column_name}\nhaving count(*) > 1"
    )


@dispatched
def test_not_null(context: SqlContext, model: Any, column_name: str) -> str:
    shown = "*" if should_store_failures(context) else column_name
    return f"select {shown}\nfrom {model}\nwhere {column_name} is null"


@dispatched
def test_accepted_values(context: SqlContext, model: Any, column_name: str, values: Any, quote: bool = True) -> str:
    if context.run is None:
        return ""
    return (
        f"select * from (\n  select {column_name} as value_field, count(*) as n_records\n  from {model}\n"
        f"  group by {column_name}\n) as found\nwhere {unaccepted('value_field', values, quote)}"
    )


def unaccepted(column: str, values: Any, quote: bool) -> str:
    """NULL is left out of the list, where it would make `not in` accept every value."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TemplateError(f"accepted_values takes a list of values, not {values!r}.", hint="Write values: [a, b].")
    # An apostrophe may come plain, or doubled as dbt needs it.
    literals = [
        "'" + re.sub("''?", "''", str(value)) + "'" if quote else str(value) for value in values if value is not None
    ]
    listed = ", ".join(literal for literal in literals if literal.strip().lower() != "null")
    return f"{column} not in ({listed})" if listed else f"{column} is not null"


@dispatched
def test_relationships(context: SqlContext, model: Any, column_name: str, to: Any, field: str) -> str:
    return (
        f"select child.from_field\nfrom (select {column_name} as from_field from {model}) as child\n"
        f"where child.from_field is not null and not exists (\n"
        f"  select 1 from (select {field} as to_field from {to}) as parent\n"
        "  where parent.to_field = child.from_field\n)"
    )


@dispatched
def get_where_subquery(context: SqlContext, relation: Any) -> Any:
    where = context.config.get("where") if context.run else None
    return f"(select * from {relation} where {where}\n) dbt_subquery" if where else relation


@dispatched
def get_test_sql(context: SqlContext, main_sql: str, fail_calc: str, warn_if: str, error_if: str, limit: Any) -> str:
    limited = "" if limit is None else f"\nlimit {limit}"
    return (
        f"select {fail_calc} as failures, {fail_calc} {warn_if} as should_warn,\n"
        f"  {fail_calc} {error_if} as should_error\n"
        f"from (\n{main_sql}{limited}\n) dbt_internal_test"
    )
