"""The commands that change the warehouse. Each is a recorded Dagster run."""

from collections.abc import Collection

from transform_assets.artifacts import write_run
from transform_assets.artifacts.state import Deferral
from transform_assets.cli import options
from transform_assets.cli.alerts import alert_of_errors, alert_of_results
from transform_assets.cli.commands.compile import preview_nodes
from transform_assets.cli.invocation import Invocation, command
from transform_assets.cli.progress import Progress, counted_kinds, report_failures, report_summary
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import BUILDABLE, REFABLE, TESTS, Kind
from transform_assets.graph.results import NodeResult, Status

_WINDOWED = (*options.SELECTION, options.FULL_REFRESH, options.EMPTY, *options.WINDOWS)


@command("build", *_WINDOWED, *options.RESOURCE_TYPES, options.STORE_FAILURES, options.SHOW, *options.SAVED_QUERIES)
def build(call: Invocation) -> int:
    """Build seeds, models and snapshots in order, and test each."""
    return _build(call, BUILDABLE | TESTS | {Kind.EXPOSURE, Kind.SAVED_QUERY})


@command("run", *_WINDOWED)
def run(call: Invocation) -> int:
    """Build models."""
    return _build(call, {Kind.MODEL})


@command("test", *options.SELECTION, *options.RESOURCE_TYPES, options.STORE_FAILURES)
def test(call: Invocation) -> int:
    """Run data tests and unit tests."""
    return _build(call, TESTS)


@command("seed", *options.SELECTION, options.FULL_REFRESH, options.EMPTY, options.SHOW)
def seed(call: Invocation) -> int:
    """Load seeds."""
    return _build(call, {Kind.SEED})


@command("snapshot", *options.SELECTION, options.EMPTY)
def snapshot(call: Invocation) -> int:
    """Record changes in snapshots."""
    return _build(call, {Kind.SNAPSHOT})


@command("clone", *options.SELECTION, *options.RESOURCE_TYPES, options.FULL_REFRESH)
def clone(call: Invocation) -> int:
    """Give this target the relations of the run in --state."""
    return _build(call, REFABLE)


def _build(call: Invocation, kinds: Collection[Kind]) -> int:
    with alert_of_errors(call):
        graph = call.load()
        selected = call.select_own(graph, call.kinds(kinds))
    return run_selected(call, graph, selected)


def run_selected(call: Invocation, graph: Graph, selected: set[str]) -> int:
    console = call.console
    nodes = [graph.nodes[key] for key in selected]
    if all(node.is_ephemeral for node in nodes) and not call.settings.retry_hooks:
        call.warn("NothingToDo", "Nothing to do: the selection holds no node that this command runs.")
        write_run(graph, [])
        return 0
    with alert_of_errors(call):
        for project in graph.projects.values():
            Deferral(project)  # a wrong --state stops here, before a run is recorded
    targets = ", ".join(dict.fromkeys(project.target.name for project in graph.projects.values()))
    what = counted_kinds(node for node in nodes if not node.is_ephemeral) if nodes else "the unfinished hooks"
    console.message("info", f"Running {what} on {targets}.")

    from transform_assets.orchestration.command_run import HistoryError, Interrupted, run_nodes

    interruption, progress = None, Progress(console, nodes)
    try:
        with alert_of_errors(call, call.settings.invocation_id):
            results = run_nodes(graph, selected, call.settings, progress)
        results += _retry_hooks_without_nodes(graph, results, progress)
    except (Interrupted, HistoryError) as stop:
        results, interruption = stop.results, stop
    report_failures(console, graph, results)
    report_summary(console, results)
    try:
        write_run(graph, results)  # first, since a webhook may take its time
    finally:
        if not interruption:
            alert_of_results(call, graph, results, call.settings.invocation_id)
    if interruption:
        raise interruption
    if call.flags.get("show"):
        built = [result.node for result in results if result.status is Status.SUCCESS]
        preview_nodes(call, graph, [node for node in built if node.kind is Kind.SEED], limit=10)
    return int(any(result.status.failed or result.status is Status.SKIPPED for result in results))


def _retry_hooks_without_nodes(graph: Graph, results: list[NodeResult], progress: Progress) -> list[NodeResult]:
    """In a project where no node ran, retry just the unfinished hooks. The others might undo the last run's work."""
    from transform_assets.build.session import Session

    ran = {result.node.project for result in results}
    hook_results = []
    for project in graph.projects.values():
        if project.name not in ran and (unfinished := project.settings.retry_hooks):
            with Session(project, progress) as session:
                hook_results += [*session.start(unfinished), *session.finish([], unfinished)]
    return hook_results
