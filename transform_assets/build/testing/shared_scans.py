"""Built-in tests of one relation share a scan, which proves most of them to pass."""

import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from transform_assets.build.materializations.test import DEFAULT_RULES, is_built_in, stores_failures
from transform_assets.graph.nodes import Node
from transform_assets.graph.results import NodeResult, Status
from transform_assets.sql.data_tests import get_test_sql, unaccepted
from transform_assets.sql.queries import get_limit_sql
from transform_assets.templating.compiling import compile_code, inlined
from transform_assets.templating.context import Context
from transform_assets.templating.generic_tests import rendered_arguments
from transform_assets.warehouses.connection import LARGE_TABLE
from transform_assets.warehouses.relation import Relation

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
    proven: bool  # to pass, with no scan


def pass_together(
    context_of: Callable[[Node], Context], tests: Sequence[Node], row_counts: Mapping[str, int]
) -> dict[str, NodeResult]:
    """The results of the tests that pass so. The others then run alone, so that counts and errors are their own."""
    candidates = [test for test in tests if _is_plain(test)]
    passed: dict[str, NodeResult] = {}
    members = []
    for test in candidates if len(candidates) > 1 else ():
        started = time.perf_counter()
        member = _member(context_of(test), row_counts.get(next(iter(test.depends_on), "")))
        if member and member.proven:
            passed[test.unique_id] = _passed(member, time.perf_counter() - started)
        elif member:
            members.append(member)
    keys = {(member.relation, member.column) for member in members if member.grouped}
    scans: dict[tuple[str, str | None], list[_Member]] = defaultdict(list)
    for member in members:
        # `unique` has to group by its column, and the column's other tests can be read off those groups.
        scans[member.relation, member.column if (member.relation, member.column) in keys else None].append(member)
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


def _member(context: Context, rows: int | None) -> _Member | None:
    test = context.node.test
    try:
        with context:
            if (
                test is None
                or context.templates.macros.overridden(f"test_{test.name}", context.node.package)
                or context.overridden(get_test_sql, get_limit_sql)
                or not is_built_in(context)
                or stores_failures(context)
            ):
                return None
            arguments = rendered_arguments(context, test)
            model, column, grouped = arguments.pop("model"), str(arguments["column_name"]), test.name == "unique"
            if grouped and not _PLAIN_COLUMN.fullmatch(column):
                return None
            compile_code(context)
            maybe_large = grouped and (rows is None or rows >= LARGE_TABLE) and _is_table(context, model)
            proven = maybe_large and context.connection.proves_unique(model, column)
            return _Member(context, str(model), column, _CONDITIONS[test.name](**arguments), grouped, proven)
    except Exception:
        return None


def _is_table(context: Context, model: object) -> bool:
    if not isinstance(model, Relation) or model.is_cte or model.external or context.lease.draft:
        return False
    found = context.connection.find(model)
    return found is not None and found.is_table


def _query(relation: str, key: str | None, conditions: list[str]) -> str:
    """One row that tells of each condition whether it is ever true. The filter lets statistics skip most rows."""
    any_fails = " or ".join(f"({condition})" for condition in conditions)
    flags = ", ".join(f"{condition} as fails_{number}" for number, condition in enumerate(conditions))
    failing = f"group by {key} having {any_fails}" if key else f"where {any_fails}"
    found = ", ".join(f"bool_or(fails_{number})" for number in range(len(conditions)))
    return f"select {found} from (select {flags} from {relation} {failing}) as failing"


def _scan(sql: str, members: list[_Member]) -> dict[str, NodeResult]:
    started = time.perf_counter()
    try:
        with members[0].context as first:
            (found,) = first.execute(inlined(first, sql), fetch=True, begin=False).rows
    except Exception:
        return {}
    seconds = (time.perf_counter() - started) / len(members)
    passing = (member for member, failing in zip(members, found, strict=True) if not failing)
    return {member.context.node.unique_id: _passed(member, seconds) for member in passing}


def _passed(member: _Member, seconds: float) -> NodeResult:
    return NodeResult(
        node=member.context.node,
        status=Status.PASS,
        failures=0,
        compiled_code=member.context.project.mask_sql(member.context.node, member.context.sql or ""),
        thread=threading.current_thread().name,
        started_at=datetime.now(UTC) - timedelta(seconds=seconds),
        seconds=seconds,
    )
