"""dbt's JSON files and compiled SQL, read and written."""

from collections.abc import Sequence

from transform_assets.artifacts.compiled import write_compiled
from transform_assets.artifacts.manifest import write_manifest
from transform_assets.artifacts.results import write_run_results
from transform_assets.graph.graph import Graph
from transform_assets.graph.results import NodeResult

__all__ = ["write_manifest", "write_manifests", "write_run"]


def write_manifests(graph: Graph) -> None:
    for project in graph.projects.values():
        if project.settings.write_json:
            write_manifest(project)


def write_run(graph: Graph, results: Sequence[NodeResult]) -> None:
    """Give each project its run_results.json, manifest.json and compiled SQL."""
    for project in graph.projects.values():
        own = [result for result in results if result.node.project == project.name]
        if project.settings.write_json:
            write_run_results(project, [each for each in own if each.status.failed or not each.node.is_ephemeral])
            write_manifest(project, own)
        write_compiled(project, own)
