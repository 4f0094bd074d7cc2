"""Warnings of settings that do nothing. Keys of the user's own are allowed, but `unique_keys` would double rows."""

from collections.abc import Iterator

from transform_assets.core.errors import did_you_mean
from transform_assets.graph.nodes import Node
from transform_assets.project.config.merging import DEFAULTS
from transform_assets.project.parsing.parser import Parser

_LIKENESS = 0.85  # high, because other warehouses' configs, such as `cluster_by`, are no mistakes
_WITHOUT_DEFAULT = (
    *("merge_update_columns", "merge_exclude_columns", "incremental_predicates", "sql_header", "indexes"),
    *("hard_deletes", "invalidate_hard_deletes"),
)
_DAGSTER = (
    *("asset_key", "group", "owners", "ref", "retry_policy", "pool", "partitions", "timezone", "has_self_dependency"),
    *("automation_condition", "auto_materialize_policy", "io_manager_key", "publish_first"),
)
_UNSUPPORTED = ("freshness_check", "freshness_policy")


def warn_of_unused_settings(parser: Parser) -> None:
    """Once for each key, at the first of the root project's nodes that has it."""
    seen: set[str] = set()
    for draft in parser.drafts:
        if draft.node.package == draft.node.project:
            for key, message in _unused_settings(draft.node, seen):
                parser.project.warn("CustomKeyInConfigDeprecation", str(draft.error_at(key, message)))


def _unused_settings(node: Node, seen: set[str]) -> Iterator[tuple[str, str]]:
    defaults = DEFAULTS[node.kind]
    for key in sorted({*map(str, node.config)} - defaults.keys() - seen):
        seen.add(key)
        unset = [name for name in (*defaults, *_WITHOUT_DEFAULT) if node.config.get(name) == defaults.get(name)]
        if key not in _WITHOUT_DEFAULT and (hint := did_you_mean(key, unset, _LIKENESS)):
            yield key, f"The config `{key}` means nothing. {hint}"
    for key in map(str, node.dagster_meta):
        if key not in _DAGSTER and (name := f"meta.dagster.{key}") not in seen:
            seen.add(name)
            if key in _UNSUPPORTED:
                yield key, f"`{name}` is not supported. Give the asset a freshness policy with `adjust_spec`."
            elif hint := did_you_mean(key, _DAGSTER, _LIKENESS):
                yield key, f"`{name}` means nothing. {hint}"
