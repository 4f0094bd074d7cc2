"""Opening the state of a run in this process.

A command opens it before the run starts, and our executors do before the first step. Where neither has, a step does,
through the resource that also carries the launchpad's settings.
"""

import logging
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import dagster as dg

from transform_assets.core.errors import ProjectError
from transform_assets.graph.results import Level, Listener
from transform_assets.orchestration.internals.steps import planned_ops, planned_tags, spans_processes
from transform_assets.orchestration.runs import history
from transform_assets.orchestration.runs.project_set import LAUNCHPAD_SCHEMA, RESOURCE_KEY, ProjectSet
from transform_assets.orchestration.runs.state import RunState
from transform_assets.orchestration.runs.step import Step
from transform_assets.orchestration.translation.layout import Layout, PlannedStep
from transform_assets.orchestration.translation.shapes import SHAPE_TAG

HOOKS_TAG = "transform_assets/hooks"  # names the run whose executor runs the hooks; a re-execution inherits it


@contextmanager
def open_run(
    project_set: ProjectSet, run_id: str, layout: Layout, steps: dict[str, PlannedStep], listener: Listener
) -> Iterator[RunState]:
    """The run's steps find its state under the run's id, until the block ends and closes its connections."""
    run = project_set.runs[run_id] = RunState(layout, steps, listener)
    try:
        yield run
    finally:
        del project_set.runs[run_id]
        run.disconnect()


def planned_steps(job: dg.JobDefinition, keys: Collection[str] | None) -> dict[ProjectSet, dict[str, PlannedStep]]:
    """Our own among these steps of a job."""
    planned: dict[ProjectSet, dict[str, PlannedStep]] = defaultdict(dict)
    for key, compute, assets in planned_ops(job, keys):
        if isinstance(step := getattr(compute, "__self__", None), Step):
            planned[step.project_set][key] = step.planned(assets)
    return planned


def load_and_open_run(
    project_set: ProjectSet,
    steps: dict[str, PlannedStep],
    job: dg.JobDefinition,
    instance: dg.DagsterInstance,
    dagster_run: dg.DagsterRun,
    log: logging.Logger,
    *,
    is_first_process: bool,
) -> AbstractContextManager[RunState]:
    """For a run that Dagster launched. Only its first process compares the steps with those at the launch."""
    launched = planned_tags(instance, dagster_run, SHAPE_TAG) if is_first_process else {}
    config = {**(job.run_config or {}), **dagster_run.run_config}  # a run that is launched with none has its job's
    shapes = {step.step_node: launched.get(key) for key, step in steps.items()}
    layout = project_set.load(dagster_run.run_id, config, shapes)
    if is_first_process and project_set.is_deployed:
        history.record_deployed(instance, layout.graph, dagster_run)
    return open_run(project_set, dagster_run.run_id, layout, steps, _RunLog(log))


class _RunLog(Listener):
    way_to_retry = '"Re-execute from failure"'

    def __init__(self, log: logging.Logger):
        self._log = log

    def message(self, level: Level, text: str) -> None:
        if level != "debug":
            self._log.log({"warning": logging.WARNING, "error": logging.ERROR}.get(level, logging.INFO), text)


class RunOpener:
    """Opens the runs that no executor has opened: in a step's own process, or under `dagster.materialize`."""

    def __init__(self, stack: ExitStack):
        self._stack = stack
        self._lock = threading.Lock()
        self._errors: dict[ProjectSet, Exception] = {}

    def get(self, project_set: ProjectSet, context: dg.OpExecutionContext) -> RunState:
        with self._lock:
            if project_set in self._errors:
                raise self._errors[project_set]
            try:
                return project_set.runs.get(context.run_id) or self._open(project_set, context)
            except Exception as error:
                self._errors[project_set] = error
                raise

    def _open(self, project_set: ProjectSet, context: dg.OpExecutionContext) -> RunState:
        is_step_process = spans_processes(context)
        # A step's process may have been handed the run as it was before the executor tagged it.
        stored = context.instance.get_run_by_id(context.run_id) if is_step_process else None
        executor_runs_hooks = stored is not None and stored.tags.get(HOOKS_TAG) == context.run_id
        job, instance, dagster_run = context.job_def, context.instance, context.run
        steps = planned_steps(job, dagster_run.step_keys_to_execute)[project_set]
        opening = load_and_open_run(
            project_set, steps, job, instance, dagster_run, context.log, is_first_process=not executor_runs_hooks
        )
        run = self._stack.enter_context(opening)
        if not is_step_process:
            self._stack.callback(run.raise_if_a_hook_failed)
            self._stack.callback(run.finish)  # the later callback is called first
            if not run.start():
                run.raise_if_a_hook_failed()
        elif run.has_hooks and not executor_runs_hooks:
            raise ProjectError(
                "This executor would run the project's on-run-start and on-run-end hooks once in each process.",
                hint="Wrap it: load_definitions(..., executor=transform_assets.with_hooks(your_executor)).",
            )
        return run


@dg.resource(config_schema=LAUNCHPAD_SCHEMA, description="The settings of a run of dbt projects.")
def _run_opener(_context: dg.InitResourceContext) -> Iterator[RunOpener]:
    with ExitStack() as stack:
        yield RunOpener(stack)


# One object for all project sets, because definitions merge only where they agree on each resource.
RESOURCES = {RESOURCE_KEY: _run_opener}
