"""Telling a model's own attachments from other people's, and carrying those over to the new relation."""

import re
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple
from weakref import WeakKeyDictionary

from transform_assets.core.errors import DatabaseError, DataError
from transform_assets.warehouses.connection import Connection, QueryResult, StatementOrigin
from transform_assets.warehouses.postgres.replacing import attachments, hook_sql
from transform_assets.warehouses.postgres.replacing.attachments import BY_HAND, GUARDS, Attachment
from transform_assets.warehouses.postgres.replacing.attempts import error_of_sql, first_line, sqlstate
from transform_assets.warehouses.postgres.replacing.hook_sql import creates, mentions
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.relation_cache import Key
from transform_assets.warehouses.sql_tokens import statements
from transform_assets.warehouses.state import WarehouseState

# These mean nothing without their column, or on a view. All other kinds restrict or replicate rows.
_OF_COLUMNS = ("sequence", "default of", "not null on", "identity", "index", "constraint", "statistics", "grant of")
_NO_SUCH_COLUMN, _NOT_A_TABLE, _TWO_PRIMARY_KEYS, _NAME_TAKEN = "42703", "42809", "42P16", "42P07"
_EXISTS_ALREADY = ("42710", _NAME_TAKEN, "42723", "55000", _NOT_A_TABLE)  # the last is said of a partition
_COMMIT = re.compile(r"(?:commit|end)(?: \w+)?")

# What each run has carried over, by the name of the relation.
_carried: WeakKeyDictionary[WarehouseState, dict[Key, list[Attachment]]] = WeakKeyDictionary()


class ByOwner(NamedTuple):
    own: list[Attachment]
    others: list[Attachment]
    maybe_own: list[Attachment]  # views and sequences, which outlive the old relation and may come from its hooks

    @property
    def is_published(self) -> bool:
        return any(each.kind == "publication" for each in self.others)


def by_owner(connection: Connection, relation: Relation) -> ByOwner:
    attached = attachments.read(connection, relation)
    node = connection.warehouse.node_at(relation)
    has_others_policy = any(each.kind == "policy" and not each.is_own for each in attached.all)

    def is_own(each: Attachment) -> bool:
        if each.kind == "row security" and (has_others_policy or each.maker == "run hook"):
            return False  # or all rows would be open to readers, at least until the run ends
        if node and each.kind in ("constraint", "not null on") and attached.recorded is None:
            return node.config.contract_enforced
        if node and each.kind == "grant of" and "(" not in each.name and node.config.get("grants"):
            return True
        return each.is_own

    own = [each for each in attached.all if is_own(each)]
    rest = [each for each in attached.all if each not in own]
    maybe_own = []
    has_hooks = node and (node.config.hooks("post-hook") or connection.warehouse.project.hooks.get("on-run-end"))
    if has_hooks and attached.recorded is None:
        models = {name for _, _, name in connection.warehouse.built_nodes}
        maybe_own = [each for each in rest if each.kind == "dependent" and each.name not in models]
        maybe_own += [each._replace(drop=each.destroy) for each in rest if each.kind == "sequence"]
    return ByOwner(own, [each for each in rest if each.kind != "dependent"], maybe_own)


@contextmanager
def recording_own(
    connection: Connection, relation: Relation, executed: list[str], maker: StatementOrigin
) -> Iterator[None]:
    """Record what gets attached meanwhile as the project's own. `executed` grows by what the connection runs."""
    warehouse = connection.warehouse
    had_any = attachments.has_any(connection, relation)
    before = attachments.read(connection, relation).all if had_any else []
    yield
    has_any = attachments.has_any(connection, relation)
    after = attachments.read(connection, relation).all if has_any else []
    # If a hook commits, what is carried over comes back meanwhile too.
    carried = {each.identity for each in _carried.get(warehouse, {}).get(warehouse.key(relation), ())}
    older = carried | {each.identity for each in before}
    sql, is_rebuilt = "\n".join(executed), warehouse.is_rebuilt_whole(relation)

    def is_made(each: Attachment) -> bool:
        if each.kind == "dependent":  # anyone may add a view meanwhile, and `if not exists` leaves an old one be
            return creates(sql, each) and not (each.is_own and each.identity in older)
        # No build runs an operation again, so all that it makes to guard rows must stay.
        return each.identity not in older and (maker != "operation" or each.kind == "index")

    made = list(filter(is_made, after))
    if not (made or (had_any is None and has_any is not None)):
        return
    own = by_owner(connection, relation).own if had_any else []
    listed = [each._replace(maker=maker) for each in made]
    listed += [each._replace(maker="model") for each in own if not each.is_own and each not in made]
    kept = [each for each in after if each not in made and each.identity in older]
    # It fails where a hook gave the relation away. The next build then finds by name what the hooks make.
    error_of_sql(connection, attachments.record_sql(relation, [*kept, *listed]))
    if is_rebuilt or carried:
        _catch_up(connection, made, kept, older)
        _refuse_unknown_guards(connection, relation, kept, made)


def _catch_up(connection: Connection, made: list[Attachment], kept: list[Attachment], older: Container[object]) -> None:
    """Mend what a rebuild kept, since no list said yet that a hook makes it."""
    for each in made:
        if each.identity in older and each.drop.startswith("drop materialized"):
            error_of_sql(connection, each.drop.replace("drop", "refresh", 1))
    for each in kept:
        if (each.kind, each.maker) == ("index", "unknown") and each.is_among(made):
            error_of_sql(connection, each.drop)


def carry_over(connection: Connection, relation: Relation, wanted: list[Attachment]) -> None:
    """Make those that the relation lacks. Call it after the post-hooks, which may have made some of them."""
    if not wanted:
        return
    present, name = attachments.read(connection, relation).all, relation.render()
    missing = [each for each in wanted if not each.is_among(present)]
    _refuse_unknown_guards(connection, relation, missing, present)
    carried = {}
    for each in missing:
        if error := error_of_sql(connection, each.create):
            problem = f"The {each} does not fit the new {name} ({first_line(error)})"
            is_superseded = each.maker == "unknown" and each.kind not in GUARDS and each.kind in _kinds(present)
            if not (is_superseded or _may_be_left_off(each, error)):
                raise DataError(
                    f"{problem}, and the model does not make it. Nothing was changed.",
                    hint=f"Change the model, or remove that first: {each.drop}",
                )
            connection.warehouse.warn(f"{problem}, so it was left off.")
            continue
        carried[str(each)] = each
        if each.kind == "publication":
            connection.warehouse.warn(
                f"{name} stays in the publication {each.name}, but its subscribers do not get the"
                " rows of a rebuild. Have them copy the table again, or make the model incremental."
            )
    if not carried:
        return
    now = attachments.read(connection, relation).all
    note_carried(connection, relation, [each for each in now if str(each) in carried])
    listed = [*(each for each in now if each.is_own), *carried.values()]
    if any(each.maker for each in carried.values()):
        error_of_sql(connection, attachments.record_sql(relation, listed))
    for each in carried.values():
        if _is_unknown_guard(connection, relation, each):
            connection.warehouse.warn(f"{_who_made(relation, each)}, so it was kept. {_remedies(each)}")


def _refuse_unknown_guards(
    connection: Connection, relation: Relation, stored: list[Attachment], made: list[Attachment]
) -> None:
    """If an old hook made such a guard, keeping it may open rows to readers. If a person did, so may dropping it."""
    kinds = _kinds(made)
    if unknown := [each for each in stored if each.kind in kinds and _is_unknown_guard(connection, relation, each)]:
        raise DataError(
            " ".join(f"{_who_made(relation, each)}, and today's hooks do not make it again." for each in unknown),
            hint=" ".join(map(_remedies, unknown)),
        )


def _kinds(attached: list[Attachment]) -> set[str]:
    """A hook that turns on row security has a say in the policies, even if it makes none."""
    return {"policy" if each.kind == "row security" else each.kind for each in attached}


def _is_unknown_guard(connection: Connection, relation: Relation, each: Attachment) -> bool:
    is_unknown = each.kind in GUARDS and each.maker == "unknown"
    return is_unknown and not hook_sql.may_make_after_commit(connection.warehouse, relation, each)


def _who_made(relation: Relation, guard: Attachment) -> str:
    return f"Nothing records whether an old hook or a person made the {guard} on {relation.render()}"


def _remedies(guard: Attachment) -> str:
    staying = f"{guard.drop.replace('drop', 'comment on', 1)} is '{BY_HAND}'"
    return f"If it is to go, run `{guard.drop}`. If it is to stay, run `{staying}`."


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
    if connection.after_hooks and mentions(sql, "refresh materialized view"):
        connection.hooks_done()  # or it would read the old table
    carried = _carried.get(connection.warehouse, {}).copy()
    named = {
        key: kept for key, kept in carried.items() if kept and mentions(sql, key[2]) and hook_sql.DEFINES.search(sql)
    }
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
        with nullcontext() if mentions(sql, "concurrently") else connection.atomic():
            if error_of_sql(connection, each.drop):
                raise
            return execute(connection, sql, run)


def _says_exists(error: DatabaseError, table: str, carried: Attachment) -> bool:
    """Whether the error says that this very thing exists already."""
    said, sql, state, kind = first_line(error), error.sql or "", sqlstate(error), carried.kind
    about_table = f'"{table}"' in said
    if state == _TWO_PRIMARY_KEYS:
        return about_table and carried.shape == "primary key"
    if state not in _EXISTS_ALREADY or not mentions(sql, carried.name):
        return False
    if kind == "parent":
        return about_table and (state == _NOT_A_TABLE) == ("attach partition" in carried.create)
    if kind in ("index", "statistics", "sequence", "dependent") or (kind, state) == ("constraint", _NAME_TAKEN):
        return f'"{carried.name}"' in said  # these names belong to the schema, so the error names no table
    return about_table and f'"{carried.name}"' in said and mentions(sql, kind)
