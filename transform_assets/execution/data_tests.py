"""Running data tests, and judging what they count."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from transform_assets.execution.materializations.replace import replace_relation
from transform_assets.graph.errors import TemplateError
from transform_assets.graph.nodes import Node
from transform_assets.graph.results import NodeResult, Status
from transform_assets.templating.builtins.data_tests import unaccepted
from transform_assets.templating.context import Context
from transform_assets.templating.generic_tests import rendered_arguments
from transform_assets.templating.registry import Builtin, macro
from transform_assets.templating.results import raw_rows
from transform_assets.warehouse.relation import Relation

_DEFAULTS = {"fail_calc": "count(*)", "warn_if": "!= 0", "error_if": "!= 0"}
_ROW_CONDITIONS: dict[str, Callable[..., str]] = {
    "not_null": lambda column_name: f"{column_name} is null",
    "accepted_values": lambda column_name, values, quote=True: unaccepted(f"({column_name})", values, quote),
}


def stores_failures(context: Context) -> bool:
    return context.config.get("store_failures_as") != "ephemeral" and bool(context.call("should_store_failures"))


@macro("materialization_test_default")
def materialize(context: Context) -> dict[str, list[Relation]]:
    config = context.config
    header = config.get("sql_header") if context.project.flags.get("require_sql_header_in_test_configs") else None
    if header:
        context.execute(header, begin=False)
    sql = context.call("get_limit_subquery_sql", context.sql, config.get("limit"))
    stored = []
    if stores_failures(context):
        stored.append(context.this.incorporate(type=config.get("store_failures_as") or "table"))
        with context.connection.transaction():
            replace_relation(context, stored[0], sql)
        sql = f"select * from {stored[0]}"
    rules = [config.get(key) or default for key, default in _DEFAULTS.items()]
    context.execute(context.call("get_test_sql", sql, *rules, None), "main", fetch=True, begin=False)
    return {"relations": stored}


def judge(context: Context, result: NodeResult) -> None:
    main = context.results.get("main")
    names, rows = raw_rows(main) if main else ((), ())
    if len(rows) != 1 or len(names) != 3:
        raise TemplateError(
            f"A test must give one row of failures, should_warn and should_error, but gave {len(rows)} rows.",
            hint="Make fail_calc an aggregate, such as count(*) or sum(n_records).",
        )
    failures, should_warn, should_error = rows[0]
    # An aggregate over no failing rows, such as a sum, is NULL.
    result.failures = int(failures or 0)
    found = f"Got {result.failures} result{'' if result.failures == 1 else 's'}"
    warning = context.settings.warning_level("LogTestResult")
    if _is_true(should_error) and not context.config.warns_only:
        result.status, result.message = Status.FAIL, f"{found}, configured to fail if {context.config['error_if']}"
    elif _is_true(should_warn):
        result.status = Status.FAIL if warning == "error" else Status.WARN
        result.message = f"{found}, configured to {result.status} if {context.config['warn_if']}"
    else:
        result.status = Status.PASS


def _is_true(value: Any) -> bool:
    return value.lower() in ("true", "t", "1") if isinstance(value, str) else bool(value)


def pass_together(context_of: Callable[[Node], Context], tests: Sequence[Node]) -> dict[str, NodeResult]:
    """The results of those tests that one shared scan of their relation proves to pass.

    The others, and all of a scan that fails, then run alone, so that counts and errors are their own.
    """
    candidates = [test for test in tests if _looks_at_single_rows(test)]
    scans: dict[str, list[tuple[Context, str]]] = defaultdict(list)
    for test in candidates if len(candidates) > 1 else ():
        with context_of(test) as context:
            if row_test := _row_test(context):
                scans[row_test[0]].append((context, row_test[1]))
    passed: dict[str, NodeResult] = {}
    for relation, members in scans.items():
        if len(members) > 1:
            passed |= _scan(relation, members)
    return passed


def _looks_at_single_rows(test: Node) -> bool:
    return (
        test.test is not None
        and test.test.name in _ROW_CONDITIONS
        and test.test.namespace is None
        and all(test.config.get(key) == default for key, default in _DEFAULTS.items())
        and not test.config.get("sql_header")
    )


def _row_test(context: Context) -> tuple[str, str] | None:
    """The relation that a built-in test reads, and the condition on a failing row."""
    test = context.node.test
    try:
        if (
            test is None
            or context.overridden(f"test_{test.name}", "get_test_sql", "get_limit_sql")
            or not isinstance(context.templates.macros.materialization(context.config.materialized), Builtin)
            or stores_failures(context)
        ):
            return None
        arguments = rendered_arguments(context, test)
        relation = str(arguments.pop("model"))
        context.compile()
        return relation, _ROW_CONDITIONS[test.name](**arguments)
    except Exception:
        return None


def _scan(relation: str, members: list[tuple[Context, str]]) -> dict[str, NodeResult]:
    thread, started = threading.current_thread().name, time.perf_counter()
    results = [NodeResult(node=context.node, status=Status.PASS, failures=0, thread=thread) for context, _ in members]
    checks = ", ".join(f"bool_or({condition})" for _, condition in members)
    try:
        with members[0][0] as first:
            (found,) = first.execute(first.inlined(f"select {checks} from {relation}"), fetch=True, begin=False).rows
    except Exception:
        return {}
    for result, (context, _) in zip(results, members, strict=True):
        result.compiled_code = context.project.secrets.mask(context.sql or "")
        result.seconds = (time.perf_counter() - started) / len(members)
    return {result.node.unique_id: result for result, failing in zip(results, found, strict=True) if not failing}
