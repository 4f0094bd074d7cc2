"""Specs and tests put together as Dagster definitions, one step for each node."""

from collections.abc import Collection, Mapping

from dagster import (
    AssetChecksDefinition,
    AssetCheckSpec,
    AssetKey,
    AssetsDefinition,
    AssetSpec,
    BackfillPolicy,
    In,
    Nothing,
    OpDefinition,
    Out,
)

from transform_assets.orchestration.definitions.policies import pool_of, retry_policy_of
from transform_assets.orchestration.runs.deployment import SHAPE_TAG, Deployment
from transform_assets.orchestration.runs.resource import RESOURCES
from transform_assets.orchestration.runs.step import RESULT, Step
from transform_assets.orchestration.translation.layout import Layout

_AFTER = In(Nothing)
_OPTIONAL = Out(Nothing, is_required=False)


def step_definitions(
    deployment: Deployment, layout: Layout, specs: Mapping[str, AssetSpec], selected: Collection[str]
) -> list[AssetsDefinition]:
    """The steps of the selected nodes. `specs` holds those of the nodes to build and of the tests' parents."""
    hosts = {layout.checks[key].host if key in layout.checks else key for key in selected}
    definitions = []
    for host in sorted(hosts):
        spec = specs[host] if host in selected and layout.builds(host) else None
        tests = [test for test in layout.hosted.get(host, ()) if test in selected]
        if spec or tests:
            definitions.append(_definition(deployment, layout, specs, host, spec, tests))
    return definitions


def _definition(
    deployment: Deployment,
    layout: Layout,
    specs: Mapping[str, AssetSpec],
    host: str,
    spec: AssetSpec | None,
    tests: list[str],
) -> AssetsDefinition:
    node = layout.graph.nodes[host]
    checks = {layout.names[test]: _check_spec(layout, specs, test) for test in tests}
    if spec:
        upstream = [dep.asset_key for dep in spec.deps]
    else:
        upstream = [specs[parent].key for parent in (layout.parents(host) if host in layout.checks else [host])]
    inputs = {f"after_{position}": key for position, key in enumerate(dict.fromkeys(upstream))}
    step = Step(deployment, host, {layout.names[test]: test for test in tests})
    op = OpDefinition(
        step.compute,
        name=layout.names[host],
        ins=dict.fromkeys(inputs, _AFTER),
        outs=dict.fromkeys([RESULT, *checks] if spec else checks, _OPTIONAL),
        required_resource_keys=set(RESOURCES),
        retry_policy=retry_policy_of(node) if spec else None,
        pool=pool_of(node),
        tags={SHAPE_TAG: deployment.shape} if deployment.shape else None,
    )
    return (AssetsDefinition if spec else AssetChecksDefinition)(
        node_def=op,
        specs=[spec] if spec else [],
        keys_by_input_name=inputs,
        keys_by_output_name={RESULT: spec.key} if spec else {},
        check_specs_by_output_name=checks,
        can_subset=True,
        resource_defs=RESOURCES,
        backfill_policy=BackfillPolicy.single_run() if spec and spec.partitions_def else None,
    )


def _check_spec(layout: Layout, specs: Mapping[str, AssetSpec], unique_id: str) -> AssetCheckSpec:
    test, check = layout.graph.nodes[unique_id], layout.checks[unique_id]
    owner = specs[check.owner].key if check.owner else AssetKey(check.asset)
    apart = check.host == unique_id
    others = dict.fromkeys(specs[parent].key for parent in layout.parents(unique_id)) if apart else {}
    description = test.meta.get("description") or test.description
    return AssetCheckSpec(
        check.name,
        asset=owner,
        description=layout.graph.mask(str(description)) if description else None,
        additional_deps=[key for key in others if key != owner],
        # Were a test with several parents blocking, it would hold back all below its owner, and could form a cycle.
        blocking=not apart and not test.config.warns_only,
        metadata={"unique_id": unique_id},
        partitions_def=specs[check.host].partitions_def if layout.builds(check.host) else None,
    )
