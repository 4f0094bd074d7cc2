"""What a snapshot checks about its source and its stored history."""

from collections.abc import Sequence

from transform_assets.build.materializations.unique_keys import key_columns, some_keys
from transform_assets.core.errors import DataError
from transform_assets.sql.incremental.keyless_rows import is_keyless
from transform_assets.sql.incremental.snapshot_changes import History
from transform_assets.sql.incremental.snapshots import (
    Strategy,
    get_snapshot_table_column_names,
    key_names,
    meta_column,
    snapshot_get_time,
)
from transform_assets.templating.context import Context
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.types.names import is_moment


def refuse_clashing_names(context: Context, incoming: Sequence[Column], strategy: Strategy) -> None:
    for role, name in get_snapshot_table_column_names(context).items():
        is_added = role != "dbt_is_deleted" or strategy.get("hard_deletes") == "new_record"
        if is_added and meta_column(context, incoming, name):
            raise DataError(
                f"The query gives a column {name}, which the snapshot adds itself.",
                hint=f"Leave it out or rename it, or give {role} another name in snapshot_meta_column_names.",
            )
    for name in ("dbt_change_type", *key_names(strategy["unique_key"])):
        if meta_column(context, incoming, name):
            raise DataError(
                f"The query gives a column {name}, a name that snapshots use to list their changes.",
                hint="Leave it out or rename it.",
            )


def refuse_forgotten_open_end(context: Context, history: History) -> None:
    """After dbt_valid_to_current has changed, the versions that were current look as if they had ended."""
    if not is_moment(history.time_type):
        return
    latest = f"greatest(max({history.valid_from}), {snapshot_get_time(context)})"
    last_end = f"max(case when not {history.is_current} then {history.valid_to} end)"
    far_ahead = context.dialect.dateadd("year", 1, latest)
    sql = f"select cast({last_end} as varchar) from {history.relation} having {last_end} > {far_ahead}"
    for (end,) in context.execute(sql, fetch=True).rows:
        raise DataError(
            f"Versions in {history.relation} end at {end}, which is not this snapshot's dbt_valid_to_current.",
            hint=f"If they are current, run: update {history.relation} set {history.valid_to} = {history.open_end} "
            f"where {history.valid_to} = '{end}'",
        )


def warn_of_damage(context: Context, history: History, keys: Sequence[str]) -> None:
    start, end = history.valid_from, f"case when not {history.is_current} then {history.valid_to} end"
    damaged = f"""
        select distinct {", ".join(f"dbt_key_{number}" for number in range(len(keys)))}
        from (
          select {key_columns(keys)}, {start} as dbt_start, {end} as dbt_end,
            lead({start}) over in_order as dbt_next_start, lead(true) over in_order as dbt_has_next
          from {history.relation} where not {is_keyless(keys)}
          window in_order as (partition by {", ".join(keys)} order by {start} nulls first, {end} nulls last)
        ) as versions
        where dbt_end < dbt_start or dbt_next_start < dbt_end or (dbt_end is null and dbt_has_next)"""
    if examples := some_keys(context, keys, damaged):
        context.warn(
            f"The snapshot {context.node.name} already holds versions that overlap, run backwards or are both current, "
            f"for {examples}. They are kept, and new versions start after them.",
            "SnapshotHistoryWarning",
        )
