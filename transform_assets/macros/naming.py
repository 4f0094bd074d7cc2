"""Where a node is built, unless the project says otherwise."""

from typing import Any

from transform_assets.templating.context import Context
from transform_assets.templating.registry import dispatched, macro


@dispatched()
def generate_database_name(context: Context, custom_database_name: str | None = None, node: Any = None) -> str:
    return context.project.target.database if custom_database_name is None else custom_database_name


@dispatched()
def generate_schema_name(context: Context, custom_schema_name: str | None = None, node: Any = None) -> str:
    schema = context.project.target.schema
    return schema if custom_schema_name is None else f"{schema}_{str(custom_schema_name).strip()}"


@macro()
def generate_schema_name_for_env(context: Context, custom_schema_name: str | None, node: Any = None) -> str:
    target = context.project.target
    return custom_schema_name.strip() if target.name == "prod" and custom_schema_name is not None else target.schema


@dispatched()
def generate_alias_name(context: Context, custom_alias_name: str | None = None, node: Any = None) -> str:
    if custom_alias_name:
        return str(custom_alias_name).strip()
    version = node.get("version")
    return f"{node['name']}_v{str(version).replace('.', '_')}" if version else str(node["name"])


@dispatched()
def generate_latest_version_pointer_alias(
    context: Context, custom_alias_name: str | None = None, node: Any = None
) -> str:
    return str(custom_alias_name or node["name"]).strip()
