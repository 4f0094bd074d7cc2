"""An executor that runs the steps of a plan on a pool of threads.

Dagster's plan decides order, priority, pools, retries and skipping. `Rules` adds dbt's edges to it.
"""

import asyncio
import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, Protocol
from uuid import uuid4

import dagster as dg

from transform_assets.core.garbage_collection import reduced_gc, skip_last_collection
from transform_assets.orchestration.internals import private, step_resources
from transform_assets.orchestration.internals.executor_wrapper import Events, RunContext
from transform_assets.orchestration.internals.steps import cache_resource_objects, give_default_range

_POLL_SECONDS = 0.1
_STATUS_SECONDS = 2.0  # between two checks of whether the UI has cancelled the run
_GRACE_SECONDS = 5.0  # a thread cannot be stopped, so a cancelled run waits only this long for Python code


type _Work = tuple[dg.StepExecutionContext, Callable[[dg.StepExecutionContext], Events]]


class Rules(Protocol):
    """What dbt asks of some steps of a plan, beyond what their definitions can say. Steps go by their keys."""

    @property
    def threads(self) -> int: ...

    @property
    def is_exclusive(self) -> bool:
        """Whether its steps hold a file that steps outside these rules may open, so that the two kinds take turns."""

    def awaited_steps(self, step: str) -> Iterable[str]:
        """Steps that must end first, besides those that give the step its inputs."""

    def runs_despite(self, step: str, failed: str) -> bool:
        """Whether the step still runs after one that it waits for has failed."""

    def may_start(self, step: str) -> bool:
        """False where something failed that Dagster does not count, such as a test with several parents."""

    def why_not_run(self, step: str) -> str | None:
        """The end of a sentence, which starts with "because" and names what failed."""

    def step_ended(self, step: str) -> None: ...

    def disconnect(self) -> None:
        """Close the connections that hold that file."""

    def cancel(self) -> None: ...


class ThreadExecutor(dg.Executor):
    def __init__(self, threads: int | None):
        self._threads = threads
        self.rules: Mapping[str, Rules] = {}  # by step; the other steps follow the plan alone

    @property
    def retries(self) -> private.RetryMode:
        return private.RetryMode.ENABLED

    def execute(self, plan_context: RunContext, execution_plan: private.ExecutionPlan) -> Events:
        # Dagster would set up Python's logging anew for each step with resources of its own. That deadlocks with a
        # thread that is logging, so all steps get the handlers that this thread makes first.
        instance: Any = plan_context.instance
        instance.get_yaml_python_handlers = cache(instance.get_yaml_python_handlers)
        steps = execution_plan.step_handles_to_execute
        sharing = [step for step in steps if step_resources.shares_resources(execution_plan, self.rules, step.to_key())]
        resources = step_resources.resources_for(plan_context, execution_plan, sharing)
        yield from private.ExecuteRunWithPlanIterable(execution_plan, self._execute_steps, resources)

    def _execute_steps(
        self, job_context: private.PlanExecutionContext, execution_plan: private.ExecutionPlan
    ) -> Events:
        rules = self.rules
        threads = self._threads or max((each.threads for each in set(rules.values())), default=os.cpu_count() or 1)
        message = f"Executing steps on {threads} threads (pid: {os.getpid()})"
        job_context.instance.report_engine_event(message, job_context.dagster_run)
        cache_resource_objects(job_context)
        skip_last_collection()
        with ExitStack() as stack:
            stack.enter_context(reduced_gc())
            if others := [key for key in execution_plan.step_keys_to_execute if key not in rules]:
                logs = job_context.instance.compute_log_manager
                log_key = logs.build_log_key_for_run(job_context.run_id, uuid4().hex[:8])
                captured = stack.enter_context(logs.capture_logs(log_key))
                yield dg.DagsterEvent.capture_logs(job_context, others, log_key, captured)
            yield from _Dispatcher(stack, job_context, _PlanWithRules.of(execution_plan, rules), threads, rules).run()


class _PlanWithRules(private.ExecutionPlan):
    """A plan in which each step also waits for those that its rules name."""

    awaited: dict[str, set[str]]  # by step. The execution watches these very sets, so an edge can be taken out later.
    waiting_for: dict[str, list[str]]  # the same edges, the other way round

    @classmethod
    def of(cls, plan: private.ExecutionPlan, rules: Mapping[str, Rules]) -> _PlanWithRules:
        extended, planned = cls(*plan), plan.get_executable_step_deps()
        extended.awaited = {key: planned[key].union(rules[key].awaited_steps(key)) for key in planned.keys() & rules}
        extended.waiting_for = defaultdict(list)
        for key, awaited in extended.awaited.items():
            for other in awaited:
                extended.waiting_for[other].append(key)
        return extended

    def get_executable_step_deps(self) -> Mapping[str, set[str]]:
        return {**super().get_executable_step_deps(), **self.awaited}


class _Workers:
    """Daemon threads, so that a cancelled run's process can end while someone's step still sleeps."""

    def __init__(self, size: int):
        self.size = size
        self.done: SimpleQueue[tuple[dg.StepExecutionContext, list[dg.DagsterEvent]]] = SimpleQueue()
        self.queued: SimpleQueue[_Work | None] = SimpleQueue()
        for number in range(1, size + 1):
            threading.Thread(target=self._work, name=f"Thread-{number} (worker)", daemon=True).start()

    def _work(self) -> None:
        with closing(asyncio.new_event_loop()) as loop:  # async ops cannot share the run's loop across threads
            while work := self.queued.get():
                context, execute = work
                context._event_loop = loop  # noqa: SLF001
                events: list[dg.DagsterEvent] = []
                try:
                    events.extend(execute(context))
                except KeyboardInterrupt, dg.DagsterExecutionInterruptedError:
                    pass  # the step's failure is among its events
                finally:
                    self.done.put((context, events))

    def close(self) -> None:
        for _ in range(self.size):
            self.queued.put(None)


class _Dispatcher:
    """Hands the steps that Dagster releases to the workers, and their events back. It runs on one thread."""

    def __init__(
        self,
        stack: ExitStack,
        context: private.PlanExecutionContext,
        plan: _PlanWithRules,
        threads: int,
        rules: Mapping[str, Rules],
    ):
        self._context = context
        self._plan = plan
        self._rules = rules
        self._pools = stack.enter_context(private.InstanceConcurrencyContext(context.instance, context.dagster_run))
        active = plan.start(private.RetryMode.ENABLED, instance_concurrency_context=self._pools)
        self._active = stack.enter_context(active)
        self._workers = stack.enter_context(closing(_Workers(threads)))
        self._known_state = self._active.get_known_state()
        self._ready: deque[str] = deque()  # released by Dagster, and waiting for a thread
        self._running: set[str] = set()
        self._failures: dict[str, set[str]] = {}  # by each step that failed or was abandoned, the steps to blame
        self._next_status_check = time.monotonic() + _STATUS_SECONDS

    def run(self) -> Events:
        while not self._is_complete():
            if self._is_cancelled():
                yield from self._cancel()
                raise dg.DagsterExecutionInterruptedError
            # Dagster scans all pending steps at each question, so it is asked only when a worker would idle.
            if len(self._ready) + len(self._running) < self._workers.size:
                yield from self._ask_dagster()
            all_started = True
            while self._ready and self._has_room_for(self._ready[0]):
                all_started &= self._start(self._ready.popleft())
            if all_started and not self._is_complete():
                yield from self._collect()

    def _is_complete(self) -> bool:
        answer: Any = self._active.is_complete  # a property before Dagster 1.13.33
        return bool(answer() if callable(answer) else answer)

    def _is_cancelled(self) -> bool:
        if self._active.check_for_interrupts():
            return True
        if time.monotonic() < self._next_status_check:
            return False
        self._next_status_check = time.monotonic() + _STATUS_SECONDS
        # Counted, since reading the run would parse its whole selection.
        stopped = [dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED]
        return self._context.instance.get_runs_count(dg.RunsFilter([self._context.run_id], statuses=stopped)) > 0

    def _ask_dagster(self) -> Events:
        while self._failures and (abandoned := self._active.get_steps_to_abandon()):
            for step in abandoned:
                self._abandon(step.key)
        keys = [step.key for step in self._active.get_steps_to_execute()]
        if not (keys or self._ready or self._running):
            yield from self._active.plan_events_iterator(self._context)  # skips what lacks an optional input
        yield from self._active.concurrency_event_iterator(self._context)
        # Copying the state is slow, and only retries and steps that load their inputs read it.
        if any(key not in self._rules or self._active.retry_state.get_attempt_count(key) for key in keys):
            self._known_state = self._active.get_known_state()
        self._ready.extend(keys)

    def _has_room_for(self, key: str) -> bool:
        """A thread is free, and no step that holds a file exclusively would run beside a step of the user's own."""
        if len(self._running) >= self._workers.size:
            return False
        together = [self._rules.get(each) for each in (key, *self._running)]
        return all(together) or not any(rules.is_exclusive for rules in together if rules)

    def _start(self, key: str) -> bool:
        rules = self._rules.get(key)
        if rules and not rules.may_start(key):
            self._abandon(key)
            return False
        context = self._context.for_step(self._active.get_step_by_key(key), self._known_state)
        if rules:
            give_default_range(context)
        else:
            for others in set(self._rules.values()):
                if others.is_exclusive:
                    others.disconnect()
        self._running.add(key)
        shares = step_resources.shares_resources(self._plan, self._rules, key)
        execute = step_resources.execute_step if shares else step_resources.execute_with_own_resources
        self._workers.queued.put((context, execute))
        return True

    def _abandon(self, key: str) -> None:
        log = self._context.for_step(self._active.get_step_by_key(key)).log
        before = (self._plan.awaited if key in self._rules else self._plan.get_executable_step_deps()).get(key, ())
        self._failures[key] = set().union(*(self._failures.get(each, ()) for each in before))
        why = self._rules[key].why_not_run(key) if key in self._rules else None
        failed = ", ".join(sorted(self._failures[key]))
        log.error(f"Step {key} does not run, {why or (f'because {failed} failed' if failed else 'as the run stops')}.")
        self._active.mark_abandoned(key)
        self._pools.free_step(key)
        if key in self._rules:
            self._rules[key].step_ended(key)

    def _collect(self) -> Events:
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
            self._pools.free_step(key)  # Dagster has done so, unless the step ended without a last event
            if not any(event.is_step_up_for_retry for event in events):
                self._ended(key, failed=not any(event.is_step_success for event in events))

    def _ended(self, key: str, *, failed: bool) -> None:
        if failed:
            self._failures[key] = {key}
        if rules := self._rules.get(key):
            rules.step_ended(key)
            for other in self._plan.waiting_for[key] if failed else ():
                if self._rules[other].runs_despite(other, key):
                    self._plan.awaited[other].discard(key)

    def _cancel(self) -> Events:
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._running and time.monotonic() < deadline:
            for rules in set(self._rules.values()):
                rules.cancel()  # again and again, since a step may have been between two queries
            yield from self._collect()
        for key in (*self._running, *self._ready):
            self._pools.free_step(key)
