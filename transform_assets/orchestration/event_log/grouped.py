"""An event log in Dagster's own SQLite schema that keeps its connection and writes events in groups."""

import atexit
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import dagster as dg
import sqlalchemy

from transform_assets.orchestration.internals.private import (
    AssetCheckExecutionRecord,
    AssetEntry,
    AssetRecord,
    ConsolidatedSqliteEventLogStorage,
)
from transform_assets.orchestration.internals.state_tables import NO_RUN

_FLUSH_SECONDS = 0.25
_BUSY_SECONDS = 60
_MATERIALIZED = dg.DagsterEventType.ASSET_MATERIALIZATION
_PLANNED = dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED
_CHECKED = dg.DagsterEventType.ASSET_CHECK_EVALUATION
_CHECK_PLANNED = dg.DagsterEventType.ASSET_CHECK_EVALUATION_PLANNED

_EVENT = """
    insert into event_logs (id, run_id, event, dagster_event_type, timestamp, step_key, asset_key, partition)
    values (?, ?, ?, ?, ?, ?, ?, ?)"""
_ASSET = """
    insert into asset_keys (asset_key, last_materialization, last_run_id, last_materialization_timestamp)
    values (?, ?, ?, ?)
    on conflict (asset_key) do update set
        last_materialization = coalesce(excluded.last_materialization, last_materialization),
        last_run_id = excluded.last_run_id,
        last_materialization_timestamp = excluded.last_materialization_timestamp"""
_TAG = "insert into asset_event_tags (event_id, asset_key, key, value, event_timestamp) values (?, ?, ?, ?, ?)"
_NEW_CHECK = """
    insert into asset_check_executions (
        execution_status, evaluation_event, evaluation_event_timestamp, evaluation_event_storage_id,
        materialization_event_storage_id, asset_key, check_name, run_id, partition)
    values (?, ?, ?, ?, ?, ?, ?, ?, ?)"""
_PLANNED_CHECK = """
    update asset_check_executions set
        execution_status = ?, evaluation_event = ?, evaluation_event_timestamp = ?, evaluation_event_storage_id = ?,
        materialization_event_storage_id = ?
    where asset_key = ? and check_name = ? and run_id = ? and partition is ?"""
_RECORD = """
    select id, last_materialization, last_run_id from asset_keys
    where asset_key = ? and asset_details is null and cached_status_data is null"""


class _SkippedCheck(AssetCheckExecutionRecord):
    """Dagster dates a check without a result by its run. This one has none, and would show as not evaluated."""

    async def targets_latest_materialization(self, loading_context: Any) -> bool:
        record = await AssetRecord.gen(loading_context, self.key.asset_key)
        latest, planned = record and record.asset_entry.last_materialization, self.event
        return not (latest and planned) or latest.timestamp < planned.timestamp or latest.run_id == planned.run_id


class GroupedEventLog(ConsolidatedSqliteEventLogStorage):
    """Events wait in memory until this process reads the log, the run's status changes or a moment has passed."""

    def __init__(self, base_dir: str, inst_data: Any = None):
        self._lock = threading.RLock()
        self._pending: list[dg.EventLogEntry] = []
        self._pending_assets: set[dg.AssetKey] = set()
        self._written: dict[dg.AssetKey, tuple[int, dg.EventLogRecord]] = {}  # saves parsing what we wrote ourselves
        self._tables: set[str] = set()
        self._disposed = threading.Event()
        super().__init__(base_dir, inst_data)

    def store_event(self, event: dg.EventLogEntry) -> None:
        dagster_event = event.dagster_event
        is_about_asset = dagster_event is not None and dagster_event.asset_key is not None
        if not event.run_id or (is_about_asset and event.dagster_event_type not in (_MATERIALIZED, _PLANNED)):
            super().store_event(event)
            return
        with self._lock:
            self._pending.append(event)
            if dagster_event and dagster_event.asset_key:
                self._pending_assets.add(dagster_event.asset_key)
            if dagster_event and dagster_event.is_job_event:
                self.flush()
            self._flush_thread  # noqa: B018 - the first use starts it

    def flush(self) -> None:
        with self._lock:
            if not self._pending:
                return
            texts = [dg.serialize_value(event) for event in self._pending]
            with self._database as database:
                database.execute("begin immediate")
                (last_id,) = database.execute("select coalesce(max(id), 0) from event_logs").fetchone()
                rows = [
                    self._index(event, text, event_id)
                    for event_id, (event, text) in enumerate(zip(self._pending, texts, strict=True), last_id + 1)
                ]
                database.executemany(_EVENT, rows)
            self._pending.clear()
            self._pending_assets.clear()

    def _index(self, event: dg.EventLogEntry, text: str, event_id: int) -> tuple[Any, ...]:
        """Enter the event in the tables of assets and checks. Returns its row of the log itself."""
        moment = datetime.fromtimestamp(event.timestamp, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
        dagster_event = event.dagster_event
        if dagster_event is None:
            return event_id, event.run_id, text, None, moment, event.step_key, None, None
        kind, key = dagster_event.event_type, dagster_event.asset_key
        asset = key.to_string() if key else None
        if key and kind is _MATERIALIZED:
            record = f'{{"__class__": "EventLogRecord", "event_log_entry": {text}, "storage_id": {event_id}}}'
            self._database.execute(_ASSET, (asset, record, event.run_id, moment))
            for name, value in self._tags_for_asset_event(event).items():
                self._database.execute(_TAG, (event_id, asset, name, value, moment))
            self._written[key] = (hash(record), dg.EventLogRecord(event_id, event))
        elif kind is _PLANNED:
            self._database.execute(_ASSET, (asset, None, event.run_id, moment))
        elif kind is _CHECK_PLANNED:
            planned = dagster_event.asset_check_planned_data
            check = (planned.asset_key.to_string(), planned.check_name, event.run_id)
            for partition in planned.partitions_subset.get_partition_keys() if planned.partitions_subset else [None]:
                self._database.execute(_NEW_CHECK, ("PLANNED", text, moment, event_id, None, *check, partition))
        elif kind is _CHECKED:
            result = dagster_event.asset_check_evaluation_data
            target = result.target_materialization_data
            outcome = ("SUCCEEDED" if result.passed else "FAILED", text, moment, event_id, target and target.storage_id)
            row = (*outcome, result.asset_key.to_string(), result.check_name, event.run_id, result.partition)
            if not self._database.execute(_PLANNED_CHECK, row).rowcount:
                self._database.execute(_NEW_CHECK, row)
        return event_id, event.run_id, text, kind.value, moment, dagster_event.step_key, asset, dagster_event.partition

    def get_asset_records(self, asset_keys: Sequence[dg.AssetKey] | None = None) -> Sequence[AssetRecord]:
        """Each step asks for its parents, which mostly this very process has just written."""
        if asset_keys is None:
            return super().get_asset_records()
        with self._lock:
            if not self._pending_assets.isdisjoint(asset_keys):
                self.flush()
            records = {key: self._own_record(key) for key in asset_keys}
        others = [key for key, record in records.items() if record is None]
        return [*filter(None, records.values()), *(super().get_asset_records(others) if others else ())]

    def _own_record(self, key: dg.AssetKey) -> AssetRecord | None:
        if key not in self._written:
            return None
        digest, latest = self._written[key]
        row = self._database.execute(_RECORD, (key.to_string(),)).fetchone()
        if row is None or hash(row[1]) != digest:
            return None
        entry = AssetEntry(asset_key=key, last_materialization_record=latest, last_run_id=row[2])
        return AssetRecord(storage_id=row[0], asset_entry=entry)

    def get_latest_asset_check_execution_by_key(
        self, check_keys: Sequence[dg.AssetCheckKey], partition_filter: Any = None
    ) -> dict[dg.AssetCheckKey, AssetCheckExecutionRecord]:
        records = super().get_latest_asset_check_execution_by_key(check_keys, partition_filter)
        return {
            key: _SkippedCheck(*record) if record.run_id == NO_RUN and record.status.value == "PLANNED" else record
            for key, record in records.items()
        }

    @cached_property
    def _database(self) -> sqlite3.Connection:
        return self._open(isolation_level=None)

    @cached_property
    def _engine(self) -> sqlalchemy.Engine:
        return sqlalchemy.create_engine(self._conn_string, creator=self._open, max_overflow=-1)

    def _open(self, **options: Any) -> sqlite3.Connection:
        file = self.get_db_path()  # type: ignore[no-untyped-call]
        database: sqlite3.Connection = sqlite3.connect(file, timeout=_BUSY_SECONDS, check_same_thread=False, **options)
        # With a write-ahead log, this spares a wait for the disk at each commit and cannot damage the file.
        database.execute("pragma synchronous = normal")
        return database

    @contextmanager
    def _connect(self) -> Iterator[sqlalchemy.Connection]:
        self.flush()
        with self._engine.begin() as connection:
            yield connection

    def has_table(self, table_name: str) -> bool:
        if table_name not in self._tables:
            self._tables = set(sqlalchemy.inspect(self._engine).get_table_names())
        return table_name in self._tables

    def has_asset_key_col(self, column_name: str) -> bool:
        return column_name in self._asset_columns

    @cached_property
    def _asset_columns(self) -> set[str]:
        with self._lock:
            return {row[1] for row in self._database.execute("pragma table_info(asset_keys)")}

    def watch(self, run_id: str, cursor: str | None, callback: Any) -> None:
        """Polls, because a kept connection writes to the write-ahead log, which Dagster's file watcher ignores."""
        self._watchers[run_id][callback] = cursor
        self._flush_thread  # noqa: B018 - the first use starts it

    @cached_property
    def _flush_thread(self) -> threading.Thread:
        thread = threading.Thread(target=self._flush_regularly, name="event-log", daemon=True)
        thread.start()
        atexit.register(self.flush)
        return thread

    def _flush_regularly(self) -> None:
        while not self._disposed.wait(_FLUSH_SECONDS):
            try:
                self.flush()
                self.on_modified()  # type: ignore[no-untyped-call]
            except sqlite3.Error, sqlalchemy.exc.DBAPIError, KeyError, RuntimeError:
                # A full disk, or a watcher that left meanwhile. Nothing is lost, and the run's own flush reports it.
                continue

    def dispose(self) -> None:
        self._disposed.set()
        atexit.unregister(self.flush)
        self.flush()
        self._engine.dispose()
        with self._lock:
            self._database.close()
            del self._database
