"""A full refresh in several batches. They fill a draft, which takes the table's place once all have succeeded."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from transform_assets.build.materializations.batches.checks import SlicedModel
from transform_assets.build.materializations.steps import building
from transform_assets.core.errors import DatabaseError, DataError
from transform_assets.graph.partitions import floor
from transform_assets.graph.results import CatchUp, Slice
from transform_assets.sql import sqltext
from transform_assets.sql.schema import ddl
from transform_assets.sql.schema.replacing import swap
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation

_SUFFIX = "__ta_draft_"
_ID_BYTES = 4
_WRITES = r"\b(?:delete from|truncate(?: table)?|update|into|(?:alter|drop|lock) table(?: if exists)?)(?: only)? "


def drop_leftovers(context: Context) -> None:
    """Drop the drafts of refreshes that were killed. One that is still under way is waited for."""
    if _drafts(context, fresh=False):
        with _only_refresh(context):
            pass


@contextmanager
def new_draft(context: Context) -> Iterator[Relation]:
    """The name for a draft. Whatever bears it at the end is dropped."""
    name = context.warehouse.suffixed(context.this.identifier or "", _SUFFIX + os.urandom(_ID_BYTES).hex())
    draft = context.this.replace_path(identifier=name).incorporate(type=Relation.Table)
    with _only_refresh(context):
        try:
            yield draft
        finally:
            with suppress(DatabaseError):  # the next build will drop it
                context.connection.rollback()
                _drop(context, draft)


@contextmanager
def _only_refresh(context: Context) -> Iterator[None]:
    """Batches commit, so a second connection holds the lock. It ends with the process, however that ends."""
    lock = Relation(context.this.database, f"{context.this.schema}.{context.this.identifier}{_SUFFIX}")
    context.commit()
    with context.warehouse.connection() as guard:
        guard.run("begin")
        guard.lock(lock)
        try:
            for draft in _drafts(context, fresh=True):
                _drop(context, draft)
            yield
        finally:
            with suppress(DatabaseError):  # the server may have ended it for being idle
                guard.rollback()


def _drafts(context: Context, *, fresh: bool) -> list[Relation]:
    connection, warehouse, this = context.connection, context.warehouse, context.this
    connection.find(this)  # fills the cache
    cached = None if fresh else warehouse.cache.get(warehouse.key(this))
    relations = connection.read_relations(this.without_identifier()) if cached is None else list(cached.values())
    prefix = warehouse.suffixed(warehouse.key(this)[2], _SUFFIX + "00" * _ID_BYTES)[: -2 * _ID_BYTES]
    return [each for each in relations if each.is_table and warehouse.key(each)[2].startswith(prefix)]


def _drop(context: Context, draft: Relation) -> None:
    context.connection.run(f"drop table if exists {draft.render()}")  # `run` still works once the run is cancelled
    context.connection.remember(draft, None)


def refuse_erasing_other_partitions(model: SlicedModel, asked: Slice) -> None:
    """A backfill may be several runs, and each one's new table would erase the partitions of the others."""
    if isinstance(asked, CatchUp):  # it builds the other windows too
        if not asked.keys:
            return
        asked = Slice(keys=asked.keys)
    partitioning, this = model.partitioning, model.context.this
    offered = model.every_slice
    if partitioning.grain:
        now = datetime.now(ZoneInfo(partitioning.timezone)).replace(tzinfo=None)
        offered = Slice(offered.start, floor(now, partitioning.grain), offered.keys)
    all_time = not (asked.start and asked.end and offered.start and offered.end) or (
        asked.start <= offered.start and asked.end >= offered.end
    )
    if all_time and set(asked.keys) >= set(offered.keys):  # the old table need not even have the column
        return
    if model.has_rows(this, f"{model.within(offered)} and not ({model.within(asked)})"):
        raise DataError(
            f"A full refresh of only these partitions would erase the others that {this} holds. Nothing was changed.",
            hint="Backfill them without full_refresh, which replaces just them, or refresh all partitions in one run.",
        )


def run_pre_hooks(context: Context) -> list[str]:
    """Gives the SQL of those that write to the old table, which must stand or fall with the swap."""
    connection, put_off = context.connection, []
    writes_this = re.compile(rf"{_WRITES}(?:\S+ \. )?{re.escape(_words(_without_database(context.this)))}(?!\S)")
    for hook in sorted(context.names["pre_hooks"], key=lambda hook: hook.get("transaction", True)):
        inside = hook.get("transaction", True)
        with connection.recording_attachments(context.this):
            if writes_this.search(_words(sql := context.render(hook["sql"]))):
                put_off.append(sql)
                continue
            if not inside:
                connection.commit()
            context.execute(sql, begin=inside)
    connection.commit()
    return put_off


def _without_database(relation: Relation) -> str:
    return relation.include(database=False).render()


def _words(sql: str) -> str:
    return " ".join(token.strip('"').lower() for token, _ in sqltext.tokens(sql))


def put_in_place(
    context: Context, draft: Relation, pre_hooks: list[str], record: Callable[[], None], *, as_is: bool
) -> None:
    """The table is made from the draft as any table is, with its contract, or else it is the draft `as_is`."""
    # Only its maker knows how a project's own materialization laid the table out.
    renames = as_is and (context.warehouse.renames_indexed_tables or not _has_indexes(context, draft))
    with building(context, Relation.Table, pre_hooks=False) as build:
        with context.connection.recording_attachments(context.this) if pre_hooks else nullcontext():
            for sql in pre_hooks:
                context.execute(sql)
        if renames:
            build.replaced = True
            build.keeps_grants = not swap(
                context, build.target, lambda: ddl.rename_relation(context, draft, build.target), build.undo
            )
        else:
            build.replace_table(f"select * from {draft.render()}", "sql")
        record()


def _has_indexes(context: Context, table: Relation) -> bool:
    return bool(context.connection.rows(context.dialect.show_indexes(table, context.warehouse.key(table))))
