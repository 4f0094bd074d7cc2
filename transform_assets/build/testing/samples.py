"""A few of the rows that a data test failed on."""

from dataclasses import replace

from transform_assets.build.materializations.test import stores_failures
from transform_assets.core.errors import TaError
from transform_assets.graph.config import Config
from transform_assets.graph.results import ShownRows
from transform_assets.sql.results import distinct_names
from transform_assets.sql.shown_rows import cell, json_value
from transform_assets.templating.compiling import compile_code
from transform_assets.templating.context import Context

_ROWS = 5
_CELL_WIDTH = 60


def sample(context: Context) -> ShownRows | None:
    """In the transaction that counted them, since a build that is held back has these rows nowhere else."""
    secrets = context.project.secrets
    try:
        context, sql = _query(context)
        found = context.execute(f"select * from (\n{sql}\n) as failing limit {_ROWS}", fetch=True, begin=False)
    except TaError:  # counting reads fewer columns, and its verdict stands
        return None
    columns = distinct_names([cell(secrets.mask_names(name), None) for name in found.columns])
    rows = [[cell(json_value(secrets, value), _CELL_WIDTH) for value in row] for row in found.rows]
    return ShownRows(columns, rows) if rows else None


def _query(context: Context) -> tuple[Context, str]:
    node = context.node
    if node.test and (node.test.namespace, node.test.name) == (None, "not_null") and not stores_failures(context):
        # It gives whole rows only to store them. Its one column would show nothing but NULL.
        whole = context.derive(replace(node, config=Config(node.config, store_failures=True)))
        return whole, compile_code(whole)
    return context, context.counted_sql or context.sql or ""
