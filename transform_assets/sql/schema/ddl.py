"""The statements that create, replace, rename and drop relations."""

from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.sql.builtin import constant, dispatched, macro
from transform_assets.sql.context import SqlContext
from transform_assets.sql.schema import contracts
from transform_assets.sql.schema.indexes import get_create_index_sql
from transform_assets.warehouses.relation import Relation

can_clone_table = constant("can_clone_table", False, dispatches=True)


def _header(context: SqlContext) -> str:
    header = context.config.get("sql_header")
    return f"{header}\n" if header else ""


def _check_contract(context: SqlContext, sql: str) -> None:
    if context.config.contract_enforced:
        contracts.get_assert_columns_equivalent(context, sql)
        if not context.overridden(contracts.get_assert_columns_equivalent, contracts.assert_columns_equivalent):
            context.use_header(None)  # the check has run it, and what it creates cannot be created twice


def by_type[M](relation: Relation, table: M, view: M, materialized_view: M) -> M:
    choices = {Relation.Table: table, Relation.View: view, Relation.MaterializedView: materialized_view}
    if relation.type not in choices:
        raise TemplateError(f"There is no such statement for a {relation.type}.", hint=f"Give {relation} a type.")
    return choices[relation.type]


def require_python(context: SqlContext) -> None:
    hint = "Write it in SQL, or as a Dagster asset."
    context.require(context.warehouse_class.supports_python_models, "A Python model", hint)


@macro
def create_table_as(
    context: SqlContext, /, temporary: bool, relation: Relation, compiled_code: str, language: str = "sql", **_: Any
) -> str:
    # Only warehouses with Python models have `language` in their form of the macro, so other overrides lack it.
    extra = [language] if context.warehouse_class.supports_python_models else []
    if language != "sql":
        require_python(context)
    return default__create_table_as.dispatch(context, temporary, relation, compiled_code, *extra)


@macro
def default__create_table_as(context: SqlContext, temporary: bool, relation: Relation, sql: str, *_: str) -> str:
    unlogged = context.config.get("unlogged") and context.warehouse_class.supports_unlogged_tables
    return table_sql(context, temporary, relation, sql, modifier="unlogged " if unlogged else "")


def table_sql(context: SqlContext, temporary: bool, relation: Relation, sql: str, modifier: str = "") -> str:
    _check_contract(context, sql)
    name = bare_name(relation) if temporary else relation.render()
    create = f"{_header(context)}create {'temporary ' if temporary else modifier}table {name}"
    if temporary or not context.config.contract_enforced:
        return f"{create} as (\n{sql}\n);"
    definition = contracts.get_table_columns_and_constraints(context)
    select, columns = contracts.get_select_subquery(context, sql), contracts.default__get_column_names(context)
    return f"{create} {definition};\ninsert into {name} ({columns}) (\n{select}\n);"


@dispatched
def get_create_table_as_sql(context: SqlContext, temporary: bool, relation: Relation, sql: str) -> str:
    return create_table_as(context, temporary, relation, sql)


@dispatched
def create_view_as(context: SqlContext, relation: Relation, sql: str) -> str:
    _check_contract(context, sql)
    return f"{_header(context)}create view {relation.render()} as (\n{sql}\n);"


@dispatched
def get_create_view_as_sql(context: SqlContext, relation: Relation, sql: str) -> str:
    return create_view_as(context, relation, sql)


@dispatched
def get_create_materialized_view_as_sql(context: SqlContext, relation: Relation, sql: str) -> str:
    supported = context.warehouse_class.supports_materialized_views
    context.require(supported, "A materialized view", "Materialize it as a table.")
    _check_contract(context, sql)
    indexes = (get_create_index_sql(context, relation, index) for index in context.config.get("indexes") or ())
    return ";\n".join([f"{_header(context)}create materialized view {relation.render()} as (\n{sql}\n)", *indexes])


@dispatched
def refresh_materialized_view(context: SqlContext, relation: Relation) -> str:
    return f"refresh materialized view {relation.render()}"


@dispatched
def get_create_sql(context: SqlContext, relation: Relation, sql: str) -> str:
    if create := by_type(relation, None, get_create_view_as_sql, get_create_materialized_view_as_sql):
        return create(context, relation, sql)
    return get_create_table_as_sql(context, False, relation, sql)


def _drop(context: SqlContext, relation: Relation) -> str:
    return f"drop {relation.keyword} if exists {relation.render()} cascade"


drop_table = dispatched(_drop, "drop_table")
drop_view = dispatched(_drop, "drop_view")
drop_materialized_view = dispatched(_drop, "drop_materialized_view")


@dispatched
def get_drop_sql(context: SqlContext, relation: Relation) -> str:
    if not relation.can_be_renamed:
        return _drop(context, relation)
    return by_type(relation, drop_table, drop_view, drop_materialized_view)(context, relation)


@dispatched
def drop_relation(context: SqlContext, relation: Relation) -> str:
    if context.run:
        context.execute(get_drop_sql(context, relation), "drop_relation", begin=False)
    return ""


@dispatched
def truncate_relation(context: SqlContext, relation: Relation) -> str:
    if context.run:
        context.execute(f"truncate table {relation.render()}", "truncate_relation")
    return ""


def _rename(context: SqlContext, relation: Relation, new_name: str) -> str:
    return f"alter {relation.keyword} {relation.render()} rename to {new_name}"


get_rename_table_sql = dispatched(_rename, "get_rename_table_sql")
get_rename_view_sql = dispatched(_rename, "get_rename_view_sql")
get_rename_materialized_view_sql = dispatched(_rename, "get_rename_materialized_view_sql")


@dispatched
def get_rename_sql(context: SqlContext, relation: Relation, new_name: str) -> str:
    rename = by_type(relation, get_rename_table_sql, get_rename_view_sql, get_rename_materialized_view_sql)
    return rename(context, relation, new_name)


def bare_name(relation: Relation) -> str:
    return relation.include(database=False, schema=False).render()


@dispatched
def rename_relation(context: SqlContext, from_relation: Relation, to_relation: Relation) -> str:
    if context.run:
        context.warehouse.check_name(to_relation.identifier)
        typed = from_relation.incorporate(type=from_relation.type or to_relation.type)
        context.execute(_rename(context, typed, bare_name(to_relation)), "rename_relation")
    return ""


@dispatched
def get_replace_view_sql(context: SqlContext, relation: Relation, sql: str) -> str:
    _check_contract(context, sql)
    return f"{_header(context)}create or replace view {relation.render()} as (\n{sql}\n);"


@dispatched
def validate_sql(context: SqlContext, sql: str) -> Any:
    if context.run:
        context.execute(f"explain {sql}", "validate_sql")
    return context.results.get("validate_sql")
