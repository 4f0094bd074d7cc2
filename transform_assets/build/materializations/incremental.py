"""The `incremental` materialization."""

from typing import Any

from transform_assets.build.materializations.batches.writing import Batches
from transform_assets.build.materializations.incremental_steps import (
    incremental_build,
    strategy_arguments,
    strategy_macro,
)
from transform_assets.build.materializations.replace import temporary_table
from transform_assets.graph.partitions import partitioning_of
from transform_assets.sql.run_modes import should_full_refresh
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation


def incremental(context: Context) -> dict[str, Any]:
    strategy_macro(context)  # a wrong name fails the first run too, which needs no strategy
    return write_increment(context)


def write_increment(context: Context) -> dict[str, Any]:
    refresh = bool(should_full_refresh(context))
    if partitioning := partitioning_of(context.node):
        Batches(context, partitioning, refresh=refresh).write_all()
    else:
        with incremental_build(context, refresh=refresh) as (build, sql, keeps_rows):
            if keeps_rows:
                with temporary_table(context, sql) as staged:
                    arguments = strategy_arguments(context, staged, build.target)
                    context.execute(strategy_macro(context)(arguments) if arguments else "", "main")
            else:
                build.replace_table(sql)
    return {"relations": [context.this.incorporate(type=Relation.Table)]}
