"""The built-in macros that differ on PostgreSQL."""

from transform_assets.sql.builtin import macro
from transform_assets.sql.schema.ddl import check_contract, header_of
from transform_assets.sql.schema.indexes import get_create_index_sql
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation, literal


@macro
def postgres__get_create_materialized_view_as_sql(context: Context, relation: Relation, sql: str) -> str:
    check_contract(context, sql)
    indexes = (get_create_index_sql(context, relation, index) for index in context.config.get("indexes") or ())
    return ";\n".join([f"{header_of(context)}create materialized view {relation.render()} as (\n{sql}\n)", *indexes])


@macro
def postgres__copy_grants(context: Context) -> bool:
    return False


@macro
def postgres__get_show_indexes_sql(context: Context, relation: Relation) -> str:
    return f"""
        select c.relname as name, m.amname as method, i.indisunique as "unique",
               (select string_agg(pg_get_indexdef(c.oid, n, true), ',' order by n)
                from generate_series(1, i.indnkeyatts) n) as column_names
        from pg_index i join pg_class c on c.oid = i.indexrelid join pg_am m on m.oid = c.relam
        where i.indrelid = to_regclass({literal(relation.render())})
        order by 1
    """


@macro
def postgres__information_schema_name(context: Context, database: str | None) -> str:
    return "information_schema"


@macro
def postgres__null_safe_key_match(context: Context, left: str, right: str, typed_null: str) -> str:
    """`is not distinct from` would be a nested loop. Arrays hash and match NULLs, but must be of the very same type."""
    return f"array[coalesce({typed_null}, {left})] = array[coalesce({typed_null}, {right})]"


@macro
def postgres__stored_row_address(context: Context) -> str:
    return "cast(row(tableoid, ctid) as text)"
