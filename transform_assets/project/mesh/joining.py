"""Gives each project the nodes that it sees of other projects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from transform_assets.core.errors import ProjectError, TaError
from transform_assets.graph.nodes import REFABLE, Imported, Kind, Node
from transform_assets.graph.project import Project
from transform_assets.project.mesh.clashes import check_relations, separate_package_nodes
from transform_assets.project.mesh.config import ManifestReference, asset_key_prefix, dependencies, references
from transform_assets.project.mesh.fetch import ManifestMissing, ManifestUnavailable, fetch_manifest
from transform_assets.project.mesh.manifests import Exports, manifest_exports, project_exports
from transform_assets.project.mesh.siblings import Parse, newer_file, parse_sibling, project_folder
from transform_assets.project.resolve import linking


@dataclass
class _Upstream:
    """A project that another depends on. It is either parsed itself or known from its manifest."""

    project: Project | Exports
    reference: ManifestReference | None = None


def join(projects: Sequence[Project], parse: Parse) -> None:
    """Add to each parsed project, before its refs are linked, the nodes of the projects that it depends on."""
    if len(projects) > 1:
        separate_package_nodes(projects)
        check_relations(projects)
    _Mesh(projects, parse).join()


class _Mesh:
    def __init__(self, projects: Sequence[Project], parse: Parse) -> None:
        self._parse = parse
        self._loaded = {project.name: project for project in projects}
        self._by_folder = {project.root.resolve(): project for project in projects}
        self._upstreams: dict[Project, list[_Upstream]] = {}
        self._exports_of = cache(self._find_exports)

    def join(self) -> None:
        for project in self._loaded.values():
            self._discover(project)
        # A project that has no manifest is linked first, since its nodes are imported with their parents.
        siblings = [project for project in self._upstreams if not self._is_loaded(project)]
        for sibling in siblings:
            self._import_into(sibling)
        self._exports_of.cache_clear()
        for sibling in siblings:
            try:
                linking.link(sibling)
            except ProjectError as error:
                self._drop(sibling, error)
        for project in self._loaded.values():
            self._import_into(project)
            _check_dependencies(project)

    def _is_loaded(self, project: Project) -> bool:
        return self._loaded.get(project.name) is project

    def _discover(self, project: Project) -> None:
        if project in self._upstreams:
            return
        upstreams = self._upstreams[project] = []
        project.asset_key_prefix = asset_key_prefix(project.root)
        for node in project.nodes.values():
            if node.kind is not Kind.SOURCE:  # A source that several projects declare is one asset.
                node.key_prefix = project.asset_key_prefix
        for reference in references(project, from_environment=self._is_loaded(project)):
            if found := self._follow(reference, project):
                upstreams.append(_Upstream(found, reference))
        if alongside := self._loaded.keys() - {project.name}:
            named = {entry.name for entry in dependencies(project)} | _packages_named(project)
            upstreams += [_Upstream(self._loaded[name]) for name in sorted(alongside & named)]
        for other in [upstream.project for upstream in upstreams if isinstance(upstream.project, Project)]:
            self._discover(other)

    def _follow(self, reference: ManifestReference, project: Project) -> Project | Exports | None:
        folder = project_folder(reference, project)
        if folder in self._by_folder and self._is_loaded(self._by_folder[folder]):
            return self._by_folder[folder]
        try:
            exports = _read_manifest(reference, project, folder)
        except ManifestUnavailable as error:
            if isinstance(error, ManifestMissing) and folder:
                return self._sibling(folder, reference, project)
            if reference.name in self._loaded.keys() - {project.name}:
                return self._loaded[reference.name]
            if not (isinstance(error, ManifestMissing) and reference.optional):
                message = f"The manifest '{reference.name}' cannot be read: {error.message}."
                _fail_unless_optional(reference, project, message, error.hint)
            return None
        return self._loaded.get(exports.name, exports)

    def _sibling(self, folder: Path, reference: ManifestReference, project: Project) -> Project | None:
        if folder not in self._by_folder:
            try:
                self._by_folder[folder] = parse_sibling(folder, project, self._parse)
            except ProjectError as error:
                _fail_unless_optional(reference, project, _cannot_load_message(folder, error))
                return None
        return self._loaded.get(self._by_folder[folder].name, self._by_folder[folder])

    def _drop(self, sibling: Project, error: TaError) -> None:
        for project, upstreams in self._upstreams.items():
            for broken in [upstream for upstream in upstreams if upstream.project is sibling]:
                upstreams.remove(broken)
                if broken.reference:
                    _fail_unless_optional(broken.reference, project, _cannot_load_message(sibling.root, error))

    def _import_into(self, project: Project) -> None:
        """A node from its own project wins over a copy that another project imported. Otherwise the first wins."""
        project.other_projects = {upstream.project.name for upstream in self._upstreams[project]} - {project.name}
        read = [upstream.project for upstream in self._upstreams[project] if isinstance(upstream.project, Project)]
        project.unpublished = {other.name for other in read if not self._is_loaded(other)}
        reachable = sorted(self._reachable_nodes(project, [], {project}), key=lambda each: each[1])
        for node, _, exports in reachable:
            if node.package != project.name and node.unique_id not in project.nodes:
                project.nodes[node.unique_id] = _copy_for(project, node)
                if node.group in exports.groups:
                    project.groups.setdefault(node.group, exports.groups[node.group])

    def _reachable_nodes(
        self, project: Project, passed: list[ManifestReference], visited: set[Project]
    ) -> Iterator[tuple[Node, bool, Exports]]:
        """Each node that a project's upstreams lead to, whether it is relayed, and the exports that hold it."""
        further = []
        for upstream in self._upstreams[project]:
            filters = [*passed, upstream.reference] if upstream.reference else passed
            if isinstance(upstream.project, Project):
                if upstream.project in visited:
                    continue
                visited.add(upstream.project)
                further.append((upstream.project, filters))
                exports = self._exports_of(upstream.project)
            else:
                exports = upstream.project
            for relayed, nodes in ((False, exports.nodes), (True, exports.relayed)):
                for node in nodes:
                    if not all(reference.admits(node.package) for reference in filters):
                        continue
                    if node.imported and node.package in self._loaded:
                        # A copy of a loaded project's node may be stale, or of a model that is gone.
                        if current := self._loaded[node.package].nodes.get(node.unique_id):
                            yield current, relayed, exports
                    else:
                        yield node, relayed, exports
        for other, filters in further:
            yield from self._reachable_nodes(other, filters, visited)

    def _find_exports(self, project: Project) -> Exports:
        if not self._is_loaded(project):
            return project_exports(project)
        own = [node for node in project.nodes.values() if project.owns(node) and node.kind in REFABLE]
        return Exports(project.name, own, groups=project.groups)


def _read_manifest(reference: ManifestReference, project: Project, folder: Path | None) -> Exports:
    manifest, file = fetch_manifest(reference, project), reference.file
    try:
        exports = manifest_exports(manifest, reference.name, file.parent if file else None)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise ManifestUnavailable(f"it is damaged ({type(error).__name__}: {error})", hint="Write it again.") from None
    if folder and file:
        prefix = asset_key_prefix(folder)  # A manifest that dbt wrote does not tell it.
        for node in exports.nodes:
            node.key_prefix = prefix or node.key_prefix
        if changed := newer_file(folder, file):
            message = f"The manifest of project '{exports.name}' may be stale: {changed} is newer."
            project.warn("StaleManifest", f"{message} Build or parse that project to renew it.")
    return exports


def _copy_for(project: Project, node: Node) -> Node:
    if not node.imported:
        return node
    sources = [replace(source, project=project.name, imported=Imported()) for source in node.imported.sources]
    return replace(node, project=project.name, imported=replace(node.imported, sources=sources))


def _cannot_load_message(folder: Path, error: TaError) -> str:
    return f"The project in {folder} has no manifest yet, and cannot be loaded in its place:\n{error}"


def _fail_unless_optional(
    reference: ManifestReference, project: Project, message: str, hint: str | None = None
) -> None:
    """Stop, or only warn if the manifest is optional."""
    error = reference.entry.error(project.secrets.mask(message), hint=hint)
    if not reference.optional:
        raise error
    project.warn("OptionalManifestSkipped", str(error))


def _packages_named(project: Project) -> set[str]:
    return {ref.package for node in project.nodes.values() for ref in node.uses.refs if ref.package}


def _check_dependencies(project: Project) -> None:
    """Explain a ref to a project that dependencies.yml lists but nothing supplies."""
    if not (entries := dependencies(project)):
        return
    absent = _packages_named(project) - {node.package for node in project.nodes.values()} - project.packages.keys()
    for entry in entries:
        if entry.name in absent:
            hint = "Load it alongside with a second --project-dir, or list its manifest in dbt_loom.config.yml."
            raise entry.error(f"The project '{entry.name}' is not loaded, and no manifest of it is listed.", hint=hint)
