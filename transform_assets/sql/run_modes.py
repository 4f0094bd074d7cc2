"""The questions that models and macros ask about the run."""

from transform_assets.sql.builtin import macro
from transform_assets.sql.context import SqlContext


@macro
def should_full_refresh(context: SqlContext) -> bool:
    if context.incremental:  # only the first batch of a full refresh replaces the table
        return False
    configured = context.config.get("full_refresh")
    return context.run is not None and bool(context.settings.full_refresh if configured is None else configured)


@macro
def should_store_failures(context: SqlContext) -> bool:
    configured = context.config.get("store_failures")
    return context.run is not None and bool(context.settings.store_failures if configured is None else configured)


@macro
def is_incremental(context: SqlContext) -> bool:
    if context.incremental is not None:
        return context.incremental
    if context.run is None or context.config.materialized != "incremental" or should_full_refresh(context):
        return False
    existing = context.connection.find(context.this)
    return existing is not None and existing.is_table
