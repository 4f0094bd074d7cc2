"""Making a stored table's column types hold the incoming rows, with no value of either changed."""

from collections.abc import Iterable

from transform_assets.graph.errors import DatabaseError, DataError
from transform_assets.templating.context import Context
from transform_assets.warehouse.column import Column
from transform_assets.warehouse.relation import Relation
from transform_assets.warehouse.widening import common_type, is_text


def column_key(context: Context, name: str) -> str:
    """The same for two names that the warehouse takes for one column."""
    return name.lower() if context.templates.warehouse_class.dialect.ignores_case else name


def by_name(context: Context, columns: Iterable[Column]) -> dict[str, Column]:
    return {column_key(context, column.name): column for column in columns}


def fit_column_types(context: Context, staged: Relation, target: Relation, *, follow: bool = False) -> None:
    """Widen the target's columns or convert the staged ones. With `follow`, the staged type wins where it can."""
    stored = by_name(context, context.connection.columns(target))
    for name, incoming in by_name(context, context.connection.columns(staged)).items():
        if name in stored and not widen(context, target, stored[name], incoming.exact_type):
            _fit_by_values(context, (staged, incoming), (target, stored[name]), follow)


def widen(context: Context, target: Relation, stored: Column, incoming_type: str) -> bool:
    """Give the column a type that holds all values of both, and tell whether there is one."""
    common = common_type(stored.exact_type, incoming_type)
    if common not in (None, stored.exact_type):
        context.call("alter_column_type", target, stored.name, common)
    return common is not None


def give_contract_types(context: Context, staged: Relation) -> None:
    """Convert staged rows as inserting them into a new table of the contract would, or its sizes would be widened."""
    connection = context.connection
    given = by_name(context, connection.columns(staged))
    promised = connection.describe(context.call("get_empty_schema_sql", context.names["model"]["columns"]))
    for name, column in by_name(context, promised).items():
        if name in given and given[name].exact_type != column.exact_type:
            connection.execute(f"alter table {staged} alter column {column.quoted} type {column.exact_type}")


Side = tuple[Relation, Column]


def _fit_by_values(context: Context, incoming: Side, stored: Side, follow: bool) -> None:
    old, new = stored[1].exact_type, incoming[1].exact_type
    # An untyped `null as x` gets some type from the warehouse, which says nothing about the values to come.
    for side, data_type in ((incoming, old), (stored, new)):
        if not _any_row(context, side, "true"):
            return _retype(context, side, data_type, "null")
    choices = [(stored, new), (incoming, old)] if follow else [(incoming, old), (stored, new)]
    if is_text(new) and not follow:
        choices.pop()  # numbers and dates would sort and compare in another way
    for side, data_type in choices:
        if _survives(context, side, data_type):
            return _retype(context, side, data_type, side[1].quoted)
    raise DataError(
        f"The column '{stored[1].name}' is stored as {old} but now arrives as {new}, and neither type fits the "
        "other's values. Nothing was changed.",
        hint=f"Cast it to {old} in the SQL, or change the type of the column in {stored[0]} yourself.",
    )


def _survives(context: Context, side: Side, data_type: str) -> bool:
    """Whether every value comes back the same from that type."""
    column, cast = side[1], context.templates.warehouse_class.dialect.safe_cast
    round_trip = cast(cast(column.quoted, data_type), column.exact_type)
    try:
        with context.connection.savepoint():
            return not _any_row(context, side, f"{round_trip} is distinct from {column.quoted}")
    except DatabaseError:  # a warehouse without a forgiving cast says no in this way
        context.warehouse.refuse_if_cancelled()
        return False


def _any_row(context: Context, side: Side, condition: str) -> bool:
    relation, column = side
    sql = f"select 1 from {relation} where {column.quoted} is not null and {condition} limit 1"
    return bool(context.execute(sql, fetch=True).rows)


def _retype(context: Context, side: Side, data_type: str, value: str) -> None:
    relation, column = side
    change = f"alter column {column.quoted} type {data_type} using cast({value} as {data_type})"
    context.connection.alter(relation, f"alter table {relation} {change}", context.run.selected if context.run else ())
