"""Macros that name relations, make and list schemas, and read columns and the catalog."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from transform_assets.graph.nodes import Node
from transform_assets.sql.builtin import dispatched, macro
from transform_assets.sql.context import SqlContext
from transform_assets.sql.results import to_table
from transform_assets.sql.sqltext import without_terminator
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import Relation, quote

_TABLE_FIELDS = ("table_database", "table_schema", "table_name", "table_type", "table_comment", "table_owner")
_COLUMN_FIELDS = ("column_name", "column_index", "column_type", "column_comment")


@dispatched
def make_intermediate_relation(context: SqlContext, base_relation: Relation, suffix: str = "__dbt_tmp") -> Relation:
    name = context.warehouse_class.suffixed(base_relation.identifier or "", suffix)
    return base_relation.replace_path(identifier=name)


@dispatched
def make_backup_relation(
    context: SqlContext, base_relation: Relation, backup_relation_type: str | None, suffix: str = "__dbt_backup"
) -> Relation:
    return replace(make_intermediate_relation.default(context, base_relation, suffix), type=backup_relation_type)


@dispatched
def make_temp_relation(context: SqlContext, base_relation: Relation, suffix: str = "__dbt_tmp") -> Relation:
    return make_intermediate_relation.default(context, base_relation, suffix)


def unqualified_temp_relation(context: SqlContext, base_relation: Relation, suffix: str = "__dbt_tmp") -> Relation:
    return relation_with_suffix(context, base_relation, suffix, dstring=True).replace_path(database=None, schema=None)


def relation_with_suffix(context: SqlContext, base_relation: Relation, suffix: str, dstring: bool) -> Relation:
    return make_intermediate_relation.default(context, base_relation, suffix + (os.urandom(4).hex() if dstring else ""))


@dispatched
def create_schema(context: SqlContext, relation: Relation) -> str:
    if context.run:
        context.warehouse.check_database(relation.database)
        context.warehouse.check_name(relation.schema)
        context.connection.create_schema(relation.without_identifier())
    return ""


@dispatched
def drop_schema(context: SqlContext, relation: Relation) -> str:
    if context.run:
        context.warehouse.check_database(relation.database)
        context.execute(f"drop schema if exists {context.warehouse.schema_sql(relation)} cascade", "drop_schema")
    return ""


@dispatched
def list_schemas(context: SqlContext, database: str | None) -> Any:
    names = context.connection.schemas(database and database.strip('"')) if context.run else []
    return to_table(["schema_name"], [[name] for name in names])


@dispatched
def information_schema_name(context: SqlContext, database: str | None) -> str:
    return f"{database}.INFORMATION_SCHEMA" if database else "INFORMATION_SCHEMA"


@macro
def postgres__information_schema_name(context: SqlContext, database: str | None) -> str:
    return "information_schema"


@dispatched
def list_relations_without_caching(context: SqlContext, schema_relation: Relation) -> Any:
    found = context.connection.read_relations(schema_relation.without_identifier()) if context.run else []
    rows = [(each.database, each.identifier, each.schema, each.type) for each in found]
    return to_table(["database", "name", "schema", "type"], rows)


@dispatched
def get_columns_in_relation(context: SqlContext, relation: Any) -> list[Column]:
    if context.run is None:
        return []
    if isinstance(relation, str):
        return context.connection.describe(context.runnable(f"select * from {relation}"))
    if not isinstance(relation, Relation):  # packages also pass the nodes of `graph`
        identifier = relation.get("identifier") or relation.get("alias")
        relation = Relation.create(relation.get("database"), relation.get("schema"), identifier)
    if context.draft and context.warehouse.key(relation) == context.warehouse.key(Relation.of(context.node)):
        relation = context.draft
    draft = context.lease.draft
    return context.connection.columns(draft.instead_of(relation) if draft else relation)


@dispatched
def get_columns_for_unit_tests(context: SqlContext, relation: Relation) -> Any:
    return get_columns_in_relation(context, relation)


@macro
def sql_convert_columns_in_relation(context: SqlContext, table: Iterable[Sequence[Any]]) -> list[Column]:
    return [context.dialect.column_class(*row) for row in table]


@macro
def get_list_of_column_names(context: SqlContext, columns: Iterable[Column]) -> list[str]:
    return [column.name for column in columns]


@dispatched
def get_empty_subquery_sql(context: SqlContext, select_sql: str, select_sql_header: str | None = None) -> str:
    return f"{select_sql_header or ''}\nselect * from (\n{select_sql}\n) as __dbt_sbq where false limit 0"


@macro
def get_column_schema_from_query(context: SqlContext, select_sql: str, select_sql_header: str | None = None) -> Any:
    if select_sql_header and context.run:
        context.execute(str(select_sql_header), begin=False)
    return query_columns(context, get_empty_subquery_sql(context, select_sql))


def query_columns(context: SqlContext, sql: str) -> list[Column]:
    """A nested column counts as its leaves."""
    if context.run is None:
        return []
    columns = context.connection.describe(context.runnable(without_terminator(str(sql))))
    return [leaf for column in columns for leaf in column.flatten()]


@dispatched
def get_columns_in_query(context: SqlContext, select_sql: str) -> list[str]:
    if context.run is None:
        return []
    sql = get_empty_subquery_sql(context, select_sql)
    return list(context.execute(sql, "get_columns_in_query", fetch=True, begin=False).columns)


@dispatched
def equals(context: SqlContext, expr1: Any, expr2: Any) -> str:
    nulls_match = context.project.flags.get("enable_truthy_nulls_equals_macro")
    return f"(({expr1}) {'is not distinct from' if nulls_match else '='} ({expr2}))"


def event_time_column(node: Node) -> str | None:
    name = node.config.event_time
    declared = node.columns.get(name or "")
    return quote(name) if name and declared and declared.quote else name


@dispatched
def get_catalog(context: SqlContext, information_schema: Relation, schemas: Iterable[str]) -> Any:
    return get_catalog_relations.default(context, information_schema, [Relation(schema=schema) for schema in schemas])


@dispatched
def get_catalog_relations(context: SqlContext, information_schema: Relation, relations: Iterable[Relation]) -> Any:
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
