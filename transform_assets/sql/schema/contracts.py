"""Enforced contracts: the check on a query's columns, and the column and constraint definitions of its table."""

from collections.abc import Iterable, Mapping
from typing import Any

from transform_assets.core.errors import DataError, TemplateError
from transform_assets.sql.builtin import dispatched, macro
from transform_assets.sql.context import SqlContext
from transform_assets.sql.cross_database import cast
from transform_assets.sql.schema.relations import get_column_schema_from_query
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.constraints import Constraint, of_column, of_table
from transform_assets.warehouses.relation import Relation, quote
from transform_assets.warehouses.types.names import Kind, names_of

Declared = Mapping[str, Any]  # a column or constraint, as Jinja's `model` holds it

_KEYWORDS = {"not_null": "not null", "unique": "unique", "primary_key": "primary key"}
_UNSIZED_NUMBERS = names_of(Kind.DECIMAL) | {"number"}


def _columns(context: SqlContext) -> Mapping[str, Declared]:
    columns: Mapping[str, Declared] = context.model["columns"]
    return columns


def _name(column: Declared) -> str:
    return quote(column["name"]) if column.get("quote") else str(column["name"])


def _data_type(context: SqlContext, column: Declared) -> str:
    aliased = (context.config.get("contract") or {}).get("alias_types", True)
    return Column.translate_type(column["data_type"]) if aliased else str(column["data_type"])


@macro
def default__get_column_names(context: SqlContext) -> str:
    return ", ".join(map(_name, _columns(context).values()))


@macro
def get_column_names(context: SqlContext) -> str:
    return f"({default__get_column_names(context)})"


@dispatched
def get_select_subquery(context: SqlContext, sql: str) -> str:
    return f"select {default__get_column_names(context)} from (\n{sql}\n) as model_subq"


@dispatched
def get_empty_schema_sql(context: SqlContext, columns: Mapping[str, Declared]) -> str:
    if untyped := [name for name, column in columns.items() if not column.get("data_type")]:
        raise TemplateError(f"The contract gives no data_type for {', '.join(untyped)}.", hint="Give each column one.")
    if unsized := [name for name, column in columns.items() if column["data_type"].strip().lower() in _UNSIZED_NUMBERS]:
        context.warn(f"The contract gives no precision and scale for {', '.join(unsized)}, so values may be rounded.")
    casts = (f"{cast(context, 'null', _data_type(context, c))} as {_name(c)}" for c in columns.values())
    return f"select {', '.join(casts)}"


@macro
def default__format_column(context: SqlContext, column: Column) -> dict[str, str]:
    dtype = column.contract_type
    return {"name": column.name, "data_type": dtype, "formatted": f"{column.name.lower()} {dtype}"}


@macro
def format_columns(context: SqlContext, columns: Iterable[Column]) -> list[Any]:
    return [default__format_column.dispatch(context, column) for column in columns]


@dispatched
def get_assert_columns_equivalent(context: SqlContext, sql: str) -> str:
    return assert_columns_equivalent(context, sql)


@macro
def assert_columns_equivalent(context: SqlContext, sql: str) -> str:
    if not (columns := _columns(context)):
        raise TemplateError("The model's contract is enforced, but has no columns.", hint="List them, with data_type.")

    def described(query: str, header: str | None = None) -> dict[str, Mapping[str, str]]:
        found = format_columns(context, get_column_schema_from_query(context, query, header))
        return {column["name"]: column for column in found}

    given = described(sql, context.config.get("sql_header"))
    promised = described(get_empty_schema_sql(context, columns))
    faults = []
    for name in given | promised:
        if name not in promised:
            faults.append(f"{name} ({given[name]['data_type']}): missing in contract")
        elif name not in given:
            faults.append(f"{name} ({promised[name]['data_type']}): missing in definition")
        elif given[name]["formatted"] != promised[name]["formatted"]:
            types = f"the SQL gives {given[name]['data_type']}, the contract says {promised[name]['data_type']}"
            faults.append(f"{name}: data type mismatch ({types})")
    if faults:
        raise DataError(
            "The model's enforced contract failed:\n  " + "\n  ".join(faults),
            hint="Make the SQL's column names and types agree with the columns in its properties file.",
        )
    return ""


@dispatched
def get_table_columns_and_constraints(context: SqlContext) -> str:
    return table_columns_and_constraints(context)


@macro
def table_columns_and_constraints(context: SqlContext) -> str:
    model = context.model
    parts = render_raw_columns_constraints(context, model["columns"])
    parts += render_raw_model_constraints(context, model.get("constraints") or ())
    return "(\n  " + ",\n  ".join(parts) + "\n)"


def render_raw_columns_constraints(context: SqlContext, raw_columns: Mapping[str, Declared]) -> list[str]:
    definitions = []
    for column in raw_columns.values():
        rules = [_constraint(context, constraint, None) for constraint in column.get("constraints") or ()]
        definitions.append(" ".join([_name(column), _data_type(context, column), *rules]))
    return definitions


def render_raw_model_constraints(context: SqlContext, raw_constraints: Iterable[Declared]) -> list[str]:
    definitions = []
    for constraint in raw_constraints:
        named = f"constraint {constraint['name']} " if constraint.get("name") else ""
        definitions.append(named + _constraint(context, constraint, constraint.get("columns") or []))
    return definitions


def declared_constraints(context: SqlContext, stored_names: Iterable[str]) -> list[Constraint]:
    """`stored_names` are those of the contract's columns in the warehouse, in the same order."""
    found: list[Constraint] = []
    for name, column in zip(stored_names, _columns(context).values(), strict=True):
        for each in column.get("constraints") or ():
            found += of_column(name, _constraint(context, each, None).strip())
    for each in context.model.get("constraints") or ():
        found.append(of_table(_constraint(context, each, each.get("columns") or []).strip(), each.get("name")))
    return found


def _constraint(context: SqlContext, constraint: Declared, columns: list[str] | None) -> str:
    """`columns` is None for a constraint that stands in a column's definition."""
    kind, expression = str(constraint["type"]), constraint.get("expression") or ""
    listed = "" if columns is None else f"({', '.join(columns)})"
    if kind in ("check", "custom"):
        if not expression:
            raise TemplateError(f"A {kind} constraint has no expression.", hint="Add one, or remove the constraint.")
        return f"check ({expression})" if kind == "check" else expression
    if columns == []:
        raise TemplateError(f"The model's {kind} constraint has no columns.", hint="List them under `columns`.")
    if kind == "foreign_key":
        return f"{listed and f'foreign key {listed} '}references {_referenced(context, constraint)}"
    if kind == "not_null" and columns:  # SQL has no such constraint on a table
        return f"check ({' and '.join(f'{name} is not null' for name in columns)})"
    return " ".join(filter(None, (_KEYWORDS[kind], expression, listed)))


def _referenced(context: SqlContext, constraint: Declared) -> str:
    if not constraint.get("to"):
        if not constraint.get("expression"):
            raise TemplateError("A foreign key points nowhere.", hint="Give it `to: ref('...')` and `to_columns`.")
        return context.render(constraint["expression"])
    parent: Relation = context.evaluate(constraint["to"])
    to_columns = constraint.get("to_columns")
    return parent.include(database=False).render() + (f" ({', '.join(to_columns)})" if to_columns else "")
