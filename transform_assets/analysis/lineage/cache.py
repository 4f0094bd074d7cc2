"""Keeps the last trace of each model, so that an unchanged one costs neither a parse nor sqlglot's import."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from transform_assets.analysis.lineage.model import Lineage, Origin, Query
from transform_assets.core.cache import CacheFile


def cached_trace(query: Query, name: str) -> Lineage:
    """Trace a query. Only the last trace under each name is kept."""

    def compute() -> Lineage:
        from transform_assets.analysis.lineage.tracer import trace

        return trace(query)

    return CacheFile("lineage", name, query, _sqlglot_version()).get(compute, Lineage, Origin)


@cache
def _sqlglot_version() -> int | None:
    """When it was installed, which is quicker to learn than its version."""
    spec = find_spec("sqlglot")
    return Path(spec.origin).stat().st_mtime_ns if spec and spec.origin else None
