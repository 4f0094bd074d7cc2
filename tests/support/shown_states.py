"""What Dagster's UI would show of an asset's partitions and checks, worked out by Dagster's own code."""

import asyncio

import dagster as dg
from dagster._core.asset_graph_view.asset_graph_view import AssetGraphView
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster_runs import key


class Shown:
    def __init__(self, defs, instance):
        self._defs = defs
        self._instance = instance
        self._graph = defs.resolve_asset_graph()

    def _view(self):
        return AssetGraphView.for_test(self._defs, self._instance)

    def partitions(self, asset):
        """The state of each partition that has one."""
        partitions = self._graph.get(key(asset)).partitions_def
        states = self._instance.get_status_by_partition(key(asset), partitions.get_partition_keys(), partitions)
        return {each: state.value for each, state in states.items() if state}

    def check_partitions(self, asset, name):
        check = dg.AssetCheckKey(key(asset), name)
        partitions = self._graph.get(key(asset)).partitions_def
        subsets = self._instance.event_log_storage.get_asset_check_state([(check, partitions)])[check].subsets
        return {each: state.value for state, some in subsets.items() for each in some.value.get_partition_keys()}

    def check_history(self, asset, name):
        """The states of a check's executions, newest first."""
        check, view = dg.AssetCheckKey(key(asset), name), self._view()

        async def states():
            records = self._instance.event_log_storage.get_asset_check_execution_history(check, 1000)
            return [(await record.resolve_status(view)).value for record in records]

        return asyncio.run(states())

    def unsynced(self, asset, partitions=(None,)):
        """Why each of these partitions is out of sync, if it is."""
        resolver = CachingStaleStatusResolver(self._instance, self._graph, self._view())
        causes = {each: resolver.get_stale_causes(key(asset), each) for each in partitions}
        return {each: found[0].reason for each, found in causes.items() if found}

    def metadata(self, asset, partition=None):
        which = dg.AssetRecordsFilter(key(asset), asset_partitions=partition and [partition])
        (record,) = self._instance.fetch_materializations(which, 1).records
        return {name: value.value for name, value in record.asset_materialization.metadata.items()}
