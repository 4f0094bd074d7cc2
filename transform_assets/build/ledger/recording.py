"""Entering a node's build in the ledger."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import uuid4

from transform_assets.artifacts.logic import ProjectLogic
from transform_assets.build.ledger.entries import Entry
from transform_assets.build.ledger.store import Ledger
from transform_assets.graph.nodes import REFABLE, Node
from transform_assets.sql.context import ProjectRun
from transform_assets.templating.context import Context


@dataclass(kw_only=True)
class RecordedRun(ProjectRun):
    ledger: Ledger
    logic: ProjectLogic
    recorded: set[str] = field(default_factory=set)  # the nodes whose build under way has written its entry


def run_of(context: Context) -> RecordedRun:
    assert isinstance(context.run, RecordedRun)
    return context.run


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
    """For a build that has not written its entry: a project's own materialization, or one in another database."""
    run = run_of(context)
    if _is_recorded(context) and context.node.unique_id not in run.recorded:
        context.commit()
        run.ledger.write(context.connection, entry := _entry(context))
        committed(context, entry)


def _is_recorded(context: Context) -> bool:
    return run_of(context).ledger.is_usable and context.node.kind in REFABLE


def _entry(context: Context) -> Entry:
    run, node, settings = run_of(context), context.node, context.settings
    database, schema, name = run.ledger.key(context.this)
    is_clone = settings.command == "clone"
    return Entry(
        database_name=database,
        schema_name=schema,
        relation_name=name,
        project=node.project,
        node=node.unique_id,
        materialized="clone" if is_clone else node.config.materialized,
        logic={} if is_clone else run.logic.of(node)._asdict(),
        version=uuid4().hex,
        inputs={parent.unique_id: _version(context, parent) for parent in stored_parents(context, node)},
        built_at=datetime.now(UTC).replace(tzinfo=None),
        partial="empty" if settings.empty else "sample" if settings.sample else None,
    )


def stored_parents(context: Context, node: Node) -> list[Node]:
    """Those that the node reads, itself or through ephemeral models."""
    found: dict[str, Node] = {}
    pending = list(node.depends_on)
    while pending:
        if (key := pending.pop()) not in found and (parent := context.project.nodes.get(key)):
            found[key] = parent
            pending += parent.depends_on if parent.is_ephemeral else ()
    return [parent for parent in found.values() if not parent.is_ephemeral]


def _version(context: Context, parent: Node) -> str | None:
    entry = run_of(context).ledger.entry(context.warehouse_class.relation_of(parent))
    return entry.version if entry else None
