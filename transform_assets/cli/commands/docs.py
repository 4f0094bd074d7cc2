"""`ta docs`: the artifacts that dbt's ecosystem reads, and the UI as the documentation site."""

import click

from transform_assets.artifacts import write_manifests, write_run
from transform_assets.cli import options
from transform_assets.cli.commands.compile import COMPILABLE, compile_nodes
from transform_assets.cli.commands.dev import ADDRESS, serve_ui
from transform_assets.cli.invocation import Invocation, command
from transform_assets.cli.progress import counted, report_failures
from transform_assets.cli.sessions import open_sessions
from transform_assets.core.errors import ProjectError
from transform_assets.graph.graph import Graph


@command(
    "generate",
    *options.SELECTION,
    click.Option(["--compile/--no-compile"], default=True, help="Put compiled SQL into the manifest."),
    click.Option(["--empty-catalog"], is_flag=True, help="Leave the warehouse's tables out of the catalog."),
    click.Option(["--static"], is_flag=True, hidden=True),
)
def generate(call: Invocation) -> int:
    """Write catalog.json, and a manifest.json with compiled SQL."""
    if call.flags["static"]:
        raise ProjectError("--static is not supported.", hint="The docs are in the Dagster UI: `ta docs serve`.")
    graph = call.load()
    if call.flags["compile"]:
        results = compile_nodes(call, graph, call.select_own(graph, COMPILABLE))
        write_run(graph, results)
        if any(result.status.failed for result in results):
            report_failures(call.console, graph, results)
            return 2
    else:
        write_manifests(graph)
    _write_catalogs(call, graph)
    return 0


def _write_catalogs(call: Invocation, graph: Graph) -> None:
    from transform_assets.artifacts.catalog import write_catalog
    from transform_assets.build.catalog import Catalog

    selected = set() if call.flags["empty_catalog"] else call.select(graph)
    with open_sessions(graph, call.console) as sessions:
        for session in sessions.values():
            catalog = Catalog(session)
            nodes = [node for key, node in session.project.nodes.items() if key in selected]
            tables = {node: columns for node in nodes if (columns := catalog.table(node))}
            file = write_catalog(session.project, tables)
            call.console.message("info", f"Wrote {file}, with {counted(len(tables), 'relation')}.")


@command("serve", *ADDRESS, click.Option(["--browser/--no-browser"], default=True, help="Open the UI in a browser."))
def serve(call: Invocation) -> None:
    """Open the Dagster UI, which shows descriptions, columns, tests, SQL and lineage."""
    serve_ui(call, open_browser=call.flags["browser"])


docs = click.Group("docs", commands=[generate, serve], help="Write the catalog, or browse the docs.")
