"""The shape of a step: all that definitions fix of it, while a run takes the rest from the current files."""

from collections import defaultdict
from dataclasses import replace

from transform_assets.core.digests import hash_of
from transform_assets.graph.partitions import partitioning_of
from transform_assets.orchestration.translation.layout import Layout

SHAPE_TAG = "transform_assets/step_shape"


def step_shapes(layout: Layout) -> dict[str, str]:
    """By each step's node, a digest of its asset key, parents, partitions and checks. Its SQL is no part."""
    nodes = layout.graph.nodes
    facts: dict[str, list[object]] = defaultdict(list)

    def parents(unique_id: str) -> list[tuple[str, ...]]:
        return sorted({layout.keys[parent] for parent in layout.parents(unique_id)})

    for unique_id, key in layout.keys.items():
        if layout.builds(unique_id):
            partitioning = partitioning_of(nodes[unique_id])
            # Many projects compute `begin` from today's date.
            facts[unique_id] += key, parents(unique_id), partitioning and replace(partitioning, begin=None)
    for unique_id, check in layout.checks.items():
        facts[check.step_node] += unique_id, check, parents(unique_id), nodes[unique_id].config.warns_only
    return {unique_id: hash_of("sha1", repr(its_facts))[:12] for unique_id, its_facts in facts.items()}
