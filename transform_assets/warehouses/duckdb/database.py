"""Opening a DuckDB database as the profile describes it, after waiting for whoever else holds its file."""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import duckdb

from transform_assets.core.errors import DatabaseError
from transform_assets.warehouses.profile import local_file
from transform_assets.warehouses.relation import literal
from transform_assets.warehouses.relation_cache import Key, RelationCache
from transform_assets.warehouses.state import LOCK_TIMEOUT, WarehouseBusy, WarehouseState

_POLL_SECONDS = 0.1
_HELD_BY_A_PROCESS = re.compile(r"(?:Conflicting lock is held in|already open in)\s+(.+?\(PID \d+\))", re.DOTALL)
_HELD_IN_THIS_PROCESS = ("with a different configuration", "Unique file handle conflict")


@contextmanager
def translated_errors(sql: str | None = None) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        # The statements that open a database hold credentials, and DuckDB's excerpt of one may cut them past masking.
        message = str(error) if sql else str(error).partition("\nLINE ")[0]
        raise DatabaseError(message.strip(), sql=sql) from error


class Shared:
    """What all runs of this process on one file know together. No other process has the file meanwhile."""

    def __init__(self) -> None:
        self.cache = RelationCache()
        self.foreign_key_tables: set[Key] | None = None  # read on first use
        self._locks: dict[tuple[str, ...], threading.Lock] = {}

    def lock(self, name: tuple[str, ...]) -> threading.Lock:
        return self._locks.setdefault(name, threading.Lock())


_shared: WeakValueDictionary[str, Shared] = WeakValueDictionary()
_guard = threading.Lock()


class Database:
    def __init__(self, warehouse: WarehouseState):
        self._warehouse = warehouse
        self._options = warehouse.options
        self._working_dir = warehouse.project.working_dir
        self.path = self._resolved(self._options["path"])
        self.has_own_working_dir = self._working_dir != Path.cwd()
        self._session_sql = self._session_statements()
        with translated_errors():
            self._root = self._open_when_free()
        with _guard:
            self.shared = Shared() if self.path == ":memory:" else _shared.setdefault(self.path, Shared())

    @cached_property
    def has_locked_settings(self) -> bool:
        with self.cursor() as cursor, translated_errors():
            return bool(cursor.execute("select current_setting('lock_configuration')").fetchall()[0][0])

    def cursor(self) -> duckdb.DuckDBPyConnection:
        with translated_errors():
            cursor = self._root.cursor()
            if self._session_sql:
                cursor.execute(self._session_sql)
        return cursor

    def close(self) -> None:
        self.shared.foreign_key_tables = None
        with translated_errors():
            self._root.close()

    def _open_when_free(self) -> duckdb.DuckDBPyConnection:
        warehouse = self._warehouse
        deadline = time.monotonic() + warehouse.lock_timeout
        attempts = self._options.get("retries", {}).get("connect_attempts", 1)
        announced = None
        while True:
            try:
                return self._open()
            except duckdb.Error as error:
                holder = _holder(str(error))
                if holder is None:
                    attempts -= 1
                    if attempts < 1 or not self.is_retryable(error):
                        raise
                    warehouse.cancelled.wait(1)
                    continue
                file = match[1] if (match := re.search(r'file "(.+?)"', str(error))) else self.path
            held = f"The DuckDB file {file} is held by {holder}."
            if time.monotonic() >= deadline:
                hint = f"Close it there, or let {LOCK_TIMEOUT} allow a longer wait than {warehouse.lock_timeout:g} s."
                raise WarehouseBusy(held, hint=hint)
            if holder != announced:
                announced = holder
                warehouse.listener.message("info", f"{held} Waiting for up to {warehouse.lock_timeout:g} s.")
            warehouse.cancelled.wait(_POLL_SECONDS)
            warehouse.refuse_if_cancelled()

    def is_retryable(self, error: BaseException | None) -> bool:
        return type(error).__name__ in self._options.get("retries", {}).get("retryable_exceptions", ["IOException"])

    def _open(self) -> duckdb.DuckDBPyConnection:
        options = self._options
        if file := local_file(options["path"], self._working_dir):
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise DatabaseError(f"The folder of the DuckDB file {file} cannot be made: {error.strerror}.") from None
        root = duckdb.connect(self.path, config=dict(options.get("config_options", {})))
        try:
            for extension in options.get("extensions", ()):
                _load_extension(root, extension)
            for statement in self._secret_statements():
                root.execute(statement)
            for spec in options.get("filesystems", ()):
                _register_filesystem(root, spec)
            for entry in options.get("attach", ()):
                root.execute(self._attach_statement(entry))
        except BaseException:
            root.close()  # so that two runs never wait for each other's attached files
            raise
        return root

    def _resolved(self, path: str) -> str:
        return str(local_file(path, self._working_dir) or path)

    def _session_statements(self) -> str:
        settings = dict(self._options.get("settings", {}))
        folders = [folder for folder in str(settings.get("file_search_path", "")).split(",") if folder]
        if self.has_own_working_dir:
            settings["file_search_path"] = ",".join(map(self._resolved, [".", *folders]))
        return "".join(f"set {name} = {literal(value)};" for name, value in settings.items())

    def _secret_statements(self) -> Iterator[str]:
        secrets = list(self._options.get("secrets", ()))
        if "use_credential_provider" in self._options:
            secrets.append({"type": "s3", "provider": "credential_chain"})
        for number, secret in enumerate(secrets, 1):
            fields = {key: value for key, value in secret.items() if value is not None}
            name = fields.pop("name", f"_dbt_secret_{number}")
            lifetime = "persistent" if fields.pop("persistent", False) else "temporary"
            yield f"create or replace {lifetime} secret {name} ({_option_list(fields)})"

    def _attach_statement(self, entry: Mapping[str, Any]) -> str:
        alias = f" as {entry['alias']}" if entry.get("alias") else ""
        options = (entry.get("options") or {}) | {k: entry[k] for k in ("type", "secret", "read_only") if entry.get(k)}
        listed = f" ({_option_list(options)})" if options else ""
        return f"attach if not exists {literal(self._resolved(entry['path']))}{alias}{listed}"


def _holder(message: str) -> str | None:
    if match := _HELD_BY_A_PROCESS.search(message):
        return " ".join(match[1].split())
    if any(sign in message for sign in _HELD_IN_THIS_PROCESS):
        return "another connection of this process, with other settings"
    return "another process" if "Conflicting lock" in message else None


def _load_extension(root: duckdb.DuckDBPyConnection, extension: str | Mapping[str, str]) -> None:
    name, repo = (extension, None) if isinstance(extension, str) else (extension["name"], extension["repo"])
    try:
        root.load_extension(name)  # one that is built in or installed needs no network
    except duckdb.IOException:
        origin = "" if repo is None else f" from {repo if repo.isidentifier() else literal(repo.strip(chr(39)))}"
        root.execute(f"install {literal(name)}{origin}")
        root.load_extension(name)


def _register_filesystem(root: duckdb.DuckDBPyConnection, spec: Mapping[str, Any]) -> None:
    try:
        import fsspec

        filesystem = fsspec.filesystem(spec["fs"], **{key: value for key, value in spec.items() if key != "fs"})
    except (ImportError, ValueError, TypeError) as error:
        raise DatabaseError(f"The profile's file system '{spec['fs']}' cannot be used: {error}") from None
    protocol = filesystem.protocol
    if not root.filesystem_is_registered(protocol if isinstance(protocol, str) else protocol[0]):
        root.register_filesystem(filesystem)


def _option_list(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} {_option(key, value)}" for key, value in options.items() if value is not None)


def _option(key: str, value: Any) -> str:
    if isinstance(value, dict):
        return "map {" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    is_sql = isinstance(value, bool) or key == "extra_http_headers" or re.fullmatch(r"'[^']*'", str(value))
    return str(value) if is_sql else literal(value)
