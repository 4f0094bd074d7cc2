"""A project's own `incremental`, `snapshot` or `seed` materialization, run with the built-in one's checks.

Such an override is mostly a changed copy of dbt's, so the checks sit on the macros that it hands its rows to.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from transform_assets.build.ledger.recording import intent_of
from transform_assets.build.materializations.batches.writing import Batches
from transform_assets.build.materializations.incremental import write_increment
from transform_assets.build.materializations.incremental_steps import is_table, with_checked_key
from transform_assets.build.materializations.seed import may_be_refilled
from transform_assets.build.materializations.snapshot import (
    ONE_ROW_A_KEY,
    refuse_changed_open_end,
    snapshot,
)
from transform_assets.build.materializations.stored_contract import constraints_held
from transform_assets.build.materializations.unique_keys import refuse_duplicates
from transform_assets.core.errors import DataError, TemplateError
from transform_assets.core.lists import listed
from transform_assets.graph.nodes import Macro
from transform_assets.graph.partitions import partitioning_of
from transform_assets.graph.results import Slice
from transform_assets.macros.adapter import adapter_of
from transform_assets.macros.materializations import MATERIALIZATIONS
from transform_assets.sql.incremental.snapshot_changes import (
    History,
    apply_changes_sql,
    build_snapshot_staging_table,
    snapshot_merge_sql,
    snapshot_staging_table,
)
from transform_assets.sql.run_modes import should_full_refresh
from transform_assets.sql.schema.replacing import swap
from transform_assets.sql.seeds import create_csv_table, reset_csv_table
from transform_assets.templating.compiling import compile_code
from transform_assets.templating.context import Context
from transform_assets.templating.macro_lookup import AnyMacro
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import Relation

_USE_STRATEGY = (
    "Have it write with the macro that adapter.get_incremental_strategy_macro() gives, and decide on a rebuild by "
    "should_full_refresh(). Or return dbt.materialization_incremental_default() from it for such models."
)


def guarded_incremental(context: Context) -> Any:
    if intent_of(context).is_dry:  # only the built-in one knows how to write no row
        return write_increment(context)
    partitioning, reached = partitioning_of(context.node), _reached(context)
    if partitioning and MATERIALIZATIONS["incremental"] not in reached:
        if not any(isinstance(each, Macro) and "get_incremental_strategy_macro" in each.sql for each in reached):
            raise TemplateError(f"{reached[0].unique_id} cannot write batches.", hint=_USE_STRATEGY)
        return _OwnBatches(context, partitioning, refresh=bool(should_full_refresh(context))).write_all()

    def strategy(arg_dict: dict[str, Any]) -> Any:
        if MATERIALIZATIONS["incremental"] not in reached:
            _add_constraints(context, arg_dict["target_relation"])
        return context.macro(_strategy_name(context))(with_checked_key(context, arg_dict))

    compile_code(context)
    return _run(context, _strategy_name(context), strategy)


class _OwnBatches(Batches):
    """Each batch is one call of the project's materialization."""

    makes_its_own_table = True

    def _write(self, batch: Context, part: Slice) -> int | None:
        first, old = not self.any_stored, batch.connection.find(batch.this)
        refresh = self.plan.refresh and first
        self._compile(batch, part, incremental=is_table(old) and not refresh)
        if not first:
            batch.names["pre_hooks"] = []
        if part != self.parts[-1]:
            batch.names["post_hooks"] = []
        rows = self._call(batch, part)
        self.outcome.replaced |= not batch.incremental and (refresh or old is not None)
        self.record.add_afterwards(self._state_of(part), anew=not batch.incremental)
        return rows

    def _write_draft(self, batch: Context, part: Slice) -> int | None:
        assert self.draft
        self._compile(batch, part, incremental=self.any_stored)
        batch.this = batch.draft = self.context.draft = self.draft
        batch.names.update(this=self.draft, pre_hooks=[], post_hooks=[])
        batch.names["model"] = batch.model | {"alias": self.draft.identifier}
        if self.any_stored and not batch.connection.find(self.draft):  # the materialization would start it again
            raise DataError(f"The draft {self.draft} was dropped.", hint="Run the full refresh again.")
        return self._call(batch, part)

    def _compile(self, batch: Context, part: Slice, *, incremental: bool) -> None:
        batch.incremental = incremental
        batch.names[should_full_refresh.name] = lambda: self.plan.refresh and not incremental
        compile_code(batch)
        self._check_once(batch, part)

    def _call(self, batch: Context, part: Slice) -> int | None:
        stored: list[int | None] = []

        def strategy(arg_dict: dict[str, Any]) -> str:
            if not self.any_stored:
                _add_constraints(batch, arg_dict["target_relation"])
            staged = arg_dict["temp_relation"]
            stored.append(self._store(batch, part, staged, lambda: with_checked_key(batch, arg_dict)))
            return ""

        _run(batch, _strategy_name(batch), strategy)
        if not batch.incremental:
            stored.append(self.strays.settle(batch, batch.this, part))
        elif not stored:
            raise TemplateError("The materialization did not write the batch with its strategy.", hint=_USE_STRATEGY)
        batch.commit()
        return stored[-1]


def guarded_snapshot(context: Context) -> Any:
    if intent_of(context).is_dry:
        return snapshot(context)

    staged: list[tuple[Any, Sequence[Column]]] = []  # the key and the source's columns

    def stage(strategy: Any, sql: str, target_relation: Relation) -> Any:
        refuse_duplicates(context, f"(\n{sql}\n) as sbq", listed(strategy["unique_key"]), ONE_ROW_A_KEY)
        refuse_changed_open_end(context, History(context, target_relation))
        staged.append((strategy["unique_key"], context.connection.describe(sql)))
        return build_snapshot_staging_table(context, strategy, sql, target_relation)

    def merge(target: Relation, source: Any, insert_cols: Sequence[str]) -> Any:
        """Versions may share a `dbt_scd_id`, which is all that the macro has to find them by."""
        if not staged:
            return snapshot_merge_sql.default(context, target, source, insert_cols)
        return apply_changes_sql(context, History(context, target), source, insert_cols, *staged[-1])

    if not context.overridden(snapshot_merge_sql, snapshot_staging_table):
        context.names[snapshot_merge_sql.name] = merge

    # A project's own staging macro may take other arguments, and suit a table of another layout.
    return _run(context, build_snapshot_staging_table.name, stage, context.overridden(build_snapshot_staging_table))


def guarded_seed(context: Context) -> Any:
    def reset(model: Any, full_refresh: bool, old_relation: Relation, agate_table: Any) -> Any:
        if not full_refresh and may_be_refilled(context, old_relation, agate_table):
            return reset_csv_table(context, model, full_refresh, old_relation, agate_table)
        adapter_of(context).ensure_transaction()
        target = context.this.incorporate(type=Relation.Table)
        swap(context, target, lambda: create_csv_table(context, model, agate_table), undo)
        return ""

    with ExitStack() as undo:
        return _run(context, reset_csv_table.name, reset, context.overridden(reset_csv_table))


def _add_constraints(context: Context, table: Relation) -> None:
    """Before the write, since the materialization commits when it likes."""
    if context.config.contract_enforced:
        with context.connection.atomic(), constraints_held(context, table):
            pass


def _own(context: Context) -> AnyMacro:
    return context.templates.macros.materialization(context.config.materialized)


def _reached(context: Context) -> list[AnyMacro]:
    """The materialization, and the macros that it names."""
    own = _own(context)
    sources = [own.sql] if isinstance(own, Macro) else []
    return [own, *context.templates.macros.closure(sources, context.node.package).macros]


def _strategy_name(context: Context) -> str:
    return f"get_incremental_{(context.config.get('incremental_strategy') or 'default').replace('+', '_')}_sql"


def _run(context: Context, name: str, guard: Callable[..., Any], unguarded: bool = False) -> Any:
    """Run the materialization with `guard` in the place of a macro. Inside the guard, the name is the macro's."""
    real = context.names.get(name)

    def call(*args: Any, **kwargs: Any) -> Any:
        context.names[name] = real
        try:
            return guard(*args, **kwargs)
        finally:
            context.names[name] = call

    if real and not unguarded:
        context.names[name] = call
    return context.calls.invoke(_own(context))
