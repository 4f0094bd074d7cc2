"""`ta lineage`: where a column comes from, and where it goes."""

from contextlib import suppress
from dataclasses import replace

import click

from transform_assets.analysis.lineage.addresses import Addresses
from transform_assets.analysis.lineage.formats import FORMATS
from transform_assets.analysis.lineage.trail import GraphLineage, Trail, nodes_to_trace
from transform_assets.cli.invocation import Invocation, command
from transform_assets.cli.sessions import in_threads, open_sessions
from transform_assets.core.errors import ProjectError
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Node
from transform_assets.graph.results import Listener
from transform_assets.project import load
from transform_assets.project.mesh import projects_on_disk


@command(
    "lineage",
    click.Argument(["column"], metavar="MODEL.COLUMN"),
    click.Option(["--downstream/--upstream"], help="Show what the column reaches, or else where it comes from."),
    click.Option(["--output"], type=click.Choice(list(FORMATS), case_sensitive=False), default="tree"),
)
def lineage(call: Invocation) -> None:
    """Follow a column of a model, or SOURCE.TABLE.COLUMN, through the graph."""
    graph = _with_projects_on_disk(call, call.load())
    addresses = Addresses(graph)
    trail = _follow(graph, *addresses.find(call.flags["column"]), downstream=call.flags["downstream"])
    call.console.output(graph.mask_names(FORMATS[call.flags["output"]](trail, addresses.label)))


def _with_projects_on_disk(call: Invocation, graph: Graph) -> Graph:
    """Load other projects too where they are on disk, since a manifest may lack compiled SQL and gives no exposures."""
    if not any(node.imported for node in graph.nodes.values()):
        return graph
    folders = [folder for project in graph.projects.values() for folder in projects_on_disk(project)]
    # If they do not load, the trail says where it ends.
    with suppress(ProjectError):
        if set(folders) - set(call.project_dirs):
            return load(list(dict.fromkeys([*call.project_dirs, *folders])), replace(call.settings, working_dir=None))
    return graph


def _follow(graph: Graph, start: Node, column: str, *, downstream: bool) -> Trail:
    from transform_assets.build.catalog import Catalog

    nodes = nodes_to_trace(graph, start, downstream=downstream)
    own = [node for node in nodes if not node.imported]
    quiet = Listener()  # What macros log would spoil the output.
    with open_sessions(graph, quiet) as sessions:
        results = [result for each in sessions.values() for result in in_threads(each, own, each.compile, quiet)]
        catalogs = {name: Catalog(session) for name, session in sessions.items()}
        compiled = {result.node.unique_id: result for result in results}
        columns = GraphLineage(graph, nodes, compiled, lambda node: catalogs[node.project].column_names(node))
        return columns.follow(start, column, downstream=downstream)
