"""A snapshot's staging table, which lists the versions to end and to add, and the SQL that applies it."""

from collections.abc import Sequence
from typing import Any

from transform_assets.graph.errors import DataError
from transform_assets.templating.builtins.column_types import by_name
from transform_assets.templating.builtins.keys import keys_match, listed
from transform_assets.templating.builtins.snapshots import Strategy, key_names, meta_column
from transform_assets.templating.context import Context
from transform_assets.templating.registry import also_for, dispatched, macro
from transform_assets.warehouse.relation import Relation
from transform_assets.warehouse.widening import is_moment, is_text


class History:
    """A snapshot's stored table: its meta columns, and SQL about its versions."""

    def __init__(self, context: Context, relation: Relation):
        meta = context.call("get_snapshot_table_column_names")
        self.relation = relation
        self.columns = context.connection.columns(relation)
        self.scd_id, self.updated_at = meta["dbt_scd_id"], meta["dbt_updated_at"]
        self.valid_from, self.valid_to = meta["dbt_valid_from"], meta["dbt_valid_to"]
        self.is_deleted = meta["dbt_is_deleted"] if meta_column(context, self.columns, meta["dbt_is_deleted"]) else None

        def type_of(name: str) -> str:
            if column := meta_column(context, self.columns, name):
                return column.exact_type
            raise DataError(
                f"{relation} is not a snapshot table: it has no column {name}.",
                hint="Give the snapshot another name, or name the table's columns in snapshot_meta_column_names.",
            )

        _, self.time_type, end_type = map(type_of, (self.scd_id, self.valid_from, self.valid_to))
        configured = context.config.get("dbt_valid_to_current")
        self.open_end = f"cast({configured or 'null'} as {end_type})"
        self.is_current = f"({self.valid_to} is null{f' or {self.valid_to} = {self.open_end}' if configured else ''})"


@dispatched()
def snapshot_staging_table(context: Context, strategy: Strategy, source_sql: str, target_relation: Relation) -> str:
    """dbt's layout. A version starts at its `updated_at`, unless the key's history reaches past that."""
    history, source = History(context, target_relation), f"(\n{source_sql}\n)"
    keys, names = listed(strategy["unique_key"]), key_names(strategy["unique_key"])
    key_list, key_fields = ", ".join(names), context.call("unique_key_fields", strategy["unique_key"])
    deletions = strategy.get("hard_deletes") or ("invalidate" if strategy.get("invalidate_hard_deletes") else "ignore")
    incoming = by_name(context, context.connection.describe(source_sql))
    columns = [column.quoted for column in incoming.values()]
    clock = context.call("snapshot_get_time")
    now = f"cast({clock} as {history.time_type})" if is_text(history.time_type) else clock

    def same_key(left: str, right: str) -> str:
        pairs = [(f"{left}.{name}", f"{right}.{name}") for name in names]
        return keys_match(context, keys, pairs, (source, target_relation))

    def hashed(*arguments: str) -> Any:
        return context.call("snapshot_hash_arguments", list(arguments))

    # The row of a key that left the source is filled in from its stored version.
    stored = by_name(context, history.columns)
    fillers = {
        column.quoted: f"snapshotted_data.{column.quoted}" for name, column in incoming.items() if name in stored
    }
    fillers |= {name: f"snapshotted_data.{name}" for name in names} | {history.updated_at: now}
    values = ", ".join(
        f"case when source_data.dbt_present then source_data.{name} else {fillers[name]} end as {name}"
        if deletions != "ignore" and name in fillers
        else f"source_data.{name}"
        for name in (*columns, *names, history.updated_at)
    )
    was_deleted = f"coalesce(snapshotted_data.{history.is_deleted} = 'True', false)" if history.is_deleted else "false"
    flag = f", case when dbt_present then 'False' else 'True' end as {history.is_deleted}" if history.is_deleted else ""
    shared = f"{', '.join(columns)}, {key_list}, {history.updated_at}, dbt_start as {history.valid_from}"
    return f"""
with dbt_changes as (
  select {values}, source_data.dbt_present is not null as dbt_present,
    snapshotted_data.{history.scd_id} as dbt_previous_id, snapshotted_data.{history.valid_from} as dbt_previous_start,
    snapshotted_data.dbt_stored is not null as dbt_stored
  from (
    select *, {key_fields}, {strategy["updated_at"]} as {history.updated_at}, true as dbt_present from {source} as sbq
  ) as source_data
  {"left" if deletions == "ignore" else "full"} join (
    select *, {key_fields}, true as dbt_stored from {target_relation} where {history.is_current}
  ) as snapshotted_data on {same_key("source_data", "snapshotted_data")}
  where case
    when source_data.dbt_present is null then not {was_deleted}
    else snapshotted_data.dbt_stored is null or {was_deleted} or ({strategy["row_changed"]})
  end
),
dbt_ended as (
  select {key_list}, count(*) as dbt_versions,
    max({history.valid_from}) as dbt_start, max({history.valid_to}) as dbt_end
  from (
    select {key_fields}, {history.valid_from}, {history.valid_to} from {target_relation} where not {history.is_current}
  ) as versions
  group by {key_list}
),
dbt_bounded as (
  select dbt_changes.*, row_number() over same_key as dbt_rank,
    coalesce(dbt_ended.dbt_versions, 0) + cast(dbt_stored as integer) as dbt_versions,
    greatest(max(dbt_previous_start) over same_key, dbt_ended.dbt_start) as dbt_last_start,
    dbt_ended.dbt_end as dbt_last_end
  from dbt_changes left join dbt_ended on {same_key("dbt_changes", "dbt_ended")}
  window same_key as (partition by {", ".join(f"dbt_changes.{name}" for name in names)})
),
dbt_timed as (
  select *, cast(case when dbt_in_order then {history.updated_at} else {_first_free_time(history, now)} end
    as {history.time_type}) as dbt_start
  from (
    select *, dbt_versions = 0 or ({history.updated_at} is not null
      and coalesce({history.updated_at} > dbt_last_start, true)
      and coalesce({history.updated_at} >= dbt_last_end, true)) as dbt_in_order
    from dbt_bounded
  ) as judged
)
select 'insert' as dbt_change_type, {shared}, {history.open_end} as {history.valid_to},
  case
    when not dbt_present then {hashed("dbt_previous_id", clock)}
    when dbt_in_order then cast({strategy["scd_id"]} as varchar)
    else {hashed(strategy["scd_id"], "dbt_versions")}
  end as {history.scd_id}{flag}
from dbt_timed where dbt_rank = 1{"" if deletions == "new_record" else " and dbt_present"}
union all
select case when dbt_present then 'update' else 'delete' end, {shared}, dbt_start, dbt_previous_id{flag}
from dbt_timed where dbt_stored
"""


def _first_free_time(history: History, now: str) -> str:
    """Now, unless the history reaches further. `updated_at` may also be text or a version number."""
    if is_moment(history.time_type):
        return f"greatest({now}, dbt_last_start + interval '1 microsecond', dbt_last_end)"
    return f"greatest({now if is_text(history.time_type) else history.updated_at}, dbt_last_start, dbt_last_end)"


@macro()
def build_snapshot_staging_table(context: Context, strategy: Strategy, sql: str, target_relation: Relation) -> Any:
    staging = context.call("make_temp_relation", target_relation)
    changes = context.call("snapshot_staging_table", strategy, sql, target_relation)
    context.execute(context.call("create_table_as", True, staging, changes))
    return staging


@dispatched()
@also_for("duckdb", "postgres")
def snapshot_merge_sql(context: Context, target: Relation, source: Any, insert_cols: Sequence[str]) -> str:
    return apply_changes_sql(History(context, target), source, insert_cols)


def apply_changes_sql(history: History, staging: Any, columns: Sequence[str], unique_key: Any = ()) -> str:
    """The key is compared too where it is known, since keys such as NULL and '' hash to the same `dbt_scd_id`."""
    keys = dict(zip(key_names(unique_key), listed(unique_key), strict=True))
    ending = ", ".join([f"{history.scd_id} as dbt_ending_id", f"{history.valid_to} as dbt_ending_at", *keys])
    same_key = "".join(f" and ending.{name} is not distinct from ({key})" for name, key in keys.items())
    names = ", ".join(columns)
    return f"""
update {history.relation} set {history.valid_to} = ending.dbt_ending_at
from (select {ending} from {staging} where dbt_change_type in ('update', 'delete')) as ending
where {history.scd_id} = ending.dbt_ending_id and {history.is_current}{same_key};
insert into {history.relation} ({names})
select {names} from {staging} where dbt_change_type = 'insert'
"""
