"""A node's `sql_header`, as a run sends it."""

import re
from typing import TYPE_CHECKING

from transform_assets.sql import sqltext

if TYPE_CHECKING:
    from transform_assets.templating.context import Context

# Braces alone are no sign of Jinja here: '{{1,2},{3,4}}' is an array.
_JINJA = re.compile(r"\{\{-?\s*(?:[A-Za-z_][\w.]*\s*\(|(?:this|target)\b)|\{%-?\s*(?:if|for|set)\b")


def is_template(header: str) -> bool:
    """Whether it was written as a hook is, with its Jinja inside the quotes."""
    return _JINJA.search(header) is not None


def for_run(context: Context, header: str) -> str:
    if is_template(header):
        header = context.render(header)
    # The header stands before the query, and so cannot see the CTEs of its ephemeral parents.
    ctes = context.ctes()
    subqueries = {name: f"({sqltext.with_ctes(f'select * from {name}', ctes)})" for name in ctes if name in header}
    header = sqltext.with_replaced(sqltext.with_aliases(header, context.subqueries), subqueries)
    return sqltext.with_aliases(header, {subquery: name for name, subquery in subqueries.items()})
