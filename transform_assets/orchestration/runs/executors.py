"""The default executor, and the wrapper that gives any other one dbt's run hooks."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import dagster as dg

from transform_assets.core.errors import ProjectError
from transform_assets.orchestration.internals.executor_wrapper import (
    Events,
    RunContext,
    can_use_processes,
    interruptibly,
    wrap_executor,
)
from transform_assets.orchestration.internals.jobs import has_partition_tags
from transform_assets.orchestration.internals.steps import planned_ops
from transform_assets.orchestration.internals.thread_executor import ThreadExecutor
from transform_assets.orchestration.runs import history
from transform_assets.orchestration.runs.check_states import skip_unrun_checks
from transform_assets.orchestration.runs.events import result_of_event
from transform_assets.orchestration.runs.opening import HOOKS_TAG, load_and_open_run, planned_steps
from transform_assets.orchestration.runs.state import RunState


def with_hooks(executor: dg.ExecutorDefinition) -> dg.ExecutorDefinition:
    """The executor, with `on-run-start` and `on-run-end` run exactly once around its steps."""
    return executor if executor is thread_executor else wrap_executor(executor, _execute_with_hooks)


def _execute_with_hooks(
    context: RunContext, steps: Sequence[str], inner: dg.Executor, execute: Callable[[], Events]
) -> Events:
    dagster_run, instance, job = context.dagster_run, context.instance, context.job.get_definition()
    if not isinstance(inner, ThreadExecutor) and not has_partition_tags(dagster_run):
        _require_a_partition(job, steps)
    with ExitStack() as stack:
        runs = [
            project_set.runs.get(dagster_run.run_id)
            or stack.enter_context(
                load_and_open_run(project_set, planned, job, instance, dagster_run, context.log, is_first_process=True)
            )
            for project_set, planned in planned_steps(job, steps).items()
        ]
        run_of_step = {step: run for run in runs for step in run.steps}
        failures: list[dg.DagsterEvent] = []

        @stack.push
        def skip_checks_if_failing(kind: object, error: BaseException | None, traceback: object) -> None:
            for run in runs if failures or isinstance(error, ProjectError) else ():
                skip_unrun_checks(run, instance, dagster_run.run_id, run.selected)

        if runs:
            stack.enter_context(history.liveness_lock(instance, dagster_run.run_id))
        if history.COMMAND_TAG in dagster_run.tags:
            stack.enter_context(history.cancelled_by_interrupt(instance, dagster_run))
            for run in runs:
                interruptibly(run.connect, run.cancel)
        may_run = all(interruptibly(run.start, run.cancel) for run in runs)
        if isinstance(inner, ThreadExecutor):
            inner.rules = run_of_step
            for run in runs:
                run.executor_applies_rules = True
        elif runs:
            instance.add_run_tags(dagster_run.run_id, {HOOKS_TAG: dagster_run.run_id})
            for run in runs:
                run.disconnect()
        for event in execute() if may_run else ():
            if event.step_key in run_of_step:
                _record_from_event(run_of_step[event.step_key], event)
            if event.is_step_failure:
                failures.append(event)
            yield event
        for run in runs:
            interruptibly(run.finish, run.cancel)
        for run in runs:
            run.raise_if_a_hook_failed()


def _require_a_partition(job: dg.JobDefinition, steps: Sequence[str]) -> None:
    """Without one, Dagster crashes a partitioned step with a partitioned parent. Only our executor prevents that."""
    graph = job.asset_layer.asset_graph
    for _, _, assets in planned_ops(job, steps):
        for key in assets.keys if assets.partitions_def else ():
            if any(graph.get(parent).is_partitioned for parent in graph.get(key).parent_keys - {key}):
                raise ProjectError(
                    f"This run names no partition, but {key.to_user_string()} and one of its parents are partitioned.",
                    hint="Launch it for a partition or as a backfill, or use transform_assets.thread_executor.",
                )


def _record_from_event(run: RunState, event: dg.DagsterEvent) -> None:
    """Learn from its events what a step could not record: it ran in another process, or it crashed."""
    if run.executor_applies_rules and not event.is_step_failure:
        return
    if result := result_of_event(event, run):
        known = run.results.get(result.node.unique_id)
        if known is None or known.status is not result.status:
            run.record(result)


_DAGSTERS_OWN: Any = dg.multi_or_in_process_executor


@dg.executor(
    name="threads",
    config_schema={
        "threads": dg.Field(dg.IntSource, is_required=False, description="By default, the profile's."),
        # This becomes the executor of the jobs that it is merged with, so it takes the settings that those may have.
        **{
            name: dg.Field(field.config_type, is_required=False, description=field.description)
            for name, field in _DAGSTERS_OWN.config_schema.config_type.fields.items()
        },
    },
    requirements=lambda config: _DAGSTERS_OWN.get_requirements(config) if "multiprocess" in config else [],
)
def _threads(context: dg.InitExecutorContext) -> dg.Executor:
    """Runs a project's steps on threads, under dbt's rules for order and skipping. Other jobs run as in Dagster."""
    config = context.executor_config
    if not config and can_use_processes(context) and not planned_steps(context.job.get_definition(), None):
        config = {"multiprocess": {"retries": {"enabled": {}}}}
    if config.keys() - {"threads"}:
        executor: dg.Executor = _DAGSTERS_OWN.executor_creation_fn(context._replace(executor_config=config))
        return executor
    threads = config.get("threads")
    return ThreadExecutor(max(threads, 1) if isinstance(threads, int) else None)


# One object for all project sets, because definitions merge only where they agree on the executor.
thread_executor = wrap_executor(_threads, _execute_with_hooks)
