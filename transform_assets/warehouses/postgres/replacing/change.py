"""Replacing or altering a relation that has dependents or attachments.

PostgreSQL binds a view or a foreign key to the relation itself, not to its name. There are three ways to keep them:
point the nearest views at the new relation; drop all views above it and make them again; or, for dependents that we
cannot or must not make again, keep the old relation and refill it from the new one.
Where post-hooks change the columns, the choice waits until they have run.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from transform_assets.core.errors import DatabaseError, DataError
from transform_assets.warehouses.connection import Connection, Swap
from transform_assets.warehouses.postgres.catalog import RELATION_TYPE, literal, lock_names_sql, oid
from transform_assets.warehouses.postgres.replacing import attachments, carrying, grants, hook_sql, refill, views
from transform_assets.warehouses.postgres.replacing.attachments import Attachment
from transform_assets.warehouses.postgres.replacing.attempts import (
    error_of,
    error_of_sql,
    first_line,
    sqlstate,
)
from transform_assets.warehouses.relation import Relation, quote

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
    where t.oid = {{relation}} and coalesce(k.conparentid, 0) = 0 and not exists (
        select from pg_depend part where (part.classid, part.objid) = (d.classid, d.objid)
            and part.refobjid = t.oid and part.deptype in ('a', 'i'))
    order by 1, 2, 4
"""
_PARTITIONS = """
    select pg_describe_object('pg_class'::regclass, c.oid, 0) from pg_inherits join pg_class c on c.oid = inhrelid
    where inhparent = {relation} and c.relispartition order by 1
"""
_VIEWS_ABOVE = f"""
    with recursive above(oid, depth) as (
        select {{relation}}::oid, 0
        union
        select r.ev_class, depth + 1 from above
        join pg_depend d on (d.refclassid, d.refobjid) = ('pg_class'::regclass, above.oid)
            and d.classid = 'pg_rewrite'::regclass
        join pg_rewrite r on r.oid = d.objid and r.rulename = '_RETURN' and r.ev_class <> above.oid
        where depth < 10000
    )
    select n.nspname, c.relname, {RELATION_TYPE},
           min(c.relowner::regrole::text) filter (where c.relkind = 'v' and pg_has_role(c.relowner, 'usage')
                                                  and has_schema_privilege(n.oid, 'usage'))
    from above join pg_class c using (oid) join pg_namespace n on n.oid = c.relnamespace
    where depth > 0 and c.relpersistence <> 't' group by 1, 2, 3 order by max(depth), 1, 2
"""


def lock_views_above(connection: Connection, relation: Relation) -> None:
    """Lock them from the top down, as readers do. A reader that waits for the relation would else hold on to a view."""
    held = "select from pg_locks where pid = pg_backend_pid() and mode = 'AccessExclusiveLock' and relation = "
    if connection.run(held + oid(relation)).rows_affected:
        return  # too late: readers may be waiting already
    for *view, owner in reversed(connection.rows(_VIEWS_ABOVE.format(relation=oid(relation)))):
        if owner:  # this changes nothing. `lock table` would also lock every table that the view reads
            connection.run(f"alter view if exists {Relation(None, *view).render()} owner to {owner}")
    owner = f"select relowner::regrole::text from pg_class where oid = {oid(relation)}"
    for (name,) in connection.rows(owner):
        connection.run(f"alter table {relation.render()} owner to {name}")


class _Dependent(NamedTuple):
    relation: Relation  # a view, or the table of a foreign key; nameless for a function, a policy and the like
    key_name: str | None  # this and the next three are about a foreign key
    key_sql: str | None
    key_comment: str | None
    acts_on_delete: bool
    changeable: bool  # by our role
    temporary: bool
    holds_rows: bool  # a materialized view that has been filled
    description: str


class _CannotRefill(DatabaseError):
    """The old relation cannot take the new one's content."""


class Change:
    """One change to one relation."""

    def __init__(self, connection: Connection, relation: Relation, selected: Collection[str]):
        self._connection = connection
        self._warehouse = connection.warehouse
        self._relation = relation
        self._selected = selected
        # What `_finish` has left to do before the commit:
        self._carried: list[Attachment] = []
        self._foreign_keys: dict[_Dependent, bool] = {}  # those that we dropped, and whether each was made by hand
        self._undroppable: list[Attachment] = []  # the model's own keys, on which another role's foreign key rests
        self._aside: Relation | None = None  # the old table, while it waits for the post-hooks
        self._hooks_views: set[str | None] = set()  # the views above that the project's hooks make, with their schemas

    def replace(self, swap: Swap) -> bool:
        """False where the relation still has the old one's grants."""
        connection, is_new = self._connection, True
        old_grants = grants.read(connection, swap.old) if swap.keeps_grants else None
        if attachments.has_any(connection, swap.old):
            is_new = connection.without_queueing(lambda: self._start(swap))
        else:
            swap.run()
        if aside := self._aside:
            connection.after_hooks.append(lambda: self._resume(swap, aside))
        if aside or self._carried or self._foreign_keys or self._undroppable:
            connection.before_commit.append(self._finish)
        if old_grants is not None:
            grants.set_to(connection, swap.old, old_grants)
        return is_new and old_grants is None

    def alter(self, sql: str) -> None:
        connection = self._connection

        def around_views() -> None:
            lock_views_above(connection, self._relation)
            if error_of(connection, lambda: connection.execute(sql)):  # most views use few of the columns
                with self._views_dropped():
                    for each in self._dependents(self._relation):
                        if each.temporary and self._succeeds(f"drop view {each.relation.render()} cascade"):
                            self._warn_of_temporary([each])
                    connection.execute(sql)

        if self._dependents(self._relation):
            connection.without_queueing(around_views)
        else:
            connection.execute(sql)

    def _start(self, swap: Swap) -> bool:
        """False where the old relation may stay."""
        connection = self._connection
        attached = carrying.by_owner(connection, self._relation)
        carrying.note_carried(connection, self._relation, attached.maybe_own)
        for each in (each for each in attached.own if each.kind == "dependent"):
            # A hook makes it again, unless something rests on it and so it stays.
            if self._succeeds(each.drop) and each.maker == "operation":
                self._warehouse.warn(f"{each.shape} went with the old {swap.old.render()}. Run its operation again.")
        dependents = self._locked(lambda: self._dependents(self._relation), lambda found: found.relation)
        self._foreign_keys = {key: self._is_hand_made(key) for key in dependents if key.key_name and key.changeable}
        for key in self._foreign_keys:
            connection.run(f"alter table {key.relation.render()} drop constraint {quote(key.key_name or '')}")
        rest = [each for each in dependents if each not in self._foreign_keys]
        may_wait = swap.old.is_table and (rest or attached.is_published)
        if not (may_wait and hook_sql.may_alter_columns(self._warehouse, self._relation)):
            return self._refill_or_swap(swap, attached, rest)
        lock_views_above(connection, self._relation)
        self._lock_views()
        self._drop_own(attached)
        self._carried = attached.others
        self._free_names()
        aside = self._move_aside(swap.old)
        swap.install()
        self._aside = aside
        return False

    def _resume(self, swap: Swap, aside: Relation) -> None:
        """Give the old table its name back, and replace it with the new one as the post-hooks have left that."""
        connection, relation, others = self._connection, self._relation, self._carried
        granted, made = grants.read(connection, relation), attachments.read(connection, relation).all
        new = self._move_aside(relation)
        self._rename(aside, relation)
        for each in reversed(carrying.by_owner(connection, relation).others):
            if each.kind == "default of" and each.is_among(made):
                connection.run(each.drop)
        freed = attachments.missing(connection, relation, others)
        again = replace(swap, install=lambda: self._rename(new, relation))

        def put_in_place() -> bool:
            dependents = self._locked(lambda: self._dependents(relation), lambda found: found.relation)
            return self._refill_or_swap(again, carrying.by_owner(connection, relation), dependents)

        if not connection.without_queueing(put_in_place):
            grants.set_to(connection, relation, grants.read(connection, relation) | granted)
        self._carried = [each for each in others if each in freed or each.is_among(self._carried)]

    def _refill_or_swap(self, swap: Swap, attached: carrying.ByOwner, rest: list[_Dependent]) -> bool:
        """False after a refill."""
        connection, self._undroppable = self._connection, []
        immovable = [each for each in rest if not each.changeable or each.temporary or each.holds_rows]
        if immovable or (attached.is_published and refill.reaches_subscribers(connection, self._relation)):
            error = error_of(connection, lambda: self._refill(swap, attached, immovable))
            if error is None:
                return False
            if needed := [each.description for each in immovable if not self._may_be_dropped(each)]:
                broke_a_constraint = (sqlstate(error) or "").startswith("23")
                if isinstance(error, _CannotRefill) or broke_a_constraint:
                    raise self._refusal(needed, first_line(error))
                raise error
        self._swap(swap, attached.others, rest)
        return True

    def _finish(self) -> None:
        """Runs after the post-hooks, since a foreign key may rest on an index that they make."""
        connection, kept = self._connection, self._undroppable
        for each in attachments.read(connection, self._relation).all if kept else ():
            if each.shape and each.is_among(kept) and each.oid not in {old.oid for old in kept}:
                self._succeeds(each.drop)  # a hook has made a second one like it
        carrying.carry_over(connection, self._relation, self._carried)
        for key, is_hand_made in self._foreign_keys.items():
            self._restore_foreign_key(key, is_hand_made)

    # Putting the new relation in place.

    def _swap(self, swap: Swap, others: list[Attachment], dependents: list[_Dependent]) -> None:
        connection = self._connection
        partitions = [name for (name,) in connection.rows(_PARTITIONS.format(relation=oid(self._relation)))]
        self._carried = others
        plain_views = not any(each.temporary or each.relation.is_materialized_view for each in dependents)
        if not dependents:
            self._free_names()
            swap.run()
        elif not plain_views or error_of(connection, lambda: self._repoint(swap, dependents)):
            with self._views_dropped():
                self._free_names()
                self._drop(swap.old, swap.drop)
                swap.install()
        is_partitioned = f"select from pg_class where oid = {oid(self._relation)} and relkind = 'p'"
        if partitions and not connection.run(is_partitioned).rows_affected:
            raise self._refusal(partitions, "the model makes a table without partitions")

    def _free_names(self) -> None:
        """A project's own materialization drops the old relation only after the commit, when we need these names."""
        for each in reversed(self._carried):
            if each.kind in ("sequence", "identity", "index", "constraint", "statistics", "replica identity", "parent"):
                self._succeeds(each.drop)

    def _repoint(self, swap: Swap, nearest: list[_Dependent]) -> None:
        """This leaves the nearest views, and all above them, as they are."""
        saved = views.lock(self._connection, [each.relation for each in nearest])
        self._free_names()
        aside = self._move_aside(swap.old)
        swap.install()
        for view in saved:
            view.repoint(self._connection)
        swap.drop(aside)

    def _refill(self, swap: Swap, attached: carrying.ByOwner, immovable: list[_Dependent]) -> None:
        connection, old = self._connection, swap.old
        if any(each.acts_on_delete for each in immovable):
            raise _CannotRefill("deleting the old rows would set off the ON DELETE action of a foreign key")
        self._lock_views()
        removed = [each for each in attached.others if each.kind in refill.OFF_WHILE_COPYING]
        for each in removed:
            connection.run(each.drop)
        if not any(each.kind == "replica identity" for each in attached.others):
            # An old hook may have made it, and the new rows need not fit it.
            doubtful = (each for each in attached.others if each.maker == "unknown" and each not in removed)
            off = {each for each in doubtful if self._has_post_hooks() and self._succeeds(each.drop)}
            removed = [each for each in attached.others if each in off or each in removed]
        undroppable = self._drop_own(attached)
        aside = self._move_aside(old)
        swap.install()
        new = connection.find_uncached(old) or old
        if not refill.fits(connection, aside, new):
            raise _CannotRefill("that can stay only on a table or view whose columns stay the same")
        if all(map(self._may_be_dropped, immovable)):  # no one needs the old grants, so they go as in any rebuild
            grants.set_to(connection, aside, grants.read(connection, new))
            removed += [each for each in attached.others if each.kind == "grant of"]
        on_new = [each.relation for each in self._dependents(new) if each.relation.is_view]
        made = refill.refill(connection, aside, new, on_new, has_keys=any(each.key_name for each in immovable))
        with connection.recording_attachments(old):
            for each in attachments.missing(connection, old, made):
                connection.run(each.create)
        carrying.note_carried(connection, old, [each for each in attached.others if each not in removed])
        self._carried, self._undroppable = removed, undroppable

    def _has_post_hooks(self) -> bool:
        node = self._warehouse.node_at(self._relation)
        return bool(node and node.config.hooks("post-hook"))

    def _lock_views(self) -> None:
        lockable = [
            each.relation for each in self._dependents(self._relation) if each.changeable and not each.temporary
        ]
        views.lock(self._connection, [each for each in lockable if each.is_view])

    def _drop_own(self, attached: carrying.ByOwner) -> list[Attachment]:
        """The hooks expect a bare table. Gives those that could not be dropped."""
        own = (each for each in reversed(attached.own) if each.kind != "dependent")
        return [each for each in own if not self._succeeds(each.destroy)]

    def _move_aside(self, old: Relation) -> Relation:
        aside = old.replace_path(identifier=self._warehouse.scratch_name(old.identifier)).quote(identifier=True)
        self._rename(old, aside)
        return aside

    def _rename(self, old: Relation, new: Relation) -> None:
        self._connection.run(f"alter table {old.render()} rename to {quote(self._warehouse.key(new)[2])}")

    def _drop(self, relation: Relation, drop: Callable[[Relation], object]) -> None:
        """Another session's temporary view cannot be made again, and only `cascade` can reach it."""
        left = self._dependents(relation)
        if left and all(each.temporary for each in left):
            self._connection.run(f"drop {relation.keyword} {relation.render()} cascade")
            self._warn_of_temporary(left)
        else:
            drop(relation)

    # Views and foreign keys.

    def _dependents(self, relation: Relation) -> list[_Dependent]:
        rows = self._connection.rows(_DIRECT.format(relation=oid(relation)))
        return [_Dependent(Relation(None, *row[:3]), *row[3:]) for row in rows]

    def _locked[Found](self, find: Callable[[], list[Found]], name: Callable[[Found], Relation]) -> list[Found]:
        """What `find` gives once no other build can be changing any of it."""
        held: set[Relation] = set()
        while True:
            found = find()
            wanted = {relation for relation in map(name, found) if relation.identifier} - held
            if not wanted:
                return found
            self._connection.run(lock_names_sql(map(self._warehouse.key, wanted)))
            held |= wanted

    def _may_be_dropped(self, each: _Dependent) -> bool:
        is_rebuilt = each.changeable and self._warehouse.is_rebuilt_whole(each.relation)
        return not each.key_name and (each.temporary or is_rebuilt)

    @contextmanager
    def _views_dropped(self) -> Iterator[None]:
        """Drop every view above the relation, and make each again afterwards."""
        connection, sql = self._connection, _VIEWS_ABOVE.format(relation=oid(self._relation))
        above = self._locked(lambda: [Relation(None, *row[:3]) for row in connection.rows(sql)], lambda view: view)
        saved = views.save(connection, above)
        if not all(map(self._warehouse.node_at, above)):
            models = filter(self._warehouse.node_at, [self._relation, *above])
            attached = (each for model in models for each in attachments.read(connection, model).all)
            self._hooks_views = {each.shape for each in attached if each.kind == "dependent" and each.is_own}
        if theirs := [view.relation for view in saved if view.holds_rows and not self._is_projects(view.relation)]:
            names = [f"materialized view {view.schema}.{view.identifier}" for view in theirs]
            raise self._refusal(names, "it keeps its rows only while the columns that it rests on stay the same")
        for view in reversed(above):
            self._drop(view, lambda each: connection.run(f"drop {each.keyword} {each.render()}"))
        yield
        lost = [(view.relation, problem) for view in saved if (problem := self._restore_view(view, saved))]
        for relation, problem in lost:
            connection.remember(relation, None)
            maker = "its model" if self._warehouse.node_at(relation) else "the hook or operation that makes it"
            self._warehouse.warn(f"{problem}, so it was dropped. Run {maker} to bring it back.")

    def _is_projects(self, view: Relation) -> bool:
        return self._warehouse.is_rebuilt_whole(view) or f"{view.schema}.{view.identifier}" in self._hooks_views

    def _restore_view(self, view: views.SavedView, saved: list[views.SavedView]) -> str | None:
        """Gives the problem if it stays away, which only a view that the project can build again may."""
        name = view.relation
        selected = self._warehouse.is_selected(name, self._selected)
        if selected:  # its own model fills a materialized view later in this run
            view = view._replace(holds_rows=False)
        error = error_of(self._connection, lambda: view.create(self._connection))
        if error is None:
            return None
        new, reason = self._relation.identifier, first_line(error)
        problem = f"The view {name.schema}.{name.identifier} does not fit the new {new} ({reason})"
        if not self._is_projects(name):
            later = saved[[each.relation for each in saved].index(name) + 1 :]
            is_read = any(hook_sql.mentions(each.query, name.identifier or "") for each in later)
            drop = f"`drop {name.keyword} {name.render()}" + (
                " cascade`, which drops the views on it too" if is_read else "`"
            )
            raise DataError(
                f"{problem}, and the project does not build it. Nothing was changed.",
                hint="Change that view, or select the models between the two as well. If no one needs it, as when its"
                f" model was disabled or renamed, run {drop}.",
            )
        if selected:
            view.create_placeholder(self._connection)
            return None
        return problem

    def _is_hand_made(self, key: _Dependent) -> bool:
        """Such a foreign key would not return when its table is built again."""
        node = self._warehouse.node_at(key.relation)
        if node is None:
            return True
        recorded = attachments.read(self._connection, key.relation).recorded
        if recorded is not None:
            return f"constraint {key.key_name}" not in recorded
        return not (node.config.contract_enforced or node.config.hooks("post-hook"))

    def _restore_foreign_key(self, key: _Dependent, is_hand_made: bool) -> None:
        table, name = key.relation.render(), quote(key.key_name or "")
        made_by_hook = f"""
            select from pg_constraint where conrelid = {oid(key.relation)}
                and (conname = {literal(key.key_name)} or pg_get_constraintdef(oid) = {literal(key.key_sql)})
        """
        if self._connection.run(made_by_hook).rows_affected:
            return
        comment = f"; comment on constraint {name} on {table} is {literal(key.key_comment)}" if key.key_comment else ""
        if error := error_of_sql(self._connection, f"alter table {table} add constraint {name} {key.key_sql}{comment}"):
            if is_hand_made:
                raise self._refusal([key.description], first_line(error))
            self._warehouse.give_up_foreign_key(key.relation, key.key_sql or "", self._relation, self._selected)

    def _succeeds(self, sql: str) -> bool:
        return error_of_sql(self._connection, sql) is None

    def _refusal(self, lost: list[str], reason: str) -> DataError:
        return DataError(
            f"{self._relation.render()} cannot be replaced without harm to {' and '.join(lost)}: {reason}."
            " Nothing was changed.",
            hint="Drop that first, or make the model incremental. Our role can keep what the roles that it is in own.",
        )

    def _warn_of_temporary(self, dropped: list[_Dependent]) -> None:
        name, listed = self._relation.render(), ", ".join(each.relation.identifier or "" for each in dropped)
        self._warehouse.warn(f"The change to {name} dropped another session's temporary view {listed}.")
