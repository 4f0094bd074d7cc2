"""Microbatch and partitioned models: each batch replaces its slice of the table in a transaction of its own."""

from collections.abc import Callable, Iterator
from typing import Any

from transform_assets.build.materializations.batches.checks import SlicedModel
from transform_assets.build.materializations.batches.plan import plan_batches
from transform_assets.build.materializations.batches.strays import Strays
from transform_assets.build.materializations.incremental_steps import (
    incremental_build,
    merges,
    strategy_arguments,
    strategy_macro,
)
from transform_assets.build.materializations.replace import temporary_table
from transform_assets.core.errors import DataError, TaError
from transform_assets.graph.partitions import Partitioning
from transform_assets.graph.results import Batch, NodeResult, Slice, Status
from transform_assets.sql.incremental.keys import key_parts
from transform_assets.sql.incremental.merging import clear_unmatched_sql, count_replaced_sql
from transform_assets.sql.results import Response, StatementResult
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.state import WarehouseBusy

_SHOWN_BATCHES = 10
_HOW_TO_REDO = "`ta retry`, or a backfill of those partitions, builds them; a plain run may not go back that far."


class Batches:
    def __init__(self, context: Context, partitioning: Partitioning, *, refresh: bool):
        self.context = context
        self.model = SlicedModel(context, partitioning)
        self.plan = plan = plan_batches(context, partitioning, self.model.column, refresh=refresh)
        self.strays = Strays(self.model, plan.late_before)
        self.kept: list[Slice] = []  # tentative batches that stay as they were stored
        self.outcome = context.outcome or NodeResult(node=context.node)
        self.parts = plan.batches[-1:] if self.context.settings.empty else plan.batches
        self.any_stored = False
        self.checked = False  # whether `_check_once` has looked at the stored table
        self.listeners: dict[str, bool] = {}  # triggers and keys that a delete sets off; true if it changes rows
        self.merged_for_listeners = False
        self.moved = 0  # stored rows of other slices whose key turned up in a batch

    def write_all(self) -> None:
        context, batches = self.context, self.outcome.batches
        failures: list[TaError] = []
        for part in self.parts:
            if failures and self._must_stop(failures[-1]):
                batches.append(Batch(part, "Not tried, because an earlier batch failed."))
                continue
            batch = self.model.context_for(part)
            try:
                batches.append(Batch(part, rows=self._write(batch, part)))
                self.any_stored = True
            except Exception as error:
                failures.append(batch.explain(error))
                context.connection.rollback()
                batches.append(Batch(part, context.project.secrets.mask(str(failures[-1]))))
            if batch.config.get("sql_header") or context.config.get("sql_header"):
                context.lease.release()  # or what this batch's header created would be in the way of the next one's
            if batch.sql is not None and len(failures) <= bool(batches[-1].error):
                context.use_sql(batch.sql)  # that of the first failure, or else of the last batch
        self._report(failures)

    def _must_stop(self, failure: TaError) -> bool:
        """Batches that read the ones before them would be wrong without the one that failed."""
        stopping = self.context.warehouse.cancelled.is_set() or self.context.settings.fail_fast
        return stopping or self.model.reads_itself or isinstance(failure, WarehouseBusy)

    def _write(self, batch: Context, part: Slice) -> int | None:
        first, last = not self.any_stored, part is self.parts[-1]
        refresh = self.plan.refresh and first
        with incremental_build(batch, refresh=refresh, first=first, last=last) as (build, sql, keeps_rows):
            if not keeps_rows:
                build.replace_table(sql)
                rows: int | None = self.strays.settle(batch, build.target, part)
            else:
                self._check_once(batch, part)
                with temporary_table(batch, sql) as staged:
                    rows = self._store(batch, part, staged, lambda: strategy_arguments(batch, staged, build.target))
        # Runs that share a new table must not unmark each other's partitions.
        self.outcome.replaced |= build.replaced and (refresh or build.existing is not None)
        return rows

    def _check_once(self, batch: Context, part: Slice) -> None:
        if batch.incremental and not self.checked:
            self.model.refuse_ignored_slice(batch, part)
            self.listeners = batch.connection.delete_listeners(batch.this)
            self.checked = True
        batch.must_merge = bool(self.listeners)

    def _store(
        self, batch: Context, part: Slice, staged: Relation, prepare: Callable[[], dict[str, Any] | None]
    ) -> int | None:
        """Put the staged rows in their slice's place. None where the stored ones stay."""
        model = self.model
        rows = self.strays.settle(batch, staged, part)
        only_merges = self.strays.merged and not batch.settings.sample
        if part in self.plan.tentative and not (only_merges or model.may_replace(batch, part, staged)):
            self.kept.append(part)
            return None
        if arguments := prepare():
            model.refuse_rows_hidden_by_this(batch, part, staged)
            self._replace_slice(batch, part, arguments)
        return rows

    def _replace_slice(self, batch: Context, part: Slice, arguments: dict[str, Any]) -> None:
        target, keys = arguments["target_relation"], key_parts(arguments["unique_key"])
        inside = batch.within(self.model.column, part)
        replaces_by_key = keys and batch.config.get("incremental_strategy") != "append"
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
        if self.kept and not self.context.settings.sample:
            yield (
                f"{name} keeps the batch {model.label(self.kept[0])} as it was stored, because the model "
                "no longer gives all of its rows. To replace it all the same, run or backfill that partition."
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

    def _report(self, failures: list[TaError]) -> None:
        batches = self.outcome.batches
        for warning in self._warnings():
            self.context.log("warning", warning)
        if failed := [self.model.label(batch.slice) for batch in batches if batch.error]:
            self.outcome.status = Status.PARTIAL_SUCCESS if self.any_stored else Status.ERROR
            shown = ", ".join(failed[:_SHOWN_BATCHES]) + (", ..." if len(failed) > _SHOWN_BATCHES else "")
            error = failures[0]
            error.message = f"{len(failed)} of {len(batches)} batches failed ({shown}). The first: {error.message}"
            if self.any_stored:
                error.hint = f"{error.hint}\n{_HOW_TO_REDO}" if error.hint else _HOW_TO_REDO
            raise error
        response = Response(f"SUCCESS {len(batches)}/{len(batches)}", rows_affected=sum(b.rows or 0 for b in batches))
        self.context.results["main"] = StatementResult(response)
