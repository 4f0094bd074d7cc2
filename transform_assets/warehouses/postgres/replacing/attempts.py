"""Statements that may well fail, or may have to wait for other sessions."""

import random
import time
from collections.abc import Callable
from itertools import count

from psycopg import errors

from transform_assets.core.errors import DatabaseError
from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.postgres.catalog import literal
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.state import LOCK_TIMEOUT, WarehouseBusy

_FIRST_WAIT_SECONDS = 0.3  # below PostgreSQL's deadlock_timeout, so that we give way before a reader is cancelled
_SHORT_ATTEMPTS = 20  # after these the waits grow, or overlapping readers would keep us out for good
_LONGEST_WAIT_SECONDS = 60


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


def retrying_if_blocked[Result](connection: Connection, relation: Relation, action: Callable[[], Result]) -> Result:
    """Run an action that takes several locks. It never waits long while it holds some: it lets go and starts over."""
    warehouse = connection.warehouse
    usual = connection.rows("show lock_timeout")[0][0]
    deadline, wait = time.monotonic() + warehouse.lock_timeout, _FIRST_WAIT_SECONDS
    attempts = count(1)
    while True:
        try:
            with connection.savepoint():
                connection.run(f"set local lock_timeout = {int(wait * 1000)}")
                result = action()
                connection.run(f"set local lock_timeout = {literal(usual)}")
                return result
        except DatabaseError as error:
            if not isinstance(error.__cause__, errors.LockNotAvailable | errors.DeadlockDetected):
                raise
        if time.monotonic() > deadline:
            raise WarehouseBusy(
                f"Other sessions kept {relation.render()}, or a view on it, busy for {warehouse.lock_timeout:g} s.",
                hint=f"See pg_stat_activity for which, or let {LOCK_TIMEOUT} allow a longer wait.",
            )
        warehouse.cancelled.wait(random.uniform(0.02, _FIRST_WAIT_SECONDS))
        warehouse.refuse_if_cancelled()
        if next(attempts) > _SHORT_ATTEMPTS:
            wait = min(wait * 2, _LONGEST_WAIT_SECONDS)
