"""Carrying what other people attached to a relation over to the one that replaces it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from transform_assets.core.errors import DatabaseError, DataError
from transform_assets.warehouses.base import Warehouse
from transform_assets.warehouses.connection import Connection, QueryResult
from transform_assets.warehouses.postgres.replacing import attachments
from transform_assets.warehouses.postgres.replacing.attachments import Attachment
from transform_assets.warehouses.postgres.replacing.attempts import failure_of, first_line, sqlstate
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.relation_cache import Key

# These mean nothing without their column, or on a view. All others guard rows, or lead them somewhere.
_PART_OF_A_COLUMN = (
    "sequence",
    "default of",
    "not null on",
    "identity",
    "index",
    "constraint",
    "statistics",
    "grant of",
)
_NO_SUCH_COLUMN, _NOT_A_TABLE, _TWO_PRIMARY_KEYS = "42703", "42809", "42P16"
_EXISTS_ALREADY = ("42710", "42P07", "42723", "55000", _NOT_A_TABLE)  # the last is said of a partition
_DEFINES = re.compile(r"\b(?:create|alter)\b", re.IGNORECASE)
_COMMITS = re.compile(r"(?:\A|;)(?:\s|--[^\n]*+|/\*.*?\*/)*+(?:commit|end)(?:\s+\w+)?\s*(?:;|--|\Z)", re.I | re.S)
_DOLLAR_QUOTED = re.compile(r"(\$\w*\$).*?\1", re.S)

# What each run has carried over, by the name of the relation.
_carried: WeakKeyDictionary[Warehouse, dict[Key, list[Attachment]]] = WeakKeyDictionary()


class Sorted(NamedTuple):
    own: list[Attachment]  # the build makes these again
    others: list[Attachment]
    doubtful: list[Attachment]  # they outlive the old relation, but its hooks may have made them and do so again


def sort(connection: Connection, relation: Relation) -> Sorted:
    attached = attachments.read(connection, relation)
    node = connection.warehouse.built_nodes.get(connection.warehouse.key(relation))
    has_others_policy = any(each.kind == "policy" and not attached.is_own(each) for each in attached.all)

    def is_own(each: Attachment) -> bool:
        if each.kind == "row security" and has_others_policy:
            return False
        if node and each.kind in ("constraint", "not null on") and attached.recorded is None:
            return node.config.contract_enforced
        if node and each.kind == "grant of" and "(" not in each.name and node.config.get("grants"):
            return True
        return attached.is_own(each)

    own = [each for each in attached.all if is_own(each)]
    rest = [each for each in attached.all if each not in own]
    doubtful = []
    if node and node.config.hooks("post-hook") and attached.recorded is None:
        models = {name for _, _, name in connection.warehouse.built_nodes}
        doubtful = [each for each in rest if each.kind == "dependent" and each.name not in models]
        for each in (each for each in rest if each.kind == "sequence"):
            doubtful.append(each._replace(drop=each.drop.replace("alter", "drop", 1).removesuffix(" owned by none")))
    return Sorted(own, [each for each in rest if each.kind != "dependent"], doubtful)


def restore(connection: Connection, relation: Relation, wanted: list[Attachment]) -> None:
    """Make those that the relation lacks. Call it after the post-hooks, which may have made some of them."""
    present = attachments.read(connection, relation).all if wanted else []
    for each in wanted:
        if each.is_among(present):
            continue
        error = failure_of(connection, partial(connection.run, each.create))
        if error is None:
            offer(connection, relation, [each])
            if each.kind == "publication":
                connection.warehouse.warn(
                    f"{relation.render()} stays in the publication {each.name}, but its subscribers do not get the"
                    " rows of a rebuild. Have them copy the table again, or make the model incremental."
                )
            continue
        problem = f"The {each} does not fit the new {relation.render()} ({first_line(error)})"
        if not _is_moot(each, error):
            raise DataError(
                f"{problem}, and the model does not make it. Nothing was changed.",
                hint=f"Change the model, or remove that first: {each.drop}",
            )
        connection.warehouse.warn(f"{problem}, so it was left off.")


def _is_moot(each: Attachment, error: DatabaseError) -> bool:
    if each.kind == "option":  # such as a table's fillfactor, where the model is now a view
        return not each.name.startswith("security")
    return each.kind in _PART_OF_A_COLUMN and sqlstate(error) in (_NO_SUCH_COLUMN, _NOT_A_TABLE)


def offer(connection: Connection, relation: Relation, kept: list[Attachment]) -> None:
    """Let a later statement of this run make these itself."""
    warehouse = connection.warehouse
    if kept:
        _carried.setdefault(warehouse, {}).setdefault(warehouse.key(relation), []).extend(kept)


def others_indexes(connection: Connection, relation: Relation) -> list[str]:
    theirs = [each for each in sort(connection, relation).others if each.kind == "index"]
    offer(connection, relation, theirs)
    return [each.name for each in theirs]


def execute(connection: Connection, sql: str, run: Callable[[], QueryResult]) -> QueryResult:
    """Run the project's SQL, which expects a rebuilt relation to be bare, as dbt leaves it.

    A hook that runs after the commit may make the very thing that was carried over. That is the project's own then.
    """
    carried = _carried.get(connection.warehouse)
    if not (carried or connection.before_commit):
        return run()
    if _COMMITS.search(_DOLLAR_QUOTED.sub("", sql)):
        connection.prepare_commit()
        return run()
    named = {key: kept for key, kept in (carried or {}).copy().items() if kept and _mentions(sql, key[2])}
    if not (named and _DEFINES.search(sql)):
        return run()
    try:
        with connection.savepoint() if connection.in_transaction else nullcontext():
            return run()
    except DatabaseError as error:
        clashes = [(kept, each) for key, kept in named.items() for each in kept if _clash(error, key[2], each)]
        if not clashes:
            raise
        kept, each = clashes[0]
        kept[:] = [other for other in kept if str(other) != str(each)]
        # If the statement fails all the same, the drop is undone. PostgreSQL allows `concurrently` in no transaction.
        with nullcontext() if _mentions(sql, "concurrently") else connection.atomic():
            if failure_of(connection, partial(connection.run, each.drop)):
                raise
            return execute(connection, sql, run)


def _mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE) is not None


def _creates(sql: str, name: str) -> bool:
    start = r"\bcreate\s[\w\s]*?\b(?:view|function|procedure)\s+(?:if\s+not\s+exists\s+)?"
    return re.search(rf'{start}(?:(?:"[^"]*"|\w+)\.)*"?{re.escape(name)}(?![\w.])', sql, re.IGNORECASE) is not None


def _clash(error: DatabaseError, table: str, carried: Attachment) -> bool:
    """Whether the error says that this very thing exists already."""
    said, sql, state = first_line(error), error.sql or "", sqlstate(error)
    about_table = f'"{table}"' in said
    if state == _TWO_PRIMARY_KEYS:
        return about_table and carried.shape == "primary key"
    if state not in _EXISTS_ALREADY or not _mentions(sql, carried.name):
        return False
    if carried.kind == "parent":
        return about_table and (state == _NOT_A_TABLE) == ("attach partition" in carried.create)
    if carried.kind in ("index", "statistics", "sequence", "dependent") or (
        carried.kind == "constraint" and state == "42P07"
    ):
        return f'"{carried.name}"' in said
    return about_table and f'"{carried.name}"' in said and _mentions(sql, carried.kind)


@contextmanager
def owning(connection: Connection, relation: Relation, statements: list[str]) -> Iterator[None]:
    """Record what gets attached meanwhile as the model's own. `statements` grows by what the connection runs."""

    had_any = attachments.has_any(connection, relation)
    before = {each[:3] for each in attachments.read(connection, relation).all} if had_any else set()  # by oid too
    yield
    has_any = attachments.has_any(connection, relation)
    after = attachments.read(connection, relation).all if has_any else []
    # A hook that commits brings back what is carried over.
    carried = {str(each) for each in _carried.get(connection.warehouse, {}).get(connection.warehouse.key(relation), ())}
    fresh = [each for each in after if each[:3] not in before]
    made = [each for each in fresh if str(each) not in carried]
    # Anyone may put a view on the relation meanwhile, so ours must come from a statement that we ran.
    made = [each for each in made if each.kind != "dependent" or _creates("\n".join(statements), each.name)]
    is_new = had_any is None and has_any is not None
    if made or is_new:
        own = {*made, *(sort(connection, relation).own if had_any else ())}
        # It fails where a hook gave the relation away. The next build then finds by name what the hooks make.
        failure_of(connection, lambda: attachments.record(connection, relation, own))
