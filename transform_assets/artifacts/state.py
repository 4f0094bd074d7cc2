"""The artifacts of an earlier run (`--state`), ours or dbt's: for selection and for deferral."""

from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from transform_assets.artifacts import manifest, results
from transform_assets.artifacts.changes import Changes
from transform_assets.artifacts.documents import read_document
from transform_assets.artifacts.shapes import Shape, node_dict
from transform_assets.core.errors import ProjectError, Warn
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import BUILDABLE, REFABLE, Node
from transform_assets.graph.project import Project
from transform_assets.warehouses.relation import Relation

_OLDEST_MANIFEST = 7  # from dbt 1.3 on, the fields that are compared have today's names
_REMEDY = "Point --state at the target folder of an earlier run. A relative path starts at the project's folder."
_DEFER_RELATION_KEYS = (
    *("database", "schema", "alias", "relation_name", "resource_type", "name"),
    *("description", "compiled_code", "meta", "tags", "config"),
)


class Deferral:
    """The nodes as the earlier run built them. There are none unless the command defers or clones."""

    def __init__(self, project: Project):
        self._earlier = _deferred_nodes(project)
        self.relations = {
            key: Relation(node["database"], node["schema"], node["alias"], quote_policy=project.nodes[key].quoting)
            for key, node in self._earlier.items()
        }

    def node_dict(self, node: Node, project: Project) -> Shape:
        """As Jinja sees the node: with its `defer_relation`, which no manifest holds."""
        return self._with_relation(node_dict(node, project))

    def graph_dict(self, project: Project) -> dict[str, dict[str, Shape]]:
        graph = manifest.graph_dict(project)
        for shape in graph["nodes"].values():
            self._with_relation(shape)
        return graph

    def _with_relation(self, shape: Shape) -> Shape:
        if shape["resource_type"] in REFABLE:
            earlier = self._earlier.get(shape["unique_id"])
            shape["defer_relation"] = earlier and {key: earlier.get(key) for key in _DEFER_RELATION_KEYS}
        return shape


def _deferred_nodes(project: Project) -> dict[str, Shape]:
    settings = project.settings
    if not settings.defer and settings.command != "clone":
        return {}
    folder = settings.defer_state or settings.state
    if folder is None:
        raise ProjectError("No earlier run is given to take relations from.", hint=_REMEDY)
    earlier = _read_manifest(project.root / folder)
    return {
        key: node
        for key, node in (earlier["nodes"] | (earlier.get("functions") or {})).items()
        if key in project.nodes and node["resource_type"] in BUILDABLE and node["config"]["materialized"] != "ephemeral"
    }


class EarlierRun:
    """What `state:`, `result:` and `source_status:` ask. Each project finds `folder` from its own root."""

    def __init__(self, graph: Graph, folder: Path, warn: Warn):
        self._projects = list(graph.projects.values())
        self._folder = folder
        self._warn = warn

    def compare(self, check: str) -> set[str]:
        return {key for changes in self._changes for key in changes.select(check)}

    def with_result(self, status: str) -> set[str]:
        return {
            result["unique_id"]
            for project in self._projects
            for result in read_run_results(project.root / self._folder, _REMEDY)["results"]
            if result["status"] == status
        }

    def fresher_sources(self) -> set[str]:
        found: set[str] = set()
        for project in self._projects:
            before = _load_times(project.root / self._folder, _REMEDY)
            now = _load_times(project.target_path, "Run `ta source freshness` first.")
            found.update(key for key, loaded in now.items() if key not in before or loaded > before[key])
        return found

    @cached_property
    def _changes(self) -> list[Changes]:
        return [Changes(project, _read_manifest(project.root / self._folder), self._warn) for project in self._projects]


def read_run_results(folder: Path, remedy: str) -> dict[str, Any]:
    return read_document(folder / results.RUN_RESULTS, "run-results", remedy)


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / manifest.FILE
    document = read_document(path, "manifest", _REMEDY)
    version = document["metadata"]["dbt_schema_version"].rpartition("/v")[2].removesuffix(".json")
    if not version.isdecimal() or int(version) < _OLDEST_MANIFEST:
        hint = "Write it again with `ta parse`, or with dbt 1.3 or later."
        raise ProjectError(f"Manifest version {version} cannot be read.", path=str(path), hint=hint)
    return document


def _load_times(folder: Path, remedy: str) -> dict[str, datetime]:
    measured = read_document(folder / results.SOURCES, "sources", remedy)["results"]
    return {r["unique_id"]: datetime.fromisoformat(r["max_loaded_at"]) for r in measured if "max_loaded_at" in r}
