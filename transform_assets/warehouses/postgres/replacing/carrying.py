"""Telling a model's own attachments from other people's, and carrying those over to the new relation."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple
from weakref import WeakKeyDictionary

from transform_assets.core.errors import DatabaseError, DataError
from transform_assets.warehouses.connection import Connection, QueryResult
from transform_assets.warehouses.postgres.replacing import attachments
from transform_assets.warehouses.postgres.replacing.attachments import Attachment
from transform_assets.warehouses.postgres.replacing.attempts import error_of_sql, first_line, sqlstate
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.relation_cache import Key
from transform_assets.warehouses.sql_tokens import statements
from transform_assets.warehouses.state import WarehouseState

# These mean nothing without their column, or on a view. All other kinds guard rows, or pass them on.
_OF_COLUMNS = ("sequence", "default of", "not null on", "identity", "index", "constraint", "statistics", "grant of")
_NO_SUCH_COLUMN, _NOT_A_TABLE, _TWO_PRIMARY_KEYS, _NAME_TAKEN = "42703", "42809", "42P16", "42P07"
_EXISTS_ALREADY = ("42710", _NAME_TAKEN, "42723", "55000", _NOT_A_TABLE)  # the last is said of a partition
_DEFINES = re.compile(r"\b(?:create|alter)\b", re.IGNORECASE)
_COMMIT = re.compile(r"(?:commit|end)(?: \w+)?")

# What each run has carried over, by the name of the relation.
_carried: WeakKeyDictionary[WarehouseState, dict[Key, list[Attachment]]] = WeakKeyDictionary()


class ByOwner(NamedTuple):
    own: list[Attachment]
    others: list[Attachment]
    maybe_own: list[Attachment]  # views and sequences, which outlive the old relation and may come from its hooks


def by_owner(connection: Connection, relation: Relation) -> ByOwner:
    attached = attachments.read(connection, relation)
    node = connection.warehouse.node_at(relation)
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
    maybe_own = []
    if node and node.config.hooks("post-hook") and attached.recorded is None:
        models = {name for _, _, name in connection.warehouse.built_nodes}
        maybe_own = [each for each in rest if each.kind == "dependent" and each.name not in models]
        for each in (each for each in rest if each.kind == "sequence"):
            maybe_own.append(each._replace(drop=each.drop.replace("alter", "drop", 1).removesuffix(" owned by none")))
    return ByOwner(own, [each for each in rest if each.kind != "dependent"], maybe_own)


@contextmanager
def recording_own(connection: Connection, relation: Relation, executed: list[str]) -> Iterator[None]:
    """Record what gets attached meanwhile as the model's own. `executed` grows by what the connection runs."""
    had_any = attachments.has_any(connection, relation)
    before = {each.identity for each in attachments.read(connection, relation).all} if had_any else set()
    yield
    has_any = attachments.has_any(connection, relation)
    after = attachments.read(connection, relation).all if has_any else []
    # If a hook commits, what is carried over comes back meanwhile too.
    carried = {str(each) for each in _carried.get(connection.warehouse, {}).get(connection.warehouse.key(relation), ())}
    made = [each for each in after if each.identity not in before and str(each) not in carried]
    # Anyone may put a view on the relation meanwhile, so ours must come from a statement that we ran.
    made = [each for each in made if each.kind != "dependent" or _creates("\n".join(executed), each.name)]
    if made or (had_any is None and has_any is not None):
        own = {*made, *(by_owner(connection, relation).own if had_any else ())}
        # It fails where a hook gave the relation away. The next build then finds by name what the hooks make.
        error_of_sql(connection, attachments.record_sql(relation, own))


def carry_over(connection: Connection, relation: Relation, wanted: list[Attachment]) -> None:
    """Make those that the relation lacks. Call it after the post-hooks, which may have made some of them."""
    for each in attachments.missing(connection, relation, wanted):
        if error := error_of_sql(connection, each.create):
            problem = f"The {each} does not fit the new {relation.render()} ({first_line(error)})"
            if not _may_be_left_off(each, error):
                raise DataError(
                    f"{problem}, and the model does not make it. Nothing was changed.",
                    hint=f"Change the model, or remove that first: {each.drop}",
                )
            connection.warehouse.warn(f"{problem}, so it was left off.")
            continue
        note_carried(connection, relation, [each])
        if each.kind == "publication":
            connection.warehouse.warn(
                f"{relation.render()} stays in the publication {each.name}, but its subscribers do not get the"
                " rows of a rebuild. Have them copy the table again, or make the model incremental."
            )


def _may_be_left_off(each: Attachment, error: DatabaseError) -> bool:
    if each.kind == "option":  # such as a table's fillfactor, where the model is now a view
        return not each.name.startswith("security")
    return each.kind in _OF_COLUMNS and sqlstate(error) in (_NO_SUCH_COLUMN, _NOT_A_TABLE)


def note_carried(connection: Connection, relation: Relation, kept: list[Attachment]) -> None:
    """If a later statement of this run makes one of these itself, `execute` takes ours out of its way."""
    warehouse = connection.warehouse
    if kept:
        _carried.setdefault(warehouse, {}).setdefault(warehouse.key(relation), []).extend(kept)


def execute(connection: Connection, sql: str, run: Callable[[], QueryResult]) -> QueryResult:
    """Run the project's SQL, which expects a rebuilt relation to be bare, as dbt leaves it.

    A hook that runs after the commit may make the very thing that was carried over. That is the project's own then.
    """
    carried = _carried.get(connection.warehouse, {}).copy()
    named = {key: kept for key, kept in carried.items() if kept and _mentions(sql, key[2]) and _DEFINES.search(sql)}
    if (named or connection.before_commit) and any(_COMMIT.fullmatch(each.words) for each in statements(sql)):
        connection.prepare_commit()
        return run()
    if not named:
        return run()
    try:
        with connection.savepoint() if connection.in_transaction else nullcontext():
            return run()
    except DatabaseError as error:
        clashes = [(kept, each) for key, kept in named.items() for each in kept if _says_exists(error, key[2], each)]
        if not clashes:
            raise
        kept, each = clashes[0]
        kept[:] = [other for other in kept if str(other) != str(each)]
        # If the statement fails all the same, the drop is undone. PostgreSQL allows `concurrently` in no transaction.
        with nullcontext() if _mentions(sql, "concurrently") else connection.atomic():
            if error_of_sql(connection, each.drop):
                raise
            return execute(connection, sql, run)


def _mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE) is not None


def _creates(sql: str, name: str) -> bool:
    start = r"\bcreate\s[\w\s]*?\b(?:view|function|procedure)\s+(?:if\s+not\s+exists\s+)?"
    return re.search(rf'{start}(?:(?:"[^"]*"|\w+)\.)*"?{re.escape(name)}(?![\w.])', sql, re.IGNORECASE) is not None


def _says_exists(error: DatabaseError, table: str, carried: Attachment) -> bool:
    """Whether the error says that this very thing exists already."""
    said, sql, state, kind = first_line(error), error.sql or "", sqlstate(error), carried.kind
    about_table = f'"{table}"' in said
    if state == _TWO_PRIMARY_KEYS:
        return about_table and carried.shape == "primary key"
    if state not in _EXISTS_ALREADY or not _mentions(sql, carried.name):
        return False
    if kind == "parent":
        return about_table and (state == _NOT_A_TABLE) == ("attach partition" in carried.create)
    if kind in ("index", "statistics", "sequence", "dependent") or (kind, state) == ("constraint", _NAME_TAKEN):
        return f'"{carried.name}"' in said  # these names belong to the schema, so the error names no table
    return about_table and f'"{carried.name}"' in said and _mentions(sql, kind)
