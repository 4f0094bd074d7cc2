"""Changing a relation while keeping the views and foreign keys that PostgreSQL binds to it."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from transform_assets.core.errors import DatabaseError, DataError
from transform_assets.warehouses.base import Warehouse
from transform_assets.warehouses.connection import Connection, Swap
from transform_assets.warehouses.postgres.replacing import attachments, carrying, grants, refill, views
from transform_assets.warehouses.postgres.replacing.attachments import Attachment
from transform_assets.warehouses.postgres.replacing.attempts import failure_of, first_line, giving_way, sqlstate
from transform_assets.warehouses.relation import Relation, literal, quote

RELATION_TYPE = "case c.relkind when 'v' then 'view' when 'm' then 'materialized_view' else 'table' end"

_DIRECT = f"""
    select distinct n.nspname, c.relname, {RELATION_TYPE}, k.conname, pg_get_constraintdef(k.oid),
           obj_description(k.oid, 'pg_constraint'), coalesce(k.confdeltype <> 'a', false),
           coalesce(pg_has_role(c.relowner, 'usage') and has_schema_privilege(n.oid, 'usage')
                    and (k.oid is not null or has_schema_privilege(n.oid, 'create')), false),
           coalesce(c.relpersistence = 't', false), coalesce(c.relkind = 'm' and c.relispopulated, false),
           case when r.oid is null then pg_describe_object(d.classid, d.objid, 0)
                else pg_describe_object('pg_class'::regclass, c.oid, 0) end
    from pg_class t
    cross join lateral (values ('pg_class'::regclass, t.oid), ('pg_type'::regclass, t.reltype),
                               ('pg_type'::regclass, (select typarray from pg_type where oid = t.reltype))
    ) own(classid, objid)
    join pg_depend d on (d.refclassid, d.refobjid) = (own.classid, own.objid) and d.deptype = 'n'
    left join pg_rewrite r on d.classid = 'pg_rewrite'::regclass and r.oid = d.objid and r.rulename = '_RETURN'
    left join pg_constraint k on d.classid = 'pg_constraint'::regclass and k.oid = d.objid and k.contype = 'f'
    left join pg_class c on c.oid = coalesce(r.ev_class, k.conrelid)
    left join pg_namespace n on n.oid = c.relnamespace
    where t.oid = to_regclass({{relation}}) and coalesce(k.conparentid, 0) = 0 and not exists (
        select from pg_depend part where (part.classid, part.objid) = (d.classid, d.objid)
            and part.refobjid = t.oid and part.deptype in ('a', 'i'))
    order by 1, 2, 4
"""
_PARTITIONS = """
    select pg_describe_object('pg_class'::regclass, c.oid, 0) from pg_inherits join pg_class c on c.oid = inhrelid
    where inhparent = to_regclass({relation}) and c.relispartition order by 1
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
    where depth > 0 and c.relpersistence <> 't' group by 1, 2, 3 order by max(depth), 1, 2
"""


class _Dependent(NamedTuple):
    relation: Relation  # a view, or the table of a foreign key; nameless for a function, a policy and the like
    key_name: str | None
    key_sql: str | None
    key_comment: str | None
    acts_on_delete: bool
    ours: bool  # whether our role may change it
    temporary: bool
    holds_rows: bool  # a materialized view that has been filled
    description: str


class _Misfit(DatabaseError):
    """The old relation cannot take the new one's content."""


def locking_sql(warehouse: Warehouse, relations: Iterable[Relation]) -> str:
    """Names are locked rather than relations, which may not exist yet and may be replaced meanwhile."""
    names = sorted(".".join(warehouse.key(relation)[1:]) for relation in relations)
    return ";".join(f"select pg_advisory_xact_lock(hashtextextended({literal(name)}, 0))" for name in names)


def replace(connection: Connection, swap: Swap, selected: Collection[str]) -> bool:
    if not swap.keeps_grants:
        return _replace(connection, swap, selected)
    held = grants.read(connection, swap.old)
    _replace(connection, swap, selected)
    grants.set_to(connection, swap.old, held)
    return False


def _replace(connection: Connection, swap: Swap, selected: Collection[str]) -> bool:
    if not attachments.has_any(connection, swap.old):
        swap.drop(swap.old)
        swap.install()
        return True
    change = _Change(connection, swap.old, selected)
    is_new = giving_way(connection, swap.old, lambda: change.replace(swap))
    if change.carried or change.keys or change.stuck:
        connection.before_commit.append(change.finish)
    return is_new


def alter(connection: Connection, table: Relation, sql: str, selected: Collection[str]) -> None:
    if _direct(connection, table):
        giving_way(connection, table, lambda: _Change(connection, table, selected).alter(sql))
    else:
        connection.execute(sql)


def _direct(connection: Connection, relation: Relation) -> list[_Dependent]:
    rows = connection.run(_DIRECT.format(relation=literal(relation.render())), fetch=True).rows
    return [_Dependent(Relation(None, *row[:3]), *row[3:]) for row in rows]


class _Change:
    """One change to a relation that has dependents or attachments."""

    def __init__(self, connection: Connection, relation: Relation, selected: Collection[str]):
        self._connection = connection
        self._warehouse = connection.warehouse
        self._relation = relation
        self._selected = selected
        self.carried: list[Attachment] = []  # to make again before the commit
        self.keys: list[_Dependent] = []  # likewise
        self._hand_made: list[_Dependent] = []  # the keys that would not return with their table
        self.stuck: list[Attachment] = []  # the model's own keys, on which another role's foreign key rests

    def replace(self, swap: Swap) -> bool:
        connection = self._connection
        self.stuck = []
        attached = carrying.sort(connection, self._relation)
        carrying.offer(connection, self._relation, attached.doubtful)
        for dependent in (each for each in attached.own if each.kind == "dependent"):
            self._try(dependent.drop)  # a hook makes it again, unless something rests on it and so it stays
        direct = self._locked(lambda: _direct(connection, self._relation), lambda found: found.relation)
        self.keys = [each for each in direct if each.key_name and each.ours]
        self._hand_made = [key for key in self.keys if self._is_hand_made(key)]
        for key in self.keys:
            connection.run(f"alter table {key.relation.render()} drop constraint {quote(key.key_name or '')}")
        rest = [each for each in direct if each not in self.keys]
        # These cannot be pointed at a new relation. It takes a refill to leave them as they are.
        bound = [each for each in rest if not each.ours or each.temporary or each.holds_rows]
        published = any(each.kind == "publication" for each in attached.others)
        if bound or (published and refill.reaches_subscribers(connection, self._relation)):
            error = failure_of(connection, lambda: self._refill(swap, attached, bound))
            if error is None:
                return False
            if needed := [each.description for each in bound if not self._may_go(each)]:
                broke_a_constraint = (sqlstate(error) or "").startswith("23")
                if isinstance(error, _Misfit) or broke_a_constraint:
                    raise self._refusal(needed, first_line(error))
                raise error
        self._swap(swap, attached.others, rest)
        return True

    def finish(self) -> None:
        """Runs after the post-hooks, since a foreign key may rest on an index that they make."""
        connection = self._connection
        for each in attachments.read(connection, self._relation).all if self.stuck else ():
            if each.shape and each.is_among(self.stuck) and each.oid not in {old.oid for old in self.stuck}:
                self._try(each.drop)
        carrying.restore(connection, self._relation, self.carried)
        for key in self.keys:
            self._restore_key(key)

    def alter(self, sql: str) -> None:
        if failure_of(self._connection, lambda: self._connection.execute(sql)):  # most views use few of the columns
            with self._views_lifted():
                for each in _direct(self._connection, self._relation):
                    if each.temporary and self._try(f"drop view {each.relation.render()} cascade"):
                        self._warn_of_temporary([each])
                self._connection.execute(sql)

    def _try(self, sql: str) -> bool:
        return failure_of(self._connection, lambda: self._connection.run(sql)) is None

    def _may_go(self, dependent: _Dependent) -> bool:
        if dependent.key_name:
            return False
        return dependent.temporary or (dependent.ours and self._warehouse.is_rebuilt_whole(dependent.relation))

    def _is_hand_made(self, key: _Dependent) -> bool:
        node = self._warehouse.built_nodes.get(self._warehouse.key(key.relation))
        if node is None:
            return True
        recorded = attachments.read(self._connection, key.relation).recorded
        if recorded is not None:
            return f"constraint {key.key_name}" not in recorded
        return not (node.config.contract_enforced or node.config.hooks("post-hook"))

    def _refusal(self, lost: list[str], reason: str) -> DataError:
        return DataError(
            f"{self._relation.render()} cannot be replaced without harm to {' and '.join(lost)}: {reason}."
            " Nothing was changed.",
            hint="Drop that first, or make the model incremental. Our role can keep what the roles that it is in own.",
        )

    def _swap(self, swap: Swap, others: list[Attachment], dependents: list[_Dependent]) -> None:
        connection = self._connection
        listing = _PARTITIONS.format(relation=literal(self._relation.render()))
        partitions = [name for (name,) in connection.run(listing, fetch=True).rows]
        self.carried = others

        def free_names() -> None:
            """A project's own materialization drops the old relation only after the commit."""
            for each in reversed(others):
                if each.kind in ("sequence", "identity", "index", "constraint", "statistics", "parent"):
                    self._try(each.drop)

        # Pointing the nearest views at the new relation leaves them, and all above them, as they are.
        nearest = [each.relation for each in dependents]
        plain = not any(each.temporary or each.relation.is_materialized_view for each in dependents)
        if not nearest:
            free_names()
            swap.drop(swap.old)
            swap.install()
        elif not plain or failure_of(connection, lambda: self._repoint(swap, nearest, free_names)):
            with self._views_lifted():
                free_names()
                self._drop(swap.old, swap.drop)
                swap.install()
        kind = f"select from pg_class where oid = to_regclass({literal(self._relation.render())}) and relkind = 'p'"
        if partitions and not connection.run(kind).rows_affected:
            raise self._refusal(partitions, "the model makes a table without partitions")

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

    def _repoint(self, swap: Swap, nearest: list[Relation], prepare: Callable[[], None]) -> None:
        saved = views.save(self._connection, nearest)
        for view in saved:  # changes nothing yet, but locks the views before the relation, as their readers do
            view.repoint(self._connection)
        prepare()
        aside = self._move_aside(swap.old)
        swap.install()
        for view in saved:
            view.repoint(self._connection)
        swap.drop(aside)

    def _refill(self, swap: Swap, attached: carrying.Sorted, bound: list[_Dependent]) -> None:
        connection, old = self._connection, swap.old
        if any(each.acts_on_delete for each in bound):
            raise _Misfit("deleting the old rows would set off the ON DELETE action of a foreign key")
        views_on_it = [each.relation for each in _direct(connection, old) if each.ours and not each.temporary]
        for view in views.save(connection, [each for each in views_on_it if each.is_view]):
            view.repoint(connection)  # changes nothing, but locks the view before the relation, as its readers do
        lifted = [each for each in attached.others if each.kind in refill.IN_THE_WAY]
        for each in lifted:
            connection.run(each.drop)
        # The hooks expect a bare table.
        own = (each for each in reversed(attached.own) if each.kind != "dependent")
        stuck = [each for each in own if not self._try(each.drop)]
        aside = self._move_aside(old)
        swap.install()
        new = connection.find_uncached(old) or old
        if not refill.fits(connection, aside, new):
            raise _Misfit("that can stay only on a table or view whose columns stay the same")
        if all(map(self._may_go, bound)):  # no one needs the old grants, so they go as in any rebuild
            grants.set_to(connection, aside, grants.read(connection, new))
            lifted += [each for each in attached.others if each.kind == "grant of"]
        made = refill.refill(connection, aside, new, has_keys=any(each.key_name for each in bound))
        with connection.owning(old):
            present = attachments.read(connection, old).all if made else []
            for each in made:
                if not each.is_among(present):
                    connection.run(each.create)
        carrying.offer(connection, old, [each for each in attached.others if each not in lifted])
        self.carried, self.stuck = lifted, stuck

    def _drop(self, relation: Relation, drop: Callable[[Relation], object]) -> None:
        """Another session's temporary view cannot be made again, and only `cascade` can reach it."""
        left = _direct(self._connection, relation)
        if not left or not all(each.temporary for each in left):
            drop(relation)
            return
        self._connection.run(f"drop {relation.keyword} {relation.render()} cascade")
        self._warn_of_temporary(left)

    def _warn_of_temporary(self, dropped: list[_Dependent]) -> None:
        names = ", ".join(each.relation.identifier or "" for each in dropped)
        self._warehouse.warn(
            f"The change to {self._relation.render()} dropped another session's temporary view {names}."
        )

    @contextmanager
    def _views_lifted(self) -> Iterator[None]:
        """Drop every view above the relation, and make each again afterwards."""
        connection = self._connection
        sql = _VIEWS_ABOVE.format(relation=literal(self._relation.render()))
        above = self._locked(
            lambda: [Relation(None, *row) for row in connection.run(sql, fetch=True).rows], lambda v: v
        )
        saved = views.save(connection, above)
        frozen = [view.relation for view in saved if view.holds_rows]
        if theirs := [view for view in frozen if not self._warehouse.is_rebuilt_whole(view)]:
            names = [f"materialized view {view.schema}.{view.identifier}" for view in theirs]
            raise self._refusal(names, "it keeps its rows only while the columns that it rests on stay the same")
        for view in reversed(above):
            self._drop(view, lambda each: connection.run(f"drop {each.keyword} {each.render()}"))
        yield
        lost = [(view.relation, reason) for view in saved if (reason := self._restore_view(view))]
        for relation, reason in lost:
            connection.remember(relation, None)
            self._warehouse.warn(
                f"{self._misfit(relation, reason)}, so it was dropped. Run its model to bring it back."
            )

    def _restore_view(self, view: views.SavedView) -> str | None:
        """Gives the reason if it stays away, which only a view that the project can build again may."""
        selected = self._warehouse.is_among(view.relation, self._selected)
        if selected:  # its own model fills a materialized view later in this run
            view = view._replace(holds_rows=False)
        error = failure_of(self._connection, partial(view.create, self._connection))
        if error is None:
            return None
        reason = first_line(error)
        if not self._warehouse.is_rebuilt_whole(view.relation):
            raise DataError(
                f"{self._misfit(view.relation, reason)}, and the project does not build it. Nothing was changed.",
                hint="Change or drop that view, or select the models between the two as well.",
            )
        if selected:
            view.create_placeholder(self._connection)
            return None
        return reason

    def _misfit(self, view: Relation, reason: str) -> str:
        return f"The view {view.schema}.{view.identifier} does not fit the new {self._relation.identifier} ({reason})"

    def _restore_key(self, key: _Dependent) -> None:
        table, name = key.relation.render(), quote(key.key_name or "")
        made_by_hook = f"""
            select from pg_constraint where conrelid = to_regclass({literal(table)})
                and (conname = {literal(key.key_name)} or pg_get_constraintdef(oid) = {literal(key.key_sql)})
        """
        if self._connection.run(made_by_hook).rows_affected:
            return
        comment = f"; comment on constraint {name} on {table} is {literal(key.key_comment)}" if key.key_comment else ""
        sql = f"alter table {table} add constraint {name} {key.key_sql}{comment}"
        if error := failure_of(self._connection, lambda: self._connection.run(sql)):
            if key in self._hand_made:
                raise self._refusal([key.description], first_line(error))
            self._warehouse.give_up_foreign_key(key.relation, key.key_sql or "", self._relation, self._selected)
