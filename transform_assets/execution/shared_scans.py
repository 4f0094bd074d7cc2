"""Built-in tests of one relation share a scan, which proves most of them to pass."""

import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from transform_assets.execution.data_tests import DEFAULT_RULES, stores_failures
from transform_assets.graph.nodes import Node
from transform_assets.graph.results import NodeResult, Status
from transform_assets.templating.builtins.data_tests import unaccepted
from transform_assets.templating.context import Context
from transform_assets.templating.generic_tests import rendered_arguments
from transform_assets.templating.registry import Builtin

_CONDITIONS: dict[str, Callable[..., str]] = {
    "not_null": lambda column_name: f"{column_name} is null",
    "accepted_values": lambda column_name, values, quote=True: unaccepted(f"({column_name})", values, quote),
    "unique": lambda column_name: f"{column_name} is not null and count(*) > 1",
}
_PLAIN_COLUMN = re.compile(r'\w+|"[^"]+"')


class _Member(NamedTuple):
    context: Context
    relation: str
    column: str
    condition: str  # on a failing row or, for `unique`, on a failing group
    grouped: bool


def pass_together(context_of: Callable[[Node], Context], tests: Sequence[Node]) -> dict[str, NodeResult]:
    """The results of the tests that pass so. The others then run alone, so that counts and errors are their own."""
    candidates = [test for test in tests if _is_plain(test)]
    members = [member for test in candidates if len(candidates) > 1 for member in _member(context_of(test))]
    keys = {(member.relation, member.column) for member in members if member.grouped}
    scans: dict[tuple[str, str | None], list[_Member]] = defaultdict(list)
    for member in members:
        # `unique` has to group by its column, and the column's other tests can be read off those groups.
        scans[member.relation, member.column if (member.relation, member.column) in keys else None].append(member)
    passed: dict[str, NodeResult] = {}
    for (relation, key), together in scans.items():
        if len(together) > 1:
            passed |= _scan(_query(relation, key, [member.condition for member in together]), together)
    return passed


def _is_plain(test: Node) -> bool:
    return (
        test.test is not None
        and test.test.name in _CONDITIONS
        and test.test.namespace is None
        and all(test.config.get(key) == default for key, default in DEFAULT_RULES.items())
        and not test.config.get("sql_header")
    )


def _member(context: Context) -> Iterator[_Member]:
    test = context.node.test
    try:
        with context:
            if (
                test is None
                or context.overridden(f"test_{test.name}", "get_test_sql", "get_limit_sql")
                or not isinstance(context.templates.macros.materialization(context.config.materialized), Builtin)
                or stores_failures(context)
            ):
                return
            arguments = rendered_arguments(context, test)
            relation, column = str(arguments.pop("model")), arguments["column_name"]
            context.compile()
            condition = _CONDITIONS[test.name](**arguments)
    except Exception:
        return
    if test.name != "unique" or _PLAIN_COLUMN.fullmatch(str(column)):
        yield _Member(context, relation, str(column), condition, test.name == "unique")


def _query(relation: str, key: str | None, conditions: list[str]) -> str:
    """One row that tells of each condition whether it is ever true. The filter lets statistics skip most rows."""
    any_fails = " or ".join(f"({condition})" for condition in conditions)
    flags = ", ".join(f"{condition} as fails_{number}" for number, condition in enumerate(conditions))
    failing = f"group by {key} having {any_fails}" if key else f"where {any_fails}"
    found = ", ".join(f"bool_or(fails_{number})" for number in range(len(conditions)))
    return f"select {found} from (select {flags} from {relation} {failing}) as failing"


def _scan(sql: str, members: list[_Member]) -> dict[str, NodeResult]:
    thread, started = threading.current_thread().name, time.perf_counter()
    results = [NodeResult(node=each.context.node, status=Status.PASS, failures=0, thread=thread) for each in members]
    try:
        with members[0].context as first:
            (found,) = first.execute(first.inlined(sql), fetch=True, begin=False).rows
    except Exception:
        return {}
    for result, member in zip(results, members, strict=True):
        result.compiled_code = member.context.project.secrets.mask(member.context.sql or "")
        result.seconds = (time.perf_counter() - started) / len(members)
    return {result.node.unique_id: result for result, failing in zip(results, found, strict=True) if not failing}
