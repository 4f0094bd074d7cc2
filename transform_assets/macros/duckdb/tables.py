"""The steps that materializations modelled on dbt-duckdb's take around making a table."""

from collections.abc import Callable, Iterable
from typing import Any

from transform_assets.macros.adapter import adapter_of
from transform_assets.sql.builtin import macro
from transform_assets.sql.schema.relations import make_temp_relation
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation

Lifted = list[Callable[[], None]]  # each puts foreign keys back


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
