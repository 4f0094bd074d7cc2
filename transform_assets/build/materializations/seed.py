"""Seeds. The table always has the file's columns and types."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from transform_assets.build.materializations.steps import building
from transform_assets.sql import seeds
from transform_assets.sql.results import Response, StatementResult
from transform_assets.sql.run_modes import should_full_refresh
from transform_assets.sql.schema.indexes import create_indexes
from transform_assets.sql.schema.replacing import swap
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation


def seed(context: Context) -> dict[str, Any]:
    rows, model = seeds.load_agate_table(context), context.model
    context.results["agate_table"] = StatementResult(Response(), table=rows)
    full_refresh = should_full_refresh(context)

    def load() -> None:
        if len(rows):
            seeds.load_csv_rows(context, model, rows)

    def create() -> None:
        seeds.create_csv_table(context, model, rows)
        load()
        create_indexes(context, build.target)

    def fill() -> None:
        old = build.existing
        has_own_reset = context.overridden(seeds.reset_csv_table)
        if old and old.is_table and (has_own_reset or (not full_refresh and may_be_refilled(context, old, rows))):
            seeds.reset_csv_table(context, model, full_refresh, old, rows)
            load()
        else:
            build.keeps_grants = not swap(context, build.target, create, build.undo)

    with building(context, Relation.Table) as build:
        review = context.lease.review
        if review.wants_draft and not context.overridden(seeds.create_csv_table, seeds.load_csv_rows):
            with _empty_table(context, rows) as draft:
                seeds.load_file(context, draft, rows)
                review.test_draft(draft)
        review.install(fill)
        code = "CREATE" if full_refresh else "INSERT"
        context.results["main"] = StatementResult(Response(f"{code} {len(rows)}", code, len(rows)))
    if context.outcome and not context.config.hooks("post-hook"):
        context.outcome.rows = len(rows)
    return build.relations


@contextmanager
def _empty_table(context: Context, rows: Any) -> Iterator[Relation]:
    """A temporary one with the file's columns."""
    table = Relation(identifier=context.warehouse.scratch_name(context.this.identifier), type=Relation.Table)
    context.connection.execute(f"create temporary table {table} ({seeds.column_definitions(context, rows)})")
    yield table
    context.connection.run(f"drop table {table}")


def may_be_refilled(context: Context, table: Relation, rows: Any) -> bool:
    """Whether the table has the file's columns, and would get its rows back if the load failed after emptying it."""
    if not context.warehouse.transactional_ddl:
        return False
    # Only the warehouse knows which names and types the definitions come to, so an empty table is made to compare.
    with _empty_table(context, rows) as probe:
        stored, wanted = (context.connection.describe(f"select * from {each}") for each in (table, probe))
    return [(c.name, c.exact_type) for c in stored] == [(c.name, c.exact_type) for c in wanted]
