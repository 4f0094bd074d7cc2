"""The steps that a whole incremental model and each batch of a partitioned one go through."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from transform_assets.build.ledger.recording import intent_of
from transform_assets.build.materializations.increment_draft import increment_draft
from transform_assets.build.materializations.steps import Build, building
from transform_assets.build.materializations.stored_contract import checked_for_rounding, constraints_held
from transform_assets.build.materializations.unique_keys import marked_keys, refuse_ambiguous_merge
from transform_assets.core.errors import DataError, TemplateError
from transform_assets.core.lists import listed
from transform_assets.graph.partitions import partitioning_of
from transform_assets.macros.adapter import adapter_of
from transform_assets.sql.incremental.merge_clauses import changes_unmatched_rows
from transform_assets.sql.incremental.merging import batches_need_merge, get_incremental_insert_overwrite_sql
from transform_assets.sql.schema import column_types, schema_changes
from transform_assets.sql.schema.schema_changes import diff_columns, process_schema_changes
from transform_assets.templating.compiling import compile_code
from transform_assets.templating.context import Context
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import Relation

_SCHEMA_MACROS = (
    process_schema_changes,
    schema_changes.check_for_schema_changes,
    schema_changes.diff_column_data_types,
)
_STRATEGIES_THAT_NEED_ALL_COLUMNS = (None, "append", "delete+insert", "microbatch")


class IncrementalBuild(NamedTuple):
    build: Build
    sql: str
    keeps_rows: bool  # there is a table to add to, so it is not built anew


@contextmanager
def incremental_build(
    context: Context, *, refresh: bool, first: bool = True, last: bool = True
) -> Iterator[IncrementalBuild]:
    """One transaction, with the model compiled for the table as it is once no other run can change it."""

    def starts_anew() -> bool:
        return refresh or (first and intent_of(context).fills)

    def compiled_for(existing: Relation | None) -> str:
        incremental = is_table(existing) and not starts_anew()
        has_changed = context.incremental not in (None, incremental)
        context.incremental = incremental
        return compile_code(context) if context.sql is None or has_changed else context.sql

    compiled_for(context.connection.find(context.this))  # as in dbt, what it queries is seen before the hooks run
    with building(context, Relation.Table, pre_hooks=first, post_hooks=last) as build:
        sql = compiled_for(build.existing)
        if is_table(build.existing) and (intent_of(context).is_dry or not starts_anew()):
            with constraints_held(context, build.target) if first else nullcontext():
                yield IncrementalBuild(build, sql, keeps_rows=True)
        else:
            with checked_for_rounding(context, sql) as checked:
                yield IncrementalBuild(build, checked, keeps_rows=False)


def is_table(relation: Relation | None) -> bool:
    return relation is not None and relation.is_table


def strategy_macro(context: Context) -> Callable[[dict[str, Any]], str]:
    name = context.config.get("incremental_strategy") or "default"
    if name == "insert_overwrite" and not context.overridden(get_incremental_insert_overwrite_sql):
        raise TemplateError(
            "The strategy insert_overwrite is for warehouses with partitioned tables.",
            hint="Use delete+insert with the partition column as unique_key, or microbatch.",
        )
    if name == "merge" and partitioning_of(context.node) and changes_unmatched_rows(context.config):
        raise TemplateError(
            "A merge clause with `by: source` would change the rows of all other partitions, which no batch gives.",
            hint="Take the clause out: each batch already deletes the rows that left its own partition.",
        )
    return adapter_of(context).get_incremental_strategy_macro(context.names, name)


def merges(context: Context) -> bool:
    """Whether stored rows are updated in place, so that two incoming rows must not share a key."""
    if context.config.is_microbatch:
        return batches_need_merge(context)
    return context.config.get("incremental_strategy") == "merge"


def strategy_arguments(context: Context, staged: Relation, target: Relation) -> dict[str, Any] | None:
    """Make the target fit the staged rows, and give dbt's `arg_dict`. None in a dry run, which writes no row."""
    config = context.config
    mode = schema_changes.incremental_validate_on_schema_change(context, config.get("on_schema_change"))
    if intent_of(context).is_dry:
        if context.incremental:  # it may add columns, so that the models below can be tried too
            process_schema_changes(context, mode.replace("sync_all", "append_new"), staged, target)
        return None
    predicates = config.get("predicates") or config.get("incremental_predicates")
    arguments = {
        "target_relation": target,
        "temp_relation": staged,
        "unique_key": config.get("unique_key"),
        "dest_columns": _fitted_columns(context, mode, staged, target),
        "incremental_predicates": listed(predicates or None) or None,
    }
    return with_checked_key(context, arguments)


def with_checked_key(context: Context, arg_dict: dict[str, Any]) -> dict[str, Any]:
    """The arguments to hand to the strategy, once the staged rows are known to suit the key."""
    staged = arg_dict["temp_relation"]
    key = (merges(context) and context.config.get("merge_on_using_columns")) or arg_dict.get("unique_key")
    if key and context.config.get("incremental_strategy") != "append":
        context.connection.analyze(staged)
        key = marked_keys(context, staged, key)
        if merges(context):
            predicates = arg_dict.get("incremental_predicates")
            refuse_ambiguous_merge(context, staged, arg_dict["target_relation"], key, predicates)
    return arg_dict | {"unique_key": key}


def _fitted_columns(context: Context, mode: str, staged: Relation, target: Relation) -> Sequence[Column]:
    if context.config.contract_enforced:
        column_types.give_contract_types(context, staged)
    incoming, stored = context.connection.columns(staged), context.connection.columns(target)
    unchanged = [(c.name, c.exact_type) for c in incoming] == [(c.name, c.exact_type) for c in stored]
    if unchanged and not context.overridden(*_SCHEMA_MACROS):
        return stored
    review = context.lease.review
    wants_draft = review.wants_draft and not context.overridden(*_SCHEMA_MACROS)
    if wants_draft and (draft := increment_draft(context, mode, staged, incoming, stored)):
        review.test_draft(draft)
    written = process_schema_changes(context, mode, staged, target)
    column_types.fit_column_types(context, staged, target)
    if written:
        return written
    stored = context.connection.columns(target)
    missing = diff_columns(context, stored, incoming)
    if (
        missing
        and not merges(context)
        and context.config.get("incremental_strategy") in _STRATEGIES_THAT_NEED_ALL_COLUMNS
    ):
        raise DataError(
            f"The model no longer gives these columns of {target}: {', '.join(column.name for column in missing)}.",
            hint="Set on_schema_change to append_new_columns to leave them NULL, or to sync_all_columns to drop them.",
        )
    return [column for column in stored if not (merges(context) and column in missing)]
