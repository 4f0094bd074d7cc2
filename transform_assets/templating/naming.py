"""What the naming macros give for a node."""

from transform_assets.graph.nodes import Node
from transform_assets.templating.context import Context, Templates


def generate_name(templates: Templates, name: str, custom: str | None, node: Node) -> str:
    """What the naming macro of this name gives: that of the node's package, the project or dbt."""
    context = Context(templates, node)
    try:
        described = (
            templates.node_dict(node) if context.overridden(name) else {"name": node.name, "version": node.version}
        )
        return str(context.call(name, custom, described) or "").strip()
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
    return generate_name(templates, "generate_latest_version_pointer_alias", pointer["alias"], node)
