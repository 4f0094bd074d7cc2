"""Projects as `Definitions`."""

import logging
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import dagster as dg

from transform_assets.core.garbage_collection import reduced_gc
from transform_assets.core.lists import listed
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.selection import select as select_nodes
from transform_assets.graph.settings import Settings
from transform_assets.orchestration.automation import automation_definitions
from transform_assets.orchestration.automation.conditions import with_conditions
from transform_assets.orchestration.definitions.assets import step_definitions
from transform_assets.orchestration.definitions.freshness import freshness_steps
from transform_assets.orchestration.runs.executors import thread_executor
from transform_assets.orchestration.runs.project_set import ProjectSet
from transform_assets.orchestration.translation.io_managers import with_io_manager
from transform_assets.orchestration.translation.layout import Layout
from transform_assets.orchestration.translation.shapes import step_shapes
from transform_assets.orchestration.translation.specs import minimal_spec, source_metadata, with_documentation
from transform_assets.project import load

AdjustSpec = Callable[[dg.AssetSpec, Node], dg.AssetSpec]
_EVERYTHING = ("fqn:*", "source:*", "exposure:*")
_LOG = logging.getLogger("transform_assets")


def load_definitions(
    *project_dirs: str | PathLike[str],
    target: str | None = None,
    profiles_dir: str | PathLike[str] | None = None,
    vars: Mapping[str, Any] | None = None,
    select: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    executor: dg.ExecutorDefinition | None = thread_executor,
    adjust_spec: AdjustSpec | None = None,
    declare_sources: bool = False,
    io_manager_key: str | None = None,
) -> dg.Definitions:
    """One asset graph of some dbt projects, or of the one in the working directory. It opens no warehouse.

    `select` and `exclude` take dbt's selectors. `executor=None` leaves the choice to the definitions that these are
    merged with. `adjust_spec` gets each asset's spec and node, and returns the spec to use. A source is only a
    dependency, so that an asset of your own can have its key; `declare_sources` makes it an asset with a description.
    `io_manager_key` names the IO manager through which your assets take a node as an input.
    """
    settings = Settings(
        target=target, profiles_dir=Path(profiles_dir).resolve() if profiles_dir else None, vars=vars or {}
    )
    project_set = ProjectSet([Path(each).resolve() for each in project_dirs or ["."]], settings, is_deployed=True)
    graph = load(project_set.project_dirs, settings)
    return build_definitions(
        project_set, graph, listed(select), listed(exclude), executor, adjust_spec, declare_sources, io_manager_key
    )


def check_definitions(graph: Graph, warn: Callable[[str], object]) -> None:
    """Raises the ProjectError that would keep a code location with this graph from loading."""
    roots = [project.root for project in graph.projects.values()]
    build_definitions(ProjectSet(roots, graph.first_project.settings), graph, warn=warn)


def build_definitions(
    project_set: ProjectSet,
    graph: Graph,
    select: Sequence[str] = (),
    exclude: Sequence[str] = (),
    executor: dg.ExecutorDefinition | None = thread_executor,
    adjust_spec: AdjustSpec | None = None,
    declare_sources: bool = True,
    io_manager_key: str | None = None,
    warn: Callable[[str], object] = _LOG.warning,
    taken: Collection[dg.AssetKey] = (),
) -> dg.Definitions:
    """`taken` holds the keys of other assets in the code location, each of which may stand for a source."""
    layout = Layout(graph)
    project_set.shapes = step_shapes(layout)
    selected = select_nodes(graph, select or _EVERYTHING, exclude) if select or exclude else graph.nodes
    with warnings.catch_warnings(), reduced_gc():
        warnings.simplefilter("ignore", dg.BetaWarning)
        warnings.simplefilter("ignore", dg.PreviewWarning)
        specs = with_conditions(layout, _specs(layout, adjust_spec, io_manager_key))
        if not declare_sources:
            _document_sources_on_deps(graph, specs)
        steps = step_definitions(project_set, layout, specs, selected)
        declared = _external(layout, specs, set(selected), declare_sources)
        declared = {key: spec for key, spec in declared.items() if key not in taken}
        steps += freshness_steps(project_set, layout, specs, selected, declared)
        with_step = {key for step in steps for key in step.keys}
        external = [dg.AssetsDefinition(specs=[spec]) for key, spec in declared.items() if key not in with_step]
        keys = {key: spec.key for key, spec in specs.items()}
        automation = automation_definitions(project_set, graph, steps, keys, warn)
        return dg.Definitions.merge(dg.Definitions(assets=[*steps, *external], executor=executor), automation)


def _specs(layout: Layout, adjust_spec: AdjustSpec | None, io_manager_key: str | None) -> dict[str, dg.AssetSpec]:
    specs = {}
    for key in layout.keys:
        node = layout.graph.nodes[key]
        spec = with_documentation(minimal_spec(layout, key, is_built=layout.builds(key)), layout.graph, node)
        spec = with_io_manager(spec, layout.graph, node, io_manager_key)
        specs[key] = adjust_spec(spec, node) if adjust_spec else spec
    moved = {dg.AssetKey(parts): specs[key].key for key, parts in layout.keys.items() if specs[key].key.parts != parts}
    if not moved:
        return specs
    return {
        key: spec.replace_attributes(deps=[_dep(dep, moved.get(dep.asset_key), dep.metadata) for dep in spec.deps])
        for key, spec in specs.items()
    }


def _document_sources_on_deps(graph: Graph, specs: dict[str, dg.AssetSpec]) -> None:
    """A declared source would clash with a user's asset of that key. Dagster shows a dependency's metadata instead."""
    sources = {specs[key].key: graph.nodes[key] for key in specs if graph.nodes[key].kind is Kind.SOURCE}
    metadata = {key: source_metadata(graph, source) for key, source in sources.items()}
    for key, spec in specs.items():
        if any(metadata.get(dep.asset_key) for dep in spec.deps):
            deps = [_dep(dep, None, metadata.get(dep.asset_key, dep.metadata)) for dep in spec.deps]
            specs[key] = spec.replace_attributes(deps=deps)


def _dep(dep: dg.AssetDep, key: dg.AssetKey | None, metadata: Mapping[str, Any]) -> dg.AssetDep:
    return dg.AssetDep(key or dep.asset_key, partition_mapping=dep.partition_mapping, metadata=metadata)


def _external(
    layout: Layout, specs: Mapping[str, dg.AssetSpec], selected: set[str], sources: bool
) -> dict[dg.AssetKey, dg.AssetSpec]:
    """Exposures, what other projects build, and perhaps sources. Each key is declared once."""
    nodes = layout.graph.nodes
    shown = selected | layout.graph.ancestors(selected)
    built = {spec.key for key, spec in specs.items() if layout.builds(key)}
    external: dict[dg.AssetKey, dg.AssetSpec] = {}
    for key, spec in sorted(specs.items(), key=lambda item: not nodes[item[0]].description):
        if key in shown and spec.key not in built and (sources or nodes[key].kind is not Kind.SOURCE):
            external.setdefault(spec.key, spec)
    return external
