"""Renders a node's code without a warehouse, to learn its parents and its config."""

from collections.abc import Callable
from typing import Any

from transform_assets.core.secrets import SECRET_PREFIX
from transform_assets.graph.nodes import Node
from transform_assets.templating.compiling import render_code
from transform_assets.templating.context import Context, Parsed
from transform_assets.templating.standard import Return
from transform_assets.templating.templates import Templates


def parse_code(templates: Templates, node: Node) -> Parsed:
    """For SQL nodes and generic tests. Of a test's config calls, it gives those in the test's macro."""
    return _parse(templates, node, node.raw_code, render_code)


def parse_text(templates: Templates, node: Node, text: str) -> Parsed:
    """For what else a node renders: a hook, or an exposure's `depends_on` in braces."""
    return _parse(templates, node, text, lambda context: context.render(text))


def _parse(templates: Templates, node: Node, source: str, render: Callable[[Context], Any]) -> Parsed:
    context = Context(templates, node)
    parsed = context.parsed
    assert parsed is not None
    try:
        render(context)
    except Return:
        pass
    except Exception as error:
        raise context.explain(error) from None
    if parsed.macros or "var" in source:
        _note_run_time_vars(templates, node, source, parsed)
    return parsed


def _note_run_time_vars(templates: Templates, node: Node, source: str, parsed: Parsed) -> None:
    """Vars in branches that only a run takes, such as under is_incremental(), shape the node as well."""
    if node.test and all(unique_id.startswith("macro.dbt.") for unique_id in parsed.macros):
        return
    mentioned = templates.macros.closure([source], node.package)
    for name in mentioned.vars:
        parsed.vars_read.setdefault(name, templates.vars_for(node.package).get(name))
    for name in mentioned.env_vars:
        if not name.startswith(SECRET_PREFIX):
            parsed.env_read.setdefault(name, templates.project.env.get(name))
