"""Microbatch and partitioned models: each batch replaces its slice of the table in a transaction of its own."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from transform_assets.build.ledger.recording import intent_of
from transform_assets.build.ledger.slices import State
from transform_assets.build.materializations.batches import refresh
from transform_assets.build.materializations.batches.checks import SlicedModel
from transform_assets.build.materializations.batches.keys import refuse_erasing_unknown_keys, with_known_keys
from transform_assets.build.materializations.batches.plan import plan_batches
from transform_assets.build.materializations.batches.record import SliceRecord, start_of
from transform_assets.build.materializations.batches.strays import Strays
from transform_assets.build.materializations.incremental_steps import (
    incremental_build,
    is_table,
    merges,
    strategy_arguments,
    strategy_macro,
)
from transform_assets.build.materializations.replace import temporary_table
from transform_assets.core.errors import DatabaseError, DataError, TaError
from transform_assets.graph.partitions import Partitioning, windows
from transform_assets.graph.results import Batch, NodeResult, Slice, Status
from transform_assets.sql.incremental.keys import key_parts
from transform_assets.sql.incremental.merging import clear_unmatched_sql, count_replaced_sql, key_is_in
from transform_assets.sql.results import Response, StatementResult
from transform_assets.sql.schema.column_types import give_contract_types
from transform_assets.sql.schema.indexes import create_indexes
from transform_assets.templating.compiling import compile_code
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.state import WarehouseBusy

_SHOWN_BATCHES = 10
_MANY_BATCHES = 256  # more in one transaction would use up the warehouse's locks
_SPARED_WINDOWS = 200  # more would make the statement too long
_HOW_TO_REDO = "{} builds them, and so does the next plain run."
_HOW_TO_REDO_WITHOUT_LEDGER = (
    "{}, or a backfill of those partitions, builds them; a plain run may not go back that far."
)


class Batches:
    makes_its_own_table = False

    def __init__(self, context: Context, partitioning: Partitioning, *, refresh: bool):
        self.context = context
        self.model = SlicedModel(context, with_known_keys(context, partitioning))
        self.record = SliceRecord(self.model)
        intent = intent_of(context)
        if intent.fills or (context.slice and not context.connection.find(context.this)):
            refresh = False  # another run of the same backfill may make the table first
        self.plan = plan = plan_batches(self.model, self.record, refresh=refresh)
        self.strays = Strays(self.model, plan.late_before)
        self.kept: dict[Slice, bool] = {}  # tentative batches whose stored rows stay; true if they lack some
        self.followers: set[Slice] = set()  # tentative too, and added on the way
        self.draft: Relation | None = None  # of a full refresh
        self.outcome = context.outcome or NodeResult(node=context.node)
        self.parts = plan.batches[-1:] if context.settings.empty or intent.is_dry else list(plan.batches)
        self._held_parts = [part for part in self.parts if part in (plan.held or ())]
        self.any_stored = False
        self.checked = False  # whether `_check_once` has looked at the stored table
        self.listeners: dict[str, bool] = {}  # triggers and keys that a delete sets off; true if it changes rows
        self.merged_for_listeners = False
        self.moved = 0  # stored rows of other slices whose key turned up in a batch

    def write_all(self) -> None:
        context, failures = self.context, []
        refresh.drop_leftovers(context)
        replaces = self.plan.refresh and not intent_of(context).is_dry
        if replaces and self.model.partitioning.dynamic and is_table(context.connection.find(context.this)):
            refuse_erasing_unknown_keys(context, self.model.partitioning)
        in_steps = replaces and (len(self.parts) > 1 or context.slice)
        if in_steps and self.parts and context.connection.find(context.this):
            failures = self._refresh()
        else:
            # An everyday run has a batch for each key, so only its windows tell it from a long backfill.
            counted = self.parts if len(self.parts) > _MANY_BATCHES else set(map(start_of, self.parts))
            context.lease.review.begin_batches(len(counted))
            failures = self._write_each(self._write)
        if not any(isinstance(failure, WarehouseBusy) for failure in failures):
            with suppress(DatabaseError):  # the next run then only has more to read, or to build
                self._fold()
        self._report(failures)

    def _write_each(self, write: Callable[[Context, Slice], int | None]) -> list[TaError]:
        context, batches = self.context, self.outcome.batches
        failures: list[TaError] = []
        for part in self.parts:
            if failures and self._must_stop(failures[-1]):
                batches.append(Batch(part, "Not tried, because an earlier batch failed."))
                continue
            batch = self.model.context_for(part)
            try:
                rows = write(batch, part)
                sql = batch.sql and context.project.mask_sql(context.node, batch.sql)
                batches.append(Batch(part, rows=rows, compiled_code=sql))
                self.any_stored = True
                self._follow_up(batches[-1])
            except Exception as error:
                failures.append(batch.explain(error))
                context.connection.rollback()
                batches.append(Batch(part, context.project.secrets.mask(str(failures[-1]))))
                if context.lease.review.batch_failed():
                    batches[:], self.any_stored = [Batch(each.slice, batches[-1].error) for each in batches], False
            if batch.config.get("sql_header") or context.config.get("sql_header"):
                context.lease.release()  # or what this batch's header created would be in the way of the next one's
            if batch.sql is not None and len(failures) <= bool(batches[-1].error):
                context.use_sql(batch.sql)  # that of the first failure, or else of the last batch
        return failures

    def _must_stop(self, failure: TaError) -> bool:
        """Batches that read the ones before them would be wrong without the one that failed."""
        stopping = self.context.warehouse.cancelled.is_set() or self.context.settings.fail_fast
        return stopping or bool(self.draft) or self.model.reads_itself or isinstance(failure, WarehouseBusy)

    def _follow_up(self, done: Batch) -> None:
        """A model that reads its past built the later windows on the gap that is now filled, so they are redone."""
        start, end, grain = done.slice.end, self.plan.late_before, self.model.partitioning.grain
        is_gap = self.model.reads_itself and done.rows and done.slice not in self.followers
        if is_gap and start and end and grain and start < end:
            keys = list(dict.fromkeys(key for part in self.parts for key in part.keys))
            later = list(windows(start, end, grain, keys))
            self.followers.update(later)
            at = self.parts.index(done.slice) + 1
            self.parts[at:] = sorted(dict.fromkeys([*later, *self.parts[at:]]), key=start_of)

    def _write(self, batch: Context, part: Slice) -> int | None:
        first, last = not self.any_stored, part == self.parts[-1]
        anew = self.plan.refresh and first
        with incremental_build(batch, refresh=anew, first=first, last=last) as (build, sql, keeps_rows):
            if not keeps_rows:
                build.replace_table(sql)
                rows: int | None = self.strays.settle(batch, build.target, part)
            else:
                self._check_once(batch, part)
                with temporary_table(batch, sql) as staged:
                    rows = self._store(batch, part, staged, lambda: strategy_arguments(batch, staged, build.target))
            state = self._state_of(part)
            if self.record.goes_with_the_rows:
                self.record.add(state, anew=not keeps_rows)
        if not self.record.goes_with_the_rows:
            self.record.add_afterwards(state, anew=not keeps_rows)
        # Runs that share a new table must not unmark each other's partitions.
        self.outcome.replaced |= build.replaced and (anew or build.existing is not None)
        return rows

    def _state_of(self, part: Slice) -> dict[Slice, State]:
        """What to record of the batch that was just written."""
        if self.context.settings.is_partial:
            return {part: State.OPEN}
        if self.kept.get(part):
            return {}
        has_rows = self.strays.had_own_rows or part in self.kept
        if (part.end and part.end > self.plan.open_after) or self.record.awaits_a_parent(part, has_rows=has_rows):
            return {part: State.OPEN}
        return {part: State.STORED if has_rows else State.EMPTY}

    def _fold(self) -> None:
        failed = {batch.slice for batch in self.outcome.batches if batch.error}
        tried = {batch.slice for batch in self.outcome.batches}
        # The rows of these are the model's own, or else the run was asked to replace them.
        replaceable = tried - self.kept.keys() - {part for part in failed if self._is_tentative(part)}
        self.record.finish(failed, replaceable, self.plan.held)

    def _refresh(self) -> list[TaError]:
        """All or nothing."""
        context, states = self.context, {}

        def write(batch: Context, part: Slice) -> int | None:
            rows = self._write_draft(batch, part)
            states.update(self._state_of(part))
            return rows

        def hooks_context(part: Slice) -> Context:
            hooks = self.model.context_for(part)
            hooks.incremental = False
            return hooks

        with refresh.new_draft(context) as self.draft:
            if context.slice and is_table(context.connection.find(context.this)):
                refresh.refuse_erasing_other_partitions(self.model, context.slice)
            put_off = refresh.run_pre_hooks(hooks_context(self.parts[0]))
            try:
                failures = self._write_each(write)
            finally:
                context.draft, self.any_stored = None, False
                batches, self.outcome.batches = self.outcome.batches, []  # none is stored yet
            if failures:
                label = self.model.label(next(batch.slice for batch in batches if batch.error))
                failed = f"The full refresh failed at the batch {label}, so the table stays as it was"
                failures[0].message = f"{failed}: {failures[0].message}"
                raise failures[0]

            def record() -> None:
                if self.record.goes_with_the_rows:
                    self.record.add(states, anew=True)

            last = hooks_context(self.parts[-1])
            last.use_header(None)
            refresh.put_in_place(last, self.draft, put_off, record, as_is=self.makes_its_own_table)
        if not self.record.goes_with_the_rows:
            self.record.add_afterwards(states, anew=True)
        self.outcome.batches, self.outcome.replaced, self.any_stored = batches, True, True
        return []

    def _write_draft(self, batch: Context, part: Slice) -> int | None:
        draft, batch.incremental = self.draft, self.any_stored
        assert draft
        sql = compile_code(batch)
        with batch.connection.transaction():
            self._check_once(batch, part)
            with temporary_table(batch, sql) as staged:
                if batch.incremental:
                    return self._store(batch, part, staged, lambda: strategy_arguments(batch, staged, draft))
                if batch.config.contract_enforced:
                    give_contract_types(batch, staged)
                rows = self.strays.settle(batch, staged, part)
                # An unlogged table is quicker to write, and is not replicated.
                kind = "unlogged table" if batch.warehouse.supports_unlogged_tables else "table"
                batch.execute(f"create {kind} {draft} as select * from {staged}")
                create_indexes(batch, draft)
        self.context.draft = draft
        return rows

    def _check_once(self, batch: Context, part: Slice) -> None:
        if batch.incremental and not self.checked:
            self.model.refuse_ignored_slice(batch, part)
            self.listeners = batch.connection.delete_listeners(self.draft or batch.this)
            self.checked = True
        batch.must_merge = bool(self.listeners)

    def _store(
        self, batch: Context, part: Slice, staged: Relation, prepare: Callable[[], dict[str, Any] | None]
    ) -> int | None:
        """Put the staged rows in their slice's place. None where the stored ones stay."""
        model = self.model
        rows = self.strays.settle(batch, staged, part)
        if self._is_tentative(part) and not self.draft:
            rows -= self._leave_out_superseded(batch, part, staged) if rows else 0
            digest = self.record.slices.digests.get(part)
            is_mixed = part not in self.followers and self.record.may_hold_rows_of_others(part)
            if not (self.strays.merged or model.may_replace(batch, part, staged, digest, is_mixed=is_mixed)):
                return self._keep(batch, part, staged, prepare)
        if arguments := prepare():
            model.refuse_rows_hidden_by_this(batch, part, staged)
            self._replace_slice(batch, part, arguments)
        return rows

    def _is_tentative(self, part: Slice) -> bool:
        return part in self.plan.tentative or part in self.followers

    def _leave_out_superseded(self, batch: Context, part: Slice, staged: Relation) -> int:
        """Built in order, a later window would have replaced these rows by key. Filling a gap must not undo that."""
        model, keys, until = self.model, _replacing_keys(batch), self.plan.late_before
        if not (keys and part.end) or (until and part.end >= until):
            return 0
        later = [f"select * from {batch.this} where {model.within(Slice(part.end, until))}"]
        # A window that is still to come puts its own rows back, or else shows that they have moved here.
        to_come = (each for each in self._held_parts if each.start and each.start >= part.end)
        later += (f"not ({model.within(each)})" for each in islice(to_come, _SPARED_WINDOWS))
        superseded = key_is_in(batch, keys, f"({' and '.join(later)})", staged)
        if deleted := batch.execute(f"delete from {staged} where {superseded}").rows_affected or 0:
            self.strays.had_own_rows = model.has_rows(staged, model.within(part))
        return deleted

    def _keep(
        self, batch: Context, part: Slice, staged: Relation, prepare: Callable[[], dict[str, Any] | None]
    ) -> int | None:
        """The stored rows stay. A unique_key tells which of the staged ones are new, and can be added."""
        lacks_rows = not self.model.has_same_keys(batch.this, staged, part)
        keys = _replacing_keys(batch)
        if lacks_rows and keys and self.record.is_kept and (arguments := prepare()):
            batch.execute(f"delete from {staged} where {key_is_in(batch, keys, batch.this, staged)}")
            batch.execute(strategy_macro(batch)(arguments | {"keeps_window": True}))
            lacks_rows = False
        self.kept[part] = lacks_rows
        return None

    def _replace_slice(self, batch: Context, part: Slice, arguments: dict[str, Any]) -> None:
        target, keys = arguments["target_relation"], key_parts(arguments["unique_key"])
        inside = self.model.within(part)
        replaces_by_key = keys and _replacing_keys(batch)
        if self.listeners and replaces_by_key:
            batch.execute(strategy_macro(batch)(arguments | {"keeps_window": True}))
            self.merged_for_listeners = True
            return
        self._refuse_cascade(part, target)
        if not self.strays.merged:
            self.strays.merged = self.model.holds_rows_of_other_batches(batch, part, arguments["temp_relation"])
        moved = 0
        if self.strays.merged:
            arguments["keeps_window"] = True
        elif replaces_by_key:
            sql = count_replaced_sql(batch, f"({inside}) is not true", arguments, merges=merges(batch))
            moved = batch.execute(sql, fetch=True).rows[0][0]
        if not batch.config.is_microbatch:  # whose strategy macro clears the window itself
            if keys and merges(batch):
                batch.execute(clear_unmatched_sql(batch, inside, arguments))
            else:
                batch.execute(f"delete from {target} where {inside}")
        batch.execute(strategy_macro(batch)(arguments))
        self.moved += moved

    def _refuse_cascade(self, part: Slice, target: Relation) -> None:
        cascading = [listener for listener, changes_rows in self.listeners.items() if changes_rows]
        if cascading and self.model.has_rows(target, self.model.within(part)):
            raise DataError(
                f"Replacing the partition {self.model.label(part)} would change other rows, through {cascading[0]}. "
                "Nothing was deleted.",
                hint="Give the model a unique_key and have it merge, or drop that constraint.",
            )

    def _warnings(self) -> Iterator[str]:
        name, model = self.context.node.name, self.model
        if self.kept:
            yield (
                f"{name} keeps the batch {self._labels(self.kept)} with the rows that it held, because the model "
                "no longer gives them all. To replace them all the same, run or backfill that partition."
            )
        if self.strays.left_out:
            yield f"{name} gave rows outside the batch being built. A batch stores only its own rows."
        if self.strays.merged:
            yield (
                f"The batches of {name} give rows in each other's windows of {model.column}, so these "
                "were merged by unique_key. Rows that left the source stay stored."
            )
        if self.merged_for_listeners:
            yield (
                f"{name} was written by unique_key, since deleting its rows would set off "
                f"{next(iter(self.listeners))}. Rows that left the source stay stored."
            )
        if self.moved:
            yield (
                f"{name} replaced {self.moved} stored rows of other batches, since rows with their "
                "unique_key arrived in these."
            )

    def _labels(self, parts: Iterable[Slice]) -> str:
        labels = [self.model.label(part) for part in parts]
        return ", ".join(labels[:_SHOWN_BATCHES]) + (", ..." if len(labels) > _SHOWN_BATCHES else "")

    def _report(self, failures: list[TaError]) -> None:
        batches = self.outcome.batches
        for warning in self._warnings():
            self.context.log("warning", warning)
        if failed := [batch.slice for batch in batches if batch.error]:
            self.outcome.status = Status.PARTIAL_SUCCESS if self.any_stored else Status.ERROR
            shown, error = self._labels(failed), failures[0]
            error.message = f"{len(failed)} of {len(batches)} batches failed ({shown}). The first: {error.message}"
            if self.any_stored:
                redo = _HOW_TO_REDO if self.record.is_kept else _HOW_TO_REDO_WITHOUT_LEDGER
                redo = redo.format(self.context.warehouse.listener.way_to_retry)
                error.hint = f"{error.hint}\n{redo}" if error.hint else redo
            raise error
        response = Response(f"SUCCESS {len(batches)}/{len(batches)}", rows_affected=sum(b.rows or 0 for b in batches))
        self.context.results["main"] = StatementResult(response)


def _replacing_keys(batch: Context) -> list[str]:
    return [] if batch.config.get("incremental_strategy") == "append" else key_parts(batch.config.get("unique_key"))
