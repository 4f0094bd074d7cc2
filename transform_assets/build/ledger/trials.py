"""What a build may do to its stored table, given trial runs (`--empty`, `--sample`) now and before."""

import re
from contextlib import suppress

from transform_assets.build.ledger.content import NO_ROWS, content_of
from transform_assets.build.ledger.entries import Entry
from transform_assets.build.ledger.moved_snapshots import refuse_if_moved
from transform_assets.build.ledger.partial_parents import PartialParent, partial_parent
from transform_assets.build.ledger.recording import Intent, intent_of, run_of
from transform_assets.build.ledger.row_logic import all_parents, command
from transform_assets.core.errors import DatabaseError, DataError
from transform_assets.graph.nodes import REFABLE, Kind, Node
from transform_assets.graph.partitions import partitioning_of
from transform_assets.sql.run_modes import should_full_refresh
from transform_assets.sql.schema.relations import event_time_column
from transform_assets.templating.context import Context
from transform_assets.templating.standard import flags_of
from transform_assets.warehouses.relation import Relation

_KEEPING_ROWS = ("incremental", "snapshot")
# Any other may keep rows too, for all we know.
_MADE_ANEW = ("table", "view", "materialized_view", "external", "seed", "ephemeral", "clone", "table_function")
_ASKS_FOR_FLAGS = re.compile(r"\bflags\.(EMPTY|SAMPLE)|\binvocation_args_dict\b")


def decide(context: Context) -> None:
    """Set the build's `Intent`, before anything is written. Raises DataError where no build would be safe."""
    run, node = run_of(context), context.node
    if node.kind not in REFABLE or context.settings.command == "clone":
        return
    entry = run.ledger.entry(context.this)
    if context.settings.is_partial or (entry and entry.partial):
        entry = run.ledger.read_again(context.connection, context.this)
    _decide(context, entry)


def confirm(context: Context, stored: Relation | None) -> None:
    """Once the build holds the lock: another run may have created or filled the table while this one waited."""
    intent = run_of(context).intents.get(context.node.unique_id)
    if not (intent and stored and _may_keep_rows(context.node)):
        return
    if intent.entry is None or intent.entry.partial or not intent.found_table:
        entry = run_of(context).ledger.read_again(context.connection, context.this)
        if entry != intent.entry or stored.is_table != intent.found_table:
            _decide(context, entry)


def _decide(context: Context, entry: Entry | None) -> None:
    node, is_trial = context.node, context.settings.is_partial
    # A model that has only just become a table still holds the history of its time as an incremental one.
    keeps_rows = _may_keep_rows(node) or bool(is_trial and entry and entry.materialized in _KEEPING_ROWS)
    stored = context.connection.find(context.this) if keeps_rows else None
    intent = Intent(entry=entry, found_table=bool(stored and stored.is_table))
    refresh = intent.found_table and node.kind is not Kind.SNAPSHOT and bool(should_full_refresh(context))
    content = content_of(context) if intent.found_table and entry and entry.partial else None
    only_trial_rows = bool(entry and content and content in (entry.content, NO_ROWS))
    if content and not only_trial_rows:  # another run may have filled it between the two looks
        latest = run_of(context).ledger.read_again(context.connection, context.this)
        if latest != entry:
            _decide(context, latest)
            return
    has_history = intent.found_table and not only_trial_rows

    if has_history and is_trial:
        intent.is_dry, intent.is_entered = True, False
    else:
        if has_history and entry and entry.partial and not refresh:
            raise _written_from_elsewhere(context, entry)
        if node.kind is Kind.SNAPSHOT and not has_history:
            refuse_if_moved(context)
        intent.partial = _cut_by_trial(context) or _inherited(context, has_history=has_history)
        # A second trial carries on from the first, since that is how the incremental branch gets tried.
        carries_on = is_trial and not refresh and node.config.materialized in _KEEPING_ROWS
        has_sample = entry and entry.partial == "sample" and content != NO_ROWS
        if entry and only_trial_rows and carries_on and (context.settings.empty or has_sample):
            intent.is_dry, intent.partial = context.settings.empty, entry.partial
        else:
            intent.fills = only_trial_rows
        if intent.partial:
            _require_ledger(context)
    intent.adds_to_history = has_history and not refresh and not is_trial
    run_of(context).intents[node.unique_id] = intent


def _may_keep_rows(node: Node) -> bool:
    return node.kind in REFABLE and node.config.materialized not in _MADE_ANEW


def _cut_by_trial(context: Context) -> str | None:
    """The flag that takes rows from this node. One that reads nothing which the flag narrows gets all its rows."""
    node, settings = context.node, context.settings
    if not settings.is_partial:
        return None
    parents = all_parents(context, node)
    narrowed = (parents or node.kind is Kind.SEED) if settings.empty else any(map(event_time_column, parents))
    if narrowed or partitioning_of(node) or _ASKS_FOR_FLAGS.search(node.raw_code):
        return "empty" if settings.empty else "sample"
    return None


def _inherited(context: Context, *, has_history: bool) -> str | None:
    """A view is as complete as its parents are when it is read, so only what stores rows becomes partial."""
    node = context.node
    if node.config.materialized == "view" or not (parent := partial_parent(context)):
        return None
    if not context.settings.is_partial:
        cause = f"{node.name} reads {parent.node.name}, which holds only what a run with --{parent.entry.partial} gave."
        # Dagster would show the partitions as stored, and a snapshot's versions are taken for what really was.
        if has_history or node.kind is Kind.SNAPSHOT or partitioning_of(node):
            raise DataError(f"{cause} Nothing was written.", hint=_how_to_fill(context, parent))
        fill = command(context, "build", node, with_ancestors=True)
        context.log("warning", f"{cause} So it is partial too, until you run: {fill}")
    return parent.entry.partial


def _how_to_fill(context: Context, parent: PartialParent) -> str:
    node = parent.node
    where = "" if node.project == context.project.name else f", in the project {node.project}"
    return (
        f"Fill it first{where}: {command(context, 'build', node, with_ancestors=True)}\n"
        f"If dbt or a restore has filled it since, take off the mark: {parent.ledger.forget_sql(parent.entry)}"
    )


def _written_from_elsewhere(context: Context, entry: Entry) -> DataError:
    can_refresh = context.config.materialized == "incremental" and context.config.get("full_refresh") is not False
    if can_refresh:
        anew = f"Or discard its rows and build it anew: {command(context, 'run --full-refresh', context.node)}"
    else:  # its rows may be the only copy of a history
        anew = "Or, if no other target builds it, give the table another name. The next run then builds it anew."
    return DataError(
        f"{context.this} was left partial by a run with --{entry.partial}, and something else has changed its rows "
        "since. Filling it would throw them away, and adding to it may leave gaps. Nothing was written.",
        hint="If dbt, a restore or another target has filled it, keep it: "
        f"{run_of(context).ledger.forget_sql(entry)}\n{anew}",
    )


def _require_ledger(context: Context) -> None:
    """Without a mark, a later run would take the partial rows for complete ones, and keep what it made of them."""
    run, node = run_of(context), context.node
    if run.ledger.is_usable:
        return
    below = (run.graph.nodes[key] for key in sorted(run.graph.descendants([node.unique_id])))
    if keeper := next(filter(_may_keep_rows, (node, *below)), None):
        raise DataError(
            f"{node.name} would be left partial, and without a ledger no later run of {keeper.name} could know that. "
            "Nothing was written.",
            hint=run.ledger.what_to_grant,
        )


def is_left_alone(context: Context) -> bool:
    """Whether the materialization must not run, since only `incremental` and `snapshot` know how to write no row."""
    return intent_of(context).is_dry and context.config.materialized not in _KEEPING_ROWS


def clear_for_own_materialization(context: Context) -> None:
    """A project's own materialization knows nothing of partial tables, so one that is to be filled goes first."""
    intent, connection = intent_of(context), context.connection
    if not intent.fills:
        return
    connection.commit()
    with connection.transaction():
        confirm(context, connection.lock(context.this))
        if not intent_of(context).fills:
            return
        connection.execute(f"delete from {context.this}")
    with suppress(DatabaseError), connection.transaction():  # what depends on the table stays, and so the table does
        connection.lock(context.this)
        if content_of(context) == NO_ROWS:
            connection.execute(f"drop table {context.this}")
    if intent.entry and not connection.find(context.this):
        connection.run(run_of(context).ledger.forget_sql(intent.entry))
    if not partitioning_of(context.node):
        flags = flags_of(context.settings)
        flags.FULL_REFRESH = True
        context.incremental = False
        context.names["flags"], context.names[should_full_refresh.name] = flags, lambda: True
