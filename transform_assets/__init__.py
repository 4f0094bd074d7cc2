"""Run a dbt project, unmodified, as native Dagster assets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transform_assets.orchestration.code_location import load_definitions as load_definitions
    from transform_assets.orchestration.component import ProjectComponent as ProjectComponent
    from transform_assets.orchestration.definitions.selection import asset_selection as asset_selection
    from transform_assets.orchestration.event_log.grouped import GroupedEventLog as GroupedEventLog
    from transform_assets.orchestration.runs.executors import thread_executor as thread_executor
    from transform_assets.orchestration.runs.executors import with_hooks as with_hooks

# Imported on first use, because Dagster takes longer to import than most commands take to run.
_EXPORTS = {
    "GroupedEventLog": "event_log.grouped",
    "ProjectComponent": "component",
    "asset_selection": "definitions.selection",
    "load_definitions": "code_location",
    "thread_executor": "runs.executors",
    "with_hooks": "runs.executors",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.orchestration.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    """`dg` finds components by listing the module."""
    return [*globals(), *_EXPORTS]
