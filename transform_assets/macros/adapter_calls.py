"""Macros that only pass on to Jinja's `adapter`."""

from typing import Any

from transform_assets.macros.adapter import adapter_of
from transform_assets.sql.builtin import dispatched, macro
from transform_assets.sql.results import to_table
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation


@macro
def load_cached_relation(context: Context, relation: Relation) -> Any:
    return adapter_of(context).get_relation(relation.database, relation.schema, relation.identifier)


@dispatched
def get_or_create_relation(context: Context, database: str, schema: str, identifier: str, type: str) -> list[Any]:
    adapter = adapter_of(context)
    found = adapter.get_relation(database, schema, identifier)
    return [found is not None, found or adapter.Relation.create(database, schema, identifier, type)]


@dispatched
def drop_schema_named(context: Context, schema_name: str) -> Any:
    adapter = adapter_of(context)
    return adapter.drop_schema(adapter.Relation.create(schema=schema_name))


@dispatched
def check_schema_exists(context: Context, information_schema: Relation, schema: str) -> Any:
    return to_table(["count"], [[int(adapter_of(context).check_schema_exists(information_schema.database, schema))]])


@macro
def drop_relation_if_exists(context: Context, relation: Relation | None) -> Any:
    return "" if relation is None else adapter_of(context).drop_relation(relation)


@dispatched
def handle_existing_table(context: Context, full_refresh: bool, old_relation: Relation) -> Any:
    return drop_relation_if_exists(context, old_relation)
