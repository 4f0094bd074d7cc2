"""Projects in a `defs.yaml`."""

from typing import Any, Literal

import dagster as dg

from transform_assets.core.lists import listed
from transform_assets.graph.nodes import Node
from transform_assets.orchestration.code_location import load_definitions
from transform_assets.orchestration.runs.executors import thread_executor


class ProjectComponent(dg.Component, dg.Model, dg.Resolvable):
    """dbt projects as assets and checks, run without dbt. Paths start at the folder of the `defs.yaml`."""

    project: str | list[str]
    target: str | None = None
    profiles_dir: str | None = None
    vars: dict[str, Any] | None = None
    select: str | list[str] | None = None
    exclude: str | list[str] | None = None
    executor: Literal["threads"] | None = "threads"
    declare_sources: bool = False
    io_manager_key: str | None = None

    def adjust_spec(self, spec: dg.AssetSpec, node: Node) -> dg.AssetSpec:
        """Override this to change each asset's spec."""
        return spec

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return load_definitions(
            *(context.path / folder for folder in listed(self.project)),
            target=self.target,
            profiles_dir=self.profiles_dir and context.path / self.profiles_dir,
            vars=self.vars,
            select=self.select,
            exclude=self.exclude,
            executor=thread_executor if self.executor else None,
            adjust_spec=self.adjust_spec,
            declare_sources=self.declare_sources,
            io_manager_key=self.io_manager_key,
        )
