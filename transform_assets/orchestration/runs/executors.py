"""The default executor, and the wrapper that gives any other one dbt's run hooks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

from dagster import (
    DagsterEvent,
    Executor,
    ExecutorDefinition,
    Field,
    InitExecutorContext,
    IntSource,
    JobDefinition,
    executor,
)

from transform_assets.core.errors import ProjectError
from transform_assets.orchestration.internals.jobs import names_partitions
from transform_assets.orchestration.internals.steps import planned_ops
from transform_assets.orchestration.internals.threads import ThreadExecutor
from transform_assets.orchestration.internals.wrapper import RunContext, interruptibly, wrap_executor
from transform_assets.orchestration.runs import history
from transform_assets.orchestration.runs.events import result_in
from transform_assets.orchestration.runs.resource import HOOKS_TAG, hook_failure, opened, planned_work
from transform_assets.orchestration.runs.run import Run


def with_hooks(executor: ExecutorDefinition) -> ExecutorDefinition:
    """The executor, with `on-run-start` and `on-run-end` run exactly once around its steps."""
    return executor if executor is thread_executor else wrap_executor(executor, _supervise)


def _supervise(
    context: RunContext, steps: Sequence[str], inner: Executor, execute: Callable[[], Iterator[DagsterEvent]]
) -> Iterator[DagsterEvent]:
    record, instance, job = context.dagster_run, context.instance, context.job.get_definition()
    if not isinstance(inner, ThreadExecutor) and not names_partitions(record):
        _refuse_partitioned_chains(job, steps)
    with ExitStack() as stack:
        runs = [
            deployment.runs.get(record.run_id)
            or stack.enter_context(opened(deployment, work, job, instance, record, context.log, first=True))
            for deployment, work in planned_work(job, steps).items()
        ]
        owners = {step: run for run in runs for step in run.steps}
        if runs:
            stack.enter_context(history.alive(instance, record.run_id))
        if history.COMMAND_TAG in record.tags:
            stack.enter_context(history.cancelled_by_interrupt(instance, record))
            for run in runs:
                interruptibly(run.connect, run.cancel)
        may_run = all(interruptibly(run.start, run.cancel) for run in runs)
        if isinstance(inner, ThreadExecutor):
            inner.rules = owners
            for run in runs:
                run.gated = True
        elif runs:
            instance.add_run_tags(record.run_id, {HOOKS_TAG: record.run_id})
            for run in runs:
                run.disconnect()
        for event in execute() if may_run else ():
            if event.step_key in owners:
                _take_note(owners[event.step_key], event)
            yield event
        for run in runs:
            interruptibly(run.finish, run.cancel)
        if failure := next(filter(None, map(hook_failure, runs)), None):
            raise failure


def _refuse_partitioned_chains(job: JobDefinition, steps: Sequence[str]) -> None:
    """Dagster would crash such a step before it starts, and only our own executor can get in before that."""
    graph = job.asset_layer.asset_graph
    for _, _, assets in planned_ops(job, steps):
        for key in assets.keys if assets.partitions_def else ():
            if any(graph.get(parent).is_partitioned for parent in graph.get(key).parent_keys - {key}):
                raise ProjectError(
                    f"This run names no partition, but {key.to_user_string()} and one of its parents are partitioned.",
                    hint="Launch it for a partition or as a backfill, or use transform_assets.thread_executor.",
                )


def _take_note(run: Run, event: DagsterEvent) -> None:
    """Learn from its events what a step could not record: it ran in another process, or it crashed."""
    if run.gated and not event.is_step_failure:
        return
    result = result_in(event, run)
    if result is None:
        return
    known = run.results.get(result.node.unique_id)
    if known is None or known.status is not result.status:
        run.record(result)


@executor(
    name="threads",
    config_schema={"threads": Field(IntSource, is_required=False, description="By default, the profile's.")},
)
def _threads(context: InitExecutorContext) -> ThreadExecutor:
    """Runs steps on threads of one process, under dbt's rules for order and skipping."""
    threads = context.executor_config.get("threads")
    return ThreadExecutor(max(threads, 1) if isinstance(threads, int) else None)


# One object for all deployments, because definitions merge only where they agree on the executor.
thread_executor = wrap_executor(_threads, _supervise)
