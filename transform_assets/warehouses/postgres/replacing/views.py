"""A view as a script that makes it again: its query, owner, grants, comments, indexes, triggers and rules."""

from collections.abc import Sequence
from typing import NamedTuple

from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.postgres.catalog import GRANTEE, literal
from transform_assets.warehouses.postgres.replacing import grants
from transform_assets.warehouses.relation import Relation

_GRANT_OPTION = "case when g.is_grantable then ' with grant option' end"
_DEFINITION = f"""
    select coalesce(' with (' || array_to_string(c.reloptions, ', ') || ')', ''),
           rtrim(pg_get_viewdef(c.oid), ';'), c.relkind = 'm' and c.relispopulated,
           (select string_agg(format('null::%s as %I', format_type(atttypid, atttypmod), attname), ', ' order by attnum)
            from pg_attribute where attrelid = c.oid and attnum > 0),
           array(
               select format('alter table %s owner to %s', v.name, c.relowner::regrole)
               union all select format('grant %s on %s to %s%s', g.privilege_type, v.name, {GRANTEE}, {_GRANT_OPTION})
                   from aclexplode(c.relacl) g
               union all select format('grant %s (%I) on %s to %s%s', g.privilege_type, a.attname, v.name, {GRANTEE},
                                       {_GRANT_OPTION})
                   from pg_attribute a, aclexplode(a.attacl) g where a.attrelid = c.oid
               union all select format('comment on %s is %L', case when a.attname is null then v.kind || ' ' || v.name
                                       else format('column %s.%I', v.name, a.attname) end, d.description)
                   from pg_description d left join pg_attribute a on (a.attrelid, a.attnum) = (d.objoid, d.objsubid)
                   where d.objoid = c.oid and d.classoid = 'pg_class'::regclass
               union all select format('alter view %s alter %I set default %s', v.name, a.attname,
                                       pg_get_expr(d.adbin, d.adrelid))
                   from pg_attrdef d join pg_attribute a on (a.attrelid, a.attnum) = (d.adrelid, d.adnum)
                   where d.adrelid = c.oid
               union all select format('comment on type %s is %L', v.name, description)
                   from pg_description where objoid = c.reltype and classoid = 'pg_type'::regclass
               union all select pg_get_indexdef(indexrelid) from pg_index where indrelid = c.oid
               union all select pg_get_triggerdef(oid) from pg_trigger where tgrelid = c.oid
               union all select pg_get_ruledef(oid) from pg_rewrite where ev_class = c.oid and rulename <> '_RETURN'
           )
    from (values {{views}}) v(position, name, kind) join pg_class c on c.oid = v.name::regclass
    order by v.position
"""


class SavedView(NamedTuple):
    relation: Relation
    options: str
    query: str
    holds_rows: bool  # a materialized view that has been filled
    null_columns: str  # a select list with the view's names and types
    restoring: list[str]  # the statements that give it back its owner, grants, comments and the rest

    def repoint(self, connection: Connection) -> None:
        """Have the view, which still exists, read whatever bears the names in its query now."""
        connection.run(f"create or replace view {self.relation.render()}{self.options} as {self.query}")

    def create_placeholder(self, connection: Connection) -> None:
        """A view with the same columns, for others to rest on, whose error tells readers to wait for its model."""
        notice = f"{self.relation.identifier} no longer fits what it reads: run its model"
        failing = f"select {self.null_columns} where current_setting({literal(notice)}) is null"
        self._replace(query=failing).create(connection)

    def create(self, connection: Connection) -> None:
        name = self.relation.render()
        unfilled = " with no data" if self.relation.is_materialized_view and not self.holds_rows else ""
        connection.run(f"create {self.relation.keyword} {name}{self.options} as {self.query}{unfilled}")
        # Default privileges must not open the view to anyone who could not read it before.
        grants.set_to(connection, self.relation, set())
        connection.run(";\n".join(self.restoring))


def lock(connection: Connection, views: Sequence[Relation]) -> list[SavedView]:
    """Readers lock a view before the table under it. Doing the same keeps us from a deadlock with them."""
    saved = save(connection, views)
    for view in saved:
        view.repoint(connection)  # which changes nothing yet
    return saved


def save(connection: Connection, views: Sequence[Relation]) -> list[SavedView]:
    if not views:
        return []
    listed = ", ".join(f"({i}, {literal(view.render())}, '{view.keyword}')" for i, view in enumerate(views))
    rows = connection.rows(_DEFINITION.format(views=listed))
    return [SavedView(view, *row) for view, row in zip(views, rows, strict=True)]
