"""Finding a parent that holds only what a trial run gave it."""

from typing import NamedTuple

from transform_assets.build.ledger.entries import Entry
from transform_assets.build.ledger.recording import run_of
from transform_assets.build.ledger.store import Ledger
from transform_assets.graph.nodes import Kind, Node
from transform_assets.templating.context import Context
from transform_assets.templating.variables.references import References


class PartialParent(NamedTuple):
    node: Node
    entry: Entry
    ledger: Ledger  # the one that holds the entry


def partial_parent(context: Context) -> PartialParent | None:
    """One of those that the node reads, itself or through views and ephemeral models, in whichever project."""
    run, seen = run_of(context), set[str]()
    pending = list(context.node.depends_on) if run.ledger.has_marks or run.reads_other_ledgers else []
    while pending:
        key = pending.pop()
        parent = run.graph.nodes.get(key)
        if key in seen or parent is None or parent.kind is Kind.FUNCTION:
            continue
        seen.add(key)
        if parent.is_ephemeral:
            pending += parent.depends_on
            continue
        entry, ledger = _entry_of(context, parent)
        if entry and entry.partial:
            return PartialParent(run.graph.nodes.get(entry.node, parent), entry, ledger)
        if (entry.materialized if entry else parent.config.materialized) == "view":
            pending += entry.inputs if entry else parent.depends_on
    return None


def _entry_of(context: Context, parent: Node) -> tuple[Entry | None, Ledger]:
    run = run_of(context)
    relation = References(context).located(parent)
    if relation.external:
        return None, run.ledger
    is_deferred = relation is run.deferred.get(parent.unique_id)
    if not is_deferred and context.project.owns(parent):
        entry = run.ledger.entry(relation)
        # Another run may have filled it since this one read the ledger.
        return run.ledger.read_again(context.connection, relation) if entry and entry.partial else entry, run.ledger
    owner = None if is_deferred or parent.imported else run.graph.projects.get(parent.project)
    # Where we do not know the target that built it, its own schema is the likeliest.
    place = owner.target if owner else relation
    ledger = Ledger(context.warehouse, place.database, place.schema)
    if parent.unique_id not in run.foreign_entries:
        run.foreign_entries[parent.unique_id] = ledger.look_up(relation)
    return run.foreign_entries[parent.unique_id], ledger
