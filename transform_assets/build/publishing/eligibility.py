"""Which builds can be held back, and by which tests."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from transform_assets.core.errors import ProjectError
from transform_assets.graph.nodes import Macro, Node
from transform_assets.templating.context import Context
from transform_assets.warehouses.sql_tokens import statements, tokens

_COVERED = ("table", "view", "materialized_view", "seed", "incremental")
_UPKEEP = re.compile(r"vacuum|analy[sz]e|(force )?checkpoint")
_LEAVES_ROWS = re.compile(
    rf"{_UPKEEP.pattern}|grant|revoke|comment on|cluster|create (unique )?index"
    r"|alter table [^,]* (owner to|add (constraint|primary key|unique))\b"
)
_ADDS_ROWS = re.compile(r"insert into (?:\S+ \. )*(?!unknown )(\w+) (?=\(|select |values |with )")
_JINJA_BRANCH = re.compile(r"\{%-?\s*(if|elif|else|endif|for|endfor)\b.*?%\}|\{#.*?#\}", re.DOTALL)
_JINJA_VALUE = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
ENDS_TRANSACTION = re.compile(r"(commit|end|rollback|abort)( work| transaction)?( and chain)?")


def deciding_tests(context: Context, tests: Sequence[Node]) -> list[Node]:
    """Those of the node's own tests that may hold it back."""
    if not tests or not _can_be_held_back(context):
        return []
    warnings_fail = context.settings.warning_level("LogTestResult") == "error"
    return [test for test in tests if warnings_fail or not test.config.warns_only]


def _can_be_held_back(context: Context) -> bool:
    node, warehouse = context.node, context.warehouse
    if node.config.materialized not in _COVERED or context.settings.empty or _publishes_first(node):
        return False
    if isinstance(context.templates.macros.materialization(node.config.materialized), Macro):
        return False
    # The tests must see what the post-hooks did, and these run when the rows are published already.
    hooks = node.config.hooks("post-hook")
    after_commit = (hook for hook in hooks if not (hook.get("transaction", True) and warehouse.begins_transactions))
    return warehouse.transactional_ddl and all(map(_UPKEEP.match, _statements(after_commit)))


def _publishes_first(node: Node) -> bool:
    chosen = node.dagster_meta.get("publish_first", False)
    if not isinstance(chosen, bool):
        raise ProjectError(f"meta.dagster.publish_first of {node.name} is {chosen!r}.", hint="Write true or false.")
    return chosen


def post_hooks_leave_rows(node: Node) -> bool:
    """Whether their text shows that tests get the same rows and columns before them as after."""
    found = _statements(node.config.hooks("post-hook"))
    is_known = all(_LEAVES_ROWS.match(words) or _ADDS_ROWS.match(words) for words in found)
    return is_known and node.alias.lower() not in logs_of(node)


def logs_of(node: Node) -> frozenset[str]:
    """The names of the tables into which its post-hooks insert."""
    return frozenset(match[1] for match in map(_ADDS_ROWS.match, _statements(node.config.hooks("post-hook"))) if match)


def _statements(hooks: Iterable[Mapping[str, Any]]) -> list[str]:
    """The words of each. What Jinja gives may be anything, and stands as `unknown`."""
    texts = (_JINJA_VALUE.sub(" unknown ", _JINJA_BRANCH.sub(";", hook["sql"])) for hook in hooks)
    return [each.words for text in texts for each in statements(text)]


def may_have_changed(sent: Iterable[str], name: str) -> bool:
    """Whether a statement that is no mere query names the relation."""
    for statement in (each for sql in sent for each in statements(sql)):
        names = {token.strip('"').lower() for token, _ in tokens(statement.text)}
        is_block = statement.words.startswith("do ") and name.lower() in statement.text.lower()
        if (name.lower() in names or is_block) and not (
            is_query(statement.words) or _LEAVES_ROWS.match(statement.words)
        ):
            return True
    return False


def is_query(words: str) -> bool:
    writes = re.search(r"\b(into|update|delete)\b", words)
    return words.startswith(("select", "with", "from", "(", "describe", "show")) and not writes
