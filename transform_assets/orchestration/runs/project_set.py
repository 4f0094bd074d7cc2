"""The projects behind some definitions. Each run reads their files again, under the launchpad's settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import dagster as dg

from transform_assets.core.errors import ProjectError
from transform_assets.graph.partitions import wall_clock
from transform_assets.graph.settings import Settings
from transform_assets.orchestration.runs.state import RunState
from transform_assets.orchestration.translation.layout import Layout
from transform_assets.orchestration.translation.shapes import step_shapes
from transform_assets.project import load

RESOURCE_KEY = "transform_assets"
_UNREPEATABLE = "only_on_the_command_line"
LAUNCHPAD_SCHEMA = {
    # The launchpad opens with the settings that have a default.
    "full_refresh": dg.Field(bool, default_value=False, description="Build incremental models and seeds anew."),
    "vars": dg.Field(dict, is_required=False, description="Override the project's vars."),
    "event_time_start": dg.Field(str, is_required=False, description="Where microbatch models start: 2024-01-31."),
    "event_time_end": dg.Field(str, is_required=False, description="Where they end; this moment is left out."),
    _UNREPEATABLE: dg.Field(str, is_required=False, description="Marks a command that the UI cannot repeat."),
}
_MOMENTS = ("event_time_start", "event_time_end")


@dataclass(eq=False)
class ProjectSet:
    project_dirs: Sequence[Path]
    settings: Settings
    shapes: dict[str, str] = field(default_factory=dict)  # of the steps, when the definitions were built
    is_deployed: bool = False  # whether an instance that runs it records its targets as the deployed ones
    runs: dict[str, RunState] = field(default_factory=dict)  # those under way in this process, by id

    def load(self, run_id: str, run_config: Mapping[str, Any], launched: Mapping[str, str | None]) -> Layout:
        """The current files under the launchpad's settings. Refuses a step that is not as the definitions show it.

        `launched` has the node of each step of the run, with its shape at the launch where that is known.
        """
        config = ((run_config.get("resources") or {}).get(RESOURCE_KEY) or {}).get("config") or {}
        if reason := config.get(_UNREPEATABLE):
            raise ProjectError(f"A run with {reason} cannot be repeated from Dagster.", hint="Type the command again.")
        settings = replace(
            self.settings,
            invocation_id=run_id,
            started_at=datetime.now(UTC),
            full_refresh=bool(config.get("full_refresh")),
            event_time_start=_moment(config, "event_time_start"),
            event_time_end=_moment(config, "event_time_end"),
        )
        overrides = config.get("vars") or {}
        layout = Layout(load(self.project_dirs, replace(settings, vars={**settings.vars, **overrides})))
        shapes = step_shapes(layout)
        if overrides and shapes != self.shapes and shapes != step_shapes(Layout(load(self.project_dirs, settings))):
            raise ProjectError(
                f"The run's vars ({', '.join(overrides)}) would change the graph.",
                hint="Pass them to load_definitions or to `ta dev --vars` instead.",
            )
        for node, at_launch in launched.items():
            if shapes.get(node) != self.shapes[node] or at_launch not in (None, self.shapes[node]):
                change = "has another key, or other parents, checks or partitions" if node in shapes else "is gone"
                raise ProjectError(
                    f"The project has changed since this run's definitions were loaded: {node} {change}.",
                    hint="Reload the code location, and launch the run again.",
                )
        return layout


def launchpad_config(settings: Settings, mask: Callable[[str], str]) -> dict[str, Any]:
    """The run config with which the UI repeats a command."""
    variables = _as_json(dict(settings.vars), mask)
    unrepeatable = {
        "a secret in its vars": variables != _as_json(dict(settings.vars), str),  # it would run with the mask instead
        "--defer": settings.defer,
        "--empty": settings.empty,
        "--sample": settings.sample,
        "`ta clone`": settings.command == "clone",
    }
    config = {
        _UNREPEATABLE: " and ".join(name for name, used in unrepeatable.items() if used),
        "full_refresh": settings.full_refresh,
        "vars": variables,
        **{name: (moment := getattr(settings, name)) and moment.isoformat() for name in _MOMENTS},
    }
    return {"resources": {RESOURCE_KEY: {"config": {name: value for name, value in config.items() if value}}}}


def _as_json(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {mask(str(name)): _as_json(each, mask) for name, each in value.items()}
    if isinstance(value, list):
        return [_as_json(each, mask) for each in value]
    text = mask(str(value))
    return value if text == str(value) and isinstance(value, bool | int | float | None) else text


def _moment(config: Mapping[str, Any], name: str) -> datetime | None:
    try:
        return wall_clock(config[name]) if config.get(name) else None
    except ValueError:
        raise ProjectError(
            f"{name} is no date: {config[name]!r}.", hint="Write 2024-01-31 or 2024-01-31 13:00, without an offset."
        ) from None
