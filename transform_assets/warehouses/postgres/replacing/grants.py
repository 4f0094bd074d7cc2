"""The grants on a whole relation, for where they must pass from one relation to another."""

from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.postgres.catalog import GRANTEE, oid
from transform_assets.warehouses.relation import Relation

Grant = tuple[str, str, bool]  # the privilege, the grantee, and whether the grantee may pass it on


def read(connection: Connection, relation: Relation) -> set[Grant]:
    """Those of its owner are left out."""
    sql = f"""
        select g.privilege_type, {GRANTEE}, g.is_grantable from pg_class c, aclexplode(c.relacl) g
        where c.oid = {oid(relation)} and g.grantee <> c.relowner
    """
    return set(connection.rows(sql))


def set_to(connection: Connection, relation: Relation, wanted: set[Grant]) -> None:
    name, held = relation.render(), read(connection, relation)
    statements = [f"revoke {privilege} on {name} from {grantee} cascade" for privilege, grantee, _ in held - wanted]
    for privilege, grantee, grantable in wanted - held:
        statements.append(f"grant {privilege} on {name} to {grantee}{' with grant option' if grantable else ''}")
    if statements:
        connection.run(";".join(statements))
