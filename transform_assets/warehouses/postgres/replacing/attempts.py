"""Statements that may not fit, or may have to wait for other sessions."""

import random
import time
from collections.abc import Callable

from psycopg import errors

from transform_assets.core.errors import DatabaseError
from transform_assets.warehouses.base import LOCK_TIMEOUT, WarehouseBusy
from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.relation import Relation, literal

_FIRST_WAIT_SECONDS = 0.3  # below PostgreSQL's deadlock_timeout, so that we give way before a reader is cancelled
_POLITE_ATTEMPTS = 20  # after these the waits grow, or overlapping readers would keep us out for good
_LONGEST_WAIT_SECONDS = 60


def sqlstate(error: DatabaseError) -> str | None:
    return getattr(error.__cause__, "sqlstate", None)


def first_line(error: DatabaseError) -> str:
    return error.message.splitlines()[0]


def _is_contention(error: DatabaseError) -> bool:
    return isinstance(error.__cause__, errors.LockNotAvailable | errors.DeadlockDetected)


def failure_of(connection: Connection, action: Callable[[], object]) -> DatabaseError | None:
    """Try something that may well not fit. If it does not, it leaves no trace but the error."""
    try:
        with connection.savepoint():
            action()
    except DatabaseError as error:
        misfit = isinstance(error.__cause__, errors.ObjectNotInPrerequisiteState)
        if isinstance(error.__cause__, errors.OperationalError) and not misfit:
            raise
        return error
    return None


def giving_way[Result](connection: Connection, relation: Relation, action: Callable[[], Result]) -> Result:
    """Run an action that takes several locks. It never waits long while it holds some: it lets go and starts over."""
    warehouse = connection.warehouse
    usual = connection.run("show lock_timeout", fetch=True).rows[0][0]
    deadline, wait = time.monotonic() + warehouse.lock_timeout, _FIRST_WAIT_SECONDS
    attempts = 0
    while True:
        try:
            with connection.savepoint():
                connection.run(f"set local lock_timeout = {int(wait * 1000)}")
                result = action()
                connection.run(f"set local lock_timeout = {literal(usual)}")
                return result
        except DatabaseError as error:
            if not _is_contention(error):
                raise
        if time.monotonic() > deadline:
            raise WarehouseBusy(
                f"Other sessions kept {relation.render()}, or a view on it, busy for {warehouse.lock_timeout:g} s.",
                hint=f"See pg_stat_activity for which, or let {LOCK_TIMEOUT} allow a longer wait.",
            )
        warehouse.cancelled.wait(random.uniform(0.02, _FIRST_WAIT_SECONDS))
        warehouse.refuse_if_cancelled()
        attempts += 1
        if attempts > _POLITE_ATTEMPTS:
            wait = min(wait * 2, _LONGEST_WAIT_SECONDS)
