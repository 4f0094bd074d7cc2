"""The statements that create, replace, rename and drop relations."""

from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.sql.builtin import dispatched, macro
from transform_assets.sql.context import SqlContext
from transform_assets.sql.schema.contracts import (
    assert_columns_equivalent,
    default__get_column_names,
    get_assert_columns_equivalent,
    get_select_subquery,
    get_table_columns_and_constraints,
)
from transform_assets.sql.schema.relations import make_backup_relation, make_intermediate_relation
from transform_assets.warehouses.relation import Relation


def header_of(context: SqlContext) -> str:
    header = context.config.get("sql_header")
    return f"{header}\n" if header else ""


def check_contract(context: SqlContext, sql: str) -> None:
    if context.config.contract_enforced:
        get_assert_columns_equivalent(context, sql)
        if not context.overridden(get_assert_columns_equivalent, assert_columns_equivalent):
            context.use_header(None)  # the check has run it, and what it creates cannot be created twice


def _by_type[M](relation: Relation, table: M, view: M, materialized_view: M) -> M:
    choices = {Relation.Table: table, Relation.View: view, Relation.MaterializedView: materialized_view}
    if relation.type not in choices:
        raise TemplateError(f"There is no such statement for a {relation.type}.", hint=f"Give {relation} a type.")
    return choices[relation.type]


@macro
def create_table_as(
    context: SqlContext, /, temporary: bool, relation: Relation, compiled_code: str, language: str = "sql", **_: Any
) -> str:
    # Only dbt-duckdb's form has `language`, so overrides for other warehouses do not expect it.
    extra = [language] if context.project.target.type == "duckdb" else []
    if language != "sql" and not extra:
        raise TemplateError(f"Models in {language} run only on DuckDB.", hint="Write it in SQL, or as a Dagster asset.")
    return default__create_table_as.dispatch(context, temporary, relation, compiled_code, *extra)


@macro
def default__create_table_as(context: SqlContext, temporary: bool, relation: Relation, sql: str, *_: str) -> str:
    unlogged = context.config.get("unlogged") and context.project.target.type == "postgres"
    return table_sql(context, temporary, relation, sql, modifier="unlogged " if unlogged else "")


def table_sql(context: SqlContext, temporary: bool, relation: Relation, sql: str, modifier: str = "") -> str:
    check_contract(context, sql)
    name = relation.include(database=False, schema=False).render() if temporary else relation.render()
    create = f"{header_of(context)}create {'temporary ' if temporary else modifier}table {name}"
    if temporary or not context.config.contract_enforced:
        return f"{create} as (\n{sql}\n);"
    definition, select = get_table_columns_and_constraints(context), get_select_subquery(context, sql)
    return f"{create} {definition};\ninsert into {name} ({default__get_column_names(context)}) (\n{select}\n);"


@dispatched
def get_create_table_as_sql(context: SqlContext, temporary: bool, relation: Relation, sql: str) -> str:
    return create_table_as(context, temporary, relation, sql)


@dispatched
def create_view_as(context: SqlContext, relation: Relation, sql: str) -> str:
    check_contract(context, sql)
    return f"{header_of(context)}create view {relation.render()} as (\n{sql}\n);"


@dispatched
def get_create_view_as_sql(context: SqlContext, relation: Relation, sql: str) -> str:
    return create_view_as(context, relation, sql)


@dispatched
def get_create_materialized_view_as_sql(context: SqlContext, relation: Relation, sql: str) -> str:
    raise TemplateError(
        f"Materialized views do not exist on {context.project.target.type}.", hint="Materialize it as a table."
    )


@dispatched
def refresh_materialized_view(context: SqlContext, relation: Relation) -> str:
    return f"refresh materialized view {relation.render()}"


@dispatched
def get_create_sql(context: SqlContext, relation: Relation, sql: str) -> str:
    if create := _by_type(relation, None, get_create_view_as_sql, get_create_materialized_view_as_sql):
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
    return _by_type(relation, drop_table, drop_view, drop_materialized_view)(context, relation)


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
    rename = _by_type(relation, get_rename_table_sql, get_rename_view_sql, get_rename_materialized_view_sql)
    return rename(context, relation, new_name)


def _bare(relation: Relation) -> str:
    return relation.include(database=False, schema=False).render()


@dispatched
def rename_relation(context: SqlContext, from_relation: Relation, to_relation: Relation) -> str:
    if context.run:
        context.warehouse.check_name(to_relation.identifier)
        typed = from_relation.incorporate(type=from_relation.type or to_relation.type)
        context.execute(_rename(context, typed, _bare(to_relation)), "rename_relation")
    return ""


@dispatched
def get_replace_view_sql(context: SqlContext, relation: Relation, sql: str) -> str:
    check_contract(context, sql)
    return f"{header_of(context)}create or replace view {relation.render()} as (\n{sql}\n);"


def _replace_own_type(context: SqlContext, relation: Relation, sql: str) -> str:
    return _swap_sql(context, relation, relation, sql)


get_replace_table_sql = dispatched(_replace_own_type, "get_replace_table_sql")
get_replace_materialized_view_sql = dispatched(_replace_own_type, "get_replace_materialized_view_sql")


@dispatched
def get_replace_sql(context: SqlContext, existing_relation: Relation, target_relation: Relation, sql: str) -> str:
    if existing_relation.type == target_relation.type:
        choices = get_replace_table_sql, get_replace_view_sql, get_replace_materialized_view_sql
        return _by_type(target_relation, *choices)(context, target_relation, sql)
    return _swap_sql(context, existing_relation, target_relation, sql)


def _swap_sql(context: SqlContext, existing: Relation, target: Relation, sql: str) -> str:
    create = get_create_intermediate_sql(context, target, sql)
    return f"{create};\n{get_drop_sql(context, existing)};\n{get_rename_intermediate_sql(context, target)}"


@dispatched
def get_create_intermediate_sql(context: SqlContext, relation: Relation, sql: str) -> str:
    draft = make_intermediate_relation(context, relation)
    return f"{get_drop_sql(context, draft)};\n{get_create_sql(context, draft, sql)}"


@dispatched
def get_rename_intermediate_sql(context: SqlContext, relation: Relation) -> str:
    return get_rename_sql(context, make_intermediate_relation(context, relation), _bare(relation))


@dispatched
def get_create_backup_sql(context: SqlContext, relation: Relation) -> str:
    backup = make_backup_relation(context, relation, relation.type)
    return f"{get_drop_sql(context, backup)};\n{get_rename_sql(context, relation, _bare(backup))}"


@dispatched
def get_drop_backup_sql(context: SqlContext, relation: Relation) -> str:
    return get_drop_sql(context, make_backup_relation(context, relation, relation.type))


@dispatched
def can_clone_table(context: SqlContext) -> bool:
    return False


@dispatched
def create_or_replace_clone(context: SqlContext, this_relation: Relation, defer_relation: Relation) -> str:
    return get_replace_table_sql(context, this_relation, f"select * from {defer_relation.render()}")


@dispatched
def validate_sql(context: SqlContext, sql: str) -> Any:
    if context.run:
        context.execute(f"explain {sql}", "validate_sql")
    return context.results.get("validate_sql")
