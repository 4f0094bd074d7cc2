"""Each model's primary key, as dbt infers it from constraints, or else from tests."""

from collections import defaultdict

from transform_assets.core.lists import listed
from transform_assets.graph.nodes import Kind, Node
from transform_assets.project.parsing.parser import Parser


def infer_primary_keys(parser: Parser) -> None:
    tests: dict[str | None, list[Node]] = defaultdict(list)
    for draft in parser.drafts:
        if draft.node.test:
            tests[draft.node.test.attached_node].append(draft.node)
    for draft in parser.drafts:
        node = draft.node
        if node.kind is Kind.MODEL and draft.entry and node.config.enabled:
            keys = declared_keys(node) or [list(_tested_key(tests[node.unique_id]))]
            node.manifest_fields["primary_key"] = sorted(keys[0])


def declared_keys(node: Node) -> list[list[str]]:
    keys = [constraint["columns"] for constraint in node.constraints if constraint["type"] == "primary_key"]
    columns = node.columns.values()
    return keys + [[column.name] for column in columns for each in column.constraints if each["type"] == "primary_key"]


def _tested_key(tests: list[Node]) -> set[str]:
    unique: dict[bool, set[str]] = {True: set(), False: set()}  # by whether the test is enabled
    not_null: set[str] = set()
    for node in tests:
        assert node.test
        written = node.test.kwargs.get("column_name") or node.test.kwargs.get("combination_of_columns")
        columns = [column for column in listed(written) if isinstance(column, str)]
        if node.test.name in ("unique", "unique_combination_of_columns"):
            unique[node.config.enabled].update(columns)
        elif node.test.name == "not_null":
            not_null.update(columns)
    return not_null & (unique[True] | unique[False]) or unique[True] or unique[False]
