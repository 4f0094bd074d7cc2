"""The ledger's tables: finding or making them, reading them once, and writing to them."""

import threading
from contextlib import suppress

from transform_assets.build.ledger import slices
from transform_assets.build.ledger.entries import COLUMNS, KEY_COLUMNS, Entry
from transform_assets.core.errors import DatabaseError, ProjectError
from transform_assets.warehouses.base import Warehouse
from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.relation import Relation, literal
from transform_assets.warehouses.state import WarehouseBusy

FORMAT = 1
_SUFFIX = "__ta"
# Each table's columns and key.
_TABLES: dict[str, tuple[dict[str, str], tuple[str, ...]]] = {
    "format": ({"version": "integer"}, ("version",)),
    "relations": (COLUMNS, KEY_COLUMNS),
    "slices": (dict.fromkeys(KEY_COLUMNS, "text") | slices.COLUMNS, (*KEY_COLUMNS, "batch")),
}

type Key = tuple[str, str, str]


class Ledger:
    """One target's ledger during one run. Where the role may not keep one, it is empty and writes nothing."""

    def __init__(self, warehouse: Warehouse, database: str | None, target_schema: str | None):
        self._warehouse = warehouse
        name = warehouse.suffixed(target_schema or "", _SUFFIX)
        self.schema = Relation(database, name, quote_policy=warehouse.project.quoting)
        self.entries: dict[Key, Entry] = {}  # as they were read, and as this run has committed them since
        self.has_marks = False  # whether any entry may be partial
        self._tables: set[str] | None = None  # those that exist, once that is known
        self._usable: bool | None = None
        self._lock = threading.Lock()

    @property
    def is_usable(self) -> bool:
        return bool(self._usable)

    @property
    def tables(self) -> set[str]:
        """The names of those in its schema, as they were read. Whoever adds or drops another says so here."""
        return set() if self._tables is None else self._tables

    @property
    def what_to_grant(self) -> str:
        """The hint of a feature that needs a ledger, where there is none."""
        schema = self.schema.schema
        return f"Let the role create the schema {schema}, or create it and grant the role all on it and on its tables."

    def table(self, name: str) -> Relation:
        return self.schema.replace_path(identifier=name).incorporate(type=Relation.Table)

    def key(self, relation: Relation) -> Key:
        database, schema, name = self._warehouse.key(relation)
        return "" if database == self._warehouse.key(self.schema)[0] else database, schema, name

    def relation_of(self, entry: Entry) -> Relation:
        return Relation(entry.database_name or self.schema.database, entry.schema_name, entry.relation_name)

    def entry(self, relation: Relation) -> Entry | None:
        return self.entries.get(self.key(relation))

    def open(self, *, create: bool = True) -> None:
        """Read the ledger, once, on a connection of its own. Raises ProjectError for one of a newer format."""
        with self._lock:
            if self._usable is not None:
                return
            with self._warehouse.connection() as connection:
                try:
                    if self._tables is None:
                        self._read(connection)
                    if create:
                        self._prepare_writing(connection)
                except DatabaseError as error:
                    self._do_without(error)

    def read_again(self, connection: Connection, relation: Relation) -> Entry | None:
        """The entry as it is now. Under the relation's lock, no other run can change it."""
        return self._read_one(connection, relation) if self._usable else None

    def look_up(self, relation: Relation) -> Entry | None:
        """An entry of another target's ledger, which may not exist or be ours to read."""
        with self._warehouse.connection() as connection, suppress(DatabaseError):
            return self._read_one(connection, relation)
        return None

    def forget_sql(self, entry: Entry) -> str:
        return f"delete from {self.table('relations')} where {self.matching(entry.key)}"

    def forget(self, entry: Entry) -> None:
        """Unless a build has replaced it meanwhile. The relation then counts as one that dbt built."""
        with self._lock, self._warehouse.connection() as connection, suppress(DatabaseError):
            connection.run(f"{self.forget_sql(entry)} and version = {literal(entry.version)}")

    def write(self, connection: Connection, entry: Entry) -> None:
        """Part of the open transaction. Put the entry into `entries` once that is committed."""
        if self._usable:
            self.has_marks |= bool(entry.partial)
            insert = f"insert into {self.table('relations')} ({', '.join(COLUMNS)}) values ({entry.as_sql()})"
            with connection.atomic():
                connection.run(f"{self.forget_sql(entry)}; {insert}")

    def shares_transactions_with(self, relation: Relation) -> bool:
        """A transaction writes to one database only."""
        return not self.key(relation)[0]

    @staticmethod
    def matching(key: Key) -> str:
        """The condition that picks a relation's rows."""
        return " and ".join(f"{column} = {literal(value)}" for column, value in zip(KEY_COLUMNS, key, strict=True))

    def _select(self) -> str:
        return f"select {', '.join(COLUMNS)} from {self.table('relations')}"

    def _read_one(self, connection: Connection, relation: Relation) -> Entry | None:
        rows = connection.rows(f"{self._select()} where {self.matching(self.key(relation))}")
        return Entry.of_row(rows[0]) if rows else None

    def _read(self, connection: Connection) -> None:
        tables = {str(each.identifier) for each in connection.read_relations(self.schema)}
        if "format" in tables:
            [(version,)] = connection.rows(f"select max(version) from {self.table('format')}")
            if (version or FORMAT) > FORMAT:
                raise ProjectError(
                    f"The ledger in the schema {self.schema.schema} has format {version}, and this release knows "
                    f"only {FORMAT}. Nothing was built.",
                    hint="Upgrade transform-assets to the release that last built there.",
                )
        if "relations" in tables:
            self.entries = {entry.key: entry for entry in map(Entry.of_row, connection.rows(self._select()))}
            self.has_marks = any(entry.partial for entry in self.entries.values())
        self._tables = tables

    def _prepare_writing(self, connection: Connection) -> None:
        with connection.transaction():
            if not _TABLES.keys() <= (self._tables or set()):
                self._create(connection)
            # A missing privilege must show now, and not in the transaction of a model.
            tables = map(self.table, _TABLES.keys() - {"format"})
            probes = (f"delete from {t} where false; insert into {t} select * from {t} where false" for t in tables)
            connection.run(";".join(probes))
        self._usable = True

    def _create(self, connection: Connection) -> None:
        connection.lock(self.schema)  # other runs may be doing the same
        if self._warehouse.key(self.schema)[1] not in connection.schemas(self.schema.database):
            connection.create_schema(self.schema)
        for name, (columns, key) in _TABLES.items():
            parts = [f"{column} {data_type}" for column, data_type in columns.items()]
            if self._warehouse.primary_keys_are_cheap:
                parts.append(f"primary key ({', '.join(key)})")
            connection.run(f"create table if not exists {self.table(name)} ({', '.join(parts)})")
        table = self.table("format")
        connection.run(f"insert into {table} select {FORMAT} where not exists (select 1 from {table})")

    def _do_without(self, error: DatabaseError) -> None:
        self._warehouse.refuse_if_cancelled()
        if isinstance(error, WarehouseBusy):
            raise error
        self._usable, self.entries = False, {}
        cause = error.message.splitlines()[0]
        text = f"The ledger in the schema {self.schema.schema} cannot be kept: {cause}"
        if self._tables == set():  # there is none, and this role may not make one
            self._warehouse.listener.message("debug", self._warehouse.project.secrets.mask(text))
        else:
            self._warehouse.warn(f"{text}. {self.what_to_grant}")
