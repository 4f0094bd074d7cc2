"""An executor that runs the steps of a plan on a pool of threads."""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from dagster import DagsterEvent, DagsterExecutionInterruptedError, DagsterRunStatus, Executor, RunsFilter
from dagster._core.events import EngineEventData
from dagster._core.execution.api import ExecuteRunWithPlanIterable
from dagster._core.execution.compute_logs import create_compute_log_file_key
from dagster._core.execution.context.system import (
    PlanExecutionContext,
    PlanOrchestrationContext,
    StepExecutionContext,
)
from dagster._core.execution.context_creation_job import PlanExecutionContextManager
from dagster._core.execution.plan.active import ActiveExecution
from dagster._core.execution.plan.execute_plan import _trigger_hook, dagster_event_sequence_for_step
from dagster._core.execution.plan.instance_concurrency_context import InstanceConcurrencyContext
from dagster._core.execution.plan.plan import ExecutionPlan
from dagster._core.execution.plan.step import ExecutionStep
from dagster._core.execution.retries import RetryMode
from dagster._core.storage.tags import GLOBAL_CONCURRENCY_TAG, PRIORITY_TAG

from transform_assets.graph.collector import seldom_collected, skip_last_collection
from transform_assets.orchestration.engine.steps import give_default_range, keep_resource_objects

_POLL_SECONDS = 0.1
_STATUS_SECONDS = 2.0  # between two looks at whether the UI has cancelled the run
_GRACE_SECONDS = 5.0  # a thread cannot be stopped, so a cancelled run waits only this long for Python code


class Rules(Protocol):
    """Has the last word on when some steps of the plan start, and on whether they do. Steps go by their keys."""

    @property
    def threads(self) -> int: ...

    @property
    def is_exclusive(self) -> bool:
        """Whether its steps hold a file that steps outside these rules may open, so that the two kinds take turns."""

    def is_due(self, step: str) -> bool: ...

    def may_start(self, step: str) -> bool:
        """Asked of a step that is due."""

    def judges(self, step: str, upstream: str) -> bool:
        """Whether these rules, and not the plan, say what a failure of `upstream` means for the step."""

    def settle(self, step: str, *, started: bool) -> Iterable[str]:
        """Hear that the step is over. Returns steps that may have become due."""

    def make_way(self) -> None:
        """Let go of that file."""

    def cancel(self) -> None: ...


class ThreadExecutor(Executor):
    def __init__(self, threads: int | None):
        self._threads = threads
        self.rules: Mapping[str, Rules] = {}  # by step; the other steps follow the plan alone

    @property
    def retries(self) -> RetryMode:
        return RetryMode.ENABLED

    def execute(self, plan_context: PlanOrchestrationContext, execution_plan: ExecutionPlan) -> Iterator[DagsterEvent]:
        yield from ExecuteRunWithPlanIterable(
            execution_plan=execution_plan,
            iterator=self._execute_steps,
            execution_context_manager=PlanExecutionContextManager(
                job=plan_context.job,
                execution_plan=execution_plan,
                run_config=plan_context.run_config,
                dagster_run=plan_context.dagster_run,
                instance=plan_context.instance,
                retry_mode=self.retries,
                output_capture=plan_context.output_capture,
            ),
        )

    def _execute_steps(
        self, job_context: PlanExecutionContext, execution_plan: ExecutionPlan
    ) -> Iterator[DagsterEvent]:
        rules = self.rules
        threads = self._threads or max((each.threads for each in set(rules.values())), default=os.cpu_count() or 1)
        message = f"Executing steps on {threads} threads (pid: {os.getpid()})"
        yield DagsterEvent.engine_event(job_context, message, EngineEventData())
        keep_resource_objects(job_context)
        skip_last_collection()
        with ExitStack() as stack:
            stack.enter_context(seldom_collected())
            if others := [key for key in execution_plan.step_keys_to_execute if key not in rules]:
                logs = job_context.instance.compute_log_manager
                log_key = logs.build_log_key_for_run(job_context.run_id, create_compute_log_file_key())
                captured = stack.enter_context(logs.capture_logs(log_key))
                yield DagsterEvent.capture_logs(job_context, others, log_key, captured)
            yield from _Dispatcher(
                job_context,
                stack.enter_context(execution_plan.start(retry_mode=self.retries)),
                stack.enter_context(InstanceConcurrencyContext(job_context.instance, job_context.dagster_run)),
                stack.enter_context(closing(_Workers(threads))),
                rules,
            ).run()


class _Workers:
    """Daemon threads, so that a cancelled run's process can end while someone's step still sleeps."""

    def __init__(self, size: int):
        self.size = size
        self.done: SimpleQueue[tuple[StepExecutionContext, list[DagsterEvent]]] = SimpleQueue()
        self.queued: SimpleQueue[StepExecutionContext | None] = SimpleQueue()
        for number in range(1, size + 1):
            threading.Thread(target=self._work, name=f"Thread-{number} (worker)", daemon=True).start()

    def _work(self) -> None:
        with closing(asyncio.new_event_loop()) as loop:  # async ops cannot share the run's loop across threads
            while context := self.queued.get():
                context._event_loop = loop
                events: list[DagsterEvent] = []
                try:
                    events.extend(dagster_event_sequence_for_step(context))
                    events.extend(_trigger_hook(context, list(events)))
                except KeyboardInterrupt, DagsterExecutionInterruptedError:
                    pass  # the step's failure is among its events
                finally:
                    self.done.put((context, events))

    def close(self) -> None:
        for _ in range(self.size):
            self.queued.put(None)


class _Dispatcher:
    """Takes steps from the plan, past their rules and pools, to the workers. It all happens on one thread."""

    def __init__(
        self,
        context: PlanExecutionContext,
        active: ActiveExecution,
        pools: InstanceConcurrencyContext,
        workers: _Workers,
        rules: Mapping[str, Rules],
    ):
        self._context = context
        self._active = active
        self._pools = pools
        self._workers = workers
        self._rules = rules
        self._known = active.get_known_state()
        self._waiting: dict[str, ExecutionStep] = {}  # handed out by the plan, not yet due
        self._ready: deque[ExecutionStep] = deque()
        self._pooled: dict[str, ExecutionStep] = {}  # waiting for a slot in their pool
        self._running: set[str] = set()
        self._unsuccessful: set[str] = set()
        self._vetoes: dict[str, Callable[[str], None]] = {}  # how the plan wants a step ended that it won't run
        self._next_look = time.monotonic() + _STATUS_SECONDS

    def run(self) -> Iterator[DagsterEvent]:
        while not self._is_complete():
            if self._is_cancelled():
                yield from self._cancel()
                raise DagsterExecutionInterruptedError
            # The plan scans all pending steps at each question, so it is asked only when a worker would idle.
            if len(self._ready) + len(self._running) < self._workers.size:
                self._ask_plan()
            held_back = len(self._unsuccessful)
            yield from self._start_ready()
            if held_back == len(self._unsuccessful):
                yield from self._collect()

    def _is_complete(self) -> bool:
        answer: Any = self._active.is_complete  # a property before Dagster 1.13.33
        return bool(answer() if callable(answer) else answer)

    def _is_cancelled(self) -> bool:
        if self._active.check_for_interrupts():
            return True
        if time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + _STATUS_SECONDS
        # Counted, since reading the run would parse its whole selection.
        stopped = RunsFilter([self._context.run_id], statuses=[DagsterRunStatus.CANCELING, DagsterRunStatus.CANCELED])
        return self._context.instance.get_runs_count(stopped) > 0

    def _ask_plan(self) -> None:
        steps = list(self._active.get_steps_to_execute())
        if self._unsuccessful or not (steps or self._ready or self._running):
            for step in self._active.get_steps_to_skip():
                self._vetoes[step.key] = self._active.mark_skipped
                steps.append(step)
            for step in self._active.get_steps_to_abandon():
                rules = self._rules.get(step.key)
                causes = step.get_execution_dependency_keys() & self._unsuccessful
                if not (rules and all(rules.judges(step.key, cause) for cause in causes)):
                    self._vetoes[step.key] = self._active.mark_abandoned
                steps.append(step)
        # Copying the state is slow, and only retries and steps that load their inputs read it.
        if any(step.key not in self._rules or self._active.retry_state.get_attempt_count(step.key) for step in steps):
            self._known = self._active.get_known_state()
        self._waiting.update((step.key, step) for step in steps)
        self._release(step.key for step in steps)

    def _release(self, keys: Iterable[str]) -> None:
        for key in keys:
            if key in self._waiting and (key not in self._rules or self._rules[key].is_due(key)):
                self._ready.append(self._waiting.pop(key))

    def _start_ready(self) -> Iterator[DagsterEvent]:
        for step in list(self._pooled.values()):
            if self._has_turn(step):
                yield from self._start(step)
        while self._ready and self._has_turn(self._ready[0]):
            yield from self._start(self._ready.popleft())

    def _has_turn(self, step: ExecutionStep) -> bool:
        if len(self._running) >= self._workers.size:
            return False
        together = [self._rules.get(key) for key in (step.key, *self._running)]
        return all(together) or not any(rules.is_exclusive for rules in together if rules)

    def _start(self, step: ExecutionStep) -> Iterator[DagsterEvent]:
        rules = self._rules.get(step.key)
        was_pooled = self._pooled.pop(step.key, None)
        pool = step.pool or step.tags.get(GLOBAL_CONCURRENCY_TAG)
        if pool and not self._pools.claim(pool, step.key, int(step.tags.get(PRIORITY_TAG, 0))):
            self._pooled[step.key] = step
            if not was_pooled:
                yield DagsterEvent.step_concurrency_blocked(self._context.for_step(step), pool)
        elif step.key in self._vetoes or (rules and not rules.may_start(step.key)):
            yield from self._hold_back(step)
        else:
            context = self._context.for_step(step, self._known)
            if rules:
                give_default_range(context)
            else:
                for others in set(self._rules.values()):
                    if others.is_exclusive:
                        others.make_way()
            self._running.add(step.key)
            self._workers.queued.put(context)

    def _hold_back(self, step: ExecutionStep) -> Iterator[DagsterEvent]:
        context = self._context.for_step(step)
        end = self._vetoes.pop(step.key, self._active.mark_abandoned)
        if end == self._active.mark_skipped:
            yield DagsterEvent.step_skipped_event(context)
        else:
            context.log.error(f"Step {step.key} does not run, because something before it failed.")
        end(step.key)
        self._pools.free_step(step.key)
        self._unsuccessful.add(step.key)
        self._settle(step.key, started=False)

    def _collect(self) -> Iterator[DagsterEvent]:
        try:
            finished = [self._workers.done.get(timeout=_POLL_SECONDS)]
        except Empty:
            return
        while not self._workers.done.empty():
            finished.append(self._workers.done.get())
        for context, events in finished:
            key = context.step.key
            for event in events:
                yield event
                self._active.handle_event(event)
            self._active.verify_complete(self._context, key)
            self._running.remove(key)
            self._pools.free_step(key)
            if not any(event.is_step_up_for_retry for event in events):
                if not any(event.is_step_success for event in events):
                    self._unsuccessful.add(key)
                self._settle(key, started=True)

    def _settle(self, key: str, *, started: bool) -> None:
        if key in self._rules:
            self._release(self._rules[key].settle(key, started=started))

    def _cancel(self) -> Iterator[DagsterEvent]:
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._running and time.monotonic() < deadline:
            for rules in set(self._rules.values()):
                rules.cancel()  # again and again, since a step may have been between two queries
            yield from self._collect()
        for key in self._running:
            self._pools.free_step(key)
