"""The `persist_docs` config: descriptions as comments in the warehouse."""

from collections.abc import Iterable, Mapping
from typing import Any

from transform_assets.sql.builtin import dispatched, macro
from transform_assets.sql.context import SqlContext
from transform_assets.sql.schema.relations import get_columns_in_relation
from transform_assets.warehouses.relation import Relation, quote

Columns = Mapping[str, Mapping[str, Any]]


@dispatched
def persist_docs(
    context: SqlContext, relation: Relation, model: Any, for_relation: bool = True, for_columns: bool = True
) -> str:
    wanted = (context.run and context.config.get("persist_docs")) or {}
    if for_relation and wanted.get("relation") and model.get("description"):
        context.execute(alter_relation_comment(context, relation, model["description"]), begin=False)
    if for_columns and wanted.get("columns") and model.get("columns"):
        names = [column.name for column in get_columns_in_relation(context, relation)]
        present = validate_doc_columns(context, relation, model["columns"], names)
        context.execute(alter_column_comment(context, relation, present) or "", begin=False)
    return ""


def _stored_name(name: str, column: Mapping[str, Any], stored: list[str]) -> str | None:
    if name in stored:
        return name
    return None if column.get("quote") else next((each for each in stored if each.lower() == name.lower()), None)


@macro
def validate_doc_columns(
    context: SqlContext, relation: Relation, column_dict: Columns, existing_column_names: Iterable[str]
) -> Columns:
    stored = list(existing_column_names)
    present = {name: column for name, column in column_dict.items() if _stored_name(name, column, stored)}
    if missing := [name for name in column_dict if name not in present]:
        context.warn(f"{relation.render()} lacks columns that its properties describe: {', '.join(missing)}.")
    return present


def escape_comment(context: SqlContext, comment: Any) -> str:
    return context.dialect.literal(comment)


@dispatched
def alter_relation_comment(context: SqlContext, relation: Relation, relation_comment: str) -> str:
    return f"comment on {relation.keyword} {relation.render()} is {context.dialect.literal(relation_comment)};"


@dispatched
def alter_column_comment(context: SqlContext, relation: Relation, column_dict: Columns) -> str:
    stored = [column.name for column in get_columns_in_relation(context, relation)]
    literal = context.dialect.literal
    return "\n".join(
        f"comment on column {relation.render()}.{quote(found)} is {literal(column.get('description') or '')};"
        for name, column in column_dict.items()
        if (found := _stored_name(name, column, stored))
    )
