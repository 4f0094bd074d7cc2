"""What jobs and schedules need of Dagster beyond its public API."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import dagster as dg

from transform_assets.orchestration.internals import private

RESERVED_NAMES = private.DISALLOWED_NAMES
is_cron = private.is_valid_cron_string
# The run tags that Dagster's manual gives for choosing partitions.
PARTITION_TAG = "dagster/partition"
RANGE_START_TAG = "dagster/asset_partition_range_start"
RANGE_END_TAG = "dagster/asset_partition_range_end"


class AssetJob(private.UnresolvedAssetJobDefinition):
    """As `define_asset_job` gives it, but its assets may be partitioned in different ways."""

    def resolve(
        self,
        asset_graph: private.AssetGraph,
        default_executor_def: dg.ExecutorDefinition | None = None,
        resource_defs: Mapping[str, dg.ResourceDefinition] | None = None,
    ) -> dg.JobDefinition:
        config: Any = self.config
        return private.build_asset_job(
            self.name,
            private.get_asset_graph_for_job(asset_graph, self.selection, allow_different_partitions_defs=True),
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
    return next(private.reverse_cron_string_iterator(tick.timestamp() - 1, cron, timezone))


def has_partition_tags(run: dg.DagsterRun) -> bool:
    return PARTITION_TAG in run.tags or RANGE_START_TAG in run.tags


def range_tags(keys: dg.PartitionKeyRange) -> dict[str, str]:
    """The tags of one run for several partitions."""
    return {RANGE_START_TAG: keys.start, RANGE_END_TAG: keys.end}
