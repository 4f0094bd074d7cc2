"""Giving the old relation the new one's rows or query, for the sake of dependents that cannot move to the new one."""

from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.postgres.catalog import oid
from transform_assets.warehouses.postgres.replacing import attachments, views
from transform_assets.warehouses.postgres.replacing.attachments import Attachment
from transform_assets.warehouses.relation import Relation, quote

# A rebuild sets off no trigger or rule, and no policy holds back its rows. A refill must be the same.
OFF_WHILE_COPYING = ("trigger", "rule", "row security", "policy")


def reaches_subscribers(connection: Connection, table: Relation) -> bool:
    """Whether the table's publications pass on all that a refill does. They pass on nothing of a new table's rows."""
    sql = f"""
        select bool_and(pubinsert and pubdelete and pubtruncate)
        from pg_publication p join pg_publication_rel on prpubid = p.oid
        where prrelid = {oid(table)}
    """
    return bool(connection.rows(sql)[0][0])


def emptying_sql(connection: Connection, table: Relation) -> str:
    """A reader with an older snapshot finds a truncated table empty, so a delete is better where it does the same."""
    sql = f"""
        select relkind = 'p', relkind = 'r' and not (relhasrules or relrowsecurity)
            and has_table_privilege(c.oid, 'delete')
            and not exists (select from pg_trigger where tgrelid = c.oid)
            and not exists (select from pg_publication_tables where tablename = relname or relispartition)
        from pg_class c where c.oid = {oid(table)}
    """
    [(is_partitioned, may_delete)] = connection.rows(sql)
    own = table.render() if is_partitioned else f"only {table.render()}"  # tables that inherit from it keep their rows
    return f"lock table {own} in exclusive mode; delete from {own}" if may_delete else f"truncate table {own}"


def fits(connection: Connection, old: Relation, new: Relation) -> bool:
    before, after = ([(c.name, c.exact_type) for c in connection.columns(each)] for each in (old, new))
    return before == after and new.type == old.type and not old.is_materialized_view


def refill(
    connection: Connection, old: Relation, new: Relation, on_new: list[Relation], *, has_keys: bool
) -> list[Attachment]:
    """Ends with `old` under the name of `new`. Gives what was attached to `new`, such as a contract's constraints.

    `on_new` are the views that post-hooks have put on `new`.
    `has_keys` says that foreign keys point at the old table. None of them may act on a delete.
    """
    attached, table = attachments.read(connection, new).all, old.render()
    if old.is_view:
        [query], [kept] = views.save(connection, [new]), views.save(connection, [old])
        kept._replace(query=query.query).repoint(connection)
    else:
        sql = f"""
            select o.relkind = 'p', case when o.relpersistence <> n.relpersistence and o.relkind = 'r' then
                   case n.relpersistence when 'u' then 'unlogged' else 'logged' end end,
                   (select string_agg(quote_ident(attname), ', ') from pg_attribute
                    where attrelid = o.oid and attnum > 0 and not attisdropped and attgenerated = '')
            from pg_class o, pg_class n
            where (o.oid, n.oid) = ({oid(old)}, {oid(new)})
        """
        [(partitioned, persistence, columns)] = connection.rows(sql)
        copy = f"insert into {table} ({columns}) overriding system value select {columns} from {new.render()}"
        if has_keys:  # the keys are checked when the statement ends, and the condition makes the delete come first
            only = "" if partitioned else "only "
            copy = f"with gone as (delete from {only}{table} returning 1) {copy} where (select count(*) from gone) >= 0"
        else:
            connection.run(emptying_sql(connection, old))
        connection.run(copy)
        if persistence:
            connection.run(f"alter table {table} set {persistence}")
    for each in attached:
        if each.kind == "sequence":
            connection.run(each.drop)  # which lets it outlive `new`
    saved, name = views.save(connection, on_new), new.identifier or ""
    spent = new.replace_path(identifier=connection.warehouse.scratch_name(name)).quote(identifier=True)
    connection.run(f"alter table {new.render()} rename to {quote(spent.identifier or '')}")
    connection.run(f"alter table {table} rename to {quote(name)}")
    for view in saved:
        view.repoint(connection)
    connection.run(f"drop {new.keyword} {spent.render()}")
    return attached
