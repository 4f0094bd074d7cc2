"""The state of one Dagster run of a deployment: its sessions, its results and dbt's rules between its steps."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from transform_assets.build.session import Session
from transform_assets.graph.gates import awaited_nodes, guarding_tests
from transform_assets.graph.nodes import Node
from transform_assets.graph.results import Listener, NodeResult, Status
from transform_assets.orchestration.translation.code_versions import CodeVersions
from transform_assets.orchestration.translation.layout import Layout


class Work(NamedTuple):
    """What one step has to do."""

    host: str
    nodes: list[str]  # the host itself, if it is to be built, and the selected tests


class Run:
    """Steps call `session` and `record` from their threads. The rest is the thread executor's `Rules`."""

    def __init__(self, layout: Layout, steps: Mapping[str, Work], listener: Listener):
        self.layout = layout
        self.graph = layout.graph
        self.steps = steps
        self.listener = listener
        self.marks = True  # whether it may report materializations and check results
        self.gated = False  # whether the executor applies the rules
        self.selected = {key for work in steps.values() for key in work.nodes}
        self.idle: set[str] = set()  # selected too, but with nothing to run: exposures and saved queries
        self.results: dict[str, NodeResult] = {}
        self.hook_results: list[NodeResult] = []
        self.versions = CodeVersions(self.graph)
        self._settings = next(iter(self.graph.projects.values())).settings
        self._halted = False
        self._step_of = {key: step for step, work in steps.items() for key in work.nodes}
        self._columns: dict[str, dict[str, str]] = {}
        self._sessions = self._new_sessions()

    def _new_sessions(self) -> dict[str, Session]:
        involved = {self.graph.nodes[key].project for key in self.selected}
        projects = [project for project in self.graph.projects.values() if project.name in involved]
        return {project.name: Session(project, self.listener, self.selected) for project in projects}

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
        if self._halted:  # by --fail-fast, and a cancelled session takes no more queries
            self.disconnect()
            self._sessions = self._new_sessions()
        results = [result for result in self.results.values() if not result.node.is_ephemeral]
        for name, session in self._sessions.items():
            self.hook_results += session.finish([result for result in results if result.node.project == name])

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
                self.record(NodeResult(node=self.graph.nodes[key], status=Status.SKIPPED))

    def complete_results(self) -> None:
        """Give a result to each selected node that has none."""
        self.skip(sorted(self.selected))
        if idle := self.idle - self.results.keys():
            nodes = self.graph.nodes
            stopped = [key for key, each in self.results.items() if each.status.failed or each.status is Status.SKIPPED]
            below = self.graph.descendants(key for key in stopped if not nodes[key].config.continues_on_error)
            self.skip(sorted(idle.intersection(below)))
            for key in sorted(idle.difference(below)):
                self.record(NodeResult(node=nodes[key], status=Status.NO_OP, message="NO-OP"))

    @cached_property
    def guards(self) -> dict[str, list[str]]:
        """The tests with steps of their own that a node must see pass, where no executor sees to that."""
        apart = [work.host for work in self.steps.values() if work.host in self.layout.checks]
        return guarding_tests(self.graph, apart, self.selected)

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
        return self._awaited.get(self.steps[step].host, set())

    def awaited_steps(self, step: str) -> set[str]:
        return {self._step_of[key] for key in self._awaited_by(step)}

    def runs_despite(self, step: str, failed: str) -> bool:
        if failed not in self.steps:  # a step of another deployment, under rules of its own
            return False
        return not any(map(self._holds_back, self._awaited_by(step).intersection(self.steps[failed].nodes)))

    def may_start(self, step: str) -> bool:
        return not self._halted and not any(map(self._holds_back, self._awaited_by(step)))

    def _holds_back(self, key: str) -> bool:
        result = self.results.get(key)
        if result is None:  # Dagster skipped its step
            return True
        stopped = result.status.failed or result.status is Status.SKIPPED
        return stopped and not result.node.config.continues_on_error

    def step_ended(self, step: str) -> None:
        self.skip(self.steps[step].nodes)

    def disconnect(self) -> None:
        for session in self._sessions.values():
            session.close()

    def cancel(self) -> None:
        self._halted = True
        for session in self._sessions.values():
            session.cancel()

    @property
    def is_cancelled(self) -> bool:
        return self._halted
