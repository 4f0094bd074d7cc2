"""The `grants` config."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from transform_assets.sql.builtin import constant, dispatched, macro
from transform_assets.sql.context import SqlContext
from transform_assets.sql.results import to_table
from transform_assets.warehouses.relation import Relation, quote

Grants = Mapping[str, Sequence[str]]  # the grantees of each privilege

_NAME = r'\s*(?:group\s+)?(?:[^\W\d][\w$]*|"(?:[^"]|"")+")\s*'
_GRANTEES_AS_SQL = re.compile(rf"{_NAME}(?:,{_NAME})*(?:with\s+grant\s+option\s*)?", re.IGNORECASE)

copy_grants = constant("copy_grants", True, dispatches=True)
postgres__copy_grants = constant("postgres__copy_grants", False)
support_multiple_grantees_per_dcl_statement = constant(
    "support_multiple_grantees_per_dcl_statement", True, dispatches=True
)


@macro
def should_revoke(context: SqlContext, existing_relation: Any, full_refresh_mode: bool = True) -> bool:
    return bool(existing_relation) and (not full_refresh_mode or bool(copy_grants(context)))


@dispatched
def get_show_grant_sql(context: SqlContext, relation: Relation) -> str:
    return context.dialect.show_grants(relation)


def _subject(relation: Relation) -> str:
    return f"function {relation.render()}" if relation.is_function else relation.render()


@dispatched
def get_grant_sql(context: SqlContext, relation: Relation, privilege: str, grantees: Iterable[str]) -> str:
    names = (name if _GRANTEES_AS_SQL.fullmatch(name) else quote(name) for name in grantees)
    return f"grant {privilege} on {_subject(relation)} to {', '.join(names)}"


@dispatched
def get_revoke_sql(context: SqlContext, relation: Relation, privilege: str, grantees: Iterable[str]) -> str:
    names = (name if name == "PUBLIC" else quote(name) for name in grantees)
    return f"revoke {privilege} on {_subject(relation)} from {', '.join(names)}"


@dispatched
def get_dcl_statement_list(
    context: SqlContext, relation: Relation, grant_config: Grants, get_dcl_macro: Callable[..., str]
) -> list[str]:
    together = support_multiple_grantees_per_dcl_statement(context)
    return [
        get_dcl_macro(relation, privilege, group)
        for privilege, grantees in grant_config.items()
        for group in ([grantees] if together and grantees else [[name] for name in grantees])
    ]


@dispatched
def call_dcl_statements(context: SqlContext, dcl_statement_list: Iterable[str]) -> str:
    context.execute(";\n".join(dcl_statement_list), "grants")
    return ""


@dispatched
def apply_grants(context: SqlContext, relation: Relation, grant_config: Any, should_revoke: bool = True) -> str:
    if not grant_config or context.run is None:
        return ""
    if not context.warehouse.supports_grants:
        context.warehouse.warn(f"`grants` have no effect on {context.project.target.type}, which has no users.")
        return ""
    wanted = {key: [names] if isinstance(names, str) else list(names or ()) for key, names in grant_config.items()}
    held: Grants = {}
    if should_revoke:
        shown = context.execute(get_show_grant_sql(context, relation), fetch=True, begin=False)
        held = by_privilege(to_table(shown.columns, shown.rows))
    statements = [
        *get_dcl_statement_list(context, relation, _without(held, wanted), context.macro(get_revoke_sql.name)),
        *get_dcl_statement_list(context, relation, _without(wanted, held), context.macro(get_grant_sql.name)),
    ]
    if statements:
        with context.connection.recording_attachments(relation):
            call_dcl_statements(context, statements)
    return ""


def by_privilege(grants_table: Iterable[Mapping[str, str]]) -> dict[str, list[str]]:
    grants: dict[str, list[str]] = {}
    for row in grants_table:
        grants.setdefault(row["privilege_type"], []).append(row["grantee"])
    return grants


def _without(grants: Grants, others: Grants) -> Grants:
    known = {(key.lower(), name.strip('"').lower()) for key, names in others.items() for name in names}
    return {
        key: [n for n in names if (key.lower(), n.strip('"').lower()) not in known] for key, names in grants.items()
    }
