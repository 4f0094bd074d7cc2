"""A short text for a source that changes when new data has arrived in it."""

import re
from glob import iglob
from pathlib import Path

from transform_assets.build import freshness
from transform_assets.core.digests import hash_of
from transform_assets.core.errors import DatabaseError, ProjectError, TaError
from transform_assets.graph.results import Freshness, NodeResult
from transform_assets.sql.lease import Begin
from transform_assets.templating.context import Context
from transform_assets.warehouses.profile import local_file

_STRING = r"'((?:[^']|'')*+)'"
_FIRST_ARGUMENT = re.compile(rf"\[[^\]]*\]|{_STRING}")


def watermark(context: Context) -> str | None:
    """None for a source that holds nothing yet."""
    source = context.node.source
    assert source is not None
    if not (source.loaded_at_query or source.loaded_at_field):
        return _of_files(context)
    context.lease.begin = Begin.AS_DBT
    result = NodeResult(node=context.node)
    freshness.measure(context, result)
    return measured_watermark(context, result.freshness) if result.freshness else None


def measured_watermark(context: Context, measured: Freshness) -> str | None:
    source, newest = context.node.source, measured.max_loaded_at
    assert source is not None
    if newest is None or source.loaded_at_query:
        return newest.isoformat() if newest else None
    # A date, or the time of a load that is still under way, is shared by rows that arrive later.
    field, only = source.loaded_at_field, (source.freshness or {}).get("filter") or "true"
    latest = f"select max({field}) from {context.this} where {only}"
    # Beside a row at the end of time, no arrival is ever the latest, so all rows count.
    recent = "true" if newest.year == freshness.LATEST.year else f"({field}) = ({latest})"
    count = context.execute(f"select count(*) from {context.this} where ({only}) and {recent}", fetch=True)
    return f"{newest.isoformat()}, {count.rows[0][0]} rows"


def is_missing(context: Context, error: Exception) -> bool:
    """Whether the statement that failed reads the source, and the warehouse has no table or view of that name."""
    if not (isinstance(error, DatabaseError) and str(context.this) in (error.sql or "")):
        return False
    try:
        with context:
            return not context.this.external and context.connection.find(context.this) is None
    except TaError:
        return False


def _of_files(context: Context) -> str | None:
    argument = _FIRST_ARGUMENT.search(context.this.external or "")
    if argument is None:
        raise ProjectError("The source's external_location names no file.", hint="Give it a loaded_at_field.")
    patterns = [text.replace("''", "'") for text in re.findall(_STRING, argument[0])]
    files = sorted(file for pattern in patterns for file in _listed(context, pattern))
    return f"{len(files)} files, {hash_of('sha1', repr(files))}" if files else None


def _listed(context: Context, pattern: str) -> list[tuple[object, ...]]:
    """Names, sizes and times. Local files are listed without the warehouse, which someone else may hold."""
    if local_file(pattern, context.project.working_dir) is None:
        return context.connection.list_files(pattern)
    root = context.project.working_dir
    matches = [root / name for name in iglob(str(Path(pattern).expanduser()), root_dir=root, recursive=True)]  # noqa: PTH207
    files = (file for match in matches for file in (match, *match.rglob("*")) if file.is_file())
    return [(str(file), (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
