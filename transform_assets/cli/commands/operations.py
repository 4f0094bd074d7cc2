"""`run-operation` and `source freshness`."""

from pathlib import Path

import click

from transform_assets.artifacts import write_run
from transform_assets.artifacts.results import write_sources
from transform_assets.build.session import Session
from transform_assets.cli import options, values
from transform_assets.cli.alerts import alert_of_errors, alert_of_results
from transform_assets.cli.invocation import Invocation, command
from transform_assets.cli.progress import Progress, report_failures, report_summary
from transform_assets.cli.sessions import in_threads, open_sessions
from transform_assets.core.errors import ProjectError
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Kind
from transform_assets.graph.results import NodeResult, Status


@command(
    "run-operation",
    click.Argument(["macro"], required=False),
    click.Option(["--args"], type=values.mapping, metavar="YAML", help="The macro's arguments: '{name: value}'."),
    click.Option(["--sql"], help="SQL, with Jinja, to run in place of a macro."),
)
def run_operation(call: Invocation) -> int:
    """Call a macro."""
    if bool(call.flags["macro"]) == bool(call.flags["sql"]):
        raise ProjectError("`run-operation` takes either a macro's name or --sql.")
    if len(call.project_dirs) > 1:
        raise ProjectError("`run-operation` works in one project.", hint="Give --project-dir once.")
    return execute_operation(call, call.load())


def execute_operation(call: Invocation, graph: Graph) -> int:
    flags = call.flags
    with open_sessions(graph, call.console) as sessions:
        [session] = sessions.values()
        if flags["sql"]:
            result = session.run_sql(flags["sql"])
        else:
            result = session.run_operation(flags["macro"], flags["args"] or {})
    report_failures(call.console, graph, [result])
    write_run(graph, [result])
    return int(result.status.failed)


@command(
    "freshness",
    *options.SELECTION,
    click.Option(["--output", "-o"], type=click.Path(dir_okay=False, path_type=Path), help="Where sources.json goes."),
)
def freshness(call: Invocation) -> int:
    """Check how recently each source was loaded, and write sources.json."""
    output = call.flags["output"]
    if output and len(call.project_dirs) > 1:
        raise ProjectError("--output holds the sources of one project.", hint="Without it, each has its own file.")
    with alert_of_errors(call):
        graph = call.load()
    selected = (graph.nodes[key] for key in sorted(call.select_own(graph, {Kind.SOURCE})))
    sources = [node for node in selected if node.source and node.source.has_freshness]
    if not sources:
        call.warn("NothingToDo", "Nothing to do: no selected source has freshness thresholds.")
    progress = Progress(call.console, sources)
    results: list[NodeResult] = []
    with alert_of_errors(call), open_sessions(graph, progress) as sessions:
        for name, session in sessions.items():
            own = [node for node in sources if node.project == name]
            with_hooks = own and session.project.flags.get("source_freshness_run_project_hooks", True)
            started = session.start() if with_hooks else []
            if session.must_skip(started):
                measured = [NodeResult(node=node, status=Status.SKIPPED) for node in own]
            else:
                measured = in_threads(session, own, session.freshness, progress)
            results += [*started, *measured, *(session.finish(measured) if with_hooks else [])]
            if call.settings.write_json:
                write_sources(session.project, measured, output)
            _observe(call, graph, session, measured)
    report_failures(call.console, graph, results)
    report_summary(call.console, results)
    alert_of_results(call, graph, results)
    return int(any(result.status.failed for result in results))


def _observe(call: Invocation, graph: Graph, session: Session, measured: list[NodeResult]) -> None:
    if not any(result.freshness for result in measured):
        return
    from transform_assets.orchestration.runs.observations import record_freshness  # Dagster is slow to import

    try:
        record_freshness(graph, session, measured)
    except Exception as error:  # each storage has errors of its own, and none of them makes a source stale
        reason = error.message if isinstance(error, ProjectError) else type(error).__name__
        call.console.message("warning", graph.mask(f"The sources were not recorded as observed: {reason}"))


source = click.Group("source", commands=[freshness], help="Work with sources.")
