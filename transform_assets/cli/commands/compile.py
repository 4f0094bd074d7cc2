"""The commands that render SQL without building: `compile` and `show`."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import click

from transform_assets.artifacts import write_run
from transform_assets.cli import options
from transform_assets.cli.invocation import Invocation, command
from transform_assets.cli.progress import Progress, counted, report_failures
from transform_assets.cli.sessions import in_threads, open_sessions
from transform_assets.core.errors import ProjectError
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import BUILDABLE, Kind, Node
from transform_assets.graph.results import NodeResult
from transform_assets.sql.results import distinct_names
from transform_assets.sql.shown_rows import cell, json_value, text_table
from transform_assets.warehouses.connection import QueryResult

COMPILABLE = BUILDABLE | {Kind.TEST, Kind.ANALYSIS, Kind.OPERATION}

_COMPILE_AND_SHOW = (
    *options.SELECTION,
    options.FULL_REFRESH,
    options.INTROSPECT,
    click.Option(["--inline"], metavar="SQL", help="A query that is in no file. It may use ref()."),
    click.Option(["--output"], type=click.Choice(["text", "json"], case_sensitive=False), default="text"),
)


@command("compile", *_COMPILE_AND_SHOW, options.EMPTY, options.INJECT_CTES)
def compile_(call: Invocation) -> int:
    """Render the selected nodes' SQL into target/compiled, and print that of those asked for by name."""
    graph = call.load()
    if call.flags["inline"] is None:
        return compile_selected(call, graph, call.select_own(graph, COMPILABLE))
    with open_sessions(graph, call.console) as sessions:
        session = next(iter(sessions.values()))
        result = session.compile(session.inline(call.flags["inline"]))
    return _print_compiled(call, graph, [result], [result])


def compile_selected(call: Invocation, graph: Graph, selected: set[str]) -> int:
    if not selected:
        call.warn("NothingToDo", "Nothing to do: the selection holds no node with SQL.")
    results = compile_nodes(call, graph, selected)
    write_run(graph, results)
    named = _selected_by_name(call, [result.node for result in results])
    call.console.message("info", f"Compiled {counted(sum(not result.status.failed for result in results), 'node')}.")
    return _print_compiled(call, graph, results, [result for result in results if result.node in named])


def compile_nodes(call: Invocation, graph: Graph, selected: Collection[str]) -> list[NodeResult]:
    nodes = [graph.nodes[key] for key in sorted(selected)]
    progress = Progress(call.console, nodes, each_node=False)
    with open_sessions(graph, progress, selected) as sessions:
        return [result for each in sessions.values() for result in in_threads(each, nodes, each.compile, progress)]


def _print_compiled(call: Invocation, graph: Graph, results: list[NodeResult], shown: list[NodeResult]) -> int:
    for result in shown:
        if result.compiled_code is not None and not result.status.failed:
            _print(call, result.node, "compiled", result.compiled_code, result.compiled_code)
    return _exit_code(call, graph, results)


@command(
    "show",
    *_COMPILE_AND_SHOW,
    click.Option(["--inline-direct"], metavar="SQL", help="A query to run as it is, without Jinja."),
    click.Option(["--limit"], type=int, default=5, help="How many rows to show; -1 for all."),
)
def show(call: Invocation) -> int:
    """Print the first rows of a node's query, without building it."""
    flags = call.flags
    if not (flags["select"] or flags["selector"] or flags["inline"] or flags["inline_direct"]):
        raise ProjectError("`show` needs something to show.", hint="Pass --select or --inline.")
    limit = None if flags["limit"] < 0 else flags["limit"]
    graph = call.load()
    if flags["inline"] or flags["inline_direct"]:
        with open_sessions(graph, call.console) as sessions:
            sql = flags["inline"] or "{{ " + json.dumps(flags["inline_direct"], ensure_ascii=False) + " }}"
            nodes = [next(iter(sessions.values())).inline(sql)]
    else:
        nodes = [graph.nodes[key] for key in sorted(call.select_own(graph, COMPILABLE))]
        # The tests that follow a model into the selection are not what was asked for.
        nodes = _selected_by_name(call, nodes) or [node for node in nodes if node.kind is not Kind.TEST] or nodes
        if not nodes:
            call.warn("NothingToDo", "Nothing to do: the selection holds no node with a query.")
    return _exit_code(call, graph, preview_nodes(call, graph, nodes, limit))


def preview_nodes(call: Invocation, graph: Graph, nodes: Sequence[Node], limit: int | None) -> list[NodeResult]:
    results = []
    with open_sessions(graph, call.console, [node.unique_id for node in nodes]) as sessions:
        for node in nodes:
            result, found = sessions[node.project].show(node, limit)
            results.append(result)
            if not result.status.failed:
                found.columns = distinct_names([call.console.secrets.mask_names(name) for name in found.columns])
                found.rows = [tuple(json_value(call.console.secrets, value) for value in row) for row in found.rows]
                records = [dict(zip(found.columns, row, strict=True)) for row in found.rows]
                _print(call, node, "show", records, _table(found))
    return results


def _selected_by_name(call: Invocation, nodes: Sequence[Node]) -> list[Node]:
    terms = (term.strip("+@") for word in call.flags["select"] for term in word.replace(",", " ").split())
    words = {word for term in terms for word in (term, *term.replace("/", ".").split("."))}
    return [node for node in nodes if node.name in words]


def _print(call: Invocation, node: Node, key: str, value: Any, text: str) -> None:
    is_inline = call.flags.get("inline") or call.flags.get("inline_direct")
    if call.flags.get("output") == "json":
        call.console.output(json.dumps(({} if is_inline else {"node": node.name}) | {key: value}, indent=2))
    else:
        if not is_inline:
            call.console.message("info", f"{node.unique_id}:")
        call.console.output(text)


def _exit_code(call: Invocation, graph: Graph, results: Sequence[NodeResult]) -> int:
    """As in dbt, SQL that cannot be rendered or shown counts as a wrong project."""
    report_failures(call.console, graph, results)
    return 2 if any(result.status.failed for result in results) else 0


def _table(found: QueryResult) -> str:
    return text_table(list(map(cell, found.columns)), [[cell(value, null="") for value in row] for row in found.rows])
