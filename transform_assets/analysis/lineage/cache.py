"""Keeps the last trace of each model, so that an unchanged one costs neither a parse nor sqlglot's import."""

import sqlite3
import threading
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import orjson

from transform_assets.analysis.lineage.model import Lineage, Origin, Query
from transform_assets.core.digests import digest
from transform_assets.graph.settings import cache_dir

_lock = threading.Lock()


def cached_trace(query: Query, slot: str) -> Lineage:
    """Trace a query. A slot holds one trace, so SQL that changes with every run does not fill the disk."""
    key = digest(slot), digest(_code_version(), query)
    for (stored,) in _execute("select trace from traces where slot = ? and digest = ?", *key):
        with suppress(ValueError, TypeError, AttributeError):  # A damaged entry is traced anew.
            columns, untraced, unlisted = orjson.loads(stored)
            origins = {name: tuple(Origin(*origin) for origin in found) for name, found in columns.items()}
            return Lineage(origins, dict(untraced), unlisted)

    from transform_assets.analysis.lineage.tracer import trace

    lineage = trace(query)
    with suppress(orjson.JSONEncodeError):
        entry = orjson.dumps([lineage.columns, lineage.untraced, lineage.unlisted], default=list)
        _execute("replace into traces values (?, ?, ?)", *key, entry)
    return lineage


def _execute(sql: str, *values: bytes) -> list[tuple[bytes]]:
    """A read-only, full or damaged cache only costs time."""
    file = cache_dir() / "lineage.db"
    with _lock, suppress(OSError):
        try:
            with suppress(sqlite3.OperationalError):
                return _database(file).execute(sql, values).fetchall()
        except sqlite3.DatabaseError:
            _database.cache_clear()
            file.unlink()
    return []


@lru_cache(maxsize=1)
def _database(file: Path) -> sqlite3.Connection:
    file.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(file, timeout=0.2, isolation_level=None, check_same_thread=False)
    database.executescript(
        "pragma synchronous = off; pragma journal_mode = wal;"
        "create table if not exists traces (slot primary key, digest, trace) without rowid"
    )
    return database


@cache
def _code_version() -> list[int]:
    """Changes when this package or sqlglot does."""
    files = sorted(Path(__file__).parent.glob("*.py"))
    if (sqlglot := find_spec("sqlglot")) and sqlglot.origin:
        files.append(Path(sqlglot.origin))
    return [file.stat().st_mtime_ns for file in files]
