"""Following one column through the graph, from model to model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from transform_assets.analysis.lineage.model import Lineage, Origin
from transform_assets.analysis.lineage.nodes import ColumnsOf, column_lineage, imported_sources
from transform_assets.core.errors import ProjectError, did_you_mean
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.results import NodeResult


@dataclass
class Hop:
    """The next columns and exposures on the trail from one column, and what could not be followed."""

    columns: list[Origin] = field(default_factory=list)
    exposures: list[str] = field(default_factory=list)
    untraced: dict[str, str] = field(default_factory=dict)  # the reason, by node


@dataclass
class Trail:
    """All that one column is computed from, or all that is computed from it."""

    start: Origin
    downstream: bool
    hops: dict[Origin, Hop]


def nodes_to_trace(graph: Graph, start: Node, *, downstream: bool) -> list[Node]:
    """The nodes whose SQL a trail may need, parents first: `select *` makes a model's columns depend on theirs."""
    reached = {start.unique_id} | (graph.descendants([start.unique_id]) if downstream else set())
    if downstream:
        reached |= graph.descendants(readers := _imported_readers(graph, start.unique_id)) | set(readers)
    reached = {key for key in reached if key in graph.nodes and _has_code(graph.nodes[key])}
    order = TopologicalSorter({key: graph.parents[key] for key in sorted(reached | graph.ancestors(reached))})
    return [graph.nodes[key] for key in order.static_order() if _has_code(graph.nodes[key])]


def _has_code(node: Node) -> bool:
    return node.kind in (Kind.MODEL, Kind.SNAPSHOT)


def _imported_readers(graph: Graph, source: str) -> list[str]:
    return [key for key, node in graph.nodes.items() if any(s.unique_id == source for s in imported_sources(node))]


class GraphLineage:
    """The lineage of many nodes. Column names come from their SQL where possible, as the warehouse may be behind."""

    def __init__(self, graph: Graph, nodes: Sequence[Node], compiled: Mapping[str, NodeResult], stored: ColumnsOf):
        self._graph = graph
        self._stored = stored
        self._lineage: dict[str, Lineage] = {}
        for node in nodes:
            result = compiled.get(node.unique_id)
            if result and result.status.failed:
                cause = (result.message or "").partition("\n")[0]
                self._lineage[node.unique_id] = Lineage(why_incomplete=f"it does not compile: {cause}")
            else:
                compiled_by = result or node.imported
                self._lineage[node.unique_id] = self._trace(node, compiled_by.compiled_code if compiled_by else None)

    def _trace(self, node: Node, sql: str | None) -> Lineage:
        def traced(own: Sequence[str] | None) -> Lineage:
            def columns_of(other: Node) -> Sequence[str] | None:
                return own if other is node else self._names(other)

            return column_lineage(self._graph, node, sql, columns_of, through_ephemerals=False)

        lineage = traced(None)
        stored = self._stored(node) if lineage.why_incomplete else None
        return traced(stored) if stored else lineage

    def _names(self, node: Node) -> Sequence[str] | None:
        lineage = self._lineage.get(node.unique_id)
        if lineage is None or lineage.why_incomplete:
            return self._stored(node)
        if node.kind is Kind.SNAPSHOT:  # It has more columns than its SQL selects.
            stored = self._stored(node)
            return stored and list(dict.fromkeys([*stored, *lineage.columns]))
        return list(lineage.columns)

    def follow(self, node: Node, column: str, *, downstream: bool) -> Trail:
        start = Origin(node.unique_id, self._column_named(node, column))
        readers = _imported_readers(self._graph, node.unique_id)
        hops: dict[Origin, Hop] = {}
        pending = [start]
        while pending:
            if (at := pending.pop()) not in hops:
                hops[at] = self._downstream(at, readers if at == start else []) if downstream else self._upstream(at)
                pending += hops[at].columns
        return Trail(start, downstream, hops)

    def _column_named(self, node: Node, column: str) -> str:
        """The column's name as the node has it, in whatever case it was typed."""
        names = self._names(node)
        if not names or column in names:
            return column if names else column.lower()
        for name in names:
            if name.lower() == column.lower():
                return name
        hint = did_you_mean(column, names) or f"Its columns are {', '.join(names)}."
        raise ProjectError(f"'{node.name}' has no column '{column}'.", hint=hint)

    def _upstream(self, at: Origin) -> Hop:
        if (lineage := self._lineage.get(at.node)) is None:
            return Hop()
        listed = at.column in lineage.columns
        reason = lineage.untraced.get(at.column) if listed else lineage.why_incomplete
        return Hop(list(lineage.columns.get(at.column, ())), untraced={at.node: reason} if reason else {})

    def _downstream(self, at: Origin, other_readers: list[str]) -> Hop:
        hop = Hop()
        for key in sorted({*self._graph.children.get(at.node, ()), *other_readers}):
            if self._graph.nodes[key].kind is Kind.EXPOSURE:
                hop.exposures.append(key)
            elif lineage := self._lineage.get(key):
                hop.columns += (Origin(key, name) for name, origins in lineage.columns.items() if at in origins)
                if problem := lineage.problem:  # The column may be among what could not be traced.
                    hop.untraced[key] = problem
        return hop
