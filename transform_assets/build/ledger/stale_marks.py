"""Noticing that a parent which a trial run left partial has been rebuilt since, as by dbt."""

from transform_assets.build.ledger.content import NO_ROWS, content_of, content_sql
from transform_assets.build.ledger.entries import Entry
from transform_assets.core.errors import TaError
from transform_assets.graph.nodes import Kind
from transform_assets.sql import seeds
from transform_assets.sql.sqltext import without_terminator
from transform_assets.templating.compiling import compile_code
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation


def has_other_rows(parent: Context, entry: Entry) -> bool:
    """Whether something has put rows into it that the trial did not. A view has no rows on record."""
    if entry.materialized != parent.node.config.materialized:
        return False
    if entry.materialized == "view":
        found = parent.connection.find(parent.this)
        try:
            return bool(found and parent.connection.rows(f"select 1 from {found} limit 1"))
        except TaError:
            return False
    is_made_anew = entry.materialized in ("table", "seed")
    return bool(is_made_anew and entry.content and content_of(parent) not in (entry.content, NO_ROWS, None))


def is_complete(parent: Context) -> bool:
    """Whether it has just the rows that a build would give it. Other rows may come from a hand, or dbt's own trial."""
    try:
        parent.connection.run("begin")  # rolled back with the connection
        if not (wanted := _rows_of_a_build(parent)):
            return False
        both = f"select * from ({content_sql(parent, parent.this.render())}) a, ({content_sql(parent, wanted)}) b"
        [(count, digest, *theirs)] = parent.execute(both, fetch=True).rows
    except TaError:
        return False
    return digest is not None and [count, digest] == theirs


def _rows_of_a_build(parent: Context) -> str | None:
    if parent.node.kind is not Kind.SEED:
        return f"(\n{without_terminator(compile_code(parent))}\n)" if parent.node.language == "sql" else None
    copy = Relation(identifier=parent.warehouse.scratch_name(parent.this.identifier))
    parent.connection.run(f"create temporary table {copy} as select * from {parent.this} limit 0")
    seeds.load_file(parent, copy, seeds.load_agate_table(parent))
    return copy.render()
