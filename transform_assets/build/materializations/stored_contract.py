"""Holding an incremental model to its contract, which may have changed since the table was made."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from transform_assets.build.ledger.recording import intent_of
from transform_assets.build.materializations.replace import temporary_table
from transform_assets.core.errors import DatabaseError, DataError
from transform_assets.sql.schema.column_types import by_name, casts_of, contract_columns, give_contract_types
from transform_assets.sql.schema.contracts import declared_constraints
from transform_assets.sql.schema.relations import get_column_schema_from_query
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.types.widening import holds


@contextmanager
def checked_for_rounding(context: Context, sql: str) -> Iterator[str]:
    """The query for a new table. Inserting into a contract's columns rounds, so rows at risk are checked first."""
    if not (context.config.contract_enforced and context.node.language == "sql" and _may_be_rounded(context, sql)):
        yield sql
        return
    with temporary_table(context, sql) as staged:
        give_contract_types(context, staged)
        yield f"select * from {staged}"


def _may_be_rounded(context: Context, sql: str) -> bool:
    if context.dialect.contracts_compare_sizes or not context.node.columns:
        return False
    promised, type_of = by_name(context, contract_columns(context)), casts_of(context).type_of
    given = by_name(context, get_column_schema_from_query(context, sql, context.config.get("sql_header")))
    shared = promised.keys() & given.keys()
    return not all(holds(type_of(promised[name].exact_type), type_of(given[name].exact_type)) for name in shared)


@contextmanager
def constraints_held(context: Context, table: Relation) -> Iterator[None]:
    """Around a write. A constraint that the contract does not name stays: nothing tells it from one made by hand."""
    if not context.config.contract_enforced or intent_of(context).is_dry:
        yield
        return
    try:
        with _adding_constraints(context, table) if context.node.all_constraints else nullcontext():
            yield
    except DatabaseError as error:
        if "constraint" in error.message.lower() and not error.hint:
            error.hint = f"If the contract no longer has that constraint, drop it from {table} or use --full-refresh."
        raise


@contextmanager
def _adding_constraints(context: Context, table: Relation) -> Iterator[None]:
    """They are added after the write, since it may replace the rows that break them."""
    connection, selected = context.connection, context.selected
    constraints = context.warehouse.constraints_class(connection, table, selected)
    promised, stored = contract_columns(context), by_name(context, connection.columns(table))
    columns = [stored.get(name, column) for name, column in by_name(context, promised).items()]
    declared = declared_constraints(context, [column.name for column in columns])
    missing, superseded = constraints.difference(declared, {column.name: column.exact_type for column in columns})
    named = ", ".join(f"{each.column} {each.sql}" if each.column else each.sql for each in missing)
    if missing:  # if they then do not hold, only a rollback takes the write back
        hint = "Add them by hand, or run with --full-refresh."
        context.require(context.warehouse.transactional_ddl, f"Adding constraints ({named}) to a stored table", hint)
    if superseded:
        constraints.drop(superseded)
    yield
    if missing:
        try:
            with connection.recording_attachments(table):
                constraints.add(missing)
        except DatabaseError as error:
            context.warehouse.refuse_if_cancelled()
            raise DataError(
                f"{table} cannot get the constraints that its contract has gained ({named}), so nothing was changed: "
                f"{error.message}",
                hint="Mend the stored or incoming rows that break them, or run with --full-refresh.",
            ) from error
