"""The folder `compiled/`: each node's SQL after Jinja."""

import posixpath
from collections.abc import Iterable
from pathlib import Path

from transform_assets.core.files import shown_path, write_atomically
from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.project import Project
from transform_assets.graph.results import NodeResult


def compiled_path(node: Node, project: Project) -> Path:
    """A node that shares its file with others, such as a generic test, lies in a folder named after that file."""
    place = node.original_file_path
    if node.unit_test:
        place = f"{place}/{node.unique_id}.sql"
    elif node.kind is Kind.SNAPSHOT:
        place = f"{place}/{node.name}.sql"
    elif posixpath.basename(node.path) != posixpath.basename(place):
        place = f"{place}/{node.path}"
    # A resource folder may lie above the project, but what is written must stay below the target path.
    parts = (part for part in f"{node.package}/{place}".split("/") if part not in ("", ".", ".."))
    return project.target_path.joinpath("compiled", *parts)


def shown_compiled_path(node: Node, project: Project) -> str:
    return shown_path(compiled_path(node, project), project.root)


def write_compiled(project: Project, results: Iterable[NodeResult]) -> None:
    for result in results:
        if result.compiled_code is not None:
            path = compiled_path(result.node, project)
            if result.node.kind is Kind.SNAPSHOT and path.parent.is_file():  # where dbt before 1.12 leaves its code
                path.parent.unlink(missing_ok=True)
            write_atomically(path, result.compiled_code.encode())
