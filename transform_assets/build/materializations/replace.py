"""Putting a new relation in an old one's place, all at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from transform_assets.macros.statements import statement
from transform_assets.sql.run_modes import should_full_refresh
from transform_assets.sql.schema.ddl import (
    create_table_as,
    drop_materialized_view,
    drop_relation,
    drop_table,
    drop_view,
    get_create_sql,
    get_create_table_as_sql,
    get_drop_sql,
    rename_relation,
)
from transform_assets.sql.schema.indexes import create_indexes
from transform_assets.sql.schema.relations import make_temp_relation
from transform_assets.templating.context import Context
from transform_assets.warehouses.connection import QueryResult, Swap
from transform_assets.warehouses.relation import Relation

_DROP_MACROS = (drop_relation, get_drop_sql, drop_table, drop_view, drop_materialized_view)


class Replacement(NamedTuple):
    result: QueryResult
    is_new: bool  # or else it holds the old relation's grants still


def replace_relation(context: Context, relation: Relation, sql: str, language: str = "sql") -> Replacement:
    """Make `relation`, of its type, from a query. The caller's transaction makes that atomic."""
    old = existing(context, relation)
    if relation.is_table and context.config.contract_enforced and (language != "sql" or (old and _is_named(context))):
        # Python's rows must be in a table to be held against a contract, and the old table must go before the new.
        with temporary_table(context, sql, language) as staged:
            return _replace_in_place(context, relation, f"select * from {staged.render()}")
    if relation.is_view or old is None:
        return _replace_in_place(context, relation, sql, language)

    # Built beside the old one, which the query may read and which others go on reading meanwhile.
    draft = relation.replace_path(identifier=context.warehouse.scratch_name(relation.identifier))
    indexed_early = context.warehouse.renames_indexed_tables
    with context.connection.changing(draft, None):
        result = _create(context, draft, sql, language, with_indexes=indexed_early)
    is_new = swap(context, relation, lambda: rename_relation(context, draft, relation))
    if not indexed_early:
        create_indexes(context, relation)
    return Replacement(result, is_new)


def existing(context: Context, relation: Relation) -> Relation | None:
    """A function and a table of one name do not stand in each other's way."""
    found = context.connection.find(relation)
    return found if found and found.is_function == relation.is_function else None


def swap(context: Context, relation: Relation, install: Callable[[], object]) -> bool:
    """Clear the name, keeping what depends on it, for `install`. Gives `Replacement.is_new`."""
    connection, old = context.connection, existing(context, relation)
    context.warehouse.check_name(relation.identifier)
    with connection.changing(relation, relation):
        if old is None:
            install()
            return True
        # dbt replaces these only in a full refresh, so otherwise their grants must stay.
        lasting = context.config.materialized in ("seed", "materialized_view") and old.type == relation.type
        keeps_grants = lasting and not should_full_refresh(context)
        selected = context.selected
        return connection.replace(Swap(old, lambda aside: _drop(context, aside), install, keeps_grants), selected)


@contextmanager
def temporary_table(context: Context, sql: str, language: str | None = None) -> Iterator[Relation]:
    """The rows of a query, or of the node's Python code, in a table that only this connection sees."""
    relation = make_temp_relation(context, context.this.incorporate(type=Relation.Table))
    with context.connection.changing(relation, relation):
        _create_table(context, relation, sql, language or context.node.language, temporary=True)
    yield relation
    # After an error there is nothing to drop: the transaction's end takes the table with it.
    with context.connection.changing(relation, None):
        context.execute(f"drop table {relation.render()}")


def _is_named(context: Context) -> bool:
    """Whether the table has to be made under its own name, with no older one beside it.

    Named constraints would collide with the old table's, and DuckDB's foreign keys do not survive a rename.
    """
    return any(each.get("name") or each["type"] in ("foreign_key", "custom") for each in context.node.all_constraints)


def _replace_in_place(context: Context, relation: Relation, sql: str, language: str = "sql") -> Replacement:
    results: list[QueryResult] = []
    is_new = swap(context, relation, lambda: results.append(_create(context, relation, sql, language)))
    return Replacement(results[-1], is_new)


def _create(context: Context, relation: Relation, sql: str, language: str, *, with_indexes: bool = True) -> QueryResult:
    if not relation.is_table:
        return context.execute(get_create_sql(context, relation, sql), "main")
    with context.connection.owning(relation) if context.config.contract_enforced else nullcontext():
        result = _create_table(context, relation, sql, language, temporary=False)
    if with_indexes:
        create_indexes(context, relation)
    return result


def _create_table(context: Context, relation: Relation, sql: str, language: str, *, temporary: bool) -> QueryResult:
    name = None if temporary else "main"
    if language == "sql":
        return context.execute(get_create_table_as_sql(context, temporary, relation, sql), name)
    code = create_table_as(context, temporary, relation, sql, language)
    statement(context, name, language=language, caller=lambda: code)
    return QueryResult()


def _drop(context: Context, relation: Relation) -> None:
    if context.overridden(*_DROP_MACROS):
        drop_relation(context, relation)
    else:  # without the macro's `cascade`, which would take along a view that was made a moment ago
        context.execute(f"drop {relation.keyword} {relation.render()}")
