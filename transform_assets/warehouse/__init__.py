"""One small adapter interface, with each warehouse behind it found by entry point."""

from functools import cache

from transform_assets.graph.errors import ProjectError
from transform_assets.warehouse.base import Warehouse

ENTRY_POINTS = "transform_assets.warehouses"


@cache
def warehouse_class(adapter_type: str) -> type[Warehouse]:
    from importlib.metadata import entry_points

    known = entry_points(group=ENTRY_POINTS)
    if adapter_type not in known.names:
        raise ProjectError(
            f"The warehouse type '{adapter_type}' is not supported.",
            hint=f"Choose a target of type {' or '.join(sorted(known.names))}.",
        )
    found: type[Warehouse] = known[adapter_type].load()
    return found
