"""A worker's cursor on a DuckDB database."""

import re
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import duckdb

from transform_assets.core.errors import DatabaseError
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.connection import (
    COMMENTS,
    LARGE_TABLE,
    CatalogColumn,
    Connection,
    QueryResult,
    RowCount,
    Swap,
)
from transform_assets.warehouses.duckdb import dependents
from transform_assets.warehouses.duckdb.database import Database, translated_errors
from transform_assets.warehouses.duckdb.dialect import DuckDBColumn, in_schema_of
from transform_assets.warehouses.duckdb.paths import with_absolute_paths
from transform_assets.warehouses.relation import Relation, literal
from transform_assets.warehouses.relation_cache import Key
from transform_assets.warehouses.seeds.file import MAX_ROW_BYTES
from transform_assets.warehouses.state import WarehouseState

_MAY_CONTROL_TRANSACTIONS = re.compile(rf"(?:\A|;){COMMENTS}(begin|start|commit|end|rollback|abort)\b", re.I | re.S)
_MAKES_TEMPORARY = re.compile(
    r'\bcreate\s+temp(?:orary)?\s+(table|view|macro|function)\s+(?!if\s)("[^"]+"|\w+)', re.IGNORECASE
)
_MAX_BITS = 1_000_000_000  # DuckDB's limit


class DuckDBConnection(Connection):
    def __init__(self, warehouse: WarehouseState, database: Database):
        super().__init__(warehouse)
        self.cursor = self.python_session = database.cursor()
        self._database = database
        self._in_transaction = False  # DuckDB does not tell, so we follow the statements
        self._statements: list[str] = []  # of the open transaction
        self._held: list[threading.Lock] = []
        self._mark = 0  # a position in `_statements`
        self._may_have_failed = False

    @property
    def in_transaction(self) -> bool:
        return self._in_transaction

    def has_written(self) -> bool:
        parsed = (each for sql in self._statements for each in self.cursor.extract_statements(sql))
        return any(statement.type != duckdb.StatementType.SELECT for statement in parsed)

    def execute(self, sql: str, bindings: Sequence[Any] | None = None, *, fetch: bool = False) -> QueryResult:
        if self._database.has_own_working_dir:
            sql = with_absolute_paths(sql, self.warehouse.project.working_dir)
        return super().execute(sql, bindings, fetch=fetch)

    @contextmanager
    def _errors_noted(self, sql: str) -> Iterator[None]:
        try:
            with translated_errors(sql):
                yield
        except DatabaseError:
            self._may_have_failed = True
            raise

    def run(self, sql: str, bindings: Sequence[Any] | None = None, *, fetch: bool = False) -> QueryResult:
        with self._errors_noted(sql):
            if sql in ("begin", "commit", "rollback"):
                return self._control_transaction(sql)
            if not _MAY_CONTROL_TRANSACTIONS.search(sql):
                return self._run(sql, bindings, fetch)
            result = QueryResult()
            for statement in self.cursor.extract_statements(sql):
                if control := _MAY_CONTROL_TRANSACTIONS.match(statement.query):
                    result = self._control_transaction(control[1])
                else:
                    result = self._run(statement.query, bindings, fetch)
            return result

    def _control_transaction(self, verb: str) -> QueryResult:
        """As on PostgreSQL, a needless `begin` or `commit` does no harm: hooks are written with both."""
        verb = {"start": "begin", "end": "commit", "abort": "rollback"}.get(verb.lower(), verb.lower())
        if (verb == "begin") != self._in_transaction:
            self._in_transaction = False  # a commit that fails rolls back, and a begin that fails opens nothing
            self._statements.clear()
            self.cursor.execute(verb)
            self._in_transaction = verb == "begin"
        return QueryResult()

    def _run(self, sql: str, bindings: Sequence[Any] | None, fetch: bool) -> QueryResult:
        cursor = self._execute_with_retries(sql, bindings)
        if self._in_transaction:
            self._statements.append(sql)
        if cursor is None or cursor.description is None:  # nothing but comments
            return QueryResult()
        names = [column[0] for column in cursor.description]
        if fetch:
            return QueryResult(names, self._rows(sql))
        counted = cursor.fetchone() if names == ["Count"] else None  # how DuckDB answers a write
        cursor.complete()  # or a query would run only as far as it is read, and block the cursor
        return QueryResult(message=f"OK {counted[0]}", rows_affected=counted[0]) if counted else QueryResult()

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        types = [str(column[1]) for column in self.cursor.description]
        try:
            return self.cursor.fetchall()
        except OverflowError:
            query = self.cursor.extract_statements(sql)[-1]
        # An interval is too long for Python, so intervals are read again, as text.
        if query.type != duckdb.StatementType.SELECT:
            raise DatabaseError("The statement returns an interval too long to read.", sql=sql, hint="Cast it to text.")
        columns = (f"#{n}::varchar" if "INTERVAL" in name else f"#{n}" for n, name in enumerate(types, 1))
        return self.cursor.execute(f"select {', '.join(columns)} from query({literal(query.query)})").fetchall()

    def _execute_with_retries(self, statement: str, bindings: Sequence[Any] | None) -> duckdb.DuckDBPyConnection | None:
        # An error ends a transaction, so only a statement outside one can be tried again.
        attempts = 1 if self._in_transaction else self.warehouse.options.get("retries", {}).get("query_attempts", 1)
        for attempt in range(attempts - 1):
            try:
                return self.cursor.execute(statement, bindings)
            except duckdb.Error as error:
                if not self._database.is_retryable(error) or self.warehouse.cancelled.wait(2**attempt):
                    raise
        return self.cursor.execute(statement, bindings)

    def set_mark(self, name: str) -> None:
        """DuckDB has no savepoints. But it can let a transaction outlive a statement that could not even start."""
        if not self._database.has_locked_settings:
            self.run("set current_transaction_invalidation_policy = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE'")
        self._mark = len(self._statements)

    def return_to_mark(self, name: str) -> bool:
        """Of all that was done, only new temporary objects go."""
        made = _MAKES_TEMPORARY.findall(";".join(self._statements[self._mark :]))
        try:
            if made or self._may_have_failed:
                self.run("".join(f"drop {kind} if exists temp.{each};" for kind, each in reversed(made)) + "select 1")
        except DatabaseError:
            return False
        self._mark, self._may_have_failed = len(self._statements), False
        return self._in_transaction

    @contextmanager
    def usual_settings(self) -> Iterator[None]:
        own, usual = self._changed_settings()
        self._set(usual)
        yield
        if own and not self.return_to_mark(""):  # a failed transaction takes no `set`
            self.rollback()
        self._set(own)

    def _changed_settings(self) -> tuple[dict[str, str | None], dict[str, str | None]]:
        """Those in which this cursor differs from a new one: its own values, and the usual ones."""
        words = set(re.findall(r"\w+", " ".join(self.setting_sql).lower()))
        if words.isdisjoint(("set", "reset", "use", "pragma")):
            return {}, {}
        names = ", ".join(map(literal, words - {"schema"} | {"search_path"}))  # which `use` and `schema` change
        sql = f"select name, value from duckdb_settings() where lower(name) in ({names})"
        with self._database.cursor() as cursor, translated_errors():
            usual = dict(cursor.execute(sql).fetchall())
        own = {name: value for name, value in self.rows(sql) if value != usual[name]}
        return own, {name: usual[name] for name in own}

    def _set(self, settings: dict[str, str | None]) -> None:
        for name, value in settings.items():
            self.run(f"reset session {name}" if value is None else f"set session {name} = {literal(value)}")

    def interrupt(self) -> None:
        with suppress(duckdb.ConnectionException):  # it was closed meanwhile
            self.cursor.interrupt()

    def close(self) -> None:
        self.cursor.close()

    def read_relations(self, place: Relation) -> list[Relation]:
        key = self.warehouse.key(place)
        on_path = f"(temporary or lower(database_name) = {literal(key[0])} and schema_name = current_schema())"
        within = in_schema_of(key) if place.schema else on_path
        named = f"and lower(name) = {literal(key[2])}" if place.identifier else ""
        listings = (
            f"select database_name, schema_name, {kind}_name as name, '{kind}', temporary from duckdb_{kind}s()"
            f" where {within} and not internal {named}"
            for kind in ("table", "view")
        )
        rows = self.rows(" union all ".join(listings) + " order by temporary desc, name")
        return [Relation(*row[:4]) for row in rows]

    def schemas(self, database: str | None) -> list[str]:
        within = "" if database is None else f" where lower(database_name) = lower({literal(database)})"
        return [name for (name,) in self.rows(f"select schema_name from duckdb_schemas(){within}")]

    def catalog(self, database: str | None, schema: str) -> list[CatalogColumn]:
        sql = f"""
            select c.table_name, r.kind, r.comment, null, c.column_name, c.column_index, c.data_type, c.comment
            from duckdb_columns() c join (
                select table_oid, 'BASE TABLE' as kind, comment from duckdb_tables()
                union all select view_oid, 'VIEW', comment from duckdb_views()
            ) r using (table_oid)
            where {in_schema_of(self.warehouse.key(Relation(database, schema)))}
            order by c.table_name, c.column_index
        """
        return [CatalogColumn(*row) for row in self.rows(sql)]

    def columns(self, relation: Relation) -> list[Column]:
        if not (relation.external or self.find(relation)):  # asking about a missing one would end the transaction
            return []
        sql = f"select * from {relation.render()}"
        if relation.external:
            return self.describe(sql)
        with self._errors_noted(sql):
            bound = self.cursor.sql(sql)  # never run, and so several times as quick as `describe`
        return [DuckDBColumn(name, str(dtype)) for name, dtype in zip(bound.columns, bound.types, strict=True)]

    def describe(self, sql: str) -> list[Column]:
        return [DuckDBColumn(name, dtype) for name, dtype, *_ in self.rows(f"describe (\n{sql}\n)")]

    def count_rows(self, table: Relation) -> RowCount | None:
        """DuckDB counts its own tables without reading a column. Another kind of database would have to be scanned."""
        name = literal(self.warehouse.key(table)[0])
        if not self.rows(f"select 1 from duckdb_databases() where lower(database_name) = {name} and type = 'duckdb'"):
            return None
        return RowCount(self.rows(f"select count(*) from {table.render()}")[0][0], is_exact=True)

    def proves_unique(self, table: Relation, column: str) -> bool:
        """A large table's dense integer keys fit a bitmap, which fills ten times as fast as a hash table."""
        [(rows,)] = self.execute(f"select count(*) from {table.render()}", fetch=True).rows
        if rows < LARGE_TABLE:
            return False
        facts = f"select count({column}), min({column}), max({column}) from {table.render()}"
        [(count, low, high)] = self.execute(facts, fetch=True).rows
        if type(low) is not int or high - low >= min(8 * count, _MAX_BITS):
            return False
        bits = f"select bit_count(bitstring_agg({column}, {low}, {high})) = count({column}) from {table.render()}"
        return bool(self.execute(bits, fetch=True).rows[0][0])

    def lock(self, relation: Relation) -> Relation | None:
        key = self.warehouse.key(relation)
        # Replacing a table rewrites those whose foreign keys point at it, so all such tables of a schema share a lock.
        # Making such a key changes the table that it points at, so that goes for a contract's first build too.
        node = self.warehouse.node_at(relation)
        declared = {each["type"] for each in node.all_constraints} if node and node.config.contract_enforced else set()
        keyed = key in self._foreign_key_tables() or not declared.isdisjoint(("foreign_key", "custom"))
        lock = self._database.shared.lock(key[:2] if keyed else key)
        if lock not in self._held:
            while not lock.acquire(timeout=0.1):
                self.warehouse.refuse_if_cancelled()
            self._held.append(lock)
        return self.find(relation)

    def _transaction_ended(self, *, committed: bool) -> None:
        super()._transaction_ended(committed=committed)
        while self._held:
            self._held.pop().release()

    def _foreign_key_tables(self) -> set[Key]:
        shared = self._database.shared
        if (tables := shared.foreign_key_tables) is None:
            # On a cursor of its own, since a first query fixes what a transaction sees.
            with self._database.cursor() as cursor, translated_errors():
                tables = shared.foreign_key_tables = set(cursor.execute(dependents.FOREIGN_KEY_TABLES).fetchall())
        return tables

    def replace(self, swap: Swap, selected: Collection[str] = ()) -> bool:
        keyed = self.warehouse.key(swap.old) in self._foreign_key_tables()
        put_back = self.lift_foreign_keys(swap.old, selected) if keyed else lambda: None
        swap.run()
        put_back()
        return True

    def lift_foreign_keys(self, table: Relation, selected: Collection[str]) -> Callable[[], None]:
        return dependents.lift_foreign_keys(self, table, selected)

    def alter(self, relation: Relation, sql: str, selected: Collection[str] = ()) -> None:
        definition = dependents.Definition(self, relation)
        is_plain = not (definition.constraints or definition.indexes)
        with nullcontext() if is_plain else dependents.rewriting(self, definition, selected):
            self.execute(sql)

    def list_files(self, pattern: str) -> list[tuple[Any, ...]]:
        sql = f"select filename, size, epoch(last_modified) from read_blob({literal(pattern)})"
        return self.execute(sql, fetch=True).rows

    def load_csv(self, relation: Relation, columns: str, file: Path) -> None:
        form = rf"""
            format csv, header false, auto_detect false, delim ',', quote '"', escape '"', nullstr '\N',
            allow_quoted_nulls false, max_line_size {MAX_ROW_BYTES * 2}"""
        self.run(f"copy {relation.render()} ({columns}) from {literal(file)} ({form})")
