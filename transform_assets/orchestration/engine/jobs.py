"""What jobs and schedules need of Dagster beyond its public API."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from dagster import DagsterRun, ExecutorDefinition, JobDefinition, PartitionKeyRange, ResourceDefinition
from dagster._core.definitions.assets.graph.asset_graph import AssetGraph
from dagster._core.definitions.assets.job.asset_job import build_asset_job, get_asset_graph_for_job
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition
from dagster._core.definitions.utils import DISALLOWED_NAMES as RESERVED_NAMES
from dagster._core.storage.tags import (
    ASSET_PARTITION_RANGE_END_TAG,
    ASSET_PARTITION_RANGE_START_TAG,
    PARTITION_NAME_TAG,
)
from dagster._utils.schedules import is_valid_cron_string, reverse_cron_string_iterator

__all__ = ["RESERVED_NAMES", "AssetJob", "is_valid_cron_string", "names_partitions", "previous_tick", "range_tags"]


class AssetJob(UnresolvedAssetJobDefinition):
    """As `define_asset_job` gives it, but its assets may be partitioned in different ways."""

    def resolve(
        self,
        asset_graph: AssetGraph,
        default_executor_def: ExecutorDefinition | None = None,
        resource_defs: Mapping[str, ResourceDefinition] | None = None,
    ) -> JobDefinition:
        config: Any = self.config
        return build_asset_job(
            self.name,
            get_asset_graph_for_job(asset_graph, self.selection, allow_different_partitions_defs=True),
            allow_different_partitions_defs=True,
            config=config,
            description=self.description,
            tags=self.tags,
            run_tags=self.run_tags,
            metadata=self.metadata,
            executor_def=default_executor_def,
            resource_defs=resource_defs,
        )


def previous_tick(cron: str, timezone: str, tick: datetime) -> datetime:
    return next(reverse_cron_string_iterator(tick.timestamp() - 1, cron, timezone))


def names_partitions(run: DagsterRun) -> bool:
    return PARTITION_NAME_TAG in run.tags or ASSET_PARTITION_RANGE_START_TAG in run.tags


def range_tags(keys: PartitionKeyRange) -> dict[str, str]:
    """The tags of one run for several partitions."""
    return {ASSET_PARTITION_RANGE_START_TAG: keys.start, ASSET_PARTITION_RANGE_END_TAG: keys.end}
