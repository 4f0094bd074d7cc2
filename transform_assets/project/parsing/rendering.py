"""Renders a node's Jinja, or takes the result from the cache, and notes on the node what it asked for."""

from collections.abc import Callable
from typing import Any

from transform_assets.core.digests import digest
from transform_assets.core.errors import TaError
from transform_assets.graph.nodes import Node
from transform_assets.project.config.merging import Layer
from transform_assets.project.config.unrendered import unrendered_call
from transform_assets.project.parsing.parser import Draft, Parser
from transform_assets.templating.context import Parsed
from transform_assets.templating.jinja.literal import has_jinja
from transform_assets.templating.parsing import parse_code, parse_text

Result = tuple[Parsed, dict[str, Any]]  # what the Jinja asked for, and its `config()` call as written

COMPARE_UNRENDERED = "state_modified_compare_more_unrendered_values"


def parse_node(parser: Parser, draft: Draft, test_config: Layer | None = None) -> None:
    """Parse a node's own code, and configure it. A generic test's YAML config overrules that of its macro."""
    node = draft.node

    def compute() -> Result:
        # While its code is read, a node has only the config of its folders.
        node.config = parser.trees.provisional(node.kind, node.package, node.fqn)
        parsed = parse_code(parser.templates, node)
        as_written = parsed.configs and not node.test and parser.project.flags[COMPARE_UNRENDERED]
        return parsed, unrendered_call(node.raw_code) if as_written else {}

    key = (node.checksum, node.test, node.tags, node.description)
    try:
        parsed, written = _cached(parser, node, compute, *key) if has_jinja(node.raw_code) else (Parsed(), {})
    except TaError as error:
        draft.failed = True
        is_in_yaml = draft.entry and error.path == parser.project.display_path(node)
        parser.problems.errors.append(draft.error_at("", error.message, error.hint) if is_in_yaml else error)
        parsed, written = Parsed(), {}
    _add_to_node(parser, node, parsed)
    is_overruled = test_config and "sql_header" in test_config.values
    node.sets_header = not is_overruled and any("sql_header" in values for values in parsed.configs)
    # dbt's unrendered config has the call as written if possible, and otherwise the rendered values.
    unrendered = test_config.values if test_config else written
    draft.calls += [Layer(values, unrendered or values, draft.error_at) for values in parsed.configs]
    draft.calls += [test_config] if test_config else []
    parser.configure(draft)


def parse_snippet(parser: Parser, draft: Draft, text: str, setting: str) -> None:
    """Parse Jinja that a node has in the value of a setting, such as a hook."""
    node = draft.node
    if not has_jinja(text):
        return
    key = (node.config, node.relation_name, text, draft.entry and draft.entry.data)
    try:
        parsed, _ = _cached(parser, node, lambda: (parse_text(parser.templates, node, text), {}), *key)
    except TaError as error:
        written = setting if setting in node.raw_code else setting.replace("-", "_")
        raise draft.error_at(written, f"In `{setting}`: {error.message}", error.hint) from None
    _add_to_node(parser, node, parsed)


def _cached(parser: Parser, node: Node, compute: Callable[[], Result], *inputs: Any) -> Result:
    key = digest(parser.template_inputs_digest, node.unique_id, node.original_file_path, node.raw_code, *inputs)
    return parser.cache.get(key, compute, lambda result: None if result[0].volatile else result[0].env_read)


def _add_to_node(parser: Parser, node: Node, parsed: Parsed) -> None:
    node.uses.add(parsed)
    for warning in parsed.warnings:
        parser.project.warn("JinjaLogWarning", f"{parser.project.display_path(node)}: {warning}")
