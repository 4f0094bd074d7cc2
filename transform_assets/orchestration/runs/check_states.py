"""What a run makes of its checks: a result for the right partitions, or skipped."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import dagster as dg

from transform_assets.graph.results import NodeResult, Status
from transform_assets.orchestration.internals import materializations, state_tables
from transform_assets.orchestration.runs import events
from transform_assets.orchestration.runs.state import RunState

_IN_FULL = 5  # partitions of a run whose results are events, with the query and the rows
_PASSES_UNASKED = 100  # partitions for which a run that names none records a pass


class CheckResults:
    """The results of one step's tests. A test reads the whole table, so its one result holds for many partitions."""

    def __init__(
        self,
        context: dg.OpExecutionContext,
        specs: Sequence[dg.AssetCheckSpec],
        asked: dg.PartitionKeyRange | None,
        built: Sequence[str],
    ):
        self._context = context
        self._asset, partitions = specs[0].asset_key, specs[0].partitions_def
        self._asked = partitions.get_partition_keys_in_range(asked) if partitions and asked else []
        self._built = built
        latest = materializations.latest(context.instance, self._asset)
        self._latest_key = latest.partition_key if latest and partitions else None
        self._targets = dict.fromkeys([None, self._latest_key], materializations.as_target(latest) if latest else None)
        checks = [spec.key for spec in specs]
        self._failed = state_tables.failed_partitions(context.instance, checks) if partitions else []

    def events(
        self, result: NodeResult, spec: dg.AssetCheckSpec, rows: dict[str, Any]
    ) -> Iterator[dg.AssetCheckEvaluation]:
        instance, keys = self._context.instance, self._partitions(result, spec)
        if unknown := {key for key in keys if key not in self._targets}:
            self._targets |= materializations.targets(instance, self._asset, unknown)
        if len(keys) > _IN_FULL and state_tables.exist_in(instance):
            earlier, keys = keys[:-_IN_FULL], keys[-_IN_FULL:]
            brief = [events.brief_evaluation(result, spec, self._targets[key], key, keys[-1]) for key in earlier]
            state_tables.store_check_results(self._context, brief)
        # A run that names no partition has planned a result without one.
        for key in keys if self._asked else [*keys, None]:
            yield events.evaluation(result, spec, self._targets[key], key, rows)

    def _partitions(self, result: NodeResult, spec: dg.AssetCheckSpec) -> list[str]:
        """Dagster shows a check as failed while any partition's result is a failure, and otherwise as passed."""
        own = [str(key) for key in dict.fromkeys([*self._built, *self._asked])]
        if result.status is not Status.PASS:
            return own or ([self._latest_key] if self._latest_key else [])
        own = own if self._asked else own[-_PASSES_UNASKED:]
        mended = {key for name, key in self._failed if name == spec.name}
        return [*sorted(mended.difference(own)), *own]


def skip_unrun_checks(run: RunState, instance: dg.DagsterInstance, run_id: str, nodes: Iterable[str]) -> None:
    """For a run that is going to fail, where Dagster would show a check that never ran as failed."""
    unrun = (key for key in nodes if key not in run.results or run.results[key].status is Status.SKIPPED)
    checks = filter(None, map(run.layout.checks.get, unrun))
    state_tables.skip_checks(instance, run_id, [dg.AssetCheckKey(dg.AssetKey(c.asset), c.name) for c in checks])
