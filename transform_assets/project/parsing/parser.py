"""What the passes over one project share."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from transform_assets.artifacts.manifest import graph_dict
from transform_assets.artifacts.shapes import node_dict
from transform_assets.core.digests import digest
from transform_assets.core.errors import ProjectError
from transform_assets.core.lists import listed
from transform_assets.core.problems import Problems
from transform_assets.graph.nodes import Kind, Model, Node
from transform_assets.graph.project import Project
from transform_assets.macros import templates_for
from transform_assets.project.config.merging import SECTIONS, ConfigTrees, Layer
from transform_assets.project.files.entries import Entry
from transform_assets.project.files.source_files import Files, SourceFile
from transform_assets.project.parsing.cache import ParseCache
from transform_assets.templating.standard import target_of
from transform_assets.templating.templates import Templates
from transform_assets.templating.values import ValueRenderer


@dataclass(slots=True, eq=False)
class Draft:
    """A node while it is being parsed, with the places that configure it."""

    node: Node
    file: SourceFile
    configured_by: str  # the package whose dbt_project.yml applies first
    calls: list[Layer] = field(default_factory=list)
    entry: Entry | None = None  # the YAML that defines or describes it
    failed: bool = False  # its error is reported already, so later passes add none

    def error_at(self, word: str, message: str, hint: str | None = None) -> ProjectError:
        """An error where the node's code, or else its YAML, has this word."""
        node = self.node
        if self.entry and (self.entry.file is self.file or word not in node.raw_code):
            return self.entry.error_at(word, message, hint)
        line = node.line + node.raw_code.count("\n", 0, max(node.raw_code.find(word), 0))
        return ProjectError(message, path=self.file.shown, line=line, hint=hint)


class Parser:
    def __init__(self, project: Project, project_files: dict[str, Entry], problems: Problems):
        self.project = project
        self.project_files = project_files
        self.problems = problems
        self.files = Files(project)
        self.cache = ParseCache(project)
        corrected = {Kind.ANALYSIS: "analyses"} if project.flags["require_corrected_analysis_fqns"] else {}
        self.trees = ConfigTrees(project_files, project.name, SECTIONS | corrected, problems)
        self.renderer = cache(self._renderer)
        self.entries: dict[str, list[Entry]] = defaultdict(list)  # of the properties files, by top-level key
        self.drafts: list[Draft] = []
        self.by_name: dict[str, list[Draft]] = defaultdict(list)  # all but generic tests
        self.shared_file_failed = False

    def _renderer(self, package: str, **names: Any) -> ValueRenderer:
        """For the Jinja in a package's properties files."""
        project = self.project
        names |= {"target": target_of(project.target), "project_name": project.name}
        return ValueRenderer(project.settings, project.env, project.vars_for(package), names)

    @cached_property
    def templates(self) -> Templates:
        """First used once the macros are read."""
        return templates_for(self.project, node_dict, graph_dict)

    @cached_property
    def template_inputs_digest(self) -> bytes:
        """A digest of all that a node's templates can read, apart from the node itself and the environment."""
        project = self.project
        macros = [macro.sql for macros in project.macros.values() for macro in macros.values()]
        owners = {package: list(macros) for package, macros in project.macros.items()}
        packages = [(package.config, package.vars) for package in project.packages.values()]
        written = [entry.source for entry in self.project_files.values()]
        return digest(self.templates.target, project.settings.vars, packages, owners, *written, *macros)

    def add(self, kind: Kind, name: str, file: SourceFile, entry: Entry | None = None, **fields: Any) -> Draft:
        """Begin a node. Its id, fqn and path follow from its name and file, unless `fields` give them."""
        package, target = file.package.name, self.project.target
        fields.setdefault("unique_id", f"{kind}.{package}.{name}")
        fields.setdefault("path", file.path)
        fields.setdefault("alias", name)
        node = Node(
            kind=kind,
            name=name,
            package=package,
            project=self.project.name,
            fqn=fields.pop("fqn", None) or [*file.fqn_prefix, name],
            original_file_path=file.original_file_path,
            database=target.database,
            schema=target.schema,
            quoting=self.project.quoting,
            model=Model() if kind is Kind.MODEL else None,
            **fields,
        )
        draft = Draft(node, file, package, entry=entry)
        self.drafts.append(draft)
        if node.test is None:
            self.by_name[name].append(draft)
        return draft

    def add_entry(self, kind: Kind, entry: Entry, manifest_fields: dict[str, Any], **fields: Any) -> Draft:
        """A node that one YAML entry defines whole."""
        fields |= {"description": entry.text("description"), "manifest_fields": manifest_fields}
        layer = Layer.of_config(entry)
        if "description" not in entry.data and kind in (Kind.SEMANTIC_MODEL, Kind.SAVED_QUERY):
            manifest_fields["description"] = None
        draft = self.add(kind, entry.name, entry.file, entry, **fields)
        self.configure(draft, layer._replace(unrendered=layer.values))
        return draft

    def configure(self, draft: Draft, *yaml: Layer) -> None:
        """Work out a node's config from all that is known so far."""
        node = draft.node
        layers = (*yaml, *draft.calls)
        config, node.unrendered_config = self.trees.resolve(node.kind, draft.configured_by, node.fqn, layers)
        node.config = config
        if tags := config.get("tags"):
            node.tags = list(dict.fromkeys(node.tags + listed(tags)))
        node.meta = config["meta"]
        node.group = config.get("group")
        node.access = config.get("access") or "protected"

    @contextmanager
    def reading_shared_file(self) -> Iterator[None]:
        """For a file of macros, docs or properties. An error in it ends the load before any node is linked."""
        before = len(self.problems.errors)
        with self.problems:
            yield
        self.shared_file_failed |= len(self.problems.errors) > before

    def warn(self, name: str, message: str, entry: Entry, *keys: str | int) -> None:
        self.project.warn(name, str(entry.error(message, *keys)))
