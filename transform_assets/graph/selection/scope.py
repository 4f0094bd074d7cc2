"""What a selection is evaluated against: the graph, its named selectors and an earlier run."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from transform_assets.core.errors import ProjectError, Warn, did_you_mean
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.project import Project
from transform_assets.graph.selection.definitions import DefinitionReader
from transform_assets.graph.selection.syntax import EVERYTHING, Combination, Spec

SELECTORS_FILE = "selectors.yml"


class State(Protocol):
    """The artifacts of an earlier run. Each method gives unique ids."""

    def compare(self, check: str) -> set[str]:
        """`check` is the value of `state:`, such as `new` or `modified.body`."""

    def with_result(self, status: str) -> set[str]: ...

    def fresher_sources(self) -> set[str]: ...


@dataclass
class Scope:
    graph: Graph
    indirect: str
    state: State | None
    warn: Warn

    def where(self, test: Callable[[Node], object]) -> set[str]:
        return {key for key, node in self.graph.nodes.items() if test(node)}

    def earlier_run(self, method: str) -> State:
        if self.state is None:
            raise ProjectError(
                f"'{method}:' compares with an earlier run, and none is given.",
                hint="Pass --state with the folder that holds its artifacts.",
            )
        return self.state

    @cached_property
    def by_name(self) -> dict[str, set[str]]:
        """What each name without wildcards selects, so that a long list of names stays cheap."""
        index = defaultdict(set)
        for key, node in self.graph.nodes.items():
            if node.kind is not Kind.SOURCE:
                for name in _names_of(node):
                    index[name].add(key)
        return index

    @property
    def selector_names(self) -> list[str]:
        return sorted({name for project in self.graph.projects.values() for name in project.selectors})

    def selector(self, name: str) -> Spec:
        """Where several projects define the name, it means all their definitions together."""
        owners = [project for project in self.graph.projects.values() if name in project.selectors]
        if not owners:
            known = self.selector_names
            listed = f"It has {', '.join(known)}." if known else "Define it there, or use --select."
            raise ProjectError(f"{SELECTORS_FILE} has no selector '{name}'.", hint=did_you_mean(name, known) or listed)
        return Combination("union", tuple(self._definition(project, name) for project in owners))

    def default_selector(self, project: Project) -> Spec:
        names = [name for name, entry in project.selectors.items() if str(entry.get("default")).lower() == "true"]
        if len(names) > 1:
            raise ProjectError(f"Only one selector can be the default: {', '.join(names)}.", path=SELECTORS_FILE)
        return self._definition(project, names[0]) if names else EVERYTHING

    def _definition(self, project: Project, name: str) -> Spec:
        def warn(message: str) -> None:
            self.warn("CustomKeyInObjectDeprecation", f"{SELECTORS_FILE}: selector '{name}': {message}")

        try:
            return DefinitionReader(self.indirect, warn).read(project.selectors[name].get("definition"))
        except ProjectError as error:
            raise ProjectError(f"Selector '{name}': {error.message}", path=SELECTORS_FILE, hint=error.hint) from None


def _names_of(node: Node) -> Iterator[str]:
    """Its own name, and each prefix of its dotted path, with and without the package."""
    if node.version is not None:
        name, version = node.fqn[-2:]
        yield from (name, f"{name}.{version}", f"{name}_{version}", f"{node.fqn[0]}.{name}.{version}")
    else:
        yield node.fqn[-1]
    for parts in (node.fqn, node.fqn[1:]):
        path = ".".join(parts)
        while path:
            yield path
            path = path.rpartition(".")[0]
