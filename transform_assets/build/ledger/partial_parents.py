"""Finding a parent that holds only what a trial run gave it."""

from typing import NamedTuple

from transform_assets.build.ledger.entries import Entry
from transform_assets.build.ledger.recording import run_of
from transform_assets.build.ledger.stale_marks import has_other_rows, is_complete
from transform_assets.build.ledger.store import Ledger
from transform_assets.graph.nodes import Kind, Node
from transform_assets.sql.lease import Lease
from transform_assets.templating.context import Context
from transform_assets.templating.variables.references import References


class PartialParent(NamedTuple):
    node: Node
    entry: Entry
    ledger: Ledger  # the one that holds the entry


def partial_parent(context: Context) -> PartialParent | None:
    """One of those that the node reads, itself or through views and ephemeral models, in whichever project."""
    return _partial_above(context, context.node)


def _partial_above(context: Context, node: Node) -> PartialParent | None:
    run, seen = run_of(context), set[str]()
    pending = list(node.depends_on) if run.ledger.has_marks or run.reads_other_ledgers else []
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
            marked = PartialParent(run.graph.nodes.get(entry.node, parent), entry, ledger)
            if not _has_lapsed(context, marked):
                return marked
            continue
        if (entry.materialized if entry else parent.config.materialized) == "view":
            pending += entry.inputs if entry else parent.depends_on
    return None


def _has_lapsed(context: Context, marked: PartialParent) -> bool:
    """Whether something else has rebuilt it from complete parents. What leads to a snapshot needs proof of that."""
    run, node, entry = run_of(context), marked.node, marked.entry
    if context.settings.is_partial or marked.ledger is not run.ledger or node.unique_id != entry.node:
        return False
    if run.ledger.key(context.warehouse_class.relation_of(node)) != entry.key:
        return False
    below = (run.graph.nodes[key] for key in run.graph.descendants([context.node.unique_id]))
    needs_proof = entry.materialized == "view" or any(each.kind is Kind.SNAPSHOT for each in (context.node, *below))
    if (question := (entry.version, needs_proof)) not in run.lapsed_marks:
        run.lapsed_marks[question] = _was_rebuilt(context, marked, needs_proof=needs_proof)
    return run.lapsed_marks[question]


def _was_rebuilt(context: Context, marked: PartialParent, *, needs_proof: bool) -> bool:
    parent = Context(context.templates, marked.node, context.run, Lease(context.warehouse, lambda: None))
    with parent:
        if not has_other_rows(parent, marked.entry):
            return False
    if _partial_above(context, marked.node):
        return False
    if needs_proof:
        with parent:
            if not is_complete(parent):
                return False
        # The proof would not outlast a change of its input. But a view's filter may leave out rows only later.
        if marked.entry.materialized != "view":
            marked.ledger.forget(marked.entry)
    return True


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
