"""A fixture's rows as a query."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from transform_assets.build.testing.unit_tests.values import holds, shown, value_sql, wider_types
from transform_assets.core.errors import TemplateError, did_you_mean
from transform_assets.graph.nodes import Fixture, Kind, Node
from transform_assets.macros.adapter import adapter_of
from transform_assets.sql import sqltext
from transform_assets.sql.seeds import load_agate_table
from transform_assets.templating.compiling import compile_code
from transform_assets.templating.context import Context
from transform_assets.templating.variables.references import References
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.types.names import parse_type

Row = Sequence[Any]


def given_sql(context: Context, fixture: Fixture, parent: Node) -> str:
    if isinstance(fixture.rows, str):
        return sqltext.without_terminator(fixture.rows)
    if fixture.written is None:
        return _seed_sql(context.derive(parent))
    columns = _input_columns(context, fixture, parent)
    rows = in_order(fixture.written, columns, parent.name)
    holding = [_holding(column, [row[at] for row in rows], fixture) for at, column in enumerate(columns)]
    return rows_sql(context, rows, holding)


def named(columns: Sequence[Column], names: Iterable[str], owner: str) -> list[Column]:
    """The columns of these names, each once. Letter case counts only where it tells two apart."""
    by_name = {column.name.lower(): column for column in columns} | {column.name: column for column in columns}
    found = {}
    for name in names:
        if not (column := by_name.get(name) or by_name.get(name.lower())):
            known = [column.name for column in columns]
            hint = did_you_mean(name, known) or f"It has {', '.join(known)}."
            raise TemplateError(f"{owner} has no column '{name}'.", hint=hint)
        found[column.name] = column
    return list(found.values())


def in_order(rows: Sequence[Mapping[str, Any]], columns: Sequence[Column], owner: str) -> list[Row]:
    """Each row's values in the order of the columns. Those that it leaves out are NULL."""
    names = {name: named(columns, [name], owner)[0].name for name in dict.fromkeys(key for row in rows for key in row)}
    ordered: list[Row] = []
    for row in rows:
        values = {names[name]: value for name, value in row.items()}
        if len(values) < len(row):
            raise TemplateError(f"A row for {owner} names a column twice: {', '.join(row)}.", hint="Keep one.")
        ordered.append([values.get(column.name) for column in columns])
    return ordered


def rows_sql(context: Context, rows: Sequence[Row], columns: Sequence[Column]) -> str:
    literal = context.dialect.literal
    cells = [[value_sql(value, c.exact_type, literal) for value, c in zip(row, columns, strict=True)] for row in rows]
    return _select(cells, columns)


def _select(rows: Sequence[Sequence[str]], columns: Sequence[Column]) -> str:
    nulls = [f"cast(null as {column.exact_type})" for column in columns]
    values = ",\n".join(f"({', '.join(row)})" for row in rows or [nulls])
    names = ", ".join(column.quoted for column in columns)
    return f"select * from (values\n{values}\n) as fixture({names}){'' if rows else ' limit 0'}"


def _input_columns(context: Context, fixture: Fixture, parent: Node) -> list[Column]:
    if parent.is_ephemeral:
        inlined = context.derive(parent)
        try:
            return context.connection.describe(compile_code(inlined))
        except Exception as error:
            raise inlined.explain(error) from None
    relation = References(context).located(parent)
    if relation.external or context.connection.find(relation):
        return context.connection.describe(f"select * from {relation}")
    build = "Load it first" if parent.kind is Kind.SOURCE else f"Build it first (ta run --empty -s {parent.name})"
    raise TemplateError(
        f"The input {fixture.input} takes its columns from {relation}, which does not exist.",
        hint=f"{build}, or give its rows with `format: sql`.",
    )


def _holding(column: Column, values: Sequence[Any], fixture: Fixture) -> Column:
    """The column, with a wider type if a value needs one. An input's type often follows from the rows it has today."""
    unfit = [value for value in values if not holds(column.exact_type, value)]
    if not unfit:
        return column
    for dtype in wider_types(parse_type(column.exact_type), values):
        if all(holds(dtype, value) for value in values):
            return Column(column.name, dtype)
    raise TemplateError(
        f"The column '{column.name}' of {fixture.input} is {column.exact_type}, which would change {shown(unfit[0])}.",
        hint="Write a value of that type, or give the rows with `format: sql`.",
    )


def _seed_sql(seed: Context) -> str:
    """The rows that loading the seed would store, from the same reader."""
    table, adapter = load_agate_table(seed), adapter_of(seed)
    names = (adapter.quote_seed_column(name, seed.config.get("quote_columns")) for name in table.column_names)
    typed = (f"cast(null as {dtype}) as {name}" for name, dtype in zip(names, table.sql_types, strict=True))
    columns = seed.connection.describe(f"select {', '.join(typed)}")
    # A post-hook may have added columns to the table.
    in_file = {column.name.lower() for column in columns}
    stored = seed.connection.columns(seed.this) if seed.config.hooks("post-hook") else []
    added = [column for column in stored if column.name.lower() not in in_file]
    columns += added
    rows = [
        [
            f"cast({'null' if text is None else seed.dialect.literal(text)} as {column.exact_type})"
            for text, column in zip((*row, *[None] * len(added)), columns, strict=True)
        ]
        for row in table.texts()
    ]
    return _select(rows, columns)
