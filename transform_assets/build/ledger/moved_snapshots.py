"""Noticing that a snapshot which is about to begin a history has one under another name."""

from transform_assets.build.ledger.entries import Entry
from transform_assets.build.ledger.recording import run_of
from transform_assets.build.ledger.row_logic import row_logic
from transform_assets.core.errors import DataError
from transform_assets.graph.nodes import Kind
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation, quote


def refuse_if_moved(context: Context) -> None:
    ledger, logic = run_of(context).ledger, row_logic(context)
    histories = [
        entry
        for entry in list(ledger.entries.values())
        if entry.node.startswith(f"{Kind.SNAPSHOT}.") and not entry.partial and entry.key != ledger.key(context.this)
    ]
    # The likeliest first.
    own = [entry for entry in histories if entry.node == context.node.unique_id]
    left = [entry for entry in histories if _is_left_behind(context, entry)]
    same_query = [entry for entry in left if _agree(entry, logic, "query")]
    same_rows = [entry for entry in left if _agree(entry, logic, "reads", "key")]
    for entry in (*own, *same_query, *same_rows):
        old = context.connection.find(ledger.relation_of(entry))
        if old and old.is_table:
            raise _moved(context, entry, old)


def _is_left_behind(context: Context, entry: Entry) -> bool:
    """Only the project that built it can tell. A snapshot that is disabled or not selected is still there."""
    run = run_of(context)
    if (owner := run.graph.projects.get(entry.project)) is None:
        return False
    snapshots = (node for node in (*run.graph.nodes.values(), *owner.disabled) if node.kind is Kind.SNAPSHOT)
    return not any(node.unique_id == entry.node or run.ledger.key(Relation.of(node)) == entry.key for node in snapshots)


def _agree(entry: Entry, logic: dict[str, str], *parts: str) -> bool:
    return all(part in logic and logic[part] == entry.row_logic.get(part) for part in parts)


def _moved(context: Context, entry: Entry, old: Relation) -> DataError:
    new, forget = context.this, run_of(context).ledger.forget_sql(entry)
    steps = [f"drop table {new}"] if context.connection.find(new) else []  # what a trial run left
    steps += _carrying_sql(context, old, new)
    return DataError(
        f"The snapshot {context.node.name} would start a new history in {new}, but seems to have been renamed or "
        f"moved: {entry.node} kept its history in {old}. Nothing was written.",
        hint=f"To carry that history over, run: {'; '.join([*steps, forget])}\n"
        f"To start anew and leave that table as it is, run: {forget}",
    )


def _carrying_sql(context: Context, old: Relation, new: Relation) -> list[str]:
    """The table itself moves where it can, since a copy lacks its indexes, grants and comments."""
    warehouse = context.warehouse
    (old_database, old_schema, old_name), (database, schema, name) = warehouse.key(old), warehouse.key(new)
    if old_database != database or not (warehouse.moves_tables or old_schema == schema):
        return _copying_sql(context, old, new)
    if not warehouse.renames_indexed_tables and _index_sql(context, old, new):
        return _copying_sql(context, old, new)
    renamed = old.replace_path(identifier=name)
    move, rename = f"set schema {quote(schema)}", f"rename to {quote(name)}"
    if old_schema == schema:
        return [f"alter table {old} {rename}"]
    if old_name == name:
        return [f"alter table {old} {move}"]
    if context.connection.find_uncached(renamed):  # the new name is taken in the old schema
        return [f"alter table {old} {move}", f"alter table {old.replace_path(schema=schema)} {rename}"]
    return [f"alter table {old} {rename}", f"alter table {renamed} {move}"]


def _copying_sql(context: Context, old: Relation, new: Relation) -> list[str]:
    return [f"create table {new} as select * from {old}", *_index_sql(context, old, new)]


def _index_sql(context: Context, old: Relation, new: Relation) -> list[str]:
    """Gives the new table the old one's indexes."""
    indexes = context.connection.rows(context.dialect.show_indexes(old, context.warehouse.key(old)))
    return [
        f"create {'unique ' if is_unique else ''}index {quote(f'{new.identifier}_{name}')} on {new} ({columns})"
        for name, _, is_unique, columns in indexes
    ]
