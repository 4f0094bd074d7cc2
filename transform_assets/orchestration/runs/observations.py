"""What a source held at one moment, as Dagster's observation of its asset."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from threading import Lock
from typing import Any

import dagster as dg

from transform_assets.build.session import Session
from transform_assets.build.source_versions import measured_watermark
from transform_assets.core.errors import TaError
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Node
from transform_assets.graph.results import NodeResult
from transform_assets.orchestration.internals import materializations
from transform_assets.orchestration.runs import history
from transform_assets.orchestration.translation.layout import Layout

DATA_VERSION_TAG = "dagster/data_version"


def age_metadata(result: NodeResult) -> dict[str, Any]:
    if not (result.freshness and (loaded_at := result.freshness.max_loaded_at)):
        return {}
    age = (result.freshness.snapshotted_at - loaded_at).total_seconds()
    return {"max_loaded_at": dg.MetadataValue.timestamp(loaded_at.timestamp()), "age_seconds": age}


def observation(session: Session, result: NodeResult, asset: dg.AssetKey) -> dg.AssetObservation | None:
    """From the result of a source's freshness. None if the source could not be measured."""
    if result.freshness:
        with suppress(TaError), session.context(result.node) as source:
            version = measured_watermark(source, result.freshness) or "empty"
            return dg.AssetObservation(asset, result.message, age_metadata(result), tags={DATA_VERSION_TAG: version})
    return None


def record_freshness(graph: Graph, session: Session, results: Iterable[NodeResult]) -> None:
    """Leave a command's measurements in the run history, unless that shows another target."""
    keys, shared = Layout(graph, strict=False).keys, history.shared_home()
    with history.open_instance(shared or history.project_home(graph)) as instance:
        if shared and history.why_not_deployed(instance, graph):
            return
        for result in results:
            if event := observation(session, result, dg.AssetKey(keys[result.node.unique_id])):
                instance.report_runless_asset_event(event)


class FirstObservations:
    """Observes a source before it is first read. Dagster would take any later first observation for new data."""

    def __init__(self, layout: Layout):
        self._layout = layout
        self._locks: dict[str, Lock] = defaultdict(Lock)
        self._tried: set[str] = set()

    def before_reading(self, context: dg.OpExecutionContext, session: Session, reader: Node) -> None:
        for key in self._layout.parents(reader.unique_id):
            node = self._layout.graph.nodes[key]
            if not (node.source and node.source.is_measured and node.project == reader.project):
                continue
            asset = dg.AssetKey(self._layout.keys[key])
            if asset in context.assets_def.dependency_keys and not materializations.has_version(context, asset):
                with self._locks[key]:
                    if key not in self._tried:
                        self._tried.add(key)
                        self._observe(context, session, node, asset)
                materializations.forget_version(context, asset)

    def _observe(self, context: dg.OpExecutionContext, session: Session, source: Node, asset: dg.AssetKey) -> None:
        keys = self._layout.keys
        readers = [dg.AssetKey(keys[key]) for key in self._layout.graph.children[source.unique_id] if key in keys]
        if any(each.asset_entry.last_materialization for each in context.instance.get_asset_records(readers)):
            return  # too late: what was built earlier would turn unsynced
        if event := observation(session, session.freshness(source), asset):
            context.log_event(event)
