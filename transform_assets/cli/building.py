"""The commands that change the warehouse. Each is a recorded Dagster run."""

from collections.abc import Collection

from transform_assets.artifacts import write_run
from transform_assets.artifacts.state import deferred_relations
from transform_assets.cli import options
from transform_assets.cli.compiling import preview_nodes
from transform_assets.cli.invocation import Invocation, command
from transform_assets.cli.progress import Progress, counted_kinds, report_failures, report_tally
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import BUILDABLE, REFABLE, TESTS, Kind
from transform_assets.graph.results import Status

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
    graph = call.load()
    return run_selected(call, graph, call.select_own(graph, call.kinds(kinds)))


def run_selected(call: Invocation, graph: Graph, selected: set[str]) -> int:
    console = call.console
    nodes = [graph.nodes[key] for key in selected]
    if all(node.is_ephemeral for node in nodes):
        call.warn("NothingToDo", "Nothing to do: the selection holds no node that this command runs.")
        write_run(graph, [])
        return 0
    for project in graph.projects.values():
        deferred_relations(project)  # a wrong --state stops here, before a run is recorded
    targets = ", ".join(dict.fromkeys(project.target.name for project in graph.projects.values()))
    console.message("info", f"Running {counted_kinds(node for node in nodes if not node.is_ephemeral)} on {targets}.")

    from transform_assets.orchestration.launch import Interrupted, run_nodes

    interruption = None
    try:
        results = run_nodes(graph, selected, call.settings, Progress(console, nodes))
    except Interrupted as stop:
        results, interruption = stop.results, stop
    report_failures(console, graph, results)
    report_tally(console, results)
    write_run(graph, results)
    if interruption:
        raise interruption
    if call.flags.get("show"):
        loaded = [
            result.node for result in results if result.node.kind is Kind.SEED and result.status is Status.SUCCESS
        ]
        preview_nodes(call, graph, loaded, limit=10)
    return int(any(result.status.failed or result.status is Status.SKIPPED for result in results))
