"""Where each node goes in Dagster: its asset key or check key, its step, and its code version."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from transform_assets.artifacts.logic import ProjectLogic
from transform_assets.core.digests import hash_of
from transform_assets.core.errors import ProjectError, ProjectErrors
from transform_assets.graph.graph import Graph, reach
from transform_assets.graph.nodes import BUILDABLE, TESTS, Kind, Node

Key = tuple[str, ...]
_ASSETS = BUILDABLE | {Kind.SOURCE, Kind.EXPOSURE}
_NOT_A_NAME = re.compile(r"\W", re.ASCII)


class Check(NamedTuple):
    asset: Key
    name: str
    owner: str | None  # the node with that key; without one, the asset stands for the project
    step_node: str  # the node in whose step it runs: its only parent, or else the test itself


class PlannedStep(NamedTuple):
    """What one step of a run has to do."""

    step_node: str  # the node that the step is named after
    nodes: list[str]  # that node, if it is selected, and then the selected tests that run in its step


class Layout:
    """Keys and names follow dagster-dbt, so that a team that moves keeps its history."""

    def __init__(self, graph: Graph, *, strict: bool = True):
        """Unless `strict`, an imported node is prefixed where it has the key of a node that reads it."""
        self.graph = graph
        own = [node for node in graph.nodes.values() if not node.imported]
        upstream = graph.ancestors(node.unique_id for node in own) if len(own) < len(graph.nodes) else set()
        assets = [node for node in own if node.kind in _ASSETS]
        assets += [node for key, node in graph.nodes.items() if node.imported and key in upstream]
        self.keys: dict[str, Key] = {node.unique_id: _default_key(node) for node in assets}
        self._resolve_key_clashes(strict)
        self._prefix_sources_that_would_form_a_cycle()

        self.checks: dict[str, Check] = {}
        self._place_tests(sorted((node for node in own if node.kind in TESTS), key=lambda test: test.unique_id))
        self.names = _dagster_names([*self.keys, *self.checks])  # of steps, and of the outputs of checks

    def builds(self, unique_id: str) -> bool:
        node = self.graph.nodes[unique_id]
        return node.kind in BUILDABLE and not node.imported

    def parents(self, unique_id: str) -> list[str]:
        """The nearest assets above a node. Metrics and semantic models are not assets, and are passed over."""
        found: dict[str, None] = {}
        for parent in self.graph.parents[unique_id]:
            found.update(dict.fromkeys([parent] if parent in self.keys else self.parents(parent)))
        return list(found)

    def code_version(self, node: Node) -> str:
        """The digest of the logic that builds the node."""
        return self.logic[node.project].of(node).digest

    @cached_property
    def logic(self) -> dict[str, ProjectLogic]:
        return {name: ProjectLogic(project) for name, project in self.graph.projects.items()}

    def plan_steps(self, selected: Iterable[str]) -> dict[str, PlannedStep]:
        """The steps that run these nodes, by name. A node with nothing to run, such as an exposure, is in none."""
        steps: dict[str, PlannedStep] = {}
        for key in sorted(selected, key=lambda key: (key in self.checks, key)):
            if key in self.checks or self.builds(key):
                step_node = self.checks[key].step_node if key in self.checks else key
                steps.setdefault(self.names[step_node], PlannedStep(step_node, [])).nodes.append(key)
        return steps

    def _resolve_key_clashes(self, strict: bool) -> None:
        by_key: dict[Key, list[Node]] = defaultdict(list)
        for unique_id, key in self.keys.items():
            if (node := self.graph.nodes[unique_id]).kind is not Kind.SOURCE:
                by_key[key].append(node)
        errors = []
        for key, nodes in by_key.items():
            # A model version's key is its alias. An ephemeral version has no relation, so its alias may repeat.
            for node in [node for node in nodes if len(nodes) > 1 and _is_ephemeral_version(node)]:
                if sum(other.package == node.package for other in nodes) > 1:
                    nodes.remove(node)
                    self.keys[node.unique_id] = (*node.key_prefix, node.package, f"{node.name}_v{node.version}")
            if len(nodes) > 1:
                unresolved = [node for node in nodes if not self._gets_package_prefix(node, nodes, strict)]
                self.keys.update((node.unique_id, (node.package, *key)) for node in nodes if node not in unresolved)
                if len(unresolved) > 1:
                    errors.append(_clash(key, unresolved))
        if errors:
            raise ProjectErrors(errors)

    def _gets_package_prefix(self, node: Node, clashing: list[Node], strict: bool) -> bool:
        """Whether to settle the clash by putting the package's name before this node's key, since dbt allows it."""
        if node.imported:
            children = (self.graph.nodes[child] for child in self.graph.children[node.unique_id])
            return not strict or all(child.imported for child in children)
        only_one_in_its_package = all(
            other.project == node.project and other.package != node.package for other in clashing if other != node
        )
        return only_one_in_its_package and node.package != node.project and "asset_key" not in node.dagster_meta

    def _prefix_sources_that_would_form_a_cycle(self) -> None:
        """A source with a model's key is that model's asset, unless the model is built from it."""
        built = {key: unique_id for unique_id, key in self.keys.items() if self.builds(unique_id)}
        same_key = [(source, built[key]) for source, key in self.keys.items() if built.get(key, source) != source]
        edges = dict(self.graph.children) if same_key else {}
        for source, model in same_key:
            if model in reach(edges, [source]):
                self.keys[source] = ("source", *self.keys[source])
            else:
                edges[model] = [*edges[model], source]

    def _place_tests(self, tests: Iterable[Node]) -> None:
        taken: set[tuple[Key, str]] = set()
        for test in tests:
            parents = [parent for parent in self.graph.parents[test.unique_id] if parent in self.keys]
            if test.kind is Kind.UNIT_TEST:
                parents = parents[:1]
            owner = self._checked_node(test, parents)
            prefix = self.graph.project_of(test).asset_key_prefix
            asset = self.keys[owner] if owner else (*prefix, "project", test.project)
            name = test.name if (asset, test.name) not in taken else f"{test.name}_{_short_hash(test.unique_id)}"
            taken.add((asset, name))
            step_node = owner if owner and parents == [owner] else test.unique_id
            self.checks[test.unique_id] = Check(asset, name, owner, step_node)

    def _checked_node(self, test: Node, parents: list[str]) -> str | None:
        if ref := test.dagster_meta.get("ref"):
            wanted = ref if isinstance(ref, dict) else {}
            name = f"{wanted.get('package') or test.project}.{wanted.get('name')}"
            version = f".v{wanted['version']}" if wanted.get("version") is not None else ""
            for kind in (Kind.MODEL, Kind.SEED, Kind.SNAPSHOT):
                if (unique_id := f"{kind}.{name}{version}") in self.keys:
                    return unique_id
            raise ProjectError(
                f"meta.dagster.ref of the test {test.name} names no model.",
                path=test.original_file_path,
                hint="Write ref: {name: orders}, with package and version where needed.",
            )
        attached = test.test.attached_node if test.test else None
        return attached if len(parents) > 1 and attached in self.keys else next(iter(parents), None)


def _is_ephemeral_version(node: Node) -> bool:
    return node.is_ephemeral and node.version is not None and "asset_key" not in node.dagster_meta


def _default_key(node: Node) -> Key:
    if chosen := node.dagster_meta.get("asset_key"):
        parts = [chosen] if isinstance(chosen, str) else chosen
        if not isinstance(parts, list) or not all(isinstance(part, str) and part for part in parts):
            message = f"meta.dagster.asset_key of {node.name} is not a list of names."
            raise ProjectError(message, path=node.original_file_path, hint="Write asset_key: [warehouse, orders].")
        return tuple(parts)
    if node.source:
        return (node.source.source_name, node.name)
    if node.kind in (Kind.EXPOSURE, Kind.FUNCTION):
        return (*node.key_prefix, node.kind.value, node.name)
    if node.version is not None:
        return (*node.key_prefix, node.alias)
    schema = node.config.get("schema")
    return (*node.key_prefix, *([] if schema is None else [str(schema)]), node.name)


def _clash(key: Key, nodes: list[Node]) -> ProjectError:
    projects = {node.package if node.imported else node.project for node in nodes}
    return ProjectError(
        f"{' and '.join(node.unique_id for node in nodes)} have the same asset key, {'/'.join(key)}.",
        hint="Set asset_key_prefix in the transform_assets.yml of one of their projects."
        if len(projects) > 1
        else "Give one of them another meta.dagster.asset_key.",
    )


def _dagster_names(unique_ids: Iterable[str]) -> dict[str, str]:
    """Dagster's names hold only ASCII letters, digits and underscores."""
    owners: dict[str, str] = {}
    for unique_id in sorted(unique_ids):
        name = _NOT_A_NAME.sub("_", unique_id.replace(".", "__"))
        owners[f"{name}_{_short_hash(unique_id)}" if name in owners else name] = unique_id
    return {unique_id: name for name, unique_id in owners.items()}


def _short_hash(text: str) -> str:
    return hash_of("sha1", text)[:8]
