"""The grants on a whole relation, for where they must pass from one relation to another."""

from typing import NamedTuple

from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.relation import Relation, literal

GRANTEE = "case g.grantee when 0 then 'public' else g.grantee::regrole::text end"


class Grant(NamedTuple):
    privilege: str
    grantee: str
    grantable: bool


def read(connection: Connection, relation: Relation) -> set[Grant]:
    """Those of its owner are left out."""
    sql = f"""
        select g.privilege_type, {GRANTEE}, g.is_grantable from pg_class c, aclexplode(c.relacl) g
        where c.oid = {literal(relation.render())}::regclass and g.grantee <> c.relowner
    """
    return {Grant(*row) for row in connection.run(sql, fetch=True).rows}


def set_to(connection: Connection, relation: Relation, wanted: set[Grant]) -> None:
    name, held = relation.render(), read(connection, relation)
    statements = [f"revoke {each.privilege} on {name} from {each.grantee} cascade" for each in held - wanted]
    for each in wanted - held:
        option = " with grant option" if each.grantable else ""
        statements.append(f"grant {each.privilege} on {name} to {each.grantee}{option}")
    if statements:
        connection.run(";".join(statements))
