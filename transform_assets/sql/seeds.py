"""The macros that read a seed and fill its table."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

from transform_assets.core.errors import TemplateError
from transform_assets.graph.nodes import Kind
from transform_assets.sql.builtin import constant, dispatched, macro
from transform_assets.sql.context import SqlContext
from transform_assets.sql.results import to_table
from transform_assets.sql.schema.ddl import drop_relation, truncate_relation
from transform_assets.warehouses.relation import Relation, quote

if TYPE_CHECKING:
    from transform_assets.warehouses.seeds import Seed


_SQL_TYPES = {bool: "boolean", datetime: "timestamp without time zone", date: "date", timedelta: "time", str: "text"}

get_binding_char = constant("get_binding_char", "%s", dispatches=True)
get_batch_size = constant("get_batch_size", 10_000, dispatches=True)


class SeedTable:
    """Stands for dbt's agate table, which is made only if a project's own macro looks at the rows."""

    def __init__(self, seed: Seed):
        self._seed = seed
        self.column_names = tuple(seed.types)
        self.sql_types = tuple(seed.types.values())

    def texts(self) -> list[tuple[str | None, ...]]:
        return self._seed.texts()

    @cached_property
    def _table(self) -> Any:
        return to_table(self.column_names, self._seed.rows())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._table, name)

    def __len__(self) -> int:
        return self._seed.row_count

    def __iter__(self) -> Iterator[Any]:
        yield from self._table

    def __getitem__(self, key: Any) -> Any:
        return self._table[key]


@macro
def load_agate_table(context: SqlContext) -> SeedTable:
    from transform_assets.warehouses.seeds import Seed

    node, config = context.node, context.config
    if node.kind is not Kind.SEED:
        raise TemplateError(f"load_agate_table() reads seeds, and this is a {node.kind}.")
    given, flags = dict(config.get("column_types") or {}), context.project.flags
    declared = {name: context.dialect.seed_column_type(dtype, flags) for name, dtype in given.items()}
    seed = Seed(
        context.project.file_of(node.package, node.original_file_path),
        column_types=declared,
        delimiter=config.get("delimiter") or ",",
        bare_decimal=context.warehouse_class.bare_decimal,
        empty=context.settings.empty,
    )
    path = context.project.display_path(node)
    for note in seed.notes:
        context.log("info", f"{path}: {note}")
    if seed.unknown_columns:
        context.warn(f"{path} has no column {', '.join(seed.unknown_columns)}, which column_types names.")
    return SeedTable(seed)


@macro
def get_seed_column_quoted_csv(context: SqlContext, model: Any, column_names: Iterable[str]) -> str:
    quoting = model["config"].get("quote_columns")
    return ", ".join(seed_column(name, quoting) for name in column_names)


def seed_column(name: str, quote_columns: bool | None) -> str:
    return name if quote_columns is False else quote(str(name))


def sql_type_of(agate_table: Any, index: int) -> str:
    if types := getattr(agate_table, "sql_types", None):
        return str(types[index])
    values = agate_table.columns[index].values_without_nulls()
    if values and type(values[0]) not in (int, Decimal):
        return _SQL_TYPES.get(type(values[0]), "text")
    return "float8" if any(value % 1 for value in values) else "integer"


def column_definitions(context: SqlContext, agate_table: Any) -> str:
    config = context.config
    declared = {} if isinstance(agate_table, SeedTable) else config.get("column_types") or {}
    definitions = []
    for index, name in enumerate(agate_table.column_names):
        dtype = declared.get(name) or sql_type_of(agate_table, index)
        definitions.append(f"{seed_column(name, config.get('quote_columns'))} {dtype}")
    return ", ".join(definitions)


@dispatched
def create_csv_table(context: SqlContext, model: Any, agate_table: Any) -> str:
    sql = f"create table {context.this.render()} ({column_definitions(context, agate_table)})"
    context.execute(sql)
    return sql


@dispatched
def reset_csv_table(
    context: SqlContext, model: Any, full_refresh: bool, old_relation: Relation, agate_table: Any
) -> str:
    if full_refresh:
        drop_relation(context, old_relation)
        return create_csv_table(context, model, agate_table)
    if context.overridden(truncate_relation):
        truncate_relation(context, old_relation)
    else:
        context.connection.begin()
        context.connection.empty(old_relation)
    return f"truncate table {old_relation.render()}"


def load_file(context: SqlContext, table: Relation, rows: SeedTable) -> None:
    columns = get_seed_column_quoted_csv(context, context.model, rows.column_names)
    with rows._seed.as_csv() as file:
        context.connection.load_csv(table, columns, file)


@dispatched
def load_csv_rows(context: SqlContext, model: Any, agate_table: Any) -> str:
    connection, this = context.connection, context.this
    columns = get_seed_column_quoted_csv(context, model, agate_table.column_names)
    connection.begin()
    if isinstance(agate_table, SeedTable):
        load_file(context, this, agate_table)
        return f"copy {this.render()} ({columns}) from stdin"
    # A table that a project's macro has made or changed.
    insert, size = f"insert into {this.render()} ({columns}) values ", get_batch_size(context)
    row = f"({', '.join([get_binding_char(context)] * len(agate_table.column_names))})"
    for start in range(0, len(agate_table.rows), size):
        rows = agate_table.rows[start : start + size]
        connection.execute(insert + ", ".join([row] * len(rows)), [value for each in rows for value in each])
    return insert + row


@dispatched
def get_csv_sql(context: SqlContext, create_or_truncate_sql: str, insert_sql: str) -> str:
    return f"{create_or_truncate_sql};\n{insert_sql}"
