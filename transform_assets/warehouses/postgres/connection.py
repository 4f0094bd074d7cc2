"""A worker's connection to PostgreSQL."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psycopg
from psycopg.errors import DependentObjectsStillExist, FeatureNotSupported
from psycopg.pq import TransactionStatus

from transform_assets.core.errors import DatabaseError, TaError
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.connection import CatalogColumn, Connection, QueryResult, RowCount, Swap
from transform_assets.warehouses.postgres import waiting
from transform_assets.warehouses.postgres.catalog import RELATION_TYPE, literal, lock_names_sql, oid
from transform_assets.warehouses.postgres.dialect import PostgresColumn
from transform_assets.warehouses.postgres.pooler import PooledSession
from transform_assets.warehouses.postgres.replacing import carrying, hook_sql, refill
from transform_assets.warehouses.postgres.replacing.change import Change, lock_views_above
from transform_assets.warehouses.postgres.values import ADAPTERS
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.state import WarehouseState

_FOR_DRIVER = ("host", "port", "user", "password", "connect_timeout", "keepalives_idle", "sslmode", "application_name")
_CERTIFICATES = ("sslcert", "sslkey", "sslrootcert")
_ON_DELETE = 8  # that bit of pg_trigger.tgtype
_COPY_CHUNK_BYTES = 1 << 18
# Or the server would finish a killed build's query, and keep its locks from the next build for that long.
_WATCH_CLIENT = "client_connection_check_interval = '2s'"
# At a stricter level, a build that waited for a lock would not see the rows of the build that held it.
_READ_COMMITTED = "default_transaction_isolation = 'read committed'"
# What `discard all` does, which cannot share a round trip with other statements.
_DISCARD = (
    "close all; set session authorization default; reset all; deallocate all; unlisten *;"
    " select pg_advisory_unlock_all(); discard temp; discard sequences"
)

# Describes each row of `a` (attname, atttypid, atttypmod) as information_schema would, and then exactly.
_DESCRIBE = """
    select a.attname,
           case when b.typcategory = 'A' then 'ARRAY'
                when b.typnamespace = 'pg_catalog'::regnamespace then format_type(b.oid, null)
                else 'USER-DEFINED' end,
           information_schema._pg_char_max_length(b.oid, m.typmod),
           information_schema._pg_numeric_precision(b.oid, m.typmod),
           information_schema._pg_numeric_scale(b.oid, m.typmod),
           format_type(a.atttypid, a.atttypmod)
    from ({}) a
    join pg_type t on t.oid = a.atttypid
    join pg_type b on b.oid = case t.typtype when 'd' then t.typbasetype else t.oid end,
    lateral (select case t.typtype when 'd' then t.typtypmod else a.atttypmod end as typmod) m
    order by a.attnum
"""


@contextmanager
def _translated_errors(sql: str | None = None) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise DatabaseError(str(error).strip(), sql=sql) from error


def _result(cursor: psycopg.Cursor[Any], fetch: bool) -> QueryResult:
    message = cursor.statusmessage or "OK"
    code = " ".join(word for word in message.split() if not word.isdigit())
    result = QueryResult(message=message, code=code, rows_affected=cursor.rowcount)
    if fetch and (description := cursor.description) is not None:
        result.columns, result.rows = [column.name for column in description], cursor.fetchall()
    return result


def _connect(warehouse: WarehouseState) -> psycopg.Connection[Any]:
    options = warehouse.options
    parameters = {key: options[key] for key in _FOR_DRIVER if options.get(key)}
    for key in filter(options.get, _CERTIFICATES):
        file = options[key]
        parameters[key] = file if file == "system" else str(warehouse.project.working_dir / Path(file).expanduser())
    attempt = 0
    while True:
        try:
            return psycopg.connect(
                dbname=options["database"],
                client_encoding="utf8",
                autocommit=True,
                context=ADAPTERS,
                prepare_threshold=None,
                cursor_factory=psycopg.ClientCursor,  # binds values as dbt's driver does, also in DDL
                **parameters,
            )
        except psycopg.Error as error:
            if attempt >= options["retries"] or warehouse.cancelled.wait(attempt**2):
                hint = f"Check that the server runs, and the target '{warehouse.project.target.name}' of the profile."
                raise DatabaseError(str(error).strip(), hint=hint) from None
            attempt += 1


def _settings(warehouse: WarehouseState) -> list[str]:
    """The session's settings, each as it is written after `set`."""
    # As with dbt's driver. It decides how a date becomes text, and leaves the order of day and month in input alone.
    settings = ["datestyle = 'ISO'"]
    if role := warehouse.options.get("role"):
        settings.append(f"role {role}")
    if names := re.findall(r'"(?:[^"]|"")*"|[^,\s]+', warehouse.options.get("search_path") or ""):
        schemas = (name if name.startswith('"') else literal(name.lower()) for name in names)
        settings.append(f"search_path = {', '.join(schemas)}")
    return settings


_CHEAP_SCAN = 5000  # in the planner's units: about 200,000 short rows, or 40 MB


class PostgresConnection(Connection):
    driver_autobegins = True

    def __init__(self, warehouse: WarehouseState):
        super().__init__(warehouse)
        self._driver = _connect(warehouse)
        self._recordings: list[tuple[Relation, list[str]]] = []  # each open one, with the statements executed in it
        self._settings = _settings(warehouse)
        self._in_attempt = False  # inside `without_queueing`, which does the waiting for all its statements
        self._pooled: PooledSession | None = None
        try:
            [(process,)] = self.rows("select pg_backend_pid()")
            with suppress(DatabaseError):  # older servers, and those on Windows, lack it
                self.run(f"set local {_WATCH_CLIENT}; select")
                self._settings.append(_WATCH_CLIENT)
            # A pooler greets its client with a process id of its own making.
            self._is_pooled = process != self._driver.info.backend_pid
            self._start_session()
        except DatabaseError:
            self.close()
            raise

    def reset(self) -> bool:
        """Forget the last borrower's settings and temporary tables. False if the server has gone meanwhile."""
        self.annotate = self.maker = None
        self.setting_sql.clear()
        try:
            self._start_session(_DISCARD)
        except DatabaseError:
            return False
        return True

    def _start_session(self, *clearing: str) -> None:
        if self._is_pooled:
            self._pooled = PooledSession(self._settings)
            self.run("select")  # shows that the server is there, and takes the settings
        else:
            self.run(";".join([*clearing, *(f"set {each}" for each in (_READ_COMMITTED, *self._settings))]))

    def _send(self, cursor: psycopg.Cursor[Any], sql: str, bindings: Sequence[Any] | None = None) -> None:
        """Leaves the cursor at the last statement's result."""
        cursor.execute(self._pooled.prepare(sql, self.in_transaction) if self._pooled else sql, bindings)
        while cursor.nextset():
            pass

    def has_written(self) -> bool:
        return bool(self.rows("select txid_current_if_assigned()")[0][0])

    @property
    def in_transaction(self) -> bool:
        return self._driver.pgconn.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR)

    def execute(self, sql: str, bindings: Sequence[Any] | None = None, *, fetch: bool = False) -> QueryResult:
        with ExitStack() as recordings:
            for relation in hook_sql.models_at_stake(self.warehouse, sql) if self.maker else ():
                recordings.enter_context(self.recording_attachments(relation))
            for _, statements in self._recordings:
                statements.append(sql)
            try:
                return carrying.execute(self, sql, partial(super().execute, sql, bindings, fetch=fetch))
            except DatabaseError as error:
                if bindings or not self._is_held_up_by_kept_view(error, sql):
                    raise
            with self.transaction():
                self.alter(self._recordings[-1][0], sql)
            return QueryResult()

    def _is_held_up_by_kept_view(self, error: DatabaseError, sql: str) -> bool:
        """A hook that runs after the commit finds the views back on the table, where dbt has dropped them."""
        if self.in_transaction or len(self._recordings) != 1 or hook_sql.mentions(sql, "commit"):
            return False
        is_in_use = isinstance(error.__cause__, FeatureNotSupported | DependentObjectsStillExist)
        is_rebuilt = self.warehouse.is_rebuilt_whole(self._recordings[0][0])
        return is_in_use and is_rebuilt and bool(hook_sql.ALTERS_COLUMNS.search(sql))

    def run(self, sql: str, bindings: Sequence[Any] | None = None, *, fetch: bool = False) -> QueryResult:
        pieces = [] if bindings or self._in_attempt else waiting.pieces(sql)
        if not pieces:
            with _translated_errors(sql), self._driver.cursor() as cursor:
                self._send(cursor, sql, bindings)
                return _result(cursor, fetch)
        is_own_transaction = len(pieces) > 1 and not self.in_transaction  # as statements that are sent together are
        with self._all_or_nothing() if is_own_transaction else nullcontext():
            for text, locks in pieces:
                result = (
                    waiting.until_free(self, partial(self._attempt, text)) if locks else self.run(text, fetch=fetch)
                )
        return result

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A transaction that the relation cache and the work left for a commit know nothing of."""
        self.run("begin")
        try:
            yield
        except BaseException:
            with suppress(DatabaseError):
                self.run("rollback")
            raise
        self.run("commit")

    def _attempt(self, sql: str, seconds: float) -> QueryResult:
        """Run SQL that waits no longer than this for a lock, in one round trip. If it is blocked, it is undone."""
        before, after = [waiting.limit_sql(seconds)], [waiting.END_LIMIT_SQL]
        if is_nested := self.in_transaction:
            before, after = ["savepoint waiting", *before], [*after, "release waiting"]
        try:
            with _translated_errors(sql), self._driver.cursor() as cursor:
                self._send(cursor, f"{';'.join(before)};\n{sql}\n;{';'.join(after)}")
                return _result(cursor.set_result(-1 - len(after)), fetch=True)
        except DatabaseError as error:
            if is_nested and waiting.is_blocked(error):
                self.run("rollback to waiting; release waiting")
            raise

    def without_queueing[Result](self, action: Callable[[], Result]) -> Result:
        def attempt(seconds: float) -> Result:
            with self.savepoint():
                self.run(waiting.limit_sql(seconds))
                self._in_attempt = True
                try:
                    result = action()
                finally:
                    self._in_attempt = False
                self.run(waiting.END_LIMIT_SQL)
                return result

        return action() if self._in_attempt else waiting.until_free(self, attempt)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        with self.atomic():
            self.run("savepoint attempt")
            try:
                yield
            except TaError:
                if self.in_transaction:
                    self.run("rollback to attempt; release attempt")
                raise
            self.run("release attempt")

    def set_mark(self, name: str) -> None:
        self.run(f"savepoint {name}")

    def return_to_mark(self, name: str) -> bool:
        self.run(f"rollback to {name}")
        return True

    @contextmanager
    def usual_settings(self) -> Iterator[None]:
        if not self.setting_sql:
            yield
            return
        ours = "".join(f"set local {each};" for each in ("client_encoding = 'utf8'", *self._settings))
        # In a block, so that `PooledSession` does not repeat it in later transactions.
        block = f"begin set session authorization default; reset role; reset all; {ours} end"
        self.run(f"savepoint own_settings; do {literal(block)}")
        yield
        self.run("rollback to own_settings")

    def hold_for_reading(self, relation: Relation) -> None:
        self.run(f"{waiting.limit_sql(0.1)}; select from {relation.render()} limit 0; {waiting.END_LIMIT_SQL}")

    def commit(self) -> None:
        # Neither state is an error to psycopg: the server answers the first with a rollback, the second looks idle.
        if self._driver.pgconn.transaction_status in (TransactionStatus.INERROR, TransactionStatus.UNKNOWN):
            raise DatabaseError("Nothing was committed, because a statement failed or the connection was lost.")
        super().commit()

    def rollback(self) -> None:
        with suppress(DatabaseError):  # the connection is lost, so the server has rolled back itself
            super().rollback()

    def interrupt(self) -> None:
        with suppress(psycopg.Error):
            self._driver.cancel_safe(timeout=self.warehouse.options["connect_timeout"])

    def close(self) -> None:
        self._driver.close()

    def _matching(self, place: Relation, name: str, visible: str) -> str:
        """A condition on the catalog's column `name`. Without a schema, `visible` asks the search path instead."""
        _, schema, identifier = map(literal, self.warehouse.key(place))
        within = f"n.nspname = {schema}" if place.schema else visible
        return f"{within} and {name} = {identifier}" if place.identifier else within

    def _pg_class_rows(self, place: Relation) -> str:
        matching = self._matching(place, "c.relname", "pg_table_is_visible(c.oid)")
        return f"pg_class c join pg_namespace n on n.oid = c.relnamespace and {matching}"

    def read_relations(self, place: Relation) -> list[Relation]:
        return self._relations(place, self.rows(self._relations_sql(place)))

    def _relations_sql(self, place: Relation) -> str:
        matching = self._matching(place, "p.proname", "pg_function_is_visible(p.oid)")
        return f"""
            select n.nspname, p.proname, 'function' as kind
            from pg_proc p join pg_namespace n on n.oid = p.pronamespace and {matching}
            union all
            select n.nspname, c.relname, {RELATION_TYPE}
            from {self._pg_class_rows(place)} where c.relkind in ('r', 'p', 'f', 'v', 'm')
            order by 2, 3
        """

    def _relations(self, place: Relation, rows: list[tuple[Any, ...]]) -> list[Relation]:
        database = place.database or self.warehouse.project.target.database
        # A relation sorts after a function of its name, and so stands for that name.
        return list({row[1]: Relation(database, *row) for row in rows}.values())

    def schemas(self, database: str | None) -> list[str]:
        self.warehouse.check_database(database)
        return [name for (name,) in self.rows("select nspname from pg_namespace")]

    def catalog(self, database: str | None, schema: str) -> list[CatalogColumn]:
        if database and database.lower() != self.warehouse.project.target.database.lower():
            return []
        place = Relation(database, schema, quote_policy=self.warehouse.project.quoting)
        sql = f"""
            select c.relname,
                   case c.relkind when 'v' then 'VIEW' when 'm' then 'MATERIALIZED VIEW' else 'BASE TABLE' end,
                   obj_description(c.oid, 'pg_class'), pg_get_userbyid(c.relowner),
                   a.attname, a.attnum, format_type(a.atttypid, a.atttypmod), col_description(c.oid, a.attnum)
            from {self._pg_class_rows(place)} join pg_attribute a on a.attrelid = c.oid
            where c.relkind in ('r', 'p', 'f', 'v', 'm') and a.attnum > 0 and not a.attisdropped
            order by c.relname, a.attnum
        """
        return [CatalogColumn(*row) for row in self.rows(sql)]

    def columns(self, relation: Relation) -> list[Column]:
        if relation.external:
            return self.describe(f"select * from {relation.render()} as external")
        if not relation.identifier:
            return []
        attributes = f"{self._pg_class_rows(relation)} join pg_attribute x on x.attrelid = c.oid"
        return self._described(f"select x.* from {attributes} where x.attnum > 0 and not x.attisdropped")

    def describe(self, sql: str) -> list[Column]:
        empty = f"select * from (\n{sql}\n) as described limit 0"
        with _translated_errors(empty), self._driver.cursor() as cursor:
            self._send(cursor, empty)
            result = cursor.pgresult
            names = [column.name for column in cursor.description or ()]
            if result is None or not names:
                return []
            rows = (f"({literal(name)}, {result.ftype(i)}::oid, {result.fmod(i)}, {i})" for i, name in enumerate(names))
            return self._described(f"select * from (values {', '.join(rows)}) v(attname, atttypid, atttypmod, attnum)")

    def _described(self, attributes: str) -> list[Column]:
        return [PostgresColumn(*row) for row in self.rows(_DESCRIBE.format(attributes))]

    def lock(self, relation: Relation) -> Relation | None:
        key = self.warehouse.key(relation)
        name_lock = f"{waiting.mark_sql(self.warehouse)}; {lock_names_sql([key])}"
        if not relation.identifier:
            waiting.until_free(self, partial(self._attempt, name_lock), f"the schema {key[1]}")
            return None
        # Dropping a table locks those that its foreign keys point at, which another such build may be reading.
        keys = f"""
            select pg_advisory_xact_lock(hashtextextended('foreign keys', 0))
            from {self._pg_class_rows(relation)} join pg_constraint k on k.conrelid = c.oid and k.contype = 'f' limit 1
        """
        # One round trip. The last statement still sees what was committed while the others waited.
        attempt = partial(self._attempt, f"{name_lock}; {keys}; {self._relations_sql(relation)}")
        rows = waiting.until_free(self, attempt, ".".join(key[1:])).rows
        found = next(iter(self._relations(relation, rows)), None)
        self.remember(relation, found)
        return found

    def lock_out_readers(self, relation: Relation) -> None:
        if self.in_transaction:
            self.without_queueing(lambda: lock_views_above(self, relation))

    def empty(self, table: Relation) -> None:
        self.execute(refill.emptying_sql(self, table))

    def replace(self, swap: Swap, selected: Collection[str] = ()) -> bool:
        return Change(self, swap.old, selected).replace(swap)

    def alter(self, relation: Relation, sql: str, selected: Collection[str] = ()) -> None:
        Change(self, relation, selected).alter(sql)

    @contextmanager
    def recording_attachments(self, relation: Relation) -> Iterator[None]:
        executed: list[str] = []
        self._recordings.append((relation, executed))
        try:
            with carrying.recording_own(self, relation, executed, self.maker or "model"):
                yield
        finally:
            self._recordings.pop()
        self.hooks_done()

    def others_indexes(self, relation: Relation) -> list[str]:
        theirs = [each for each in carrying.by_owner(self, relation).others if each.kind == "index"]
        carrying.note_carried(self, relation, theirs)
        return [each.name for each in theirs]

    def have_same_query(self, view: Relation, other_view: Relation) -> bool:
        return bool(self.rows(f"select pg_get_viewdef({oid(view)}) = pg_get_viewdef({oid(other_view)})")[0][0])

    def count_rows(self, table: Relation) -> RowCount:
        [([explained],)] = self.rows(f"explain (format json) select from {table.render()}")
        if explained["Plan"]["Total Cost"] > _CHEAP_SCAN:
            return RowCount(int(explained["Plan"]["Plan Rows"]), is_exact=False)
        return RowCount(self.rows(f"select count(*) from {table.render()}")[0][0], is_exact=True)

    def delete_listeners(self, table: Relation) -> dict[str, bool]:
        sql = f"""
            select pg_describe_object(tableoid, oid, 0), confdeltype not in ('a', 'r')
            from pg_constraint where contype = 'f' and confrelid = {oid(table)}
            union all
            select pg_describe_object(tableoid, oid, 0), false
            from pg_trigger where tgrelid = {oid(table)} and not tgisinternal and tgtype & {_ON_DELETE} <> 0
        """
        return dict(self.rows(sql))

    def load_csv(self, relation: Relation, columns: str, file: Path) -> None:
        sql = rf"copy {relation.render()} ({columns}) from stdin (format csv, null E'\\N')"
        with (
            self.atomic(),  # which is what brings our role to a pooler's session
            _translated_errors(sql),
            self._driver.cursor() as cursor,
            cursor.copy(sql) as copy,
            file.open("rb") as rows,
        ):
            while chunk := rows.read(_COPY_CHUNK_BYTES):
                copy.write(chunk)

    def analyze(self, relation: Relation) -> None:
        self.run(f"analyze {relation.render()}")
