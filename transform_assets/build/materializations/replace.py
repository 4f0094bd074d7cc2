"""Making a relation, or a temporary table, from a query or from Python code."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import NamedTuple

from transform_assets.macros.statements import statement
from transform_assets.sql.schema import ddl
from transform_assets.sql.schema.column_types import contract_columns
from transform_assets.sql.schema.indexes import create_indexes
from transform_assets.sql.schema.relations import make_temp_relation
from transform_assets.sql.schema.replacing import drop_on_failure, existing, swap
from transform_assets.templating.context import Context
from transform_assets.warehouses.connection import QueryResult
from transform_assets.warehouses.relation import Relation


class Replacement(NamedTuple):
    result: QueryResult
    is_new: bool  # or else it holds the old relation's grants still


def replace_relation(context: Context, relation: Relation, sql: str, language: str, undo: ExitStack) -> Replacement:
    """Make `relation`, of its type, from a query. The caller's transaction makes that atomic, or else `undo` does."""
    old, review = existing(context, relation), context.lease.review
    # Without a rollback, a table that is only half made must never bear the real name.
    in_place = _in_place if context.warehouse.transactional_ddl or relation.is_view else _from_draft
    is_contracted = relation.is_table and context.config.contract_enforced
    if is_contracted and (language != "sql" or (old and _needs_own_name(context))):
        # Python's rows must be in a table to be held against a contract, and the old table must go before the new.
        with temporary_table(context, sql, language) as staged:
            if review.wants_draft:
                review.test_draft(_as_contracted(context, staged))
            return review.install(lambda: in_place(context, relation, f"select * from {staged.render()}", "sql", undo))
    if old is None or (relation.is_view and not review.wants_draft):
        return review.install(lambda: in_place(context, relation, sql, language, undo))
    return _from_draft(context, relation, sql, language, undo)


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


def _as_contracted(context: Context, staged: Relation) -> Relation:
    """A query that gives the staged rows as the contract's table will hold them."""
    casts = (f"cast({each.quoted} as {each.exact_type}) as {each.quoted}" for each in contract_columns(context))
    return Relation(external=f"(select {', '.join(casts)} from {staged.render()})")


def _needs_own_name(context: Context) -> bool:
    """Whether the table has to be made under its own name, with no older one beside it.

    Named constraints would collide with the old table's, and DuckDB's foreign keys do not survive a rename.
    """
    return any(each.get("name") or each["type"] in ("foreign_key", "custom") for each in context.node.all_constraints)


def _in_place(context: Context, relation: Relation, sql: str, language: str, undo: ExitStack) -> Replacement:
    results: list[QueryResult] = []
    is_new = swap(context, relation, lambda: results.append(_create(context, relation, sql, language)), undo)
    return Replacement(results[-1], is_new)


def _from_draft(context: Context, relation: Relation, sql: str, language: str, undo: ExitStack) -> Replacement:
    """Built beside the old one, which the query may read and which others go on reading meanwhile."""
    draft = relation.replace_path(identifier=context.warehouse.scratch_name(relation.identifier))
    indexed_early = context.warehouse.renames_indexed_tables
    drop_on_failure(context, draft, undo)
    with context.connection.changing(draft, None):
        result = _create(context, draft, sql, language, with_indexes=indexed_early)
    review = context.lease.review
    review.test_draft(draft)
    is_new = review.install(
        lambda: swap(context, relation, lambda: ddl.rename_relation(context, draft, relation), undo)
    )
    if not indexed_early:
        create_indexes(context, relation)
    return Replacement(result, is_new)


def _create(context: Context, relation: Relation, sql: str, language: str, *, with_indexes: bool = True) -> QueryResult:
    if not relation.is_table:
        return context.execute(ddl.get_create_sql(context, relation, sql), "main")
    with context.connection.recording_attachments(relation) if context.config.contract_enforced else nullcontext():
        result = _create_table(context, relation, sql, language, temporary=False)
    if with_indexes:
        create_indexes(context, relation)
    return result


def _create_table(context: Context, relation: Relation, sql: str, language: str, *, temporary: bool) -> QueryResult:
    name = None if temporary else "main"
    if language == "sql":
        return context.execute(ddl.get_create_table_as_sql(context, temporary, relation, sql), name)
    code = ddl.create_table_as(context, temporary, relation, sql, language)
    statement(context, name, language=language, caller=lambda: code)
    return QueryResult()
