"""From each node's `ref()`, `source()`, `function()` and `metric()` calls to its parents."""

import re
from contextlib import suppress
from datetime import datetime
from graphlib import CycleError, TopologicalSorter

from transform_assets.core.errors import MAX_NEAR_MISSES, ProjectError, did_you_mean
from transform_assets.core.problems import Problems
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import TESTS, Kind, Node, Ref
from transform_assets.graph.project import Project
from transform_assets.project.files.source_files import read_text

_MAX_REPORTED_CYCLES = 10


def link(project: Project) -> None:
    """Fill in `depends_on` for the project's own nodes. Linking twice changes nothing."""
    problems = Problems()
    for node in list(filter(project.owns, project.nodes.values())):
        for call, ref in node.uses.calls():
            with problems:
                _link_call(project, node, call, ref)
        if node.group and node.group not in project.groups and not node.test:
            hint = did_you_mean(node.group, project.groups) or "Define it under `groups:` in a properties file."
            problems.errors.append(error_at(project, node, node.group, f"There is no group '{node.group}'.", hint))
        if node.model and (date := node.model.deprecation_date) and _has_passed(project, date):
            message = f"{_label(node)} has passed its deprecation date, {date[:10]}. Remove or disable it."
            project.warn("DeprecatedModel", message)
        if node.orphaned:
            node.config["enabled"] = False
            project.disabled.append(project.nodes.pop(node.unique_id))
    problems.stop_if_any()


def _link_call(project: Project, node: Node, call: str, ref: Ref) -> None:
    lookup, word = project.lookup, ref.name.rpartition(".")[2] if call == "source" else ref.name
    if node.kind is Kind.TEST and not lookup.find(call, ref, node.package):
        node.orphaned = True  # A test of something that is absent is left out, and stops nothing.
        if lookup.find(call, ref, node.package, disabled=True):
            return
    try:
        parent = lookup.require(call, ref, node.package)
        _check_access(project, node, parent)
    except ProjectError as error:
        if not node.orphaned:
            raise error_at(project, node, word, error.message, error.hint) from None
        # Finding a line reads the whole file, which may hold thousands of such tests.
        is_among_first = len(project.warnings) < MAX_NEAR_MISSES
        placed = (
            error_at(project, node, word, "", error.hint) if is_among_first else error.at(project.display_path(node))
        )
        placed.message = f"The test '{node.name}' is left out: {error.message}"
        project.warn("NodeNotFoundOrDisabled", str(placed))
        return
    if parent.unique_id not in node.depends_on:
        node.depends_on.append(parent.unique_id)
    if node.model:
        _warn_of_deprecation(project, node, parent)
    if node.kind is Kind.SEMANTIC_MODEL:
        relation = {"alias": parent.alias, "schema_name": parent.schema, "database": parent.database}
        node.manifest_fields["node_relation"] = relation | {"relation_name": parent.relation_name}


def _check_access(project: Project, node: Node, parent: Node) -> None:
    if parent.access == "public" or parent.kind is Kind.SOURCE:
        return
    if project.owns(parent):
        if parent.kind is not Kind.MODEL:
            return
        owner = project.packages[parent.package]
        is_restricted = parent.package != node.package and owner.config.get("restrict-access")
    else:
        is_restricted = parent.package in project.other_projects or not parent.imported
    if is_restricted:
        message = f"{_label(parent)} is {parent.access}, so only '{parent.package}' can use it."
        raise ProjectError(message, hint=f"Give it `access: public` in '{parent.package}'.")
    if parent.access == "private" and (node.group != parent.group if node.group else not project.uses_loom):
        message = f"{_label(parent)} is private to the group '{parent.group}'."
        raise ProjectError(message, hint=f"Put '{node.name}' into that group, or make '{parent.name}' protected.")


def _warn_of_deprecation(project: Project, node: Node, parent: Node) -> None:
    if not parent.model or not (date := parent.model.deprecation_date):
        return
    passed = _has_passed(project, date)
    message = f"'{node.name}' uses {_label(parent)}, whose deprecation date {'was' if passed else 'is'} {date[:10]}."
    if parent.version != parent.model.latest_version:
        message += f" Move to version {parent.model.latest_version}."
    name = "DeprecatedReference" if passed else "UpcomingReferenceDeprecation"
    project.warn(name, str(error_at(project, node, parent.name, message)))


def _has_passed(project: Project, date: str) -> bool:
    return datetime.fromisoformat(date).astimezone() < project.settings.started_at


def _label(node: Node) -> str:
    return f"'{node.package}.{node.name}'" + ("" if node.version is None else f" version {node.version}")


def check_cycles(graph: Graph) -> None:
    """No node may depend on itself, directly or through others."""
    parents = {key: node.depends_on for key, node in graph.nodes.items() if node.kind not in TESTS}
    problems = Problems()
    while len(problems.errors) < _MAX_REPORTED_CYCLES:
        try:
            TopologicalSorter(parents).prepare()
            break
        except CycleError as error:
            cycle = [graph.nodes[key] for key in reversed(error.args[1][1:])]
        start = next((index for index, node in enumerate(cycle) if not node.imported), 0)
        first, second, *rest = [*cycle[start:], *cycle[: start + 1]]
        message = f"These form a cycle, each reading the next: {' -> '.join(n.name for n in (first, second, *rest))}."
        hint = "Remove one of these references. A model reads its own table through {{ this }}."
        problems.errors.append(error_at(graph.project_of(first), first, second.name, message, hint))
        parents |= {node.unique_id: [] for node in cycle}
    problems.stop_if_any()


def error_at(project: Project, node: Node, name: str, message: str, hint: str | None = None) -> ProjectError:
    """An error on the line of the node's file that has this name, in quotes if possible."""
    path, line = project.display_path(node), node.line
    with suppress(ProjectError):
        text = read_text(project.file_of(node.package, node.original_file_path), path)
        start = len(text) - len(text.split("\n", node.line - 1)[-1])
        patterns = (rf"""['"]{re.escape(name)}['"]""", rf"\b{re.escape(name)}\b")
        if found := next(filter(None, (re.compile(pattern).search(text, start) for pattern in patterns)), None):
            line = text.count("\n", 0, found.start()) + 1
    return ProjectError(message, path=path, line=line, hint=hint)
