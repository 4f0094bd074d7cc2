"""Waiting for other sessions' locks without holding up everyone else.

PostgreSQL queues every new reader behind a statement that waits for an exclusive lock. So we ask for a lock only
briefly. If that fails, we watch from outside the queue until the transactions that were in the way have ended.
"""

import random
import re
import time
from collections.abc import Callable
from itertools import groupby, takewhile
from typing import NamedTuple

from psycopg import errors

from transform_assets.core.errors import DatabaseError
from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.postgres.catalog import literal
from transform_assets.warehouses.sql_tokens import statements, tokens
from transform_assets.warehouses.state import LOCK_TIMEOUT, WarehouseBusy, WarehouseState

# All in seconds.
_FIRST_WAIT = 0.3  # below PostgreSQL's deadlock_timeout, so that we give way before a reader is cancelled
_LONGEST_WAIT = 5.0  # which is the longest that a reader queues behind us
_BRIEF_WAIT = 0.01  # for a try while someone still seems to be in the way
_WATCH = 10.0  # between such tries
_NAME_WAIT = 2.0  # no reader queues for the lock on a name
_SILENCE = 1.0  # a shorter wait is not worth a message

_MAY_LOCK = re.compile(r"\b(?:drop|alter|truncate|refresh|lock|comment|or\s+replace)\b", re.IGNORECASE)
_LOCKS = re.compile(r"(drop|alter|truncate|lock|comment|refresh|create or replace (\w+ )?view)\b")
_AS_WRITTEN = re.compile(
    r"^(begin|start|commit|end|abort|rollback|savepoint|release|prepare transaction)\b"  # these steer the transaction
    r"|^create (or replace )?rule\b|\bbegin atomic\b"  # these hold semicolons
    r"|^(alter|drop) (system|database|tablespace|subscription)\b|^(?!refresh).*\bconcurrently\b"  # these go alone
    r"|^lock\b.*\bnowait$"
)

_HOLDERS = """
    select pg_stat_clear_snapshot();
    with locks as (
        select *, (classid::bigint << 32) | objid::bigint as key from pg_locks
        where granted and pid is distinct from pg_backend_pid()
            and database = (select oid from pg_database where datname = current_database())
    ), named as (
        select c.oid from pg_class c join pg_namespace n on n.oid = c.relnamespace
        where (nspname || '.' || relname) = any({names}) or (relname = any({names}) and pg_table_is_visible(c.oid))
    ), wanted as (
        select oid from named
        union select inhrelid from pg_inherits where inhparent in (table named)
        union select confrelid from pg_constraint where {drops} and conrelid in (table named)
    )
    select distinct virtualtransaction, l.pid, usename, application_name,
           extract(epoch from clock_timestamp() - xact_start)::int,
           virtualtransaction in (select virtualtransaction from locks where key = {run})
    from locks l left join pg_stat_activity a on a.pid = l.pid
    where (relation in (table wanted) and (mode <> 'AccessShareLock' or {stopped_by_readers}))
        or (locktype = 'advisory' and key = any({keys}))
    order by 5 desc nulls last, 2
"""


class _Holder(NamedTuple):
    transaction: str
    pid: int | None  # a prepared transaction has none
    user: str | None
    application: str | None
    age: int | None  # PostgreSQL hides that of another role's transaction
    is_this_run: bool

    def described(self, waited: float) -> str:
        if self.pid is None:
            return "a prepared transaction"
        age = f"{self.age} s" if self.age is not None else f"an unknown time (we have waited {waited:.0f} s)"
        return (
            f"pid {self.pid} (user {self.user}, application {self.application or ''!r}, in its transaction for {age})"
        )


class Piece(NamedTuple):
    sql: str
    locks: bool


def pieces(sql: str) -> list[Piece]:
    """SQL cut so that what takes a strong lock can be tried again alone. Empty where it is to be sent as it is."""
    found = list(statements(sql)) if _MAY_LOCK.search(sql) else []
    if not any(_LOCKS.match(each.words) for each in found) or any(_AS_WRITTEN.search(each.words) for each in found):
        return []
    # A refresh runs a query, which a later statement's wait must not repeat.
    groups = groupby(found, lambda each: (bool(_LOCKS.match(each.words)), each.words.startswith("refresh")))
    return [Piece("".join(each.text for each in group), locks) for (locks, _), group in groups]


def limit_sql(seconds: float) -> str:
    """Bounds each wait for a lock, until `END_LIMIT_SQL`."""
    usual = "select set_config('ta.lock_timeout', current_setting('lock_timeout'), true)"
    return f"{usual}; set local lock_timeout = {max(int(seconds * 1000), 1)}"


END_LIMIT_SQL = "select set_config('lock_timeout', current_setting('ta.lock_timeout'), true)"


def mark_sql(warehouse: WarehouseState) -> str:
    """Lets the run's other threads tell this transaction from another run's, also through a pooler."""
    return f"select pg_advisory_xact_lock_shared({warehouse.run_number})"


def is_blocked(error: DatabaseError) -> bool:
    return isinstance(error.__cause__, errors.LockNotAvailable | errors.DeadlockDetected)


def until_free[Result](connection: Connection, attempt: Callable[[float], Result], name: str | None = None) -> Result:
    """Repeat an attempt, which waits for the seconds that it is given and undoes itself if it is blocked.

    With `name`, it is for the lock on that name. That may wait for as long as this run itself holds it.
    """
    warehouse, start, has_told = connection.warehouse, time.monotonic(), False
    wait = longest = _FIRST_WAIT
    while True:
        try:
            return attempt(wait)
        except DatabaseError as error:
            if not is_blocked(error) or (name and isinstance(error.__cause__, errors.DeadlockDetected)):
                raise
            blocked = error
        sql, watched = blocked.sql or "", time.monotonic()
        holders = in_the_way = _holders(connection, sql)
        while True:
            now = time.monotonic()
            if name and all(each.is_this_run for each in holders):
                start += now - watched + wait
                break
            whom = f"{name or _subject(sql)}, which is in use by {_listed(in_the_way or holders, now - start)}"
            whom = warehouse.project.secrets.mask(whom)
            if now - start >= warehouse.lock_timeout:
                raise WarehouseBusy(
                    f"Gave up after {warehouse.lock_timeout:g} s of waiting for {whom}. The change was not made.",
                    hint=f"Run it again when that has ended, or let {LOCK_TIMEOUT} allow a longer wait.",
                ) from blocked.__cause__
            if not has_told and holders and now - start >= _SILENCE:
                has_told = True
                warehouse.listener.message("info", f"Waiting for up to {warehouse.lock_timeout:g} s for {whom}.")
            if name or now - watched >= _WATCH:
                break
            warehouse.cancelled.wait(random.uniform(0.05, 0.15))
            warehouse.refuse_if_cancelled()
            known = {each.transaction for each in in_the_way}
            if not (in_the_way := [each for each in _holders(connection, sql) if each.transaction in known]):
                break
        warehouse.refuse_if_cancelled()
        if name:
            wait = min(_NAME_WAIT, max(_FIRST_WAIT, start + warehouse.lock_timeout - now))
        elif in_the_way:
            wait = _BRIEF_WAIT
        else:
            # Readers that overlap leave no gap. We then stay in the queue for as long as such readers take.
            took = time.monotonic() - watched + wait
            longest = max(longest, min(took * 1.5, _LONGEST_WAIT)) if took < _LONGEST_WAIT else _FIRST_WAIT
            wait = min(longest, max(_FIRST_WAIT, start + warehouse.lock_timeout - now))


def _holders(connection: Connection, sql: str) -> list[_Holder]:
    """Who holds a lock on what the statement names. The server tells who is in the way only while we are queued."""
    keys = re.findall(r"(?<=pg_advisory_xact_lock\()hashtextextended\(E?'(?:[^']|'')*', 0\)", sql)
    words = " ".join(each.words for each in statements(sql))
    query = _HOLDERS.format(
        names=f"array[{', '.join(map(literal, [] if keys else _names(sql)))}]::text[]",
        keys=f"array[{', '.join(keys)}]::bigint[]",
        drops="drop" in words.split(),  # dropping a foreign key locks the table that it points at
        stopped_by_readers=not re.match(r"comment\b|lock .* in (?!access exclusive)", words),
        run=connection.warehouse.run_number,
    )
    return [_Holder(*row) for row in connection.rows(query)]


def _names(sql: str) -> list[str]:
    """Whatever may name a relation, with its schema and without quotes. A view's query is only read, so left out."""
    names: list[list[str]] = []
    for statement in statements(sql):
        previous = ""
        for token, _ in takewhile(lambda each: each[0].lower() != "as", tokens(statement.text)):
            part = token[1:-1] if token.startswith('"') else token.lower()
            if previous == ".":
                names[-1].append(part)
            elif token != "." and not token.endswith("'"):
                names.append([part])
            previous = token
        if statement.words.startswith("comment on column"):
            max(names, key=len).pop()
    return [".".join(parts[-2:]) for parts in names if parts]


def _subject(sql: str) -> str:
    return next((name for name in _names(sql) if "." in name), "a relation")


def _listed(holders: list[_Holder], waited: float) -> str:
    more = f" and {len(holders) - 3} more" if len(holders) > 3 else ""
    return ", ".join(each.described(waited) for each in holders[:3]) + more or "other sessions"
