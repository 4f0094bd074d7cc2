"""Finding out that an ephemeral model is broken, though it only ever runs inside the query of another node."""

from collections.abc import Callable

from transform_assets.build.attempts import attempt
from transform_assets.build.ledger.row_logic import all_parents
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Node
from transform_assets.graph.results import NodeResult, Status
from transform_assets.sql.lease import Begin
from transform_assets.templating.compiling import ephemeral_ctes
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation

ContextOf = Callable[[Node], Context]


def fault_of(context_of: ContextOf, ephemeral: Node) -> NodeResult | None:
    """How its query fails by itself. The warehouse only plans it, and reads no rows."""

    def plan(context: Context, _: NodeResult) -> None:
        context.ephemerals[ephemeral.unique_id] = ephemeral  # so that the run renders it once, for its readers too
        ctes = ", ".join(f"{name} as (\n{body}\n)" for name, body in ephemeral_ctes(context).items())
        own = Relation.cte(context.project.cte_name(ephemeral)).render()
        context.execute(f"select * from (with {ctes} select * from {own}) as t limit 0")

    context = context_of(ephemeral)
    context.lease.begin = Begin.AS_DBT
    result = attempt(context, plan, commit=False)
    return result if result.status.failed and not context.warehouse.cancelled.is_set() else None


def stands_alone(graph: Graph, ephemeral: Node) -> bool:
    """False where one of its readers may first create what it needs."""
    readers = (graph.nodes[key] for key in graph.children.get(ephemeral.unique_id, ()))
    return all(stands_alone(graph, each) if each.is_ephemeral else not _prepares_its_query(each) for each in readers)


def _prepares_its_query(reader: Node) -> bool:
    return bool(reader.config.hooks("pre-hook") or reader.sets_header or reader.config.get("sql_header"))


def blame_ephemeral(context_of: ContextOf, result: NodeResult) -> None:
    """If the node failed because of an ephemeral model that it inlines, make its message name that one's file."""
    node, message = result.node, result.message or ""
    if result.status is not Status.ERROR or result.held_back or result.failed_sql is None:
        return
    inlined = [parent for parent in all_parents(context_of(node), node) if parent.is_ephemeral]
    faults = {parent.unique_id: fault for parent in inlined if (fault := fault_of(context_of, parent))}
    for fault in faults.values():
        if faults.keys() & set(fault.node.depends_on):
            continue  # it only inlines the broken one
        cause = (fault.message or "").partition("\n")[0].partition(": ")[2]
        if cause in message or not _prepares_its_query(node):
            blamed = f"{fault.message}\nThe ephemeral model {fault.node.name} is broken, and {node.name} inlines it."
            result.message = blamed if cause in message and not result.batches else f"{blamed}\n{message}"
            return
