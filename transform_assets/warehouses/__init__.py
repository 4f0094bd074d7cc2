"""All that one warehouse does differently from another. Each is found by its profile's `type`, as an entry point."""

from functools import cache
from pkgutil import resolve_name

from transform_assets.core.errors import ProjectError
from transform_assets.warehouses.base import Warehouse

ENTRY_POINTS = "transform_assets.warehouses"
# Reading the entry points takes longer than a cached `ta ls` does, so our own two are listed here too.
_BUILT_IN = {
    "duckdb": "transform_assets.warehouses.duckdb:DuckDB",
    "postgres": "transform_assets.warehouses.postgres:Postgres",
}


@cache
def warehouse_class(adapter_type: str) -> type[Warehouse]:
    found: type[Warehouse] = resolve_name(_BUILT_IN.get(adapter_type) or _entry_point(adapter_type))
    return found


def _entry_point(adapter_type: str) -> str:
    from importlib.metadata import entry_points

    known = entry_points(group=ENTRY_POINTS)
    if adapter_type not in known.names:
        raise ProjectError(
            f"The warehouse type '{adapter_type}' is not supported.",
            hint=f"Choose a target of type {' or '.join(sorted(known.names))}.",
        )
    return known[adapter_type].value
