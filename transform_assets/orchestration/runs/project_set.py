"""The projects behind some definitions. Each run reads their files again, under the launchpad's settings."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import dagster as dg

from transform_assets.core.digests import hash_of
from transform_assets.core.errors import ProjectError
from transform_assets.graph.nodes import Node
from transform_assets.graph.partitions import Partitioning, partitioning_of, wall_clock
from transform_assets.graph.settings import Settings
from transform_assets.orchestration.runs.state import RunState
from transform_assets.orchestration.translation.layout import Layout
from transform_assets.project import load

GRAPH_DIGEST_TAG = "transform_assets/shape"
RESOURCE_KEY = "transform_assets"
_UNREPEATABLE = "only_on_the_command_line"
LAUNCHPAD_SCHEMA = {
    "full_refresh": dg.Field(bool, is_required=False, description="Build incremental models and seeds anew."),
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
    graph_digest: str | None = None  # of the graph that the definitions were built from
    is_deployed: bool = False  # whether an instance that runs it records its targets as the deployed ones
    runs: dict[str, RunState] = field(default_factory=dict)  # those under way in this process, by id

    def load(self, run_id: str, run_config: Mapping[str, Any], launched_digests: set[str]) -> Layout:
        """The current files under the launchpad's settings. Refuses a graph that the definitions do not show."""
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
        expected = {self.graph_digest, *launched_digests}
        if {digest_of_graph(layout)} == expected:
            return layout
        if overrides and {digest_of_graph(Layout(load(self.project_dirs, settings)))} == expected:
            raise ProjectError(
                f"The run's vars ({', '.join(overrides)}) would change the graph.",
                hint="Pass them to load_definitions or to `ta dev --vars` instead.",
            )
        raise ProjectError(
            "The project's graph has changed since its definitions were loaded.",
            hint="Reload the code location, and launch the run again.",
        )


def digest_of_graph(layout: Layout) -> str:
    """Changes with the assets, checks, edges and partitions, and not with the SQL behind them."""
    nodes = layout.graph.nodes
    assets = {
        key: (asset, sorted(layout.parents(key)), layout.builds(key) and _partitioning(nodes[key]))
        for key, asset in layout.keys.items()
    }
    checks = {
        key: (check, sorted(layout.parents(key)), nodes[key].config.warns_only) for key, check in layout.checks.items()
    }
    return hash_of("sha1", json.dumps([assets, checks], sort_keys=True, default=str))[:12]


def _partitioning(node: Node) -> Partitioning | None:
    """Its `begin` is left out, which many projects compute from today's date."""
    partitioning = partitioning_of(node)
    return partitioning and replace(partitioning, begin=None)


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
