"""Making a stored table take the incoming rows, with no value of either changed.

A stored column gets another type only when an incoming value needs it, and only if every stored value survives that.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from transform_assets.core.errors import DatabaseError, DataError
from transform_assets.sql.builtin import dispatched
from transform_assets.sql.context import SqlContext
from transform_assets.sql.schema.contracts import get_empty_schema_sql
from transform_assets.warehouses.casts import Casts
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import Relation, quote
from transform_assets.warehouses.types.names import Kind, SqlType, is_text, parse_type
from transform_assets.warehouses.types.widening import alike, holds


def column_key(context: SqlContext, name: str) -> str:
    """The same for two names that the warehouse takes for one column."""
    return name.lower() if context.dialect.ignores_case else name


def by_name(context: SqlContext, columns: Iterable[Column]) -> dict[str, Column]:
    return {column_key(context, column.name): column for column in columns}


def casts_of(context: SqlContext) -> Casts:
    return context.warehouse.casts_class(context.connection)


@dataclass
class _Values:
    """A column's values in a table, or in a subquery with its alias."""

    context: SqlContext
    rows: Relation | str
    column: Column

    @cached_property
    def casts(self) -> Casts:
        return casts_of(self.context)

    @cached_property
    def type(self) -> SqlType:
        return self.casts.type_of(self.column.exact_type)

    @cached_property
    def are_null(self) -> bool:
        return not self._any(f"{self.column.quoted} is not null")

    def survive(self, new: SqlType) -> bool:
        try:
            with self.context.connection.savepoint():
                return not self._any(self.casts.changes(self.column.quoted, self.type, new))
        except DatabaseError as error:
            self.context.warehouse.refuse_if_cancelled()
            if not self.casts.is_refusal(error):
                raise
            return False

    def converted(self, new: SqlType) -> str:
        return self.casts.convert(self.column.quoted, self.type, new)

    def _any(self, condition: str) -> bool:
        return bool(self.context.execute(f"select 1 from {self.rows} where {condition} limit 1", fetch=True).rows)


def fit_column_types(context: SqlContext, staged: Relation, target: Relation, *, follow: bool = False) -> None:
    """Convert the staged columns, or else widen the target's.

    With `follow`, a column that now holds another sort of thing, such as text for numbers, changes with the model.
    """
    for incoming, stored in _differing(context, staged, context.connection.columns(target)):
        values, kept = _Values(context, staged, incoming), _Values(context, target, stored)
        if holds(kept.type, values.type):
            continue
        # An untyped `null as x` gets some type from the warehouse, which says nothing about the values to come.
        follows = not alike(kept.type, values.type) and not values.are_null and (follow or kept.are_null)
        if follows and _retype(target, kept, [values.type]):
            continue
        new = _make_room(target, kept, values)
        if not (new.kind is values.type.kind is Kind.INTEGER):  # which compare and insert exactly as they are
            _convert(staged, values, new)


def make_room(context: SqlContext, target: Relation, stored: Column, query: str, incoming: Column) -> None:
    """Have a stored column take the values of a query's column."""
    values, kept = _Values(context, f"({query}) as incoming", incoming), _Values(context, target, stored)
    if incoming.exact_type != stored.exact_type and not holds(kept.type, values.type):
        _make_room(target, kept, values)


def expand_column_types(context: SqlContext, source: Relation, target: Relation) -> None:
    """A macro that asks for this may go on to insert other rows than the source's, so text grows by its type alone."""
    for incoming, stored in _differing(context, source, context.connection.columns(target)):
        old, new = parse_type(stored.exact_type), parse_type(incoming.exact_type)
        if is_text(old.sql) and not old.is_padded and holds(new, old) and not holds(old, new):
            alter_column_type(context, target, stored.name, new.sql)
    fit_column_types(context, source, target)


def contract_columns(context: SqlContext) -> list[Column]:
    return context.connection.describe(get_empty_schema_sql(context, context.model["columns"]))


def give_contract_types(context: SqlContext, staged: Relation) -> None:
    """Convert staged rows to the contract's types, or a value beyond its sizes would widen the stored column."""
    for given, column in _differing(context, staged, contract_columns(context)):
        values = _Values(context, staged, given)
        wanted = values.casts.type_of(column.exact_type)
        if not (holds(wanted, values.type) or values.survive(wanted)):
            raise DataError(
                f"A value of the column '{column.name}' is too long or too precise for its contract's {wanted.sql}. "
                "Nothing was changed.",
                hint=f"Give it a wider data_type, or cast it to {wanted.sql} in the SQL if it may be cut or rounded.",
            )
        _convert(staged, values, wanted)


def _differing(context: SqlContext, source: Relation, wanted: Iterable[Column]) -> Iterator[tuple[Column, Column]]:
    others = by_name(context, wanted)
    for name, column in by_name(context, context.connection.columns(source)).items():
        if name in others and others[name].exact_type != column.exact_type:
            yield column, others[name]


def _make_room(target: Relation, kept: _Values, values: _Values) -> SqlType:
    """Gives the type that the stored column has afterwards."""
    if values.survive(kept.type):
        return kept.type
    wider = map(kept.casts.type_of, kept.casts.wider_types(kept.type, values.type))
    if new := _retype(target, kept, (each for each in wider if holds(each, values.type) or values.survive(each))):
        return new
    old = kept.type.sql
    raise DataError(
        f"The column '{kept.column.name}' is stored as {old} but now arrives as {values.type.sql}, and no type of "
        "its sort keeps all stored and incoming values as they are. Nothing was changed.",
        hint=f"Cast it to {old} in the SQL, or change the type of the column in {target} yourself.",
    )


def _retype(target: Relation, kept: _Values, choices: Iterable[SqlType]) -> SqlType | None:
    """Give the stored column the first of these types that its values survive."""
    context, casts, old = kept.context, kept.casts, kept.type
    if old.is_domain:  # another type would not have its checks
        return None
    for new in choices:
        with context.connection.atomic():
            certain = holds(new, old) and old.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.TEXT)
            if not (certain or (casts.lock_against_writes(target) and kept.survive(new))):
                continue
            if alike(old, new) and casts.intermediate_type(old, new) == old.sql:
                alter_column_type(context, target, kept.column.name, new.sql)
            else:
                alter_column(context, target, kept.column.name, new.sql, using=kept.converted(new))
        return new
    return None


def _convert(staged: Relation, values: _Values, new: SqlType) -> None:
    """Keys and snapshots then compare like with like. A macro may hand us a table that is not ours to change."""
    if new.sql != values.type.sql and values.casts.is_temporary(staged):
        change = f"alter column {values.column.quoted} type {new.sql} using {values.converted(new)}"
        values.context.connection.run(f"alter table {staged} {change}")


def alter_column(context: SqlContext, table: Relation, column: str, data_type: str, using: str = "") -> None:
    """Without `using`, text that is too long is an error. A cast would cut it."""
    collation = casts_of(context).collation(table, column, data_type)
    change = f"alter column {quote(column)} type {data_type}{collation}{using and f' using {using}'}"
    alter_table(context, table, f"alter table {table.render()} {change}")


def alter_table(context: SqlContext, table: Relation, sql: str) -> None:
    with context.connection.atomic():
        context.connection.alter(table, sql, context.selected)


@dispatched
def alter_column_type(context: SqlContext, relation: Relation, column_name: str, new_column_type: str) -> str:
    if context.run:
        alter_column(context, relation, column_name, new_column_type)
    return ""


@dispatched
def alter_relation_add_remove_columns(
    context: SqlContext,
    relation: Relation,
    add_columns: Iterable[Column] | None = None,
    remove_columns: Iterable[Column] | None = None,
) -> str:
    alter = f"alter table {relation.render()}"
    if context.run and add_columns:
        context.connection.lock_out_readers(relation)
        context.execute(";\n".join(f"{alter} add column {column.quoted} {column.exact_type}" for column in add_columns))
    if context.run and remove_columns:
        alter_table(context, relation, ";\n".join(f"{alter} drop column {column.quoted}" for column in remove_columns))
    return ""
