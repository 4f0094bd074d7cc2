"""Macros that find and name relations and schemas, and read and change their columns."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from transform_assets.sql.results import to_table
from transform_assets.sql.schema.column_types import alter_column, alter_table
from transform_assets.templating.context import Context
from transform_assets.templating.registry import also_for, dispatched, macro
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import Relation

_BOTH = ("duckdb", "postgres")


@macro("load_cached_relation", "load_relation")
def load_cached_relation(context: Context, relation: Relation) -> Any:
    return context.names["adapter"].get_relation(relation.database, relation.schema, relation.identifier)


@dispatched()
def get_or_create_relation(context: Context, database: str, schema: str, identifier: str, type: str) -> list[Any]:
    adapter = context.names["adapter"]
    found = adapter.get_relation(database, schema, identifier)
    return [found is not None, found or adapter.Relation.create(database, schema, identifier, type)]


@dispatched()
@also_for("postgres")
def make_intermediate_relation(context: Context, base_relation: Relation, suffix: str = "__dbt_tmp") -> Relation:
    name = context.templates.warehouse_class.suffixed(base_relation.identifier or "", suffix)
    return base_relation.replace_path(identifier=name)


@dispatched()
@also_for("postgres")
def make_backup_relation(
    context: Context, base_relation: Relation, backup_relation_type: str, suffix: str = "__dbt_backup"
) -> Relation:
    return replace(make_intermediate_relation(context, base_relation, suffix), type=backup_relation_type)


@dispatched()
def make_temp_relation(context: Context, base_relation: Relation, suffix: str = "__dbt_tmp") -> Relation:
    return make_intermediate_relation(context, base_relation, suffix)


@macro("duckdb__make_temp_relation", "postgres__make_temp_relation")
def _temp_relation(context: Context, base_relation: Relation, suffix: str = "__dbt_tmp") -> Relation:
    return _with_suffix(context, base_relation, suffix, dstring=True).replace_path(database=None, schema=None)


@macro("postgres__make_relation_with_suffix")
def _with_suffix(context: Context, base_relation: Relation, suffix: str, dstring: bool) -> Relation:
    return make_intermediate_relation(context, base_relation, suffix + (os.urandom(4).hex() if dstring else ""))


@dispatched()
@also_for(*_BOTH)
def create_schema(context: Context, relation: Relation) -> str:
    if context.run:
        context.warehouse.check_database(relation.database)
        context.warehouse.check_name(relation.schema)
        context.connection.create_schema(relation.without_identifier())
    return ""


@dispatched()
@also_for(*_BOTH)
def drop_schema(context: Context, relation: Relation) -> str:
    if context.run:
        context.warehouse.check_database(relation.database)
        context.execute(f"drop schema if exists {context.warehouse.schema_sql(relation)} cascade", "drop_schema")
    return ""


@dispatched()
def drop_schema_named(context: Context, schema_name: str) -> Any:
    adapter = context.names["adapter"]
    return adapter.drop_schema(adapter.Relation.create(schema=schema_name))


@dispatched()
@also_for(*_BOTH)
def list_schemas(context: Context, database: str | None) -> Any:
    names = context.connection.schemas(database and database.strip('"')) if context.run else []
    return to_table(["schema_name"], [[name] for name in names])


@dispatched()
@also_for(*_BOTH)
def check_schema_exists(context: Context, information_schema: Relation, schema: str) -> Any:
    return to_table(
        ["count"], [[int(context.names["adapter"].check_schema_exists(information_schema.database, schema))]]
    )


@dispatched()
def information_schema_name(context: Context, database: str | None) -> str:
    return f"{database}.INFORMATION_SCHEMA" if database else "INFORMATION_SCHEMA"


@macro()
def postgres__information_schema_name(context: Context, database: str | None) -> str:
    return "information_schema"


@dispatched()
@also_for(*_BOTH)
def list_relations_without_caching(context: Context, schema_relation: Relation) -> Any:
    found = context.connection.read_relations(schema_relation.without_identifier()) if context.run else []
    rows = [(each.database, each.identifier, each.schema, each.type) for each in found]
    return to_table(["database", "name", "schema", "type"], rows)


@dispatched()
@also_for(*_BOTH)
def get_columns_in_relation(context: Context, relation: Any) -> list[Column]:
    if context.run is None:
        return []
    if isinstance(relation, str):
        return context.connection.describe(f"select * from {relation}")
    if not isinstance(relation, Relation):  # packages also pass the nodes of `graph`
        identifier = relation.get("identifier") or relation.get("alias")
        relation = Relation.create(relation.get("database"), relation.get("schema"), identifier)
    return context.connection.columns(relation)


@dispatched()
def get_columns_for_unit_tests(context: Context, relation: Relation) -> Any:
    return context.call("get_columns_in_relation", relation)


@macro()
def sql_convert_columns_in_relation(context: Context, table: Iterable[Sequence[Any]]) -> list[Column]:
    return [context.templates.warehouse_class.dialect.column_class(*row) for row in table]


@macro()
def get_list_of_column_names(context: Context, columns: Iterable[Column]) -> list[str]:
    return [column.name for column in columns]


@dispatched()
@also_for("duckdb")
def get_empty_subquery_sql(context: Context, select_sql: str, select_sql_header: str | None = None) -> str:
    return f"{select_sql_header or ''}\nselect * from (\n{select_sql}\n) as __dbt_sbq where false limit 0"


@macro()
def get_column_schema_from_query(context: Context, select_sql: str, select_sql_header: str | None = None) -> Any:
    adapter = context.names["adapter"]
    if select_sql_header:
        adapter.execute(select_sql_header)
    return adapter.get_column_schema_from_query(context.call("get_empty_subquery_sql", select_sql))


@dispatched()
def get_columns_in_query(context: Context, select_sql: str) -> list[str]:
    if context.run is None:
        return []
    sql = context.call("get_empty_subquery_sql", select_sql)
    return list(context.execute(sql, "get_columns_in_query", fetch=True, begin=False).columns)


@dispatched()
@also_for("duckdb")
def alter_column_type(context: Context, relation: Relation, column_name: str, new_column_type: str) -> str:
    if context.run:
        alter_column(context, relation, column_name, new_column_type)
    return ""


@dispatched()
@also_for("duckdb")
def alter_relation_add_remove_columns(
    context: Context,
    relation: Relation,
    add_columns: Iterable[Column] | None = None,
    remove_columns: Iterable[Column] | None = None,
) -> str:
    alter = f"alter table {relation.render()}"
    if context.run and add_columns:
        context.execute(";\n".join(f"{alter} add column {column.quoted} {column.exact_type}" for column in add_columns))
    if context.run and remove_columns:
        alter_table(context, relation, ";\n".join(f"{alter} drop column {column.quoted}" for column in remove_columns))
    return ""


@macro()
def duckdb__type_float(context: Context) -> str:
    return "DOUBLE" if context.project.flags.get("duckdb_float_as_double") else "float"


@dispatched()
@also_for("postgres")
def equals(context: Context, expr1: Any, expr2: Any) -> str:
    nulls_match = context.project.flags.get("enable_truthy_nulls_equals_macro")
    return f"(({expr1}) {'is not distinct from' if nulls_match else '='} ({expr2}))"
