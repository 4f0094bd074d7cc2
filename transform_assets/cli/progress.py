"""A run as the console shows it: a line for each node, a bar on a terminal, then the failures and the summary."""

import textwrap
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import click

from transform_assets.artifacts.compiled import shown_compiled_path
from transform_assets.cli.console import Console
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import BUILDABLE, TESTS, Kind, Node
from transform_assets.graph.results import Level, Listener, NodeResult, Status
from transform_assets.sql.shown_rows import text_table

_BAR_WIDTH = 24
_SQL_LINES = 30
_COLUMNS = 10
# The word on a node's line, its colour, and where the summary counts it.
_OUTCOMES = {
    Status.SUCCESS: ("OK", "green", "pass"),
    Status.PASS: ("PASS", "green", "pass"),
    Status.WARN: ("WARN", "yellow", "warn"),
    Status.FAIL: ("FAIL", "red", "error"),
    Status.ERROR: ("ERROR", "red", "error"),
    Status.RUNTIME_ERROR: ("ERROR", "red", "error"),
    Status.PARTIAL_SUCCESS: ("PARTIAL", "red", "error"),
    Status.SKIPPED: ("SKIP", "yellow", "skip"),
    Status.NO_OP: ("NO-OP", None, "noop"),
}
_EVENTS = {
    Kind.MODEL: "LogModelResult",
    Kind.SEED: "LogSeedResult",
    Kind.SNAPSHOT: "LogSnapshotResult",
    Kind.FUNCTION: "LogFunctionResult",
    Kind.TEST: "LogTestResult",
    Kind.UNIT_TEST: "LogTestResult",
    Kind.SOURCE: "LogFreshnessResult",
    Kind.OPERATION: "LogHookEndLine",
}


class Progress(Listener):
    """With `each_node` off, nodes show only in the bar."""

    def __init__(self, console: Console, nodes: Iterable[Node], *, each_node: bool = True):
        self._console = console
        self._expected = {node.unique_id for node in nodes if not node.is_ephemeral}
        self._each_node = each_node
        self._lock = threading.Lock()
        self._running: dict[str, str] = {}
        self._done: set[str] = set()

    def message(self, level: Level, text: str) -> None:
        self._console.message(level, text)

    def started(self, node: Node) -> None:
        if node.unique_id not in self._expected:
            return
        with self._lock:
            self._running[node.unique_id] = node.name
            # In a log, a start line tells what a long or hung run is busy with.
            if self._each_node and (self._console.is_json or (node.kind in BUILDABLE and not self._console.is_live)):
                data = {"node_info": self._node_info(node, "started")}
                self._console.event("info", f"{self._count(None)} {'START':7} {describe(node)}", "LogStartLine", data)
            self._draw_bar()

    def finished(self, result: NodeResult) -> None:
        node = result.node
        with self._lock:
            self._running.pop(node.unique_id, None)
            is_expected = node.unique_id in self._expected
            if is_expected:
                self._done.add(node.unique_id)
            if self._each_node and (result.status.failed or not node.is_ephemeral):
                self._print_result(result, len(self._done) if is_expected else None)
            self._draw_bar()

    def _print_result(self, result: NodeResult, index: int | None) -> None:
        node, status = result.node, result.status
        word, color, _ = _OUTCOMES[status]
        details = [f"{result.seconds:.2f}s"]
        if result.failures and node.kind in TESTS:
            details.insert(0, counted(result.failures, "failure"))
        elif status is Status.SUCCESS and node.kind in BUILDABLE and result.message not in (None, "OK"):
            details.insert(0, str(result.message))
        line = f"{self._count(index)} {click.style(word.ljust(7), fg=color)} {describe(node)}"
        if status not in (Status.SKIPPED, Status.NO_OP):
            line += f" [{', '.join(details)}]"
        elif status is Status.SKIPPED and result.message:
            line += f" [{result.message}]"
        data = {
            "node_info": self._node_info(node, status.value),
            "status": status.value,
            "index": index,
            "total": len(self._expected),
            "execution_time": result.seconds,
            "num_failures": result.failures,
        }
        name = "SkippingDetails" if status is Status.SKIPPED else _EVENTS.get(node.kind, "LogNodeNoOpResult")
        self._console.event(_level(status), line, name, data)

    def _count(self, index: int | None) -> str:
        total = len(self._expected)
        return (f"{index} of {total}" if index else "").rjust(2 * len(str(total)) + 4)

    def _draw_bar(self) -> None:
        if self._console.is_live and self._expected:
            done, total = len(self._done), len(self._expected)
            bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, "-")
            self._console.status(f"[{bar}] {done}/{total} {', '.join(self._running.values())}" if done < total else "")

    @staticmethod
    def _node_info(node: Node, status: str) -> dict[str, Any]:
        place = {"database": node.database, "schema": node.schema, "alias": node.alias}
        return {
            "unique_id": node.unique_id,
            "node_name": node.name,
            "node_path": node.path,
            "node_status": status,
            "resource_type": node.kind.value,
            "materialized": node.config.materialized,
            "node_relation": place | {"relation_name": node.relation_name or ""},
        }


def describe(node: Node) -> str:
    if node.source:
        return f"source {node.full_name}"
    if node.kind in BUILDABLE:
        return f"{node.config.materialized or node.kind} {node.schema}.{node.alias}"
    is_hook = node.kind is Kind.OPERATION and any(tag.startswith("on-run-") for tag in node.tags)
    return f"{'hook' if is_hook else node.kind.replace('_', ' ')} {node.name}"


def counted(count: int, noun: str) -> str:
    if count != 1:
        noun = f"{noun[:-2]}es" if noun.endswith("is") else f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{count} {noun}"


def counted_kinds(nodes: Iterable[Node]) -> str:
    counts = Counter(node.kind for node in nodes)
    return ", ".join(counted(counts[kind], kind.replace("_", " ")) for kind in Kind if counts[kind]) or "no nodes"


def report_failures(console: Console, graph: Graph, results: Sequence[NodeResult]) -> None:
    """Warnings come first, so that the failures are the last thing on the screen."""
    console.status("")
    noteworthy = [result for result in results if result.status.failed or result.status is Status.WARN]
    for result in sorted(noteworthy, key=lambda result: result.status.failed):
        node = result.node
        project = graph.project_of(node)
        word, color, _ = _OUTCOMES[result.status]
        path = project.display_path(node)
        if node.kind is Kind.UNIT_TEST:  # the error may be its model's
            of_model = project.display_path(graph.nodes[node.depends_on[0]])
            path = of_model if (result.message or "").startswith(f"{of_model}:") else path
        place = path if len(graph.projects) == 1 else f"{project.name}: {path}"
        body = [result.message or f"Its status is {result.status}."]
        if result.status.failed and (sql := result.failed_sql or (node.kind is Kind.TEST and result.compiled_code)):
            body += ["", *_numbered_lines(sql)]
        if result.compiled_code is not None:
            body += ["", f"Compiled code: {shown_compiled_path(node, project)}"]
        heading = f"{click.style(word, fg=color, bold=True)} in {describe(node)} ({place})"
        name = "RunResultError" if result.status.failed else "RunResultWarningMessage"
        console.event("info", "", "Formatting")
        logged, shown = (
            heading + "\n" + textwrap.indent("\n".join(lines), "  ")
            for lines in (body, [body[0], *_failing_rows(result), *body[1:]])
        )
        console.event(_level(result.status), logged, name, on_screen=shown)


def _failing_rows(result: NodeResult) -> list[str]:
    """A unit test has its own in its message, as in dbt."""
    if result.failing_rows is None or result.node.kind is Kind.UNIT_TEST:
        return []
    columns, rows = result.failing_rows
    table = text_table(columns[:_COLUMNS], [row[:_COLUMNS] for row in rows])
    return ["", table, *([f"and {counted(len(columns) - _COLUMNS, 'more column')}"] if columns[_COLUMNS:] else [])]


def report_summary(console: Console, results: Sequence[NodeResult]) -> None:
    results = [result for result in results if result.status.failed or not result.node.is_ephemeral]
    counts = Counter(_OUTCOMES[result.status][2] for result in results)
    stats = {key: counts[key] for key in ("pass", "warn", "error", "skip", "noop", "reused")} | {"total": len(results)}
    line = " ".join(f"{'NO-OP' if key == 'noop' else key.upper()}={count}" for key, count in stats.items())
    console.event("info", "", "Formatting")
    console.event("info", f"Done. {line}", "StatsLine", {"stats": stats})


def _level(status: Status) -> str:
    return "error" if status.failed else "warn" if status is Status.WARN else "info"


def _numbered_lines(sql: str) -> list[str]:
    """Numbered as the warehouse counts, without the empty lines that Jinja leaves."""
    lines = [f"{number:4} | {line}" for number, line in enumerate(sql.split("\n"), 1) if line.strip()]
    more = len(lines) - _SQL_LINES
    return lines if more <= 0 else [*lines[:_SQL_LINES], f"     | ... and {counted(more, 'more line')}"]
