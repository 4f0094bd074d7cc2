"""Entering a node's build in the ledger."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from uuid import uuid4

from transform_assets.artifacts.logic import ProjectLogic
from transform_assets.build.ledger.content import content_of
from transform_assets.build.ledger.entries import Entry
from transform_assets.build.ledger.row_logic import row_logic, stored_parents
from transform_assets.build.ledger.store import Ledger
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import REFABLE, Node
from transform_assets.graph.partitions import partitioning_of
from transform_assets.sql.context import ProjectRun
from transform_assets.templating.context import Context


@dataclass(kw_only=True)
class Intent:
    """What one build is to do with the node's table. `trials.py` decides it."""

    entry: Entry | None = None  # as it was before the build
    found_table: bool = False  # looked for only where rows may be kept
    partial: str | None = None  # the mark that the build leaves
    is_dry: bool = False  # it runs the query, and writes no row
    fills: bool = False  # the table holds only a trial's rows, so the build starts as if there were none
    adds_to_history: bool = False
    is_entered: bool = True  # or else the entry stays as it is


@dataclass(kw_only=True)
class RecordedRun(ProjectRun):
    graph: Graph  # with the other projects that were loaded
    ledger: Ledger
    logic: ProjectLogic
    recorded: set[str] = field(default_factory=set)  # the nodes whose build under way has written its entry
    intents: dict[str, Intent] = field(default_factory=dict)
    foreign_entries: dict[str, Entry | None] = field(default_factory=dict)  # of parents in other ledgers, by node
    lapsed_marks: dict[tuple[str, bool], bool] = field(default_factory=dict)  # by version, and need of proof

    def fills(self, node: Node) -> bool:
        return node.unique_id in self.intents and self.intents[node.unique_id].fills

    @cached_property
    def reads_other_ledgers(self) -> bool:
        imports = any(node.imported for node in self.graph.nodes.values())
        return imports or bool(self.deferred) or len(self.graph.projects) > 1


def run_of(context: Context) -> RecordedRun:
    assert isinstance(context.run, RecordedRun)
    return context.run


def intent_of(context: Context) -> Intent:
    return run_of(context).intents.get(context.node.unique_id) or Intent()


def record_with_the_rows(context: Context) -> Entry | None:
    """Write the entry in the open transaction, where the warehouse allows. Hand it to `committed` afterwards."""
    ledger = run_of(context).ledger
    if not (_is_recorded(context) and ledger.shares_transactions_with(context.this)):
        return None
    ledger.write(context.connection, entry := _entry(context))
    return entry


def committed(context: Context, entry: Entry | None) -> None:
    if entry:
        run_of(context).ledger.entries[entry.key] = entry
        run_of(context).recorded.add(context.node.unique_id)


def record_afterwards(context: Context) -> None:
    """For a build that has not written its entry: a project's own materialization, or one in another database.

    Also for a partial table that later batches or hooks may have written to since.
    """
    run, node, intent = run_of(context), context.node, intent_of(context)
    if node.unique_id in run.recorded:
        is_due = bool(intent.partial and (node.config.hooks("post-hook") or partitioning_of(node)))
    else:  # A clone, or a run with no batch to write, may have left the relation as it was.
        has_no_batch = partitioning_of(node) and not (context.outcome and context.outcome.batches)
        is_due = context.settings.command != "clone" and not has_no_batch
    if is_due and _is_recorded(context):
        context.commit()
        run.ledger.write(context.connection, entry := _entry(context))
        committed(context, entry)


def record_ahead(context: Context) -> None:
    """Mark a new partial table before it is made, where the entry cannot go with the rows: the run may be killed."""
    if intent_of(context).partial and _is_recorded(context) and not context.connection.find(context.this):
        run_of(context).ledger.write(context.connection, entry := _entry(context))
        context.commit()
        run_of(context).ledger.entries[entry.key] = entry


def _is_recorded(context: Context) -> bool:
    return run_of(context).ledger.is_usable and context.node.kind in REFABLE and intent_of(context).is_entered


def _entry(context: Context) -> Entry:
    run, node, settings = run_of(context), context.node, context.settings
    database, schema, name = run.ledger.key(context.this)
    is_clone, partial = settings.command == "clone", intent_of(context).partial
    return Entry(
        database_name=database,
        schema_name=schema,
        relation_name=name,
        project=node.project,
        node=node.unique_id,
        materialized="clone" if is_clone else node.config.materialized,
        logic={} if is_clone else run.logic.of(node)._asdict(),
        row_logic={} if is_clone else row_logic(context),
        version=uuid4().hex,
        inputs={parent.unique_id: _version(context, parent) for parent in stored_parents(context, node)},
        built_at=datetime.now(UTC).replace(tzinfo=None),
        partial=partial,
        content=content_of(context) if partial else None,
    )


def _version(context: Context, parent: Node) -> str | None:
    entry = run_of(context).ledger.entry(context.warehouse_class.relation_of(parent))
    return entry.version if entry else None
