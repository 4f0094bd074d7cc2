"""The macros that only dbt-duckdb has, or has its own way."""

from collections.abc import Callable, Iterable
from typing import Any

from transform_assets.core.lists import listed
from transform_assets.macros.adapter import adapter_of
from transform_assets.macros.external import ExternalFiles
from transform_assets.macros.python_models import py_write_table
from transform_assets.sql.builtin import macro
from transform_assets.sql.functions import argument_list, return_type
from transform_assets.sql.incremental import keyless_rows
from transform_assets.sql.incremental.keys import key_parts
from transform_assets.sql.incremental.merge_clauses import DEST, SOURCE
from transform_assets.sql.schema.ddl import table_sql
from transform_assets.sql.schema.relations import create_schema, make_temp_relation
from transform_assets.templating.compiling import overloads
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation

Lifted = list[Callable[[], None]]  # each puts foreign keys back

_DUCKLAKE_CONFIGS = ("partitioned_by", "partition_by", "sorted_by", "sort_by", "table_properties")


@macro
def duckdb__get_partitioned_by(context: Context, relation: Relation, temporary: bool) -> None:
    """DuckDB's own tables are neither partitioned nor sorted."""


@macro
def duckdb__get_create_table_options(
    context: Context, relation: Relation, temporary: bool, partitioned_by: Any = None
) -> str:
    return ""


@macro
def duckdb__dispatch_temporary_relation(context: Context, target_relation: Relation, batch_id: str = "") -> Any:
    return {"relation": make_temp_relation(context, target_relation), "temporary": True}


@macro
def enforced_constraint_types(context: Context) -> list[str]:
    return [each["type"] for each in context.node.all_constraints if context.config.contract_enforced]


@macro
def existing_constraint_types(context: Context, relation: Relation | None) -> list[str]:
    if not (relation and relation.is_table):
        return []
    [stored] = context.warehouse.constraints_class(context.connection, relation, context.selected).read([relation])
    return [each.type for each in stored if each.type != "not_null"]


def _constraint_types(context: Context, relation: Relation | None) -> set[str]:
    return {*enforced_constraint_types(context), *existing_constraint_types(context, relation)}


@macro
def has_foreign_key_constraints(context: Context, relation: Relation | None = None) -> bool:
    return "foreign_key" in _constraint_types(context, relation)


@macro
def may_be_foreign_key_target(context: Context, relation: Relation | None = None) -> bool:
    return bool({"primary_key", "unique"} & _constraint_types(context, relation))


@macro
def drop_foreign_key_dependents(context: Context, relation: Relation) -> Lifted:
    """Only their keys go: the tables and their rows stay."""
    adapter_of(context).ensure_transaction()
    context.connection.lock(relation)
    return [context.connection.lift_foreign_keys(relation, context.selected)]


@macro
def restore_foreign_key_dependents(context: Context, dropped: Iterable[Callable[[], None]]) -> str:
    for put_back in dropped:
        put_back()
    return ""


@macro
def drop_relation_for_rebuild(context: Context, relation: Relation) -> Any:
    lifted = drop_foreign_key_dependents(context, relation)
    adapter_of(context).drop_relation(relation)
    return lifted


@macro
def duckdb__create_table_as(
    context: Context, /, temporary: bool, relation: Relation, compiled_code: str, language: str = "sql", **_: Any
) -> str:
    for key in filter(context.config.get, _DUCKLAKE_CONFIGS):
        context.warehouse.warn(f"The config '{key}' has no effect on DuckDB's own tables.")
    if language == "python":
        return py_write_table(context, temporary, relation, compiled_code)
    return table_sql(context, temporary, relation, compiled_code)


@macro
def duckdb__scalar_function_sql(context: Context, target_relation: Relation) -> str:
    """A DuckDB macro is made with all its overloads at once. Only these need types, which files of DuckDB 1 refuse."""
    others = overloads(context)
    forms = (
        f"({argument_list(each, ':=', typed=bool(others))}) as cast((\n{each.sql}\n) as {return_type(each)})"
        for each in (context, *others)
    )
    return f"create or replace macro {target_relation.render()} {', '.join(forms)};"


@macro
def duckdb__seed_column_type(context: Context, column_type: Any) -> Any:
    return context.dialect.seed_column_type(column_type, context.project.flags)


@macro
def duckdb__type_float(context: Context) -> str:
    return "DOUBLE" if context.project.flags.get("duckdb_float_as_double") else "float"


@macro
def duckdb__merge_join_clause(
    context: Context, unique_key: Any, merge_on_using_columns: Any, incremental_predicates: Any
) -> str:
    keys = key_parts(merge_on_using_columns or unique_key)
    matches = [f"{SOURCE}.{key} is not distinct from {DEST}.{key}" for key in keys]
    matches.append(f"not {keyless_rows.is_keyless(f'{SOURCE}.{key}' for key in keys)}" if keys else "false")
    return f"on {' and '.join(f'({each})' for each in (*matches, *listed(incremental_predicates or None)))}"


@macro
def register_upstream_external_models(context: Context) -> str:
    """Make the views of the external models that this run reads but does not build, for a database in memory."""
    nodes, selected = context.project.nodes, context.selected
    pending = [parent for key in selected if key in nodes for parent in nodes[key].depends_on]
    seen: set[str] = set()
    while pending:
        node = nodes.get(pending.pop())
        if node is None or node.unique_id in seen:
            continue
        seen.add(node.unique_id)
        if node.is_ephemeral:
            pending += node.depends_on
        elif node.config.materialized == "external" and node.unique_id not in selected and not node.imported:
            _register(context.derive(node))
    return ""


def _register(context: Context) -> None:
    files = ExternalFiles(context)
    first = context.execute(f"{files.select()} limit 2", fetch=True, begin=False)
    empty = files.needs_a_row and first.rows == [(None,) * len(first.columns)]
    create_schema(context, context.this.without_identifier())
    query = files.select(first.columns, empty=empty)
    context.execute(f"create or replace view {context.this.render()} as ({query})", begin=False)
