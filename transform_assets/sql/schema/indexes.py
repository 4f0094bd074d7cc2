"""The `indexes` config, and how a materialized view's indexes differ from it."""

import re
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from transform_assets.core.errors import TemplateError
from transform_assets.templating.context import Context
from transform_assets.templating.registry import also_for, dispatched, macro
from transform_assets.warehouses.relation import Relation, literal, quote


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


@macro()
def parse_index(context: Context, raw_index: Any) -> Index:
    return Index.parse(raw_index)


@dispatched()
def create_indexes(context: Context, relation: Relation) -> str:
    for index in (context.run and context.config.get("indexes")) or ():
        context.execute(context.call("get_create_index_sql", relation, index) or "", begin=False)
    return ""


@dispatched()
@also_for("duckdb", "postgres")
def get_create_index_sql(context: Context, relation: Relation, index_dict: Any) -> str:
    index = Index.parse(index_dict)
    method = f" using {index.type}" if index.type and context.project.target.type != "duckdb" else ""
    create = "create unique index" if index.unique else "create index"
    return f"{create} {quote(index.name)} on {relation.render()}{method} ({', '.join(index.columns)})"


@dispatched()
@also_for("postgres")
def get_drop_index_sql(context: Context, relation: Relation, index_name: str) -> str:
    return f"drop index if exists {relation.replace_path(identifier=index_name).quote(identifier=True).render()}"


@dispatched()
def get_show_indexes_sql(context: Context, relation: Relation) -> str:
    database, schema, name = map(literal, context.warehouse.key(relation))
    return f"""
        select index_name as name, 'art' as method, is_unique as "unique", trim(expressions, '[]') as column_names
        from duckdb_indexes()
        where lower(database_name) = {database} and lower(schema_name) = {schema} and lower(table_name) = {name}
    """


@macro()
def postgres__get_show_indexes_sql(context: Context, relation: Relation) -> str:
    return f"""
        select c.relname as name, m.amname as method, i.indisunique as "unique",
               (select string_agg(pg_get_indexdef(c.oid, n, true), ',' order by n)
                from generate_series(1, i.indnkeyatts) n) as column_names
        from pg_index i join pg_class c on c.oid = i.indexrelid join pg_am m on m.oid = c.relam
        where i.indrelid = to_regclass({literal(relation.render())})
        order by 1
    """


def _stored(context: Context, relation: Relation) -> list[Index]:
    rows = context.execute(context.call("get_show_indexes_sql", relation), fetch=True, begin=False).rows
    return [Index([columns], unique, method, name) for name, method, unique, columns in rows]


@macro()
def drop_indexes_on_relation(context: Context, relation: Relation) -> str:
    for index in _stored(context, relation) if context.run else ():
        context.execute(context.call("get_drop_index_sql", relation, index.name), begin=False)
    return ""


@dispatched()
@also_for("postgres")
def get_materialized_view_configuration_changes(context: Context, existing_relation: Relation, new_config: Any) -> Any:
    present = _stored(context, existing_relation)
    theirs = context.connection.others_indexes(existing_relation) if present else []
    stored = {index.shape: index for index in present if index.name not in theirs}
    wanted = {index.shape: index for index in map(Index.parse, new_config.get("indexes") or ())}
    changes = [{"action": "drop", "context": index} for shape, index in stored.items() if shape not in wanted]
    changes += [{"action": "create", "context": index} for shape, index in wanted.items() if shape not in stored]
    return {"indexes": changes, "requires_full_refresh": False} if changes else None


@dispatched()
@also_for("postgres")
def get_alter_materialized_view_as_sql(
    context: Context,
    relation: Relation,
    configuration_changes: Any,
    sql: str,
    existing_relation: Relation,
    backup_relation: Relation,
    intermediate_relation: Relation,
) -> Any:
    return context.call("postgres__update_indexes_on_materialized_view", relation, configuration_changes["indexes"])


@macro()
def postgres__update_indexes_on_materialized_view(context: Context, relation: Relation, index_changes: Any) -> str:
    return ";\n".join(
        context.call("get_drop_index_sql", relation, change["context"].name)
        if change["action"] == "drop"
        else context.call("get_create_index_sql", relation, change["context"].as_node_config)
        for change in index_changes
    )
