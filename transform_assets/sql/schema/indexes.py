"""The `indexes` config, and how a materialized view's indexes differ from it."""

import re
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from transform_assets.core.errors import TemplateError
from transform_assets.sql.builtin import dispatched, macro
from transform_assets.sql.context import SqlContext
from transform_assets.warehouses.relation import Relation, quote


@dataclass
class Index:
    columns: list[str]
    unique: bool = False
    type: str | None = None
    name: str = field(default_factory=lambda: uuid4().hex)  # new each time: the old table's index still exists

    @classmethod
    def parse(cls, raw: Any) -> Index:
        columns = raw.get("columns") if isinstance(raw, dict) else None
        if not (columns and isinstance(columns, list) and isinstance(raw.get("unique", False), bool)):
            raise TemplateError(f"{raw!r} is not an index.", hint="Write {'columns': ['a', 'b'], 'unique': true}.")
        return cls(list(map(str, columns)), raw.get("unique", False), raw.get("type"))

    def render(self, relation: Relation) -> str:
        return self.name

    @property
    def as_node_config(self) -> dict[str, Any]:
        return {"columns": self.columns, "unique": self.unique, "type": self.type}

    @property
    def shape(self) -> tuple[str, bool, str]:
        """Equal for a configured index and the one that was made from it."""
        columns = re.sub(r'::\w+|[\s"()]', "", ",".join(self.columns).lower())
        return columns, self.unique, (self.type or "btree").lower()


@dispatched
def create_indexes(context: SqlContext, relation: Relation) -> str:
    for index in (context.run and context.config.get("indexes")) or ():
        context.execute(get_create_index_sql(context, relation, index) or "", begin=False)
    return ""


@dispatched
def get_create_index_sql(context: SqlContext, relation: Relation, index_dict: Any) -> str:
    index = Index.parse(index_dict)
    method = f" using {index.type}" if index.type and context.warehouse_class.supports_index_types else ""
    create = "create unique index" if index.unique else "create index"
    return f"{create} {quote(index.name)} on {relation.render()}{method} ({', '.join(index.columns)})"


@dispatched
def get_drop_index_sql(context: SqlContext, relation: Relation, index_name: str) -> str:
    return f"drop index if exists {relation.replace_path(identifier=index_name).quote(identifier=True).render()}"


@dispatched
def get_show_indexes_sql(context: SqlContext, relation: Relation) -> str:
    return context.dialect.show_indexes(relation, context.warehouse.key(relation))


def _stored(context: SqlContext, relation: Relation) -> list[Index]:
    rows = context.execute(get_show_indexes_sql(context, relation), fetch=True, begin=False).rows
    return [Index([columns], unique, method, name) for name, method, unique, columns in rows]


@macro
def drop_indexes_on_relation(context: SqlContext, relation: Relation) -> str:
    for index in _stored(context, relation) if context.run else ():
        context.execute(get_drop_index_sql(context, relation, index.name), begin=False)
    return ""


@dispatched
def get_materialized_view_configuration_changes(
    context: SqlContext, existing_relation: Relation, new_config: Any
) -> Any:
    present = _stored(context, existing_relation)
    theirs = context.connection.others_indexes(existing_relation) if present else []
    stored = {index.shape: index for index in present if index.name not in theirs}
    wanted = {index.shape: index for index in map(Index.parse, new_config.get("indexes") or ())}
    changes = [{"action": "drop", "context": index} for shape, index in stored.items() if shape not in wanted]
    changes += [{"action": "create", "context": index} for shape, index in wanted.items() if shape not in stored]
    return {"indexes": changes, "requires_full_refresh": False} if changes else None


@dispatched
def get_alter_materialized_view_as_sql(
    context: SqlContext,
    relation: Relation,
    configuration_changes: Any,
    sql: str,
    existing_relation: Relation,
    backup_relation: Relation,
    intermediate_relation: Relation,
) -> str:
    return postgres__update_indexes_on_materialized_view(context, relation, configuration_changes["indexes"])


@macro
def postgres__update_indexes_on_materialized_view(context: SqlContext, relation: Relation, index_changes: Any) -> str:
    return ";\n".join(
        get_drop_index_sql(context, relation, change["context"].name)
        if change["action"] == "drop"
        else get_create_index_sql(context, relation, change["context"].as_node_config)
        for change in index_changes
    )
