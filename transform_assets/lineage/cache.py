"""Keeps the last trace of each model, so that an unchanged one costs neither a parse nor sqlglot's import."""

from contextlib import suppress
from functools import cache
from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path

import orjson

from transform_assets.graph.files import write_atomically
from transform_assets.graph.settings import cache_dir
from transform_assets.lineage.model import Lineage, Origin, Query


def cached_trace(query: Query, slot: str) -> Lineage:
    """Trace a query. A slot holds one trace, so SQL that changes with every run does not fill the disk."""
    file = cache_dir() / "lineage" / f"{_digest(slot)}.json"
    digest = _digest(repr((_code_version(), query)))
    with suppress(OSError, ValueError, TypeError, AttributeError):  # A missing or damaged entry is traced anew.
        stored, columns, untraced, unlisted = orjson.loads(file.read_bytes())
        if stored == digest:
            origins = {name: tuple(Origin(*origin) for origin in found) for name, found in columns.items()}
            return Lineage(origins, dict(untraced), unlisted)

    from transform_assets.lineage.tracer import trace

    lineage = trace(query)
    with suppress(OSError, orjson.JSONEncodeError):  # A read-only or full disk only costs time.
        entry = [digest, lineage.columns, lineage.untraced, lineage.unlisted]
        write_atomically(file, orjson.dumps(entry, default=list))
    return lineage


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()


@cache
def _code_version() -> list[int]:
    """Changes when this package or sqlglot does."""
    files = sorted(Path(__file__).parent.glob("*.py"))
    if (sqlglot := find_spec("sqlglot")) and sqlglot.origin:
        files.append(Path(sqlglot.origin))
    return [file.stat().st_mtime_ns for file in files]
