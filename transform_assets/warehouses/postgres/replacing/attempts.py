"""Statements that may well fail."""

from collections.abc import Callable

from psycopg import errors

from transform_assets.core.errors import DatabaseError
from transform_assets.warehouses.connection import Connection


def sqlstate(error: DatabaseError) -> str | None:
    return getattr(error.__cause__, "sqlstate", None)


def first_line(error: DatabaseError) -> str:
    return error.message.splitlines()[0]


def error_of(connection: Connection, action: Callable[[], object]) -> DatabaseError | None:
    """Try an action. If it fails, it is undone and its error is returned. Trouble with the server is still raised."""
    try:
        with connection.savepoint():
            action()
    except DatabaseError as error:
        cause = error.__cause__
        if isinstance(cause, errors.OperationalError) and not isinstance(cause, errors.ObjectNotInPrerequisiteState):
            raise
        return error
    return None


def error_of_sql(connection: Connection, sql: str) -> DatabaseError | None:
    return error_of(connection, lambda: connection.run(sql))
