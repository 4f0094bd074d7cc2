"""Run a dbt project, unmodified, as native Dagster assets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transform_assets.orchestration.component import ProjectComponent as ProjectComponent
    from transform_assets.orchestration.definitions import load_definitions as load_definitions
    from transform_assets.orchestration.engine.storage import GroupedEventLog as GroupedEventLog
    from transform_assets.orchestration.executors import thread_executor as thread_executor
    from transform_assets.orchestration.executors import with_hooks as with_hooks
    from transform_assets.orchestration.selection import asset_selection as asset_selection

# Imported on first use, because Dagster takes longer to import than most commands take to run.
_EXPORTS = {
    "GroupedEventLog": "engine.storage",
    "ProjectComponent": "component",
    "asset_selection": "selection",
    "load_definitions": "definitions",
    "thread_executor": "executors",
    "with_hooks": "executors",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.orchestration.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    """`dg` finds components by listing the module."""
    return [*globals(), *_EXPORTS]
