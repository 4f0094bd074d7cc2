"""The column lineage of one node of the graph."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from transform_assets.analysis.lineage.cache import cached_trace
from transform_assets.analysis.lineage.model import Input, Lineage, Query
from transform_assets.core.secrets import MASK
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import REFABLE, Kind, Node
from transform_assets.warehouses import warehouse_class
from transform_assets.warehouses.relation import Relation

ColumnsOf = Callable[[Node], Sequence[str] | None]

_NOT_IN_MANIFEST = "its project's manifest holds no compiled SQL for it; run `docs generate` there"


def column_lineage(
    graph: Graph, node: Node, sql: str | None, columns_of: ColumnsOf, *, through_ephemerals: bool = True
) -> Lineage:
    """Trace a node's compiled SQL to the columns of the relations that it reads.

    `columns_of` gives the column names of the node and of those relations, or None where they are unknown.
    """
    if node.language != "sql":
        return Lineage(why_incomplete="a Python model cannot be traced")
    if not sql:
        return Lineage(why_incomplete=_NOT_IN_MANIFEST if node.imported else "there is no compiled SQL")
    project = graph.project_of(node)
    warehouse = warehouse_class(project.target.type)

    def shown(name: str) -> str:
        return _parsable(project.secrets.mask_names(name))

    def as_input(read: Node, columns: Sequence[str] | None) -> Input:
        if read.is_ephemeral:
            written = str(Relation.cte(project.cte_name(read)))
        else:
            written = (node.imported and read.relation_name) or str(warehouse.relation_of(read))
        written = _parsable(project.mask_sql(node, written))
        return Input(read.unique_id, written, tuple(map(shown, columns)) if columns else None)

    inputs = [as_input(read, columns_of(read)) for read in relations_read(graph, node, through_ephemerals)]
    own = columns_of(node)
    if node.config.materialized == "incremental":
        inputs.append(as_input(node, own))
    outputs = tuple(shown(name) for name in own if not _is_added_by_snapshot(node, name)) if own else None
    query = Query(_parsable(sql), warehouse.dialect.sqlglot_name, tuple(inputs), outputs)
    lineage = cached_trace(query, f"{project.root} {node.unique_id} {through_ephemerals} {outputs is None}")
    # What an incremental model reads from its own table is no edge between nodes.
    columns = {name: tuple(o for o in found if o.node != node.unique_id) for name, found in lineage.columns.items()}
    return replace(lineage, columns=columns)


def _parsable(masked: str) -> str:
    """Secrets are masked before tracing, so that none is cached. The mask is no SQL, so a name takes its place."""
    return masked.replace(MASK, "_secret_")


def relations_read(graph: Graph, node: Node, through_ephemerals: bool = False) -> list[Node]:
    """The parents that hold rows. With `through_ephemerals`, an ephemeral one is replaced by its own."""
    found: dict[str, Node] = {}
    pending = [node]
    while pending:
        reader = pending.pop()
        for parent in (*(graph.nodes[key] for key in graph.parents[reader.unique_id]), *imported_sources(reader)):
            if parent.unique_id not in found and parent.kind in REFABLE | {Kind.SOURCE}:
                found[parent.unique_id] = parent
                if through_ephemerals and parent.is_ephemeral:
                    pending.append(parent)
    return [parent for parent in found.values() if not (through_ephemerals and parent.is_ephemeral)]


def imported_sources(node: Node) -> list[Node]:
    """The sources that another project's node reads there. They are no nodes of the graph."""
    return node.imported.sources if node.imported else []


def _is_added_by_snapshot(node: Node, column: str) -> bool:
    return node.kind is Kind.SNAPSHOT and column.lower() in map(str.lower, node.config.snapshot_columns.values())
