"""What must hold of each finished node."""

from datetime import datetime

from transform_assets.core.errors import TaError
from transform_assets.graph.nodes import REFABLE, Kind
from transform_assets.graph.partitions import call_of_parent, partitioning_of
from transform_assets.project.parsing.parser import Draft, Parser
from transform_assets.project.resolve.primary_keys import declared_keys
from transform_assets.project.resolve.unused_settings import warn_of_unused_settings

_SCHEMA_CHANGES = ("append_new_columns", "fail")
_STRATEGY_NEEDS = {"check": ["check_cols"], "timestamp": ["updated_at"]}


def validate_nodes(parser: Parser) -> None:
    for draft in parser.drafts:
        node = draft.node
        if node.config.enabled and not draft.failed:
            with parser.problems:
                if " " in node.name and _is_named_by_user(draft) and parser.project.flags[_NO_SPACES_FLAG]:
                    raise draft.error_at("name", f"The name '{node.name}' has a space in it.", "Use underscores.")
                if check := _CHECKS.get(node.kind):
                    check(draft)
    warn_of_unused_settings(parser)
    for entry in parser.trees.unused():
        message = f"Nothing matches `{'.'.join(map(str, entry.keys))}`, so its settings have no effect."
        parser.warn("UnusedResourceConfigPath", message, entry)


def _is_named_by_user(draft: Draft) -> bool:
    """A generic test's name is made from that of its subject, and a source's may have spaces."""
    if draft.node.test and draft.entry:
        return "name" in draft.entry.data
    return draft.node.kind in _NO_SPACES


def _check_model(draft: Draft) -> None:
    node, config = draft.node, draft.node.config
    if node.access == "public" and node.is_ephemeral:
        raise draft.error_at("access", "An ephemeral model cannot be public.", "Make it a view, or make it protected.")
    if len(declared_keys(node)) > 1:
        hint = "Declare it once, as a constraint of the model with all its `columns`."
        raise draft.error_at("constraints", f"'{node.name}' has more than one primary key.", hint)
    if config.get("submission_method", "local") != "local":
        message = f"The submission_method '{config['submission_method']}' is not supported."
        raise draft.error_at("submission_method", message, "Remove it: Python models run in this process.")
    if config.contract_enforced:
        _check_contract(draft)
    if config.is_microbatch and not (isinstance(config["lookback"], int) and config["lookback"] >= 0):
        message = f"`lookback` must be a whole number of batches, but is {config['lookback']!r}."
        raise draft.error_at("lookback", message)
    try:
        if (partitioning := partitioning_of(node)) and partitioning.keys_from:
            call_of_parent(node, partitioning.keys_from[0])
    except TaError as error:
        raise draft.error_at("microbatch" if config.is_microbatch else "meta", error.message, error.hint) from None
    if config.is_microbatch:
        config["begin"] = datetime.fromisoformat(str(config["begin"]))


def _check_contract(draft: Draft) -> None:
    node, on_change = draft.node, draft.node.config["on_schema_change"]
    if node.config.materialized == "incremental" and on_change not in _SCHEMA_CHANGES:
        message = f"An incremental model with a contract cannot have on_schema_change '{on_change}'."
        raise draft.error_at("on_schema_change", message, f"Set it to {' or '.join(_SCHEMA_CHANGES)}.")
    if node.language != "sql":
        raise draft.error_at("contract", "Only a SQL model can enforce a contract.", "Remove `contract`.")
    if draft.entry and not node.columns:
        message = f"'{node.name}' enforces a contract, but declares no columns."
        raise draft.entry.error(message, hint="List its `columns`, each with a `data_type`.")


def _check_snapshot(draft: Draft) -> None:
    config = draft.node.config
    for key in ("strategy", "unique_key", *_STRATEGY_NEEDS.get(config["strategy"], ())):
        if not config[key]:
            raise draft.error_at("config", f"The snapshot '{draft.node.name}' has no `{key}`.", "Add it to its config.")
    if config["strategy"] == "timestamp" and config["check_cols"]:
        message = "The timestamp strategy takes no `check_cols`."
        raise draft.error_at("check_cols", message, "Remove it, or use `check`.")
    if isinstance(config["check_cols"], str) and config["check_cols"] != "all":
        message = "`check_cols` must be `all` or a list of columns."
        raise draft.error_at("check_cols", message, f"Write ['{config['check_cols']}'].")
    _check_materialized(draft)


def _check_materialized(draft: Draft) -> None:
    node = draft.node
    if node.config.materialized != node.kind:
        message = f"A {node.kind} cannot be materialized as '{node.config.materialized}'."
        raise draft.error_at("materialized", message, "Remove that setting.")


_CHECKS = {Kind.MODEL: _check_model, Kind.SNAPSHOT: _check_snapshot, Kind.SEED: _check_materialized}
_NO_SPACES = REFABLE | {Kind.TEST, Kind.ANALYSIS}
_NO_SPACES_FLAG = "require_resource_names_without_spaces"
