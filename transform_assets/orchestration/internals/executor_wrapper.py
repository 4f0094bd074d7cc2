"""An executor around another, for work that must happen exactly once in a run."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

import dagster as dg

from transform_assets.orchestration.internals import private

RunContext = private.PlanOrchestrationContext
Events = Iterator[dg.DagsterEvent]
# It gets the run, the keys of the steps to execute, the inner executor, and a function that runs that one.
Around = Callable[[RunContext, Sequence[str], dg.Executor, Callable[[], Events]], Events]


def wrap_executor(inner: dg.ExecutorDefinition, around: Around) -> dg.ExecutorDefinition:
    """The executor, with `around` yielding the run's events in its place."""

    def create(context: dg.InitExecutorContext) -> dg.Executor:
        assert inner.executor_creation_fn is not None
        return _Wrapper(inner.executor_creation_fn(context), around)

    schema: Any = inner.config_schema
    return dg.ExecutorDefinition(inner.name, schema, inner.get_requirements, create, inner.description)


def can_use_processes(context: dg.InitExecutorContext) -> bool:
    """Whether another process could load the job, record its events and read the outputs of its steps."""
    in_memory = dg.mem_io_manager in context.job.get_definition().resource_defs.values()
    return not (in_memory or isinstance(context.job, private.InMemoryJob) or context.instance.is_ephemeral)


class _Wrapper(dg.Executor):
    def __init__(self, inner: dg.Executor, around: Around):
        self._inner = inner
        self._around = around

    @property
    def retries(self) -> private.RetryMode:
        return self._inner.retries

    @property
    def step_dependency_config(self) -> Any:
        return self._inner.step_dependency_config

    def execute(self, plan_context: RunContext, execution_plan: private.ExecutionPlan) -> Events:
        execute = partial(self._inner.execute, plan_context, execution_plan)
        return self._around(plan_context, execution_plan.step_keys_to_execute, self._inner, execute)

    def __getattr__(self, name: str) -> Any:
        """Executors reach their own settings through the run's context, which holds this wrapper."""
        return getattr(self._inner, name)


def interruptibly[T](work: Callable[[], T], cancel: Callable[[], None]) -> T:
    """Do the work while watching for an interrupt, which Dagster otherwise holds back until the first step."""
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, name="main", daemon=True).start()
    interrupted = False
    while not outcome.done():
        if interrupted := interrupted or private.pop_captured_interrupt():
            cancel()
        with suppress(TimeoutError):
            outcome.exception(timeout=0.1)
    if interrupted:
        raise dg.DagsterExecutionInterruptedError
    return outcome.result()
