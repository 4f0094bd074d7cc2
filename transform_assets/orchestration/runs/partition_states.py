"""What a build makes of its asset's partitions: materialized, failed or erased."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from transform_assets.graph.results import NodeResult
from transform_assets.orchestration.internals import materializations, state_tables, steps
from transform_assets.orchestration.runs.events import batch_metadata
from transform_assets.orchestration.translation.partitions import add_dynamic_keys, keys_of


class BuiltPartitions:
    def __init__(
        self,
        context: dg.OpExecutionContext,
        asset: dg.AssetKey,
        partitions: dg.PartitionsDefinition,
        result: NodeResult,
    ):
        self._context = context
        self._asset = asset
        self._partitions = partitions
        self._result = result
        stored = [batch.slice for batch in result.batches if not batch.error]
        add_dynamic_keys(context.instance, partitions, stored)
        self.stored = keys_of(partitions, stored)
        self.failed = keys_of(partitions, [batch.slice for batch in result.batches if batch.error])

    def events(self, metadata: Mapping[str, Any], code_version: str) -> Iterator[dg.AssetMaterialization]:
        """They stand in for those of the step's output, which would give all partitions one SQL and one provenance."""
        context, asset, stored = self._context, self._asset, self.stored
        materializations.plan(context, asset, self.failed)
        if self._result.replaced and (erased := context.instance.get_materialized_partitions(asset) - set(stored)):
            state_tables.unmark_partitions(context, asset, erased)
        span = dg.PartitionKeyRange(stored[0], stored[-1]) if stored else None
        if span and set(self._partitions.get_partition_keys_in_range(span)) >= set(stored):
            steps.set_output_partitions(context, span)  # whose parents' versions go into the provenance
        batches = {key: batch for batch in self._result.batches for key in keys_of(self._partitions, [batch.slice])}
        for key in stored:
            own = batch_metadata(metadata, self._result, batches.get(key), is_last=key == stored[-1])
            tags = materializations.provenance_tags(context, asset, code_version)
            yield dg.AssetMaterialization(asset, partition=key, metadata=own, tags=tags)
        if not stored and not self._result.status.failed:
            # In a run that fails, Dagster shows each asset without a materialization as failed.
            yield dg.AssetMaterialization(asset, metadata=metadata, tags={steps.CODE_VERSION_TAG: code_version})
        steps.set_output_partitions(context, None)
