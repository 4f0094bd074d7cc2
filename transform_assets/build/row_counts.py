"""How many rows a table holds after a build that did not tell."""

from contextlib import suppress

from transform_assets.core.errors import DatabaseError
from transform_assets.templating.context import Context
from transform_assets.warehouses.connection import RowCount


def count_rows(context: Context) -> RowCount | None:
    """None for a view, whose query would have to run, and for what cannot be read."""
    if context.node.config.materialized != "view":
        with suppress(DatabaseError), context:
            if (found := context.connection.find(context.this)) and not found.is_view:
                return context.connection.count_rows(found)
    return None
