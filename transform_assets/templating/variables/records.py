"""What dbt hands to macros as objects, not as dictionaries: nodes, results and the project's settings."""

from enum import Enum
from typing import Any

from transform_assets.graph.nodes import REFABLE, Node
from transform_assets.graph.project import Package
from transform_assets.templating.context import Context
from transform_assets.templating.templates import Templates


class Record(dict[str, Any]):
    """Macros read it by attribute or by key, or turn it into a dictionary. A hyphen in a key may be an underscore."""

    def to_dict(self, omit_none: bool = False) -> dict[str, Any]:
        return {key: _as_data(value) for key, value in self.items() if value is not None or not omit_none}

    def __getattr__(self, name: str) -> Any:
        for key in (name, name.replace("_", "-")):
            if key in self:
                return self[key]
        raise AttributeError(name)


class _ConfigRecord(Record):
    """A setting that this kind of node lacks is none, not undefined."""

    def __missing__(self, key: str) -> Any:
        return self.get(str(key).replace("_", "-"))


class CommentedNode(Record):
    """The `node` of a query comment, which is written for every kind of node. What one lacks is empty."""

    def __missing__(self, key: str) -> str:
        return ""


def _as_data(value: Any) -> Any:
    if isinstance(value, Record):
        return value.to_dict()
    if isinstance(value, list):
        return [_as_data(item) for item in value]
    if isinstance(value, Enum):
        return value.value
    return value.isoformat().replace("+00:00", "Z") if hasattr(value, "isoformat") else value


def node_record(templates: Templates, node: Node) -> Record:
    """`config.model`, and a result's `node`."""
    return Record(
        templates.node_dict(node),
        resource_type=node.kind,
        config=_ConfigRecord(node.config),
        identifier=node.alias,
        depends_on_nodes=list(node.depends_on),
        is_relational=node.kind in REFABLE,
        is_ephemeral=node.is_ephemeral,
    )


def project_record(context: Context) -> Record:
    """`adapter.config` and `ref.config`. Of the profile it holds only what `target` does."""
    project = context.project
    return Record(
        _package_record(project.packages[project.name]),
        dependencies={name: _package_record(package) for name, package in project.packages.items()},
        args=Record(context.names["builtins"]["invocation_args_dict"]),  # which keeps the node out of the parse cache
        cli_vars=dict(project.settings.vars),
        flags=dict(project.flags),
        quoting=project.quoting._asdict(),
        credentials=context.templates.target,
        profile_name=project.target.profile_name,
        target_name=project.target.name,
        threads=project.target.threads,
    )


def _package_record(package: Package) -> Record:
    named = {"project_name": package.name, "project_root": str(package.root), "vars": Record(package.vars)}
    return Record({"version": None} | package.config | named)
