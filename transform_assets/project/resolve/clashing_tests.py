"""Names of their own for the tests that dbt would give one name or one table of failures."""

from collections import defaultdict

from transform_assets.core.digests import hash_of
from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.unique_names import truncated, with_unique_suffix
from transform_assets.project.parsing.parser import Parser
from transform_assets.project.resolve.registration import relations_written
from transform_assets.sql.run_modes import should_store_failures


def rename_tests_with_one_id(parser: Parser) -> None:
    """A test's id leaves out its config. The first test keeps that id, and the others are named after their config."""
    first: dict[str, Node] = {}
    for draft in parser.drafts:
        node = draft.node
        if node.test and node.config.enabled:
            other = first.setdefault(node.unique_id, node)
            if other is not node and other.config != node.config:
                # A generic test's code holds the config that is written beside it.
                ending = f"_{hash_of('md5', node.raw_code)[:8]}"
                if _has_generated_alias(node):  # which both tests share
                    node.config["alias"] = with_unique_suffix(node.config["alias"], node.raw_code)
                node.name += ending
                node.alias = with_unique_suffix(node.alias, node.raw_code)
                node.fqn = [*node.fqn[:-1], node.name]
                node.path = f"{node.path.removesuffix('.sql')}{ending}.sql"
                node.unique_id = f"test.{node.package}.{node.name}.{node.unique_id.rpartition('.')[2]}"


def rename_clashing_failure_tables(parser: Parser) -> None:
    """A test whose table would be another node's, or has too long a name, gets another alias."""
    nodes = [draft.node for draft in parser.drafts if draft.node.config.enabled]
    macros, warehouse = parser.templates.macros, parser.templates.warehouse_class
    tests = [
        node
        for node in nodes
        if node.kind is Kind.TEST
        and (node.relation_name or macros.overridden(should_store_failures.name, node.package))
    ]
    if not tests:
        return
    taken: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        for _, key in relations_written(parser, node) if node.kind is not Kind.TEST and node.relation_name else ():
            taken[key].append(node)
    # Those that always store go first, so that --store-failures takes no table from them.
    for test in sorted(tests, key=lambda test: not test.config["store_failures"]):
        [(_, key)] = relations_written(parser, test)
        too_long = warehouse.max_name_bytes and truncated(test.alias, warehouse.max_name_bytes) != test.alias
        if too_long or (taken[key] and not _asks_for_taken_alias(test, taken[key])):
            test.alias = with_unique_suffix(test.alias, test.unique_id)
            test.relation_name = test.relation_name and warehouse.relation_of(test).render()
        taken[key].append(test)


def _asks_for_taken_alias(test: Node, owners: list[Node]) -> bool:
    """If the user chose the clashing alias, it stays, and registering the test reports the clash."""
    is_chosen = test.config.get("alias") and not _has_generated_alias(test)
    return bool(is_chosen and test.relation_name) and any(owner.alias == test.alias for owner in owners)


def _has_generated_alias(test: Node) -> bool:
    """dbt makes one for a test with a long name."""
    return str(test.config.get("alias")).endswith(hash_of("md5", test.name))
