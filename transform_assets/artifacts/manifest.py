"""manifest.json (v12), and the part of it that Jinja knows as `graph`."""

from collections.abc import Iterable
from typing import Any

from transform_assets.artifacts.compiled import shown_compiled_path
from transform_assets.artifacts.documents import encode, metadata, write_document
from transform_assets.artifacts.logic import ProjectLogic
from transform_assets.artifacts.shapes import Shape, doc_dict, group_dict, macro_dict, node_dict
from transform_assets.core.digests import hash_of
from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.project import Project
from transform_assets.graph.results import NodeResult
from transform_assets.templating.macro_lookup import MacroTable

FILE = "manifest.json"

# dbt's schema allows no fields of our own, so we keep ours as JSON texts in metadata.env.
NODE_VARS_KEY = "TRANSFORM_ASSETS_INPUTS"  # by node, a digest of the vars that it reads
MACRO_VARS_KEY = "TRANSFORM_ASSETS_MACRO_VARS"  # by package, a digest of each var that an override or strategy reads
KEY_PREFIX_KEY = "TRANSFORM_ASSETS_ASSET_KEY_PREFIXES"  # by package

SECTIONS = dict.fromkeys(Kind, "nodes") | {
    Kind.SOURCE: "sources",
    Kind.EXPOSURE: "exposures",
    Kind.METRIC: "metrics",
    Kind.SEMANTIC_MODEL: "semantic_models",
    Kind.SAVED_QUERY: "saved_queries",
    Kind.UNIT_TEST: "unit_tests",
    Kind.FUNCTION: "functions",
}


def graph_dict(project: Project) -> dict[str, dict[str, Shape]]:
    sections: dict[str, dict[str, Shape]] = {name: {} for name in SECTIONS.values()}
    for node in _listed_nodes(project):
        sections[SECTIONS[node.kind]][node.unique_id] = node_dict(node, project)
    sections["groups"] = {shape["unique_id"]: shape for shape in map(group_dict, project.groups.values())}
    return sections


def write_manifest(project: Project, results: Iterable[NodeResult] = ()) -> None:
    """The nodes that have a result get its compiled SQL."""
    sections = graph_dict(project)
    for result in results:
        node = result.node
        shape = sections[SECTIONS[node.kind]].get(node.unique_id, {})
        if "compiled_path" in shape and result.compiled_code is not None:
            shape |= {
                "compiled_path": shown_compiled_path(node, project),
                "compiled": True,
                "compiled_code": result.compiled_code,
                "extra_ctes_injected": True,
                "extra_ctes": [],
            }
    disabled: dict[str, list[Shape]] = {}
    for node in project.disabled:
        if not node.orphaned:
            disabled.setdefault(node.unique_id, []).append(node_dict(node, project))
    logic = ProjectLogic(project)
    manifest = {
        "metadata": _metadata(project, logic),
        **sections,
        "macros": _macros(project, logic.used_macros.table),
        "docs": {key: doc_dict(doc) for key, doc in project.docs.items()},
        "selectors": project.selectors,
        "disabled": disabled,
        **_maps(_listed_nodes(project)),
    }
    write_document(project, project.target_path / FILE, manifest)


def _macros(project: Project, table: MacroTable) -> dict[str, Shape]:
    return {
        macro.unique_id: macro_dict(macro, table.mentions(macro.sql, macro.package).macros)
        for macros in project.macros.values()
        for macro in macros.values()
    }


def _listed_nodes(project: Project) -> list[Node]:
    hooks = {hook.unique_id: hook for hooks in project.hooks.values() for hook in hooks}
    nodes = [*(project.nodes | hooks).values(), *(node for node in project.disabled if node.orphaned)]
    if not project.unpublished:
        return nodes
    # dbt cannot see a project that has no manifest. So that `graph` is as in dbt, it is left out unless a node uses it.
    used = {project.nodes[key].package for node in nodes if not node.imported for key in node.depends_on}
    return [node for node in nodes if node.package not in project.unpublished - used]


def _metadata(project: Project, logic: ProjectLogic) -> dict[str, Any]:
    common = metadata(project, "manifest/v12")
    digests = {key: digest for key, node in project.nodes.items() if (digest := logic.parsed_vars(node))}
    common["env"][NODE_VARS_KEY] = encode(digests).decode()
    if macro_vars := {package: found for package in project.packages if (found := logic.macro_vars(package))}:
        common["env"][MACRO_VARS_KEY] = encode(macro_vars).decode()
    if prefixes := {node.package: node.key_prefix for node in project.nodes.values() if node.key_prefix}:
        common["env"][KEY_PREFIX_KEY] = encode(prefixes).decode()
    return common | {
        "project_name": project.name,
        "project_id": hash_of("md5", project.name),
        "user_id": None,
        "send_anonymous_usage_stats": False,
        "adapter_type": project.target.type,
        "quoting": project.quoting._asdict() | {"column": None},
        "run_started_at": project.settings.started_at.isoformat(),
    }


def _maps(nodes: list[Node]) -> dict[str, dict[str, list[str]]]:
    parents = {node.unique_id: sorted(node.depends_on) for node in nodes}
    children: dict[str, list[str]] = {key: [] for key in parents}
    for key in sorted(parents):
        for parent in parents[key]:
            if parent in children:
                children[parent].append(key)
    groups: dict[str, list[str]] = {}
    for node in nodes:
        if node.group:
            groups.setdefault(node.group, []).append(node.unique_id)
    return {"parent_map": parents, "child_map": children, "group_map": groups}
