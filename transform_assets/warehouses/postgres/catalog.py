"""Pieces of SQL that the queries on PostgreSQL's catalog share."""

from collections.abc import Iterable

from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.relation import literal as standard_literal
from transform_assets.warehouses.relation_cache import Key

# These two read a row `c` of pg_class, and a row `g` of aclexplode().
RELATION_TYPE = "case c.relkind when 'v' then 'view' when 'm' then 'materialized_view' else 'table' end"
GRANTEE = "case g.grantee when 0 then 'public' else g.grantee::regrole::text end"


def literal(text: object) -> str:
    """Only an E'' string reads a backslash in the same way whether standard_conforming_strings is on or off."""
    plain = standard_literal(text)
    return "E" + plain.replace("\\", "\\\\") if "\\" in plain else plain


def oid(relation: Relation) -> str:
    """NULL where the relation does not exist."""
    return f"to_regclass({literal(relation.render())})"


def lock_names_sql(keys: Iterable[Key]) -> str:
    """Names are locked rather than relations, which may not exist yet and may be replaced meanwhile."""
    names = sorted(".".join(key[1:]) for key in keys)
    return ";".join(f"select pg_advisory_xact_lock(hashtextextended({literal(name)}, 0))" for name in names)
