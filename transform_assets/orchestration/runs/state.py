"""What the steps of one Dagster run share: sessions, results, and dbt's rules for order and skipping."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from transform_assets.build.session import Session
from transform_assets.core.errors import ProjectError
from transform_assets.graph.gates import awaited_nodes, blocking_tests
from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.results import Listener, NodeResult, Status
from transform_assets.orchestration.runs.observations import FirstObservations
from transform_assets.orchestration.runs.skips import SkipCauses, because_of
from transform_assets.orchestration.translation.layout import Layout, PlannedStep


class HookError(ProjectError):
    """A run hook failed, which fails the run."""


class RunState:
    """Steps call `session` and `record` from their threads. From `threads` on, it implements the executor's `Rules`."""

    def __init__(self, layout: Layout, steps: Mapping[str, PlannedStep], listener: Listener):
        self.layout = layout
        self.graph = layout.graph
        self.steps = steps
        self.listener = listener
        self.reports_assets = True  # whether it may report materializations and check results
        self.executor_applies_rules = False  # only the thread executor does
        self.selected = {key for planned in steps.values() for key in planned.nodes}
        self.no_ops: set[str] = set()  # selected too, but with nothing to run: exposures and saved queries
        self.results: dict[str, NodeResult] = {}
        self.hook_results: list[NodeResult] = []
        self.first_observations = FirstObservations(layout)
        self._settings = self.graph.first_project.settings
        self.is_cancelled = False
        self._step_of = {key: step for step, planned in steps.items() for key in planned.nodes}
        self._columns: dict[str, dict[str, str]] = {}
        self._skip_causes = SkipCauses(self.results, self._before)
        self._sessions = self._new_sessions()

    def _new_sessions(self) -> dict[str, Session]:
        involved = {self.graph.nodes[key].project for key in self.selected}
        projects = [project for project in self.graph.projects.values() if project.name in involved]
        return {
            project.name: Session(project, self.listener, self.selected, self.layout.logic[project.name], self.graph)
            for project in projects
        }

    def session(self, node: Node) -> Session:
        return self._sessions[node.project]

    @property
    def has_hooks(self) -> bool:
        return any(any(self.graph.projects[name].hooks.values()) for name in self._sessions)

    def connect(self) -> None:
        """Raises one error for a warehouse that cannot be reached, where each node would give its own."""
        for session in self._sessions.values():
            session.connect()

    def start(self) -> bool:
        """Run the `on-run-start` hooks. Returns whether the nodes may follow."""
        for session in self._sessions.values():
            results = session.start()
            self.hook_results += results
            if session.must_skip(results):
                return False
        return True

    def finish(self) -> None:
        """Run the `on-run-end` hooks."""
        self.complete_results()
        if self.is_cancelled:  # by --fail-fast, and a cancelled session takes no more queries
            self.disconnect()
            self._sessions = self._new_sessions()
        results = [result for result in self.results.values() if not result.node.is_ephemeral]
        for name, session in self._sessions.items():
            self.hook_results += session.finish([result for result in results if result.node.project == name])

    def raise_if_a_hook_failed(self) -> None:
        if failed := [result for result in self.hook_results if result.status.failed]:
            raise HookError("\n".join(f"{result.node.name} failed: {result.message}" for result in failed))

    def columns(self, node: Node, result: NodeResult) -> dict[str, str]:
        """The real columns of the node that gave the result, or of one that it read."""
        if node.unique_id not in self._columns:
            self._columns[node.unique_id] = self.session(result.node).columns(node)
        return self._columns[node.unique_id]

    def record(self, result: NodeResult) -> None:
        self.results[result.node.unique_id] = result
        if not result.node.is_ephemeral or result.status.failed:
            self.listener.finished(result)
        if result.status.failed and self._settings.fail_fast:
            self.cancel()

    def skip(self, keys: Iterable[str]) -> None:
        """Record those of the nodes as skipped that have no result."""
        for key in keys:
            if key not in self.results:
                why = self._why_skipped(key)
                self.record(NodeResult(node=self.graph.nodes[key], status=Status.SKIPPED, message=why))

    def _why_skipped(self, key: str) -> str | None:
        """Without a failure above it, a run hook or --fail-fast has stopped the whole run."""
        others = [*self.hook_results, *(list(self.results.values()) if self.is_cancelled else ())]
        return because_of(self._skip_causes.of(key) or (result for result in others if result.status.failed))

    def _before(self, key: str) -> list[str]:
        """What a node waits for, with the unit tests that run before it in its own step."""
        step = self.steps[self._step_of[key]] if key in self._step_of else None
        own = step.nodes if step and step.step_node == key else ()
        return [*self._awaited.get(key, ()), *(each for each in own if self.graph.nodes[each].kind is Kind.UNIT_TEST)]

    def complete_results(self) -> list[NodeResult]:
        """Give a result to each selected node that has none. Returns all results, those of the hooks first."""
        self.skip(sorted(self.selected))
        if no_ops := self.no_ops - self.results.keys():
            below = self.graph.descendants(filter(self._holds_back, self.results))
            self.skip(sorted(no_ops.intersection(below)))
            for key in sorted(no_ops.difference(below)):
                self.record(NodeResult(node=self.graph.nodes[key], status=Status.NO_OP, message="NO-OP"))
        return [*self.hook_results, *self.results.values()]

    @cached_property
    def blocking_tests(self) -> dict[str, list[str]]:
        """By node, the tests with steps of their own that must pass first. For executors that apply no rules."""
        tests = [planned.step_node for planned in self.steps.values() if planned.step_node in self.layout.checks]
        return blocking_tests(self.graph, tests, self.selected)

    @cached_property
    def _awaited(self) -> dict[str, set[str]]:
        only_tests = self._settings.command != "build" or self.selected <= self.layout.checks.keys()
        return awaited_nodes(self.graph, self.selected, tests_block=not only_tests)

    @property
    def threads(self) -> int:
        return self._settings.threads or max(project.target.threads for project in self.graph.projects.values())

    @cached_property
    def is_exclusive(self) -> bool:
        return any(session.warehouse.locks_others_out for session in self._sessions.values())

    def _awaited_by(self, step: str) -> set[str]:
        return self._awaited.get(self.steps[step].step_node, set())

    def awaited_steps(self, step: str) -> set[str]:
        return {self._step_of[key] for key in self._awaited_by(step)}

    def runs_despite(self, step: str, failed: str) -> bool:
        if failed not in self.steps:  # a step of another project set, under rules of its own
            return False
        return not any(map(self._holds_back, self._awaited_by(step).intersection(self.steps[failed].nodes)))

    def may_start(self, step: str) -> bool:
        return not self.is_cancelled and not any(map(self._holds_back, self._awaited_by(step)))

    def _holds_back(self, key: str) -> bool:
        """Whether the nodes that wait for this one must be skipped."""
        result = self.results.get(key)
        if result is None:  # Dagster skipped its step
            return True
        stopped = result.status.failed or result.status is Status.SKIPPED
        return stopped and not result.node.config.continues_on_error

    def why_not_run(self, step: str) -> str | None:
        return self._why_skipped(self.steps[step].nodes[0])

    def step_ended(self, step: str) -> None:
        self.skip(self.steps[step].nodes)

    def disconnect(self) -> None:
        for session in self._sessions.values():
            session.close()

    def cancel(self) -> None:
        self.is_cancelled = True
        for session in self._sessions.values():
            session.cancel()
