"""What an IO manager needs to load a node as the input of a Python asset. It is never asked to store one."""

import re

import dagster as dg

from transform_assets.core.errors import ProjectError
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import REFABLE, Kind, Node
from transform_assets.graph.partitions import partitioning_of
from transform_assets.orchestration.translation.partitions import KEY, TIME

_KEY = "dagster/io_manager_key"  # where `AssetSpec.with_io_manager_key` puts it


def with_io_manager(spec: dg.AssetSpec, graph: Graph, node: Node, default_key: str | None) -> dg.AssetSpec:
    """Dagster's IO managers for databases find a table's schema and its partitions' column in the metadata."""
    if node.is_ephemeral or node.kind not in REFABLE | {Kind.SOURCE}:
        return spec
    key = node.dagster_meta.get("io_manager_key", default_key)
    if key is not None and not (isinstance(key, str) and re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII)):
        raise ProjectError(
            f"The io_manager_key of {node.name} is not the name of a resource.",
            path=node.original_file_path,
            hint="Write io_manager_key: warehouse, with only letters, digits and underscores.",
        )
    columns = cut.columns if spec.partitions_def and (cut := partitioning_of(node)) else []
    metadata = {
        _KEY: key,
        "schema": graph.mask(node.schema) == node.schema and node.schema,  # a secret one is left to the IO manager
        "partition_expr": dict(zip((TIME, KEY), columns, strict=True)) if len(columns) > 1 else "".join(columns),
    }
    return spec.merge_attributes(metadata={name: value for name, value in metadata.items() if value})


def io_manager_key_of(spec: dg.AssetSpec) -> str | None:
    return spec.metadata.get(_KEY)


def output_of(spec: dg.AssetSpec) -> dg.Out:
    """Dagster stores no output of the type Nothing, and records no event for storing it."""
    return dg.Out(dg.Nothing, is_required=False, io_manager_key=io_manager_key_of(spec))
