"""The `grants` config."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from transform_assets.templating.context import Context
from transform_assets.templating.registry import also_for, dispatched, macro
from transform_assets.warehouses.relation import Relation, literal, quote

Grants = Mapping[str, Sequence[str]]  # the grantees of each privilege

_NAME = r'\s*(?:group\s+)?(?:[^\W\d][\w$]*|"(?:[^"]|"")+")\s*'
_GRANTEES_AS_SQL = re.compile(rf"{_NAME}(?:,{_NAME})*(?:with\s+grant\s+option\s*)?", re.IGNORECASE)


@dispatched()
def copy_grants(context: Context) -> bool:
    return True


@macro()
def postgres__copy_grants(context: Context) -> bool:
    return False


@dispatched()
def support_multiple_grantees_per_dcl_statement(context: Context) -> bool:
    return True


@macro()
def should_revoke(context: Context, existing_relation: Any, full_refresh_mode: bool = True) -> bool:
    return bool(existing_relation) and (not full_refresh_mode or bool(context.call("copy_grants")))


@dispatched()
@also_for("postgres")
def get_show_grant_sql(context: Context, relation: Relation) -> str:
    if relation.is_function:  # everyone may execute one by default, which no config granted
        held = f"""pg_proc o, aclexplode(o.proacl) g where g.grantee <> 0 and o.proname = {literal(relation.identifier)}
            and o.pronamespace = {literal(quote(relation.schema or ""))}::regnamespace"""
    else:
        held = f"pg_class o, aclexplode(o.relacl) g where o.oid = to_regclass({literal(relation.render())})"
    return f"""
        select distinct case g.grantee when 0 then 'PUBLIC' else pg_get_userbyid(g.grantee) end as grantee,
               g.privilege_type
        from {held} and g.grantee <> g.grantor and pg_has_role(g.grantor, 'usage')
    """


def _subject(relation: Relation) -> str:
    return f"function {relation.render()}" if relation.is_function else relation.render()


@dispatched()
def get_grant_sql(context: Context, relation: Relation, privilege: str, grantees: Iterable[str]) -> str:
    names = (name if _GRANTEES_AS_SQL.fullmatch(name) else quote(name) for name in grantees)
    return f"grant {privilege} on {_subject(relation)} to {', '.join(names)}"


@dispatched()
def get_revoke_sql(context: Context, relation: Relation, privilege: str, grantees: Iterable[str]) -> str:
    names = (name if name == "PUBLIC" else quote(name) for name in grantees)
    return f"revoke {privilege} on {_subject(relation)} from {', '.join(names)}"


@dispatched()
def get_dcl_statement_list(
    context: Context, relation: Relation, grant_config: Grants, get_dcl_macro: Callable[..., str]
) -> list[str]:
    together = context.call("support_multiple_grantees_per_dcl_statement")
    return [
        get_dcl_macro(relation, privilege, group)
        for privilege, grantees in grant_config.items()
        for group in ([grantees] if together and grantees else [[name] for name in grantees])
    ]


@dispatched()
def call_dcl_statements(context: Context, dcl_statement_list: Iterable[str]) -> str:
    context.execute(";\n".join(dcl_statement_list), "grants")
    return ""


@dispatched()
def apply_grants(context: Context, relation: Relation, grant_config: Any, should_revoke: bool = True) -> str:
    if not grant_config or context.run is None:
        return ""
    wanted = {key: [names] if isinstance(names, str) else list(names or ()) for key, names in grant_config.items()}
    held: Grants = {}
    if should_revoke:
        shown = context.call("run_query", context.call("get_show_grant_sql", relation))
        held = context.names["adapter"].standardize_grants_dict(shown)
    steps = ((_without(held, wanted), "get_revoke_sql"), (_without(wanted, held), "get_grant_sql"))
    statements = [
        statement
        for grants, name in steps
        for statement in context.call("get_dcl_statement_list", relation, grants, context.names[name])
    ]
    if statements:
        with context.connection.owning(relation):
            context.call("call_dcl_statements", statements)
    return ""


def _without(grants: Grants, others: Grants) -> Grants:
    known = {(key.lower(), name.strip('"').lower()) for key, names in others.items() for name in names}
    return {
        key: [n for n in names if (key.lower(), n.strip('"').lower()) not in known] for key, names in grants.items()
    }


@macro()
def duckdb__apply_grants(context: Context, relation: Relation, grant_config: Any, should_revoke: bool = True) -> str:
    if grant_config and context.run:
        context.warehouse.warn("DuckDB has no users, so `grants` have no effect on it.")
    return ""
