"""The project's `query-comment`."""

from collections.abc import Callable

from transform_assets.graph.nodes import Node
from transform_assets.templating import standard
from transform_assets.templating.context import Context
from transform_assets.templating.templates import Templates
from transform_assets.templating.variables.records import CommentedNode, node_record


def query_comment(templates: Templates, node: Node) -> Callable[[str], str] | None:
    """What adds the comment to each statement of the node, if there is one."""
    setting = templates.project.query_comment
    if not setting or not setting.get("comment"):
        return None
    context = Context(templates, node)
    context.names.update(node=CommentedNode(node_record(templates, node)), connection_name=node.unique_id)
    try:
        text = context.render(setting["comment"]).strip()
    except standard.Return as returned:
        text = str(returned.value).strip()
    if not text:
        return None
    # Comments may nest, so neither edge may stand in the text.
    comment = f"/* {text.replace('*/', '* /').replace('/*', '/ *')} */"
    return (lambda sql: f"{sql}\n{comment}") if setting.get("append") else (lambda sql: f"{comment}\n{sql}")
