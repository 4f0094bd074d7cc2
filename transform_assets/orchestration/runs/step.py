"""One Dagster step: a node's unit tests, the node, then its data tests."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from transform_assets.build.ephemerals import blame_ephemeral, fault_of, stands_alone
from transform_assets.build.ledger.recording import intent_of
from transform_assets.build.ledger.row_logic import command
from transform_assets.core.errors import TaError
from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.results import NodeResult, Status
from transform_assets.orchestration.internals import steps
from transform_assets.orchestration.runs import events, ticks
from transform_assets.orchestration.runs.check_states import CheckResults, skip_unrun_checks
from transform_assets.orchestration.runs.partition_states import BuiltPartitions
from transform_assets.orchestration.runs.project_set import RESOURCE_KEY, ProjectSet
from transform_assets.orchestration.runs.state import RunState
from transform_assets.orchestration.translation.layout import PlannedStep
from transform_assets.orchestration.translation.partitions import slice_of

RESULT = "result"  # the name of the output that stands for the asset


@dataclass(frozen=True)
class Step:
    """Holds only ids, since each run reads the nodes from the current files."""

    project_set: ProjectSet
    step_node: str
    tests: Mapping[str, str]  # unique ids by the name of the output

    def planned(self, selected: dg.AssetsDefinition) -> PlannedStep:
        tests = [self.tests[output] for output in selected.check_specs_by_output_name]
        return PlannedStep(self.step_node, [self.step_node, *tests] if selected.keys else tests)

    def compute(self, context: dg.OpExecutionContext, _inputs: Mapping[str, Any]) -> Iterator[Any]:
        run = run_of(self.project_set, context)
        try:
            with dg.partition_loading_context(dynamic_partitions_store=context.instance):
                yield from _Attempt(self, run, context).events()
        except dg.DagsterExecutionInterruptedError, KeyboardInterrupt:
            run.cancel()
            raise
        except dg.Failure as failure:
            # For a run that has none of our executors, which do this for all its steps.
            if not run.executor_applies_rules and not (failure.allow_retries and _will_retry(run, context)):
                skip_unrun_checks(run, context.instance, context.run.run_id, self.planned(context.assets_def).nodes)
            raise
        finally:
            # The thread executor arranges turns on a DuckDB file. Under another, any step may be the next to open it.
            if not run.executor_applies_rules and run.is_exclusive and len(context.job_def.nodes) > len(run.steps):
                run.disconnect()


def run_of(project_set: ProjectSet, context: dg.OpExecutionContext) -> RunState:
    try:
        run: RunState = getattr(context.resources, RESOURCE_KEY).get(project_set, context)
    except TaError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    return run


def _will_retry(run: RunState, context: dg.OpExecutionContext) -> bool:
    policy = context.op.retry_policy or context.op_def.retry_policy
    return policy is not None and context.retry_number < policy.max_retries and not run.is_cancelled


class _Attempt:
    """One execution of a step. Each retry is a new one."""

    def __init__(self, step: Step, run: RunState, context: dg.OpExecutionContext):
        self._run = run
        self._context = context
        self._node = run.graph.nodes[step.step_node]
        assets = context.assets_def
        self._spec = next(iter(assets.specs), None) if assets.keys else None
        self._checks: dict[Node, tuple[str, dg.AssetCheckSpec]] = {
            run.graph.nodes[step.tests[output]]: (output, spec)
            for output, spec in assets.check_specs_by_output_name.items()
        }
        partitioned = any(spec and spec.partitions_def for spec in (self._spec, *assets.check_specs))
        self._requested_range = steps.requested_range(context) if partitioned else None
        self._built_partitions: list[str] = []

    def events(self) -> Iterator[Any]:
        if self._spec and not self._run.executor_applies_rules:
            self._run_blocking_tests()
        if self._spec and (failed_test := ticks.failed_earlier(self._run, self._context, self._node)):
            raise self._skipped_for(failed_test)
        unit_tests = [test for test in self._checks if test.kind is Kind.UNIT_TEST]
        tested = self._test(unit_tests)
        data_tests = [test for test in self._checks if test.kind is Kind.TEST]
        built = None
        if self._spec and not any(result.status.failed for result in tested):
            built = self._build(self._spec, data_tests)
            if built.status.failed and not built.held_back and _will_retry(self._run, self._context):
                self._run.listener.message("warning", f"Retrying {self._node.name}, which failed: {built.message}")
                yield from self._report_build(self._spec, built)
                raise events.failure(built, retry=True)
            self._run.record(built)
            yield from self._report_build(self._spec, built)
        if built and built.held_back:
            # No other test is reported, so that a retry from failure has all of them judge the new rows.
            tested += self._test([result.node for result in built.tests], built.tests)
        elif not self._spec or (built and not built.status.failed) or self._node.config.continues_on_error:
            tested += self._test(data_tests, built.tests if built else ())
        yield from self._report_tests(tested)
        if built and built.status.failed:
            raise events.failure(built, retry=not (built.held_back or self._run.is_cancelled))
        if not self._run.reports_assets and (failed := [result for result in tested if result.status.failed]):
            raise events.failure(failed[0], retry=False)
        if errors := [each.message for each in tested if each.node in unit_tests and each.status is Status.ERROR]:
            # Dagster would only say that a check failed, though it may be the model's SQL that cannot run.
            raise dg.Failure(errors[0], allow_retries=False)

    def _run_blocking_tests(self) -> None:
        """Only our executor can make a node wait for a test with several parents. Under others, it runs the test."""
        for key in self._run.blocking_tests.get(self._node.unique_id, ()):
            test = self._run.graph.nodes[key]
            result = self._run.results.get(key) or self._run.session(test).run_tests([test])[0]
            if result.status.failed:
                raise self._skipped_for(test)

    def _skipped_for(self, test: Node) -> dg.Failure:
        skipped = NodeResult(node=self._node, status=Status.SKIPPED, message=f"The test {test.name} failed.")
        return events.failure(skipped, retry=False)

    def _build(self, spec: dg.AssetSpec, tests: list[Node]) -> NodeResult:
        partitions, keys = spec.partitions_def, self._requested_range
        part = ticks.with_catch_up(self._context, slice_of(partitions, keys)) if partitions and keys else None
        if not self._node.is_ephemeral and not self._context.retry_number:
            self._run.listener.started(self._node)
        session = self._run.session(self._node)
        session.dynamic_keys.in_instance = self._context.instance.get_dynamic_partitions
        if self._run.reports_assets:
            self._run.first_observations.before_reading(self._context, session, self._node)
        result = session.run(self._node, part, tests)
        blame_ephemeral(session.context, result)
        return result

    def _report_build(self, spec: dg.AssetSpec, result: NodeResult) -> Iterator[Any]:
        succeeded = not result.status.failed
        if not self._run.reports_assets or self._is_broken_ephemeral():
            steps.set_output_partitions(self._context, None)
            yield from [dg.Output(None, RESULT)] if succeeded else ()
            return
        metadata = events.build_metadata(self._run, result)
        # The file may have been edited since the load.
        code_version = self._run.layout.code_version(self._node)
        context = self._run.session(self._node).context(self._node)
        if flag := intent_of(context).partial:
            fill = command(context, "build", self._node, with_ancestors=True)
            metadata["partial"] = f"A parent held only what a run with --{flag} gave. To fill both, run: {fill}"
            code_version += "-partial"  # which the UI shows as unsynced
        if spec.partitions_def and (result.batches or result.replaced or not self._requested_range):
            partitions = BuiltPartitions(self._context, spec.key, spec.partitions_def, result)
            self._built_partitions = [*partitions.stored, *(partitions.failed if result.held_back else ())]
            yield from partitions.events(metadata, code_version)
        if succeeded:
            steps.describe_materialization(self._context, metadata)
            yield dg.Output(None, RESULT, tags={steps.CODE_VERSION_TAG: code_version})

    def _is_broken_ephemeral(self) -> bool:
        """Its readers still try, as in dbt, since one may leave it unused. Their failure turns this asset red."""
        if not self._node.is_ephemeral or not stands_alone(self._run.graph, self._node):
            return False
        if fault := fault_of(self._run.session(self._node).context, self._node):
            if self._run.selected == {self._node.unique_id}:
                raise events.failure(fault, retry=False)
            self._context.log.error(f"The ephemeral model {self._node.name} is broken. {fault.message}")
        return fault is not None

    def _test(self, tests: list[Node], known: Sequence[NodeResult] = ()) -> list[NodeResult]:
        """`known` are the results of those that ran before the node was published."""
        by_test = {result.node: result for result in known}
        tests = [test for test in tests if test in by_test or not self._run.is_cancelled]
        for test in tests:
            self._run.listener.started(test)
        if rest := [test for test in tests if test not in by_test]:
            by_test |= zip(rest, self._run.session(rest[0]).run_tests(rest), strict=True)
        results = [by_test[test] for test in tests]
        for result in results:
            if result.node.kind is Kind.TEST:
                blame_ephemeral(self._run.session(result.node).context, result)
            self._run.record(result)
        return results

    def _report_tests(self, results: list[NodeResult]) -> Iterator[Any]:
        if not results:
            return
        specs, reports = [spec for _, spec in self._checks.values()], self._run.reports_assets
        checks = CheckResults(self._context, specs, self._requested_range, self._built_partitions) if reports else None
        for result in results:
            output, spec = self._checks[result.node]
            yield dg.Output(None, output)
            if checks:
                yield from checks.events(result, spec, events.failing_rows(self._run, self._context.instance, result))
