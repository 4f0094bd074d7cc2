"""A snapshot's staging table, which lists the versions to end and to add, and the SQL that applies it.

Working columns start with `_ta_`, to keep clear of the names in the source.
"""

from collections.abc import Sequence
from typing import Any

from transform_assets.core.errors import DataError
from transform_assets.core.lists import listed
from transform_assets.sql.builtin import dispatched, macro
from transform_assets.sql.context import SqlContext
from transform_assets.sql.incremental import keyless_rows, snapshots
from transform_assets.sql.incremental.keys import keys_match
from transform_assets.sql.incremental.snapshots import Strategy, deletions_of, key_names, meta_column
from transform_assets.sql.schema.column_types import by_name
from transform_assets.sql.schema.ddl import create_table_as
from transform_assets.sql.schema.relations import make_temp_relation
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.types.names import is_moment, is_text


class History:
    """A snapshot's stored table: its meta columns, and SQL about its versions."""

    def __init__(self, context: SqlContext, relation: Relation):
        meta = snapshots.get_snapshot_table_column_names(context)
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

    def deletion_flag(self, context: SqlContext, deletions: str, incoming: Sequence[Column]) -> str | None:
        """Without `new_record`, a column of the flag's name is the source's, or else is left from when that was on."""
        if self.is_deleted is None or deletions == "new_record":
            return self.is_deleted
        stored = meta_column(context, self.columns, self.is_deleted)
        is_left = stored and is_text(stored.exact_type) and not meta_column(context, incoming, self.is_deleted)
        return self.is_deleted if is_left else None


@dispatched
def snapshot_staging_table(context: SqlContext, strategy: Strategy, source_sql: str, target_relation: Relation) -> str:
    """dbt's layout. A version starts at its `updated_at`, unless the key's history reaches past that."""
    history, source = History(context, target_relation), f"(\n{source_sql}\n)"
    keys, names = listed(strategy["unique_key"]), key_names(strategy["unique_key"])
    key_list, key_fields = ", ".join(names), snapshots.unique_key_fields(context, strategy["unique_key"])
    deletions = deletions_of(strategy)
    incoming = by_name(context, context.connection.describe(source_sql))
    columns = [column.quoted for column in incoming.values()]
    clock = snapshots.snapshot_get_time(context)
    now = f"cast({clock} as {history.time_type})" if is_text(history.time_type) else clock

    is_deleted = history.deletion_flag(context, deletions, list(incoming.values()))
    current = f"(select * from {target_relation} where {history.is_current})"
    arriving, ended_key, keyless_id = "dbt_source", key_fields, ""
    content, copy = [], []  # what stands in for a missing key
    if keyless_rows.may_have_keyless(keys):
        compared = keyless_rows.shared_columns(context, incoming.values(), history.columns)
        live_first = f"{is_deleted} is not distinct from 'True', " if is_deleted else ""
        order = f"order by {live_first}{history.valid_from}"
        arriving = f"({keyless_rows.numbered(context, arriving, keys, compared)})"
        current = f"({keyless_rows.numbered(context, current, keys, compared, order)})"
        ended_key += f", {keyless_rows.content_if_keyless(context, keys, compared)} as _ta_content"
        content, copy = ["_ta_content"], ["_ta_copy"]

    def same_key(left: str, right: str, others: Sequence[str]) -> str:
        pairs = [(f"{left}.{name}", f"{right}.{name}") for name in names]
        match = keys_match(context, keys, pairs, (source, target_relation))
        return " and ".join([match, *(f"{left}.{name} = {right}.{name}" for name in others)])

    def hashed(*arguments: str) -> Any:
        return snapshots.snapshot_hash_arguments(context, list(arguments))

    if content:
        own_id = hashed(strategy["scd_id"], "_ta_content", "_ta_copy", "_ta_versions")
        keyless_id = f"when _ta_content <> '' then {own_id}"

    # The row of a key that left the source is filled in from its stored version.
    stored = by_name(context, history.columns)
    fillers = {
        column.quoted: f"snapshotted_data.{column.quoted}" for name, column in incoming.items() if name in stored
    }
    fillers |= {name: f"snapshotted_data.{name}" for name in (*names, *content, *copy)} | {history.updated_at: now}
    values = ", ".join(
        f"case when source_data._ta_present then source_data.{name} else {fillers[name]} end as {name}"
        if deletions != "ignore" and name in fillers
        else f"source_data.{name}"
        for name in (*columns, *names, *content, *copy, history.updated_at)
    )
    was_deleted = f"coalesce(snapshotted_data.{is_deleted} = 'True', false)" if is_deleted else "false"
    flag = f", case when _ta_present then 'False' else 'True' end as {is_deleted}" if is_deleted else ""
    shared = f"{', '.join(columns)}, {key_list}, {history.updated_at}, _ta_start as {history.valid_from}"
    return f"""
with dbt_source as {source},
dbt_changes as (
  select {values}, source_data._ta_present is not null as _ta_present,
    snapshotted_data.{history.scd_id} as _ta_previous_id, snapshotted_data.{history.valid_from} as _ta_previous_start,
    snapshotted_data._ta_stored is not null as _ta_stored
  from (
    select *, {key_fields}, {strategy["updated_at"]} as {history.updated_at}, true as _ta_present from {arriving} as sbq
  ) as source_data
  {"left" if deletions == "ignore" else "full"} join (
    select *, {key_fields}, true as _ta_stored from {current} as versions
  ) as snapshotted_data on {same_key("source_data", "snapshotted_data", content + copy)}
  where case
    when source_data._ta_present is null then not {was_deleted}
    else snapshotted_data._ta_stored is null or {was_deleted} or ({strategy["row_changed"]})
  end
),
dbt_ended as (
  select {", ".join(names + content)}, count(*) as _ta_versions,
    max({history.valid_from}) as _ta_start, max({history.valid_to}) as _ta_end
  from (
    select {ended_key}, {history.valid_from}, {history.valid_to} from {target_relation} where not {history.is_current}
  ) as versions
  group by {", ".join(names + content)}
),
dbt_bounded as (
  select dbt_changes.*, row_number() over same_key as _ta_rank,
    coalesce(dbt_ended._ta_versions, 0) + cast(_ta_stored as integer) as _ta_versions,
    greatest(max(_ta_previous_start) over same_key, dbt_ended._ta_start) as _ta_last_start,
    dbt_ended._ta_end as _ta_last_end
  from dbt_changes left join dbt_ended on {same_key("dbt_changes", "dbt_ended", content)}
  window same_key as (partition by {", ".join(f"dbt_changes.{name}" for name in names + content + copy)})
),
dbt_timed as (
  select *, cast(case when _ta_in_order then {history.updated_at} else {_first_free_time(context, history, now)} end
    as {history.time_type}) as _ta_start
  from (
    select *, _ta_versions = 0 or ({history.updated_at} is not null
      and coalesce({history.updated_at} > _ta_last_start, true)
      and coalesce({history.updated_at} >= _ta_last_end, true)) as _ta_in_order
    from dbt_bounded
  ) as judged
)
select 'insert' as dbt_change_type, {shared}, {history.open_end} as {history.valid_to},
  case {keyless_id}
    when not _ta_present then {hashed("_ta_previous_id", clock)}
    when _ta_in_order then cast({strategy["scd_id"]} as varchar)
    else {hashed(strategy["scd_id"], "_ta_versions")}
  end as {history.scd_id}{flag}
from dbt_timed where _ta_rank = 1{"" if deletions == "new_record" else " and _ta_present"}
union all
select case when _ta_present then 'update' else 'delete' end, {shared}, _ta_start, _ta_previous_id{flag}
from dbt_timed where _ta_stored
"""


def _first_free_time(context: SqlContext, history: History, now: str) -> str:
    """Now, unless the history reaches further. `updated_at` may also be text or a version number."""
    if is_moment(history.time_type):
        return f"greatest({now}, {context.dialect.dateadd('microsecond', 1, '_ta_last_start')}, _ta_last_end)"
    return f"greatest({now if is_text(history.time_type) else history.updated_at}, _ta_last_start, _ta_last_end)"


@macro
def build_snapshot_staging_table(context: SqlContext, strategy: Strategy, sql: str, target_relation: Relation) -> Any:
    staging = make_temp_relation(context, target_relation)
    changes = snapshot_staging_table(context, strategy, sql, target_relation)
    context.execute(create_table_as(context, True, staging, changes))
    return staging


@dispatched
def snapshot_merge_sql(context: SqlContext, target: Relation, source: Any, insert_cols: Sequence[str]) -> str:
    return _end_and_add_sql(History(context, target), source, insert_cols)


def apply_changes_sql(
    context: SqlContext,
    history: History,
    staging: Any,
    columns: Sequence[str],
    unique_key: Any,
    incoming: Sequence[Column],
) -> str:
    """For a staging table that `snapshot_staging_table` made from the `incoming` columns, with this key."""
    keys, keyed = listed(unique_key), _end_and_add_sql(history, staging, columns, unique_key)
    if keyless_rows.may_have_keyless(keys):
        return f"{_end_keyless_versions_sql(context, history, staging, keys, incoming)};{keyed}"
    return keyed


def _end_and_add_sql(history: History, staging: Any, columns: Sequence[str], unique_key: Any = ()) -> str:
    """The key is compared too where it is known, since keys such as NULL and '' hash to the same `dbt_scd_id`.

    Keyless versions are then left to `_end_keyless_versions_sql`.
    """
    keys = dict(zip(key_names(unique_key), listed(unique_key), strict=True))
    ending = ", ".join([f"{history.scd_id} as _ta_ending_id", f"{history.valid_to} as _ta_ending_at", *keys])
    same_key = "".join(f" and ending.{name} is not distinct from ({key})" for name, key in keys.items())
    keyed = f" and not {keyless_rows.is_keyless(keys)}" if keys else ""
    names = ", ".join(columns)
    return f"""
update {history.relation} set {history.valid_to} = ending._ta_ending_at
from (select {ending} from {staging} where dbt_change_type in ('update', 'delete'){keyed}) as ending
where {history.scd_id} = ending._ta_ending_id and {history.is_current}{same_key};
insert into {history.relation} ({names})
select {names} from {staging} where dbt_change_type = 'insert'
"""


def _end_keyless_versions_sql(
    context: SqlContext, history: History, staging: Any, keys: Sequence[str], incoming: Sequence[Column]
) -> str:
    """dbt gives all keyless versions of one time the same `dbt_scd_id`, so each is found by its content and address."""
    content = keyless_rows.content(context, keyless_rows.shared_columns(context, incoming, history.columns))
    address, keyless = context.dialect.row_address(), keyless_rows.is_keyless(keys)
    identity = f"""{history.scd_id} as _ta_id, {content} as _ta_content,
    row_number() over (partition by {history.scd_id}, {content}) as _ta_copy"""
    return f"""
update {history.relation} set {history.valid_to} = ending._ta_ending_at
from (
  select * from (
    select {identity}, {history.valid_to} as _ta_ending_at
    from {staging} where dbt_change_type in ('update', 'delete') and {keyless}
  ) as staged join (
    select {identity}, {address} as _ta_address from {history.relation} where {history.is_current} and {keyless}
  ) as stored using (_ta_id, _ta_content, _ta_copy)
) as ending
where {address} = ending._ta_address and {history.scd_id} = ending._ta_id and {content} = ending._ta_content
  and {history.is_current} and {keyless}"""


def distinct_keyless_ids_sql(context: SqlContext, history: History, keys: Sequence[str]) -> str:
    """For a new table: give each keyless version but the first of its time a `dbt_scd_id` of its own."""
    copies = make_temp_relation(context, history.relation, "__dbt_keyless")
    keyless, scd_id = keyless_rows.is_keyless(keys), meta_column(context, history.columns, history.scd_id)
    other_id = snapshots.snapshot_hash_arguments(context, [history.scd_id, "_ta_copy"])
    own_id = f"case when _ta_copy = 1 then {history.scd_id} else {other_id} end"
    return f"""
create temporary table {copies} as
select *, row_number() over (partition by {history.scd_id}) as _ta_copy from {history.relation} where {keyless};
delete from {history.relation} where {keyless};
insert into {history.relation}
select {", ".join(own_id if column is scd_id else column.quoted for column in history.columns)} from {copies};
drop table {copies}"""
