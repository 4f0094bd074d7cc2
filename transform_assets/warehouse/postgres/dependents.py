"""Changing a relation while keeping the views and foreign keys that PostgreSQL binds to it."""

import random
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from psycopg import errors

from transform_assets.graph.errors import DatabaseError, DataError
from transform_assets.warehouse.base import LOCK_TIMEOUT, Warehouse, WarehouseBusy
from transform_assets.warehouse.connection import Connection, Swap
from transform_assets.warehouse.postgres import views
from transform_assets.warehouse.relation import Relation, literal, quote

RELATION_TYPE = "case c.relkind when 'v' then 'view' when 'm' then 'materialized_view' else 'table' end"

_FIRST_WAIT_SECONDS = 0.3  # below PostgreSQL's deadlock_timeout, so that we give way before a reader is cancelled
_POLITE_ATTEMPTS = 20  # after these the waits grow, or overlapping readers would keep us out for good
_LONGEST_WAIT_SECONDS = 60

_DIRECT = f"""
    select distinct n.nspname, c.relname, {RELATION_TYPE}, k.conname, pg_get_constraintdef(k.oid),
           coalesce(pg_has_role(c.relowner, 'usage'), false),
           case when r.oid is null then pg_describe_object(d.classid, d.objid, 0)
                else pg_describe_object('pg_class'::regclass, c.oid, 0) end
    from pg_class t
    cross join lateral (values ('pg_class'::regclass, t.oid), ('pg_type'::regclass, t.reltype)) own(classid, objid)
    join pg_depend d on (d.refclassid, d.refobjid) = (own.classid, own.objid) and d.deptype = 'n'
    left join pg_rewrite r on d.classid = 'pg_rewrite'::regclass and r.oid = d.objid and r.rulename = '_RETURN'
    left join pg_constraint k on d.classid = 'pg_constraint'::regclass and k.oid = d.objid and k.contype = 'f'
    left join pg_class c on c.oid = coalesce(r.ev_class, k.conrelid)
    left join pg_namespace n on n.oid = c.relnamespace
    where t.oid = to_regclass({{relation}}) and not exists (
        select from pg_depend part where (part.classid, part.objid) = (d.classid, d.objid)
            and part.refobjid = t.oid and part.deptype in ('a', 'i'))
    order by 1, 2, 4
"""
_VIEWS_ABOVE = f"""
    with recursive above(oid, depth) as (
        select to_regclass({{relation}})::oid, 0
        union
        select r.ev_class, depth + 1 from above
        join pg_depend d on (d.refclassid, d.refobjid) = ('pg_class'::regclass, above.oid)
            and d.classid = 'pg_rewrite'::regclass
        join pg_rewrite r on r.oid = d.objid and r.rulename = '_RETURN' and r.ev_class <> above.oid
        where depth < 10000
    )
    select n.nspname, c.relname, {RELATION_TYPE}
    from above join pg_class c using (oid) join pg_namespace n on n.oid = c.relnamespace
    where depth > 0 group by 1, 2, 3 order by max(depth), 1, 2
"""


class _Dependent(NamedTuple):
    relation: Relation  # a view, or the table of a foreign key; nameless for a function, a policy and the like
    key_name: str | None
    key_sql: str | None
    ours: bool  # whether our role may change it
    description: str


def locking_sql(warehouse: Warehouse, relations: Iterable[Relation]) -> str:
    """Names are locked rather than relations, which may not exist yet and may be replaced meanwhile."""
    names = sorted(".".join(warehouse.key(relation)[1:]) for relation in relations)
    return ";".join(f"select pg_advisory_xact_lock(hashtextextended({literal(name)}, 0))" for name in names)


def replace(connection: Connection, swap: Swap, selected: Collection[str]) -> bool:
    if _direct(connection, swap.old):
        return _giving_way(connection, swap.old, _Change(connection, swap.old, selected).replace, swap)
    swap.drop(swap.old)
    swap.install()
    return True


def alter(connection: Connection, table: Relation, sql: str, selected: Collection[str]) -> None:
    if _direct(connection, table):
        _giving_way(connection, table, _Change(connection, table, selected).alter, sql)
    else:
        connection.execute(sql)


def _direct(connection: Connection, relation: Relation) -> list[_Dependent]:
    rows = connection.run(_DIRECT.format(relation=literal(relation.render())), fetch=True).rows
    return [_Dependent(Relation(None, *row[:3]), *row[3:]) for row in rows]


def _is_contention(error: DatabaseError) -> bool:
    return isinstance(error.__cause__, errors.LockNotAvailable | errors.DeadlockDetected)


def _failure_of(connection: Connection, action: Callable[[], object]) -> str | None:
    """Try something that may well not fit. If it does not, it leaves no trace but the reason."""
    try:
        with connection.savepoint():
            action()
    except DatabaseError as error:
        if _is_contention(error) or isinstance(error.__cause__, errors.OperationalError):
            raise
        return error.message.splitlines()[0]
    return None


def _giving_way[Result](
    connection: Connection, relation: Relation, action: Callable[..., Result], argument: object
) -> Result:
    """Run an action that takes several locks. It never waits long while it holds some: it lets go and starts over."""
    warehouse = connection.warehouse
    usual = connection.run("show lock_timeout", fetch=True).rows[0][0]
    deadline, wait = time.monotonic() + warehouse.lock_timeout, _FIRST_WAIT_SECONDS
    attempts = 0
    while True:
        try:
            with connection.savepoint():
                connection.run(f"set local lock_timeout = {int(wait * 1000)}")
                result = action(argument)
                connection.run(f"set local lock_timeout = {literal(usual)}")
                return result
        except DatabaseError as error:
            if not _is_contention(error):
                raise
        if time.monotonic() > deadline:
            raise WarehouseBusy(
                f"Other sessions kept {relation.render()}, or a view on it, busy for {warehouse.lock_timeout:g} s.",
                hint=f"See pg_stat_activity for which, or let {LOCK_TIMEOUT} allow a longer wait.",
            )
        warehouse.cancelled.wait(random.uniform(0.02, _FIRST_WAIT_SECONDS))
        warehouse.refuse_if_cancelled()
        attempts += 1
        if attempts > _POLITE_ATTEMPTS:
            wait = min(wait * 2, _LONGEST_WAIT_SECONDS)


class _Change:
    """One change to a relation that has dependents."""

    def __init__(self, connection: Connection, relation: Relation, selected: Collection[str]):
        self._connection = connection
        self._warehouse = connection.warehouse
        self._relation = relation
        self._selected = selected

    def replace(self, swap: Swap) -> bool:
        direct = self._locked(lambda: _direct(self._connection, self._relation), lambda found: found.relation)
        if strangers := [dependent.description for dependent in direct if not dependent.ours]:
            self._refill(swap, strangers)
            return False
        keys = [dependent for dependent in direct if dependent.key_name]
        for key in keys:
            self._connection.run(f"alter table {key.relation.render()} drop constraint {quote(key.key_name or '')}")
        # Pointing the nearest views at the new relation leaves them, and all above them, as they are.
        nearest = [dependent.relation for dependent in direct if not dependent.key_name]
        if any(view.is_materialized_view for view in nearest) or _failure_of(
            self._connection, lambda: self._repoint(swap, nearest)
        ):
            with self._views_lifted():
                swap.drop(swap.old)
                swap.install()
        for key in keys:
            self._restore_key(key)
        return True

    def alter(self, sql: str) -> None:
        if _failure_of(self._connection, lambda: self._connection.execute(sql)):  # most views use few of the columns
            with self._views_lifted():
                self._connection.execute(sql)

    def _locked[Result](self, find: Callable[[], list[Result]], name: Callable[[Result], Relation]) -> list[Result]:
        """What `find` gives once no other build can be changing any of it."""
        held: set[Relation] = set()
        while True:
            found = find()
            wanted = {relation for relation in map(name, found) if relation.identifier} - held
            if not wanted:
                return found
            self._connection.run(locking_sql(self._warehouse, wanted))
            held |= wanted

    def _move_aside(self, old: Relation) -> Relation:
        aside = old.replace_path(identifier=self._warehouse.scratch_name(old.identifier)).quote(identifier=True)
        self._connection.run(f"alter table {old.render()} rename to {quote(aside.identifier or '')}")
        return aside

    def _repoint(self, swap: Swap, nearest: list[Relation]) -> None:
        saved = views.save(self._connection, nearest)
        for view in saved:  # changes nothing yet, but locks the views before the relation, as their readers do
            view.repoint(self._connection)
        aside = self._move_aside(swap.old)
        swap.install()
        for view in saved:
            view.repoint(self._connection)
        swap.drop(aside)

    def _refill(self, swap: Swap, strangers: list[str]) -> None:
        """What we may not touch can stay only on the old relation, so that gets the new one's rows or query."""
        connection, old = self._connection, swap.old
        aside = self._move_aside(old)
        swap.install()
        new = connection.find_uncached(old) or old
        before, after = ([(c.name, c.exact_type) for c in connection.columns(each)] for each in (aside, new))
        if before != after or new.type != old.type or old.is_materialized_view:
            raise DataError(
                f"{old.render()} cannot be replaced, because {' and '.join(strangers)} would be lost."
                " Nothing was changed.",
                hint="Keep the columns as they are, or drop that first. Our role can keep the views of roles it is in.",
            )
        if old.is_view:
            views.save(connection, [new])[0]._replace(relation=aside).repoint(connection)
        else:
            connection.run(f"delete from {aside.render()}; insert into {aside.render()} table {new.render()}")
        connection.run(f"drop {new.keyword} {new.render()}")
        connection.run(f"alter table {aside.render()} rename to {quote(new.identifier or '')}")

    @contextmanager
    def _views_lifted(self) -> Iterator[None]:
        """Drop every view above the relation, and make each again afterwards."""
        connection = self._connection
        sql = _VIEWS_ABOVE.format(relation=literal(self._relation.render()))
        above = self._locked(
            lambda: [Relation(None, *row) for row in connection.run(sql, fetch=True).rows], lambda v: v
        )
        saved = views.save(connection, above)
        for view in reversed(above):
            connection.run(f"drop {view.keyword} {view.render()}")
        yield
        lost = [(view.relation, reason) for view in saved if (reason := self._restore_view(view))]
        for relation, reason in lost:
            connection.remember(relation, None)
            self._warehouse.warn(
                f"{self._misfit(relation, reason)}, so it was dropped. Run its model to bring it back."
            )

    def _restore_view(self, view: views.SavedView) -> str | None:
        """Gives the reason if it stays away, which only a view that the project can build again may."""
        reason = _failure_of(self._connection, lambda: view.create(self._connection))
        if reason is None:
            return None
        if not self._warehouse.is_rebuilt_whole(view.relation):
            raise DataError(
                f"{self._misfit(view.relation, reason)}, and the project does not build it. Nothing was changed.",
                hint="Change or drop that view, or select the models between the two as well.",
            )
        if view.relation.is_view and self._warehouse.is_among(view.relation, self._selected):
            view.create_placeholder(self._connection)
            return None
        return reason

    def _misfit(self, view: Relation, reason: str) -> str:
        return f"The view {view.schema}.{view.identifier} does not fit the new {self._relation.identifier} ({reason})"

    def _restore_key(self, key: _Dependent) -> None:
        sql = f"alter table {key.relation.render()} add constraint {quote(key.key_name or '')} {key.key_sql}"
        if _failure_of(self._connection, lambda: self._connection.run(sql)):
            self._warehouse.give_up_foreign_key(key.relation, key.key_sql or "", self._relation, self._selected)
