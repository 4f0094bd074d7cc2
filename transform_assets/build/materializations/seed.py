"""Seeds. The table always has the file's columns and types."""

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

    with building(context, Relation.Table) as build:
        old = build.existing
        has_own_reset = context.overridden(seeds.reset_csv_table)
        if old and old.is_table and (has_own_reset or (not full_refresh and may_be_refilled(context, old, rows))):
            seeds.reset_csv_table(context, model, full_refresh, old, rows)
            load()
        else:
            build.keeps_grants = not swap(context, build.target, create, build.undo)
        code = "CREATE" if full_refresh else "INSERT"
        context.results["main"] = StatementResult(Response(f"{code} {len(rows)}", code, len(rows)))
    if context.outcome and not context.config.hooks("post-hook"):
        context.outcome.rows = len(rows)
    return build.relations


def may_be_refilled(context: Context, table: Relation, rows: Any) -> bool:
    """Whether the table has the file's columns, and would get its rows back if the load failed after emptying it."""
    if not context.warehouse.transactional_ddl:
        return False
    # Only the warehouse knows which names and types the definitions come to, so an empty table is made to compare.
    connection = context.connection
    probe = Relation(identifier=context.warehouse.scratch_name(table.identifier), type=Relation.Table)
    connection.execute(f"create temporary table {probe} ({seeds.column_definitions(context, rows)})")
    stored, wanted = (connection.describe(f"select * from {each}") for each in (table, probe))
    connection.run(f"drop table {probe}")
    return [(c.name, c.exact_type) for c in stored] == [(c.name, c.exact_type) for c in wanted]
