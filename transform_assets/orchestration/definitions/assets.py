"""Specs and tests put together as Dagster definitions, one step for each node."""

from collections.abc import Collection, Mapping

import dagster as dg

from transform_assets.orchestration.definitions.policies import pool_of, retry_policy_of
from transform_assets.orchestration.runs.opening import RESOURCES
from transform_assets.orchestration.runs.project_set import ProjectSet
from transform_assets.orchestration.runs.step import RESULT, Step
from transform_assets.orchestration.translation.io_managers import output_of
from transform_assets.orchestration.translation.layout import Layout, PlannedStep
from transform_assets.orchestration.translation.shapes import SHAPE_TAG

_AFTER = dg.In(dg.Nothing)
_OPTIONAL = dg.Out(dg.Nothing, is_required=False)


def step_definitions(
    project_set: ProjectSet, layout: Layout, specs: Mapping[str, dg.AssetSpec], selected: Collection[str]
) -> list[dg.AssetsDefinition]:
    """The steps of the selected nodes. `specs` holds those of the nodes to build and of the tests' parents."""
    return [_definition(project_set, layout, specs, step) for step in sorted(layout.plan_steps(selected).values())]


def _definition(
    project_set: ProjectSet, layout: Layout, specs: Mapping[str, dg.AssetSpec], planned: PlannedStep
) -> dg.AssetsDefinition:
    step_node = planned.step_node
    tests = {layout.names[key]: key for key in planned.nodes if key in layout.checks}
    spec = specs[step_node] if step_node in planned.nodes and layout.builds(step_node) else None
    node = layout.graph.nodes[step_node]
    checks = {name: _check_spec(layout, specs, test) for name, test in tests.items()}
    parents = layout.parents(step_node) if step_node in layout.checks else [step_node]
    upstream = [dep.asset_key for dep in spec.deps] if spec else [specs[parent].key for parent in parents]
    inputs = {f"after_{position}": key for position, key in enumerate(dict.fromkeys(upstream))}
    op = dg.OpDefinition(
        Step(project_set, step_node, tests).compute,
        name=layout.names[step_node],
        ins=dict.fromkeys(inputs, _AFTER),
        outs=({RESULT: output_of(spec)} if spec else {}) | dict.fromkeys(checks, _OPTIONAL),
        required_resource_keys=set(RESOURCES),
        retry_policy=retry_policy_of(node) if spec else None,
        pool=pool_of(node),
        tags={SHAPE_TAG: project_set.shapes[step_node]} if project_set.shapes else None,
    )
    return (dg.AssetsDefinition if spec else dg.AssetChecksDefinition)(
        node_def=op,
        specs=[spec] if spec else [],
        keys_by_input_name=inputs,
        keys_by_output_name={RESULT: spec.key} if spec else {},
        check_specs_by_output_name=checks,
        can_subset=True,
        resource_defs=RESOURCES,
        backfill_policy=dg.BackfillPolicy.single_run() if spec and spec.partitions_def else None,
    )


def _check_spec(layout: Layout, specs: Mapping[str, dg.AssetSpec], unique_id: str) -> dg.AssetCheckSpec:
    test, check = layout.graph.nodes[unique_id], layout.checks[unique_id]
    owner = specs[check.owner].key if check.owner else dg.AssetKey(check.asset)
    has_own_step = check.step_node == unique_id
    others = dict.fromkeys(specs[parent].key for parent in layout.parents(unique_id)) if has_own_step else {}
    description = test.meta.get("description") or test.description
    return dg.AssetCheckSpec(
        check.name,
        asset=owner,
        description=layout.graph.mask(str(description)) if description else None,
        additional_deps=[key for key in others if key != owner],
        # Were a test with several parents blocking, it would hold back all below its owner, and could form a cycle.
        blocking=not has_own_step and not test.config.warns_only,
        metadata={"unique_id": unique_id},
        partitions_def=specs[check.step_node].partitions_def if layout.builds(check.step_node) else None,
    )
