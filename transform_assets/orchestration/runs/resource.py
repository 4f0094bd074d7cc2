"""How a step comes by its `Run`, and the resource that carries the launchpad's settings."""

import logging
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager

from dagster import DagsterInstance, DagsterRun, InitResourceContext, JobDefinition, OpExecutionContext, resource

from transform_assets.core.errors import ProjectError
from transform_assets.graph.results import Level, Listener
from transform_assets.orchestration.internals.steps import planned_ops, planned_tags, spans_processes
from transform_assets.orchestration.runs import history
from transform_assets.orchestration.runs.deployment import LAUNCHPAD, RESOURCE_KEY, SHAPE_TAG, Deployment
from transform_assets.orchestration.runs.run import Run, Work
from transform_assets.orchestration.runs.step import Step

HOOKS_TAG = "transform_assets/hooks"  # names the run whose executor runs the hooks; a re-execution inherits it


def planned_work(job: JobDefinition, steps: Collection[str] | None) -> dict[Deployment, dict[str, Work]]:
    work: dict[Deployment, dict[str, Work]] = defaultdict(dict)
    for key, compute, assets in planned_ops(job, steps):
        if isinstance(step := getattr(compute, "__self__", None), Step):
            work[step.deployment][key] = step.work(assets)
    return work


@contextmanager
def opened(
    deployment: Deployment,
    work: dict[str, Work],
    job: JobDefinition,
    instance: DagsterInstance,
    record: DagsterRun,
    log: logging.Logger,
    *,
    first: bool,
) -> Iterator[Run]:
    """The run as this process sees it. Only the `first` process of a run compares it with its launch."""
    launched = planned_tags(instance, record, SHAPE_TAG) if first else {}
    config = {**(job.run_config or {}), **record.run_config}  # a run that is launched with none has its job's
    layout = deployment.load(record.run_id, config, {launched[key] for key in work if key in launched})
    if first and deployment.claims_instance:
        history.claim(instance, layout.graph, record)
    run = deployment.runs[record.run_id] = Run(layout, work, _RunLog(log))
    try:
        yield run
    finally:
        del deployment.runs[record.run_id]
        run.disconnect()


class _RunLog(Listener):
    def __init__(self, log: logging.Logger):
        self._log = log

    def message(self, level: Level, text: str) -> None:
        if level != "debug":
            self._log.log({"warning": logging.WARNING, "error": logging.ERROR}.get(level, logging.INFO), text)


class Runs:
    """Opens the runs that no executor has opened: in a step's own process, or under `dagster.materialize`."""

    def __init__(self, stack: ExitStack):
        self._stack = stack
        self._lock = threading.Lock()
        self._refusals: dict[Deployment, Exception] = {}

    def get(self, deployment: Deployment, context: OpExecutionContext) -> Run:
        with self._lock:
            if deployment in self._refusals:
                raise self._refusals[deployment]
            try:
                return deployment.runs.get(context.run_id) or self._open(deployment, context)
            except Exception as error:
                self._refusals[deployment] = error
                raise

    def _open(self, deployment: Deployment, context: OpExecutionContext) -> Run:
        apart = spans_processes(context)
        # A step's process may have been handed the run as it was before the executor tagged it.
        stored = context.instance.get_run_by_id(context.run_id) if apart else None
        wrapped = stored is not None and stored.tags.get(HOOKS_TAG) == context.run_id
        work = planned_work(context.job_def, context.run.step_keys_to_execute)[deployment]
        opening = opened(
            deployment, work, context.job_def, context.instance, context.run, context.log, first=not wrapped
        )
        run = self._stack.enter_context(opening)
        if not apart:
            self._stack.callback(_finish, run)
            if not run.start():
                raise hook_failure(run) or AssertionError
        elif run.has_hooks and not wrapped:
            raise ProjectError(
                "This executor would run the project's on-run-start and on-run-end hooks once in each process.",
                hint="Wrap it: load_definitions(..., executor=transform_assets.with_hooks(your_executor)).",
            )
        return run


def _finish(run: Run) -> None:
    run.finish()
    if failure := hook_failure(run):
        raise failure


class HookError(ProjectError):
    """A run hook failed, which fails the run."""


def hook_failure(run: Run) -> HookError | None:
    failed = [f"{result.node.name} failed: {result.message}" for result in run.hook_results if result.status.failed]
    return HookError("\n".join(failed)) if failed else None


@resource(config_schema=LAUNCHPAD, description="The settings of a run of dbt projects.")
def _runs(_context: InitResourceContext) -> Iterator[Runs]:
    with ExitStack() as stack:
        yield Runs(stack)


# One object for all deployments, because definitions merge only where they agree on each resource.
RESOURCES = {RESOURCE_KEY: _runs}
