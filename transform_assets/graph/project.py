"""One loaded dbt project, with its packages and its target."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from transform_assets.core.environment import Environment
from transform_assets.core.files import shown_path
from transform_assets.core.secrets import Secrets
from transform_assets.graph.lookup import Lookup
from transform_assets.graph.nodes import Doc, Group, Macro, Node, Quoting
from transform_assets.graph.settings import Settings
from transform_assets.graph.unique_names import EPHEMERAL_PREFIX, cte_names

DBT_VERSION = "1.12.8"  # the release whose behaviour and artifacts we follow
PROJECT_FILE = "dbt_project.yml"
SETTINGS_FILE = "transform_assets.yml"
_CUSTOM_ENV = "DBT_ENV_CUSTOM_ENV_"


class LoadWarning(NamedTuple):
    name: str  # dbt's name for it, which --warn-error-options goes by
    message: str


@dataclass(kw_only=True)
class Target:
    """One output of a profile."""

    name: str
    profile_name: str
    type: str
    threads: int
    database: str
    schema: str
    options: dict[str, Any] = field(repr=False)  # every key of the output, rendered; holds secrets
    has_secret_names: bool = False  # its database or schema is read from a secret variable


@dataclass(kw_only=True)
class Package:
    """The root project or an installed package."""

    name: str
    root: Path
    config: dict[str, Any]  # dbt_project.yml, rendered but for its vars, hooks and query comment
    vars: dict[str, Any] = field(default_factory=dict)  # as written: global ones, and a dictionary per package


@dataclass(kw_only=True, eq=False)
class Project:
    name: str
    root: Path
    working_dir: Path  # where the profile's relative paths, and those in SQL, start
    target_path: Path
    target: Target
    settings: Settings
    env: Environment = field(repr=False)
    secrets: Secrets
    packages: dict[str, Package]  # the root project first

    quoting: Quoting = field(default_factory=Quoting)
    flags: dict[str, Any] = field(default_factory=dict)
    dispatch: dict[str, list[str]] = field(default_factory=dict)  # macro namespace -> search order
    query_comment: dict[str, Any] | None = None  # comment (not rendered yet) and append
    selectors: dict[str, dict[str, Any]] = field(default_factory=dict)  # selectors.yml's entries by name
    asset_key_prefix: tuple[str, ...] = ()
    uses_loom: bool = False  # it has a dbt_loom.config.yml, and so dbt-loom's rule for private models
    other_projects: set[str] = field(default_factory=set)  # those it depends on; it may use only their public nodes
    unpublished: set[str] = field(default_factory=set)  # those among them that have no manifest yet
    default_target: str = "default"  # the one that the profile itself names

    macros: dict[str, dict[str, Macro]] = field(default_factory=dict)  # by package, then by name
    docs: dict[str, Doc] = field(default_factory=dict)  # by unique id
    groups: dict[str, Group] = field(default_factory=dict)  # by name
    nodes: dict[str, Node] = field(default_factory=dict)  # all that are enabled, and the imported ones
    disabled: list[Node] = field(default_factory=list)
    hooks: dict[str, list[Node]] = field(default_factory=dict)  # on-run-start and on-run-end, in running order
    warnings: list[LoadWarning] = field(default_factory=list)

    @cached_property
    def lookup(self) -> Lookup:
        """Finds nodes by name. First used once `nodes` is complete."""
        own_first = bool(self.flags.get("require_ref_searches_node_package_before_root"))
        return Lookup(self.name, self.nodes.values(), self.disabled, own_package_first=own_first)

    @cached_property
    def _cte_names(self) -> dict[str, str]:
        ephemerals = (node for node in self.nodes.values() if node.is_ephemeral)
        return cte_names(sorted(ephemerals, key=lambda node: (node.package != self.name, node.unique_id)))

    def cte_name(self, ephemeral: Node) -> str:
        """No two ephemeral models have the same one. First used once `nodes` is complete."""
        return self._cte_names.get(ephemeral.unique_id) or EPHEMERAL_PREFIX + ephemeral.alias

    def warn(self, name: str, message: str) -> None:
        self.warnings.append(LoadWarning(name, message))

    def owns(self, node: Node) -> bool:
        """Whether the node is this project's or one of its packages', rather than another project's."""
        return node.project == self.name and not node.imported

    def mask_sql(self, node: Node, sql: str) -> str:
        if not self.secrets:
            return sql
        names = (self.target.database, self.target.schema) if self.target.has_secret_names else ()
        return self.secrets.mask_sql(sql, str([*self.settings.vars.values(), *node.uses.env_read.values(), *names]))

    def vars_for(self, package: str) -> dict[str, Any]:
        """The vars that a package's nodes see: the declared ones, under the command line's."""
        return self.declared_vars(package) | dict(self.settings.vars)

    def declared_vars(self, package: str) -> dict[str, Any]:
        """A package's own, under the root project's."""
        merged: dict[str, Any] = {}
        for owner in dict.fromkeys((package, self.name)):
            declared = self.packages[owner].vars if owner in self.packages else {}
            scoped = declared.get(package)
            merged |= declared | (scoped if isinstance(scoped, dict) else {})
        return merged

    @property
    def custom_env(self) -> dict[str, str]:
        """The variables that users set for dbt's metadata, without their prefix."""
        return {name.removeprefix(_CUSTOM_ENV): self.env[name] for name in self.env if name.startswith(_CUSTOM_ENV)}

    def file_of(self, package: str, original_file_path: str) -> Path:
        return self.packages[package].root / original_file_path

    def display_path(self, owner: Node | Macro) -> str:
        """The file of a node or macro as messages name it: from the project's folder where it lies inside."""
        if owner.package == self.name or owner.package not in self.packages:
            return owner.original_file_path
        return shown_path(self.file_of(owner.package, owner.original_file_path), self.root)
