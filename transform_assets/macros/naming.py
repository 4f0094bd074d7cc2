"""Where a node is built, unless the project says otherwise."""

from typing import Any

from transform_assets.graph.nodes import Node
from transform_assets.sql.builtin import AnyBuiltin, dispatched, macro
from transform_assets.templating.context import Context
from transform_assets.templating.templates import Templates


@dispatched
def generate_database_name(context: Context, custom_database_name: str | None = None, node: Any = None) -> str:
    return context.project.target.database if custom_database_name is None else custom_database_name


@dispatched
def generate_schema_name(context: Context, custom_schema_name: str | None = None, node: Any = None) -> str:
    schema = context.project.target.schema
    return schema if custom_schema_name is None else f"{schema}_{str(custom_schema_name).strip()}"


@macro
def generate_schema_name_for_env(context: Context, custom_schema_name: str | None, node: Any = None) -> str:
    target = context.project.target
    return custom_schema_name.strip() if target.name == "prod" and custom_schema_name is not None else target.schema


@dispatched
def generate_alias_name(context: Context, custom_alias_name: str | None = None, node: Any = None) -> str:
    if custom_alias_name:
        return str(custom_alias_name).strip()
    version = node.get("version")
    return f"{node['name']}_v{str(version).replace('.', '_')}" if version else str(node["name"])


@dispatched
def generate_latest_version_pointer_alias(
    context: Context, custom_alias_name: str | None = None, node: Any = None
) -> str:
    return str(custom_alias_name or node["name"]).strip()


def generate_name(templates: Templates, naming: AnyBuiltin, custom: str | None, node: Node) -> str:
    """What a naming macro gives: the version of the node's package, of the project or of dbt."""
    context = Context(templates, node)
    try:
        is_own = context.overridden(naming)  # only a project's macro needs the whole node
        described = templates.node_dict(node) if is_own else {"name": node.name, "version": node.version}
        return str(naming(context, custom, described) or "").strip()
    except Exception as error:
        raise context.explain(error) from None


def pointer_alias(templates: Templates, node: Node) -> str | None:
    """The name of the view on a model's latest version, if it has one."""
    if not node.is_latest_version or node.is_ephemeral:
        return None
    pointer = node.config["latest_version_pointer"]
    default = templates.project.flags.get("latest_version_pointer_enabled_by_default")
    if not (default if pointer["enabled"] is None else pointer["enabled"]):
        return None
    return generate_name(templates, generate_latest_version_pointer_alias, pointer["alias"], node)
