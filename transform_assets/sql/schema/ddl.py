"""The statements that create, replace, rename and drop relations."""

from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.templating.context import Context
from transform_assets.templating.registry import also_for, dispatched, macro
from transform_assets.warehouses.relation import Relation

_DUCKLAKE_CONFIGS = ("partitioned_by", "partition_by", "sorted_by", "sort_by", "table_properties")


def _header(context: Context) -> str:
    header = context.config.get("sql_header")
    return f"{header}\n" if header else ""


def _check_contract(context: Context, sql: str) -> None:
    if context.config.contract_enforced:
        context.call("get_assert_columns_equivalent", sql)
        if not context.overridden("get_assert_columns_equivalent", "assert_columns_equivalent"):
            context.use_header(None)  # the check has run it, and what it creates cannot be created twice


def _by_type(context: Context, pattern: str, relation: Relation, *args: Any) -> Any:
    if relation.type not in (Relation.Table, Relation.View, Relation.MaterializedView):
        raise TemplateError(f"{pattern.format(relation.type)} does not exist.", hint=f"Give {relation} a type.")
    return context.call(pattern.format(relation.type), relation, *args)


@macro()
def create_table_as(
    context: Context, temporary: bool, relation: Relation, compiled_code: str, language: str = "sql", **_: Any
) -> Any:
    # Only dbt-duckdb's form has `language`, so overrides for other warehouses do not expect it.
    extra = [language] if context.project.target.type == "duckdb" else []
    if language != "sql" and not extra:
        raise TemplateError(f"Models in {language} run only on DuckDB.", hint="Write it in SQL, or as a Dagster asset.")
    create = context.names["adapter"].dispatch("create_table_as", "dbt")
    return create(temporary, relation, compiled_code, *extra)


@macro("default__create_table_as", "postgres__create_table_as")
def _create_table(context: Context, temporary: bool, relation: Relation, sql: str) -> str:
    unlogged = context.config.get("unlogged") and context.project.target.type == "postgres"
    return _table_sql(context, temporary, relation, sql, modifier="unlogged " if unlogged else "")


@macro()
def duckdb__create_table_as(
    context: Context, temporary: bool, relation: Relation, compiled_code: str, language: str = "sql", **_: Any
) -> Any:
    for key in filter(context.config.get, _DUCKLAKE_CONFIGS):
        context.warehouse.warn(f"The config '{key}' has no effect on DuckDB's own tables.")
    if language == "python":
        return context.call("py_write_table", temporary, relation, compiled_code)
    return _table_sql(context, temporary, relation, compiled_code)


def _table_sql(context: Context, temporary: bool, relation: Relation, sql: str, modifier: str = "") -> str:
    _check_contract(context, sql)
    name = relation.include(database=False, schema=False).render() if temporary else relation.render()
    create = f"{_header(context)}create {'temporary ' if temporary else modifier}table {name}"
    if temporary or not context.config.contract_enforced:
        return f"{create} as (\n{sql}\n);"
    definition, select = context.call("get_table_columns_and_constraints"), context.call("get_select_subquery", sql)
    return f"{create} {definition};\ninsert into {name} ({context.call('default__get_column_names')}) (\n{select}\n);"


@dispatched()
def get_create_table_as_sql(context: Context, temporary: bool, relation: Relation, sql: str) -> Any:
    return context.call("create_table_as", temporary, relation, sql)


@dispatched()
@also_for("duckdb")
def create_view_as(context: Context, relation: Relation, sql: str) -> str:
    _check_contract(context, sql)
    return f"{_header(context)}create view {relation.render()} as (\n{sql}\n);"


@dispatched()
def get_create_view_as_sql(context: Context, relation: Relation, sql: str) -> Any:
    return context.call("create_view_as", relation, sql)


@dispatched()
def get_create_materialized_view_as_sql(context: Context, relation: Relation, sql: str) -> str:
    raise TemplateError(
        f"Materialized views do not exist on {context.project.target.type}.", hint="Materialize it as a table."
    )


@macro()
def postgres__get_create_materialized_view_as_sql(context: Context, relation: Relation, sql: str) -> str:
    _check_contract(context, sql)
    indexes = (context.call("get_create_index_sql", relation, index) for index in context.config.get("indexes") or ())
    return ";\n".join([f"{_header(context)}create materialized view {relation.render()} as (\n{sql}\n)", *indexes])


@dispatched()
@also_for("postgres")
def refresh_materialized_view(context: Context, relation: Relation) -> str:
    return f"refresh materialized view {relation.render()}"


@dispatched()
def get_create_sql(context: Context, relation: Relation, sql: str) -> Any:
    if relation.is_table:
        return context.call("get_create_table_as_sql", False, relation, sql)
    return _by_type(context, "get_create_{}_as_sql", relation, sql)


@dispatched("drop_table", "drop_view", "drop_materialized_view")
@macro("postgres__drop_table", "postgres__drop_view", "postgres__drop_materialized_view")
def _drop(context: Context, relation: Relation) -> str:
    return f"drop {relation.keyword} if exists {relation.render()} cascade"


@dispatched()
def get_drop_sql(context: Context, relation: Relation) -> Any:
    return _by_type(context, "drop_{}", relation) if relation.can_be_renamed else _drop(context, relation)


@dispatched()
@also_for("duckdb")
def drop_relation(context: Context, relation: Relation) -> str:
    if context.run:
        context.execute(context.call("get_drop_sql", relation), "drop_relation", begin=False)
    return ""


@macro()
def drop_relation_if_exists(context: Context, relation: Relation | None) -> Any:
    return "" if relation is None else context.names["adapter"].drop_relation(relation)


@dispatched()
@also_for("duckdb")
def truncate_relation(context: Context, relation: Relation) -> str:
    if context.run:
        context.execute(f"truncate table {relation.render()}", "truncate_relation")
    return ""


@dispatched("get_rename_table_sql", "get_rename_view_sql", "get_rename_materialized_view_sql")
@macro(*(f"postgres__get_rename_{kind}_sql" for kind in ("table", "view", "materialized_view")))
def _rename(context: Context, relation: Relation, new_name: str) -> str:
    return f"alter {relation.keyword} {relation.render()} rename to {new_name}"


@dispatched()
def get_rename_sql(context: Context, relation: Relation, new_name: str) -> Any:
    return _by_type(context, "get_rename_{}_sql", relation, new_name)


def _bare(relation: Relation) -> str:
    return relation.include(database=False, schema=False).render()


@dispatched()
@also_for("duckdb")
def rename_relation(context: Context, from_relation: Relation, to_relation: Relation) -> str:
    if context.run:
        context.warehouse.check_name(to_relation.identifier)
        typed = from_relation.incorporate(type=from_relation.type or to_relation.type)
        context.execute(_rename(context, typed, _bare(to_relation)), "rename_relation")
    return ""


@dispatched()
@also_for("postgres")
def get_replace_view_sql(context: Context, relation: Relation, sql: str) -> str:
    _check_contract(context, sql)
    return f"{_header(context)}create or replace view {relation.render()} as (\n{sql}\n);"


@dispatched("get_replace_table_sql", "get_replace_materialized_view_sql")
@macro("postgres__get_replace_table_sql")
def _replace_own_type(context: Context, relation: Relation, sql: str) -> str:
    return _swap_sql(context, relation, relation, sql)


@dispatched()
def get_replace_sql(context: Context, existing_relation: Relation, target_relation: Relation, sql: str) -> Any:
    if existing_relation.type == target_relation.type:
        return _by_type(context, "get_replace_{}_sql", target_relation, sql)
    return _swap_sql(context, existing_relation, target_relation, sql)


def _swap_sql(context: Context, existing: Relation, target: Relation, sql: str) -> str:
    create = context.call("get_create_intermediate_sql", target, sql)
    return (
        f"{create};\n{context.call('get_drop_sql', existing)};\n{context.call('get_rename_intermediate_sql', target)}"
    )


@dispatched()
def get_create_intermediate_sql(context: Context, relation: Relation, sql: str) -> str:
    draft = context.call("make_intermediate_relation", relation)
    return f"{context.call('get_drop_sql', draft)};\n{context.call('get_create_sql', draft, sql)}"


@dispatched()
def get_rename_intermediate_sql(context: Context, relation: Relation) -> Any:
    return context.call("get_rename_sql", context.call("make_intermediate_relation", relation), _bare(relation))


@dispatched()
def get_create_backup_sql(context: Context, relation: Relation) -> str:
    backup = context.call("make_backup_relation", relation, relation.type)
    return f"{context.call('get_drop_sql', backup)};\n{context.call('get_rename_sql', relation, _bare(backup))}"


@dispatched()
def get_drop_backup_sql(context: Context, relation: Relation) -> Any:
    return context.call("get_drop_sql", context.call("make_backup_relation", relation, relation.type))


@dispatched()
def handle_existing_table(context: Context, full_refresh: bool, old_relation: Relation) -> Any:
    return context.call("drop_relation_if_exists", old_relation)


@dispatched()
def can_clone_table(context: Context) -> bool:
    return False


@dispatched()
def create_or_replace_clone(context: Context, this_relation: Relation, defer_relation: Relation) -> Any:
    return context.call("get_replace_table_sql", this_relation, f"select * from {defer_relation.render()}")


@dispatched()
def validate_sql(context: Context, sql: str) -> Any:
    if context.run:
        context.execute(f"explain {sql}", "validate_sql")
    return context.results.get("validate_sql")
