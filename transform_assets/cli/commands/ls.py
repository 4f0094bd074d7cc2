"""The commands that only read the project: `ls` and `parse`."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import click
import orjson

from transform_assets.artifacts import write_manifests
from transform_assets.artifacts.documents import encode_masked
from transform_assets.artifacts.manifest import SECTIONS
from transform_assets.artifacts.shapes import node_dict
from transform_assets.cli import options
from transform_assets.cli.invocation import Invocation, command
from transform_assets.cli.progress import counted_kinds
from transform_assets.core.errors import ProjectError
from transform_assets.graph.nodes import BUILDABLE, Kind, Node
from transform_assets.graph.project import Project
from transform_assets.project.config.automation import read_automation

_LISTED = frozenset(Kind) - {Kind.OPERATION}
_OUTPUTS = click.Choice(["selector", "name", "path", "json"], case_sensitive=False)
_JSON_KEYS = (
    *("name", "resource_type", "package_name", "original_file_path", "unique_id", "alias", "source_name"),
    *("config", "tags", "depends_on"),
)


@command("parse")
def parse(call: Invocation) -> None:
    """Check the project, and write manifest.json."""
    graph = call.load()
    if read_automation(graph, lambda text: None).entries:  # Dagster judges the rest, and is slow to import
        from transform_assets.orchestration.code_location import check_definitions

        check_definitions(graph, partial(call.console.message, "warning"))
    write_manifests(graph)
    call.console.message("info", f"Found {counted_kinds(graph.nodes.values())}.")


@command(
    "ls",
    *options.LIST_SELECTION,
    *options.RESOURCE_TYPES,
    click.Option(["--output"], type=_OUTPUTS, default="selector", help="What to print of each node."),
    options.MultiValueOption(
        ["--output-keys"], metavar="KEY...", help="The fields of --output json, such as config.tags."
    ),
    which="list",
)
def ls(call: Invocation) -> None:
    """List the selected nodes."""
    flags = call.flags
    if flags["models"] and (flags["select"] or flags["resource_types"]):
        raise ProjectError("--models means --select with --resource-type model, so it goes with neither.")
    graph = call.load()
    kinds = {Kind.MODEL} if flags["models"] else call.kinds(_LISTED - {Kind.ANALYSIS}, _LISTED)
    nodes = [graph.nodes[key] for key in sorted(call.select(graph, kinds))]
    write_manifests(graph)
    if not nodes:
        call.warn("NoNodesSelected", "No nodes are selected.")
    elif flags["output"] == "json":
        call.console.output(*(_json(node, graph.project_of(node), flags["output_keys"]) for node in nodes))
    else:
        spell = {"selector": _selector, "name": _name, "path": lambda node: node.original_file_path}[flags["output"]]
        call.console.output(*map(spell, nodes))


def _name(node: Node) -> str:
    return f"{node.name}.v{node.version}" if node.version is not None else node.full_name


def _selector(node: Node) -> str:
    if SECTIONS[node.kind] == "nodes" or node.kind in BUILDABLE:
        return ".".join(node.fqn)
    version = f"_v{node.unit_test.version}" if node.unit_test and node.unit_test.version is not None else ""
    return f"{node.kind}:{node.package}.{_name(node)}{version}"


def _json(node: Node, project: Project, keys: Sequence[str]) -> str:
    shape = orjson.loads(encode_masked(node_dict(node, project), project))
    fields = {}
    for key in keys or _JSON_KEYS:
        value: Any = shape
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        if value is not None or key in shape:
            fields[key] = value
    return json.dumps(fields)
