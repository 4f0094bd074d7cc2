"""The `snapshot` materialization, and what it checks about its source and its stored history."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from transform_assets.build.ledger.recording import intent_of
from transform_assets.build.materializations import unique_keys
from transform_assets.build.materializations.replace import temporary_table
from transform_assets.build.materializations.steps import Build, building
from transform_assets.core.errors import DataError
from transform_assets.core.lists import listed
from transform_assets.macros.statements import strategy_dispatch
from transform_assets.sql.incremental import snapshots
from transform_assets.sql.incremental.keyless_rows import has_keyless, is_keyless
from transform_assets.sql.incremental.keys import MissingKey
from transform_assets.sql.incremental.snapshot_changes import (
    History,
    apply_changes_sql,
    build_snapshot_staging_table,
    distinct_keyless_ids_sql,
    snapshot_merge_sql,
    snapshot_staging_table,
)
from transform_assets.sql.incremental.snapshots import Strategy
from transform_assets.sql.schema.column_types import fit_column_types, make_room
from transform_assets.sql.schema.relations import make_temp_relation
from transform_assets.sql.schema.schema_changes import diff_columns
from transform_assets.templating.compiling import compile_code
from transform_assets.templating.context import Context
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.types.names import is_moment

ONE_ROW_A_KEY = "Make the query give one row for each key, or add columns to unique_key."


def snapshot(context: Context) -> dict[str, Any]:
    sql = context.sql or compile_code(context)
    with building(context, Relation.Table) as build:
        context.run_header()  # the check strategy looks at the query before any table is made of it
        if build.existing is None or intent_of(context).fills:
            _begin_history(context, build, sql)
        elif not build.existing.is_table:
            raise DataError(f"{build.target} is a {build.existing.type}, not a snapshot table.", hint="Drop it first.")
        else:
            # The query runs once, so the rows that are checked are the rows that are stored.
            with temporary_table(context, sql) as source:
                _continue_history(context, source, build.target)
    return build.relations


def _strategy(context: Context, *, target_exists: bool) -> dict[str, Any]:
    make, model = strategy_dispatch(context, context.config.get("strategy")), context.model
    return dict(make(model, "snapshotted_data", "source_data", model["config"], target_exists))


def _begin_history(context: Context, build: Build, sql: str) -> None:
    strategy = _strategy(context, target_exists=False)
    _refuse_clashing_names(context, context.connection.describe(sql), strategy)
    build.replace_table(snapshots.build_snapshot_table(context, strategy, sql))
    keys = listed(unique_keys.marked_keys(context, build.target, strategy["unique_key"]))
    unique_keys.refuse_duplicates(context, build.target, keys, ONE_ROW_A_KEY)
    if has_keyless(keys):
        context.execute(distinct_keyless_ids_sql(context, History(context, build.target), keys))
    snapshots.check_time_data_types(context, f"select * from {build.target}")


def _continue_history(context: Context, source: Relation, target: Relation) -> None:
    strategy, rows = _strategy(context, target_exists=True), f"select * from {source}"
    keys, incoming = listed(strategy["unique_key"]), context.connection.columns(source)
    _refuse_clashing_names(context, incoming, strategy)
    context.connection.analyze(source)
    unique_keys.refuse_duplicates(context, source, keys, ONE_ROW_A_KEY)
    _add_new_columns(context, strategy, rows, History(context, target))
    if intent_of(context).is_dry:
        context.execute("", "main")
        return
    fit_column_types(context, source, target)
    _widen_times(context, strategy, rows, History(context, target))
    history = History(context, target)
    refuse_changed_open_end(context, history)
    _warn_of_damage(context, history, keys)
    strategy["unique_key"] = _marked_key(context, strategy, source, history)
    with _staging_table(context, strategy, rows, target) as staging:
        context.execute(_merge_sql(context, strategy, staging, history, incoming), "main")


def _marked_key(context: Context, strategy: Strategy, source: Relation, history: History) -> Any:
    """Where deletions count, a keyless version may have to end though no keyless row arrives."""
    key = unique_keys.marked_keys(context, source, strategy["unique_key"])
    if has_keyless(listed(key)) or snapshots.deletions_of(strategy) == "ignore":
        return key
    sql = f"select 1 from {history.relation} where {history.is_current} and {is_keyless(listed(key))} limit 1"
    if not context.execute(sql, fetch=True).rows:
        return key
    return MissingKey(key) if isinstance(key, str) else list(map(MissingKey, key))


def _add_new_columns(context: Context, strategy: Strategy, rows: str, history: History) -> None:
    if strategy.get("hard_deletes") == "new_record" and history.is_deleted is None:
        name = snapshots.get_snapshot_table_column_names(context)["dbt_is_deleted"]
        raise DataError(
            f"hard_deletes: new_record needs the column {name}, which {history.relation} does not have.",
            hint=f"Run: alter table {history.relation} add column {name} text default 'False'",
        )
    layout = snapshots.build_snapshot_table(context, strategy, rows)
    snapshots.check_time_data_types(context, layout)
    added = diff_columns(context, context.connection.describe(layout), history.columns)
    snapshots.create_columns(context, history.relation, added)


def _widen_times(context: Context, strategy: Strategy, rows: str, history: History) -> None:
    times = f"select {strategy['updated_at']} as updated_at from ({rows}) as sbq"
    (incoming,) = context.connection.describe(times)
    for name in (history.updated_at, history.valid_from, history.valid_to):
        if stored := snapshots.meta_column(context, history.columns, name):
            make_room(context, history.relation, stored, times, incoming)


@contextmanager
def _staging_table(context: Context, strategy: Strategy, rows: str, target: Relation) -> Iterator[Relation]:
    if context.overridden(build_snapshot_staging_table):
        staging = build_snapshot_staging_table(context, strategy, rows, target)
    else:
        staging = make_temp_relation(context, target, "__dbt_changes")
        changes = snapshot_staging_table(context, strategy, rows, target)
        context.execute(f"create temporary table {staging} as {changes}")
    context.connection.analyze(staging)
    yield staging
    snapshots.post_snapshot(context, staging)


def _merge_sql(
    context: Context, strategy: Strategy, staging: Relation, history: History, incoming: Sequence[Column]
) -> Any:
    own = ("dbt_change_type", *snapshots.key_names(strategy["unique_key"]))
    columns = [column.quoted for column in context.connection.columns(staging) if column.name.lower() not in own]
    if context.overridden(snapshot_merge_sql, snapshot_staging_table, build_snapshot_staging_table):
        return snapshot_merge_sql(context, history.relation, staging, columns)
    return apply_changes_sql(context, history, staging, columns, strategy["unique_key"], incoming)


def _refuse_clashing_names(context: Context, incoming: Sequence[Column], strategy: Strategy) -> None:
    for role, name in snapshots.get_snapshot_table_column_names(context).items():
        is_added = role != "dbt_is_deleted" or strategy.get("hard_deletes") == "new_record"
        if is_added and snapshots.meta_column(context, incoming, name):
            raise DataError(
                f"The query gives a column {name}, which the snapshot adds itself.",
                hint=f"Leave it out or rename it, or give {role} another name in snapshot_meta_column_names.",
            )
    for name in ("dbt_change_type", *snapshots.key_names(strategy["unique_key"])):
        if snapshots.meta_column(context, incoming, name):
            raise DataError(
                f"The query gives a column {name}, a name that snapshots use to list their changes.",
                hint="Leave it out or rename it.",
            )


def refuse_changed_open_end(context: Context, history: History) -> None:
    """After dbt_valid_to_current has changed, the versions that were current look as if they had ended."""
    if not is_moment(history.time_type):
        return
    latest = f"greatest(max({history.valid_from}), {snapshots.snapshot_get_time(context)})"
    last_end = f"max(case when not {history.is_current} then {history.valid_to} end)"
    far_ahead = context.dialect.dateadd("year", 1, latest)
    sql = f"select cast({last_end} as varchar) from {history.relation} having {last_end} > {far_ahead}"
    for (end,) in context.execute(sql, fetch=True).rows:
        raise DataError(
            f"Versions in {history.relation} end at {end}, which is not this snapshot's dbt_valid_to_current.",
            hint=f"If they are current, run: update {history.relation} set {history.valid_to} = {history.open_end} "
            f"where {history.valid_to} = '{end}'",
        )


def _warn_of_damage(context: Context, history: History, keys: Sequence[str]) -> None:
    start, end = history.valid_from, f"case when not {history.is_current} then {history.valid_to} end"
    damaged = f"""
        select distinct {", ".join(f"dbt_key_{number}" for number in range(len(keys)))}
        from (
          select {unique_keys.key_columns(keys)}, {start} as dbt_start, {end} as dbt_end,
            lead({start}) over in_order as dbt_next_start, lead(true) over in_order as dbt_has_next
          from {history.relation} where not {is_keyless(keys)}
          window in_order as (partition by {", ".join(keys)} order by {start} nulls first, {end} nulls last)
        ) as versions
        where dbt_end < dbt_start or dbt_next_start < dbt_end or (dbt_end is null and dbt_has_next)"""
    if examples := unique_keys.example_keys(context, keys, damaged):
        context.warn(
            f"The snapshot {context.node.name} already holds versions that overlap, run backwards or are both current, "
            f"for {examples}. They are kept, and new versions start after them.",
            "SnapshotHistoryWarning",
        )
