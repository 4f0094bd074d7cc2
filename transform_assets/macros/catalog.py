"""The warehouse's catalog in the layout of dbt's macros."""

from collections.abc import Iterable
from typing import Any

from transform_assets.sql.builtin import dispatched
from transform_assets.sql.results import to_table
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation

_TABLE_FIELDS = ("table_database", "table_schema", "table_name", "table_type", "table_comment", "table_owner")
_COLUMN_FIELDS = ("column_name", "column_index", "column_type", "column_comment")


@dispatched
def get_catalog(context: Context, information_schema: Relation, schemas: Iterable[str]) -> Any:
    return get_catalog_relations.default(context, information_schema, [Relation(schema=schema) for schema in schemas])


@dispatched
def get_catalog_relations(context: Context, information_schema: Relation, relations: Iterable[Relation]) -> Any:
    """A relation without an identifier stands for its whole schema."""
    database = information_schema.database or context.project.target.database
    wanted = {(each.schema or "", (each.identifier or "").lower()) for each in relations if context.run}
    rows = [
        (database, schema, *column)
        for schema in sorted({schema for schema, _ in wanted})
        for column in context.connection.catalog(database, schema)
        if wanted & {(schema, ""), (schema, column.table.lower())}
    ]
    return to_table([*_TABLE_FIELDS, *_COLUMN_FIELDS], rows)
