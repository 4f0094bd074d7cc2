"""What a running step needs of Dagster beyond its public context."""

from collections.abc import Iterator, Mapping, Set
from functools import cached_property
from typing import Any

from dagster import (
    AssetKey,
    AssetsDefinition,
    DagsterInstance,
    DagsterRun,
    ExecutorRequirement,
    IAttachDifferentObjectToOpContext,
    JobDefinition,
    OpDefinition,
    OpExecutionContext,
    PartitionKeyRange,
)
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.definitions.data_version import CODE_VERSION_TAG as CODE_VERSION_TAG
from dagster._core.definitions.dependency import NodeHandle
from dagster._core.definitions.scoped_resources_builder import Resources, ScopedResourcesBuilder
from dagster._core.execution.context.system import PlanExecutionContext, StepExecutionContext
from dagster._core.storage.tags import (
    ASSET_PARTITION_RANGE_END_TAG,
    ASSET_PARTITION_RANGE_START_TAG,
    EXTERNALLY_MANAGED_ASSETS_TAG,
    PARTITION_NAME_TAG,
)

MARK_NOTHING = {EXTERNALLY_MANAGED_ASSETS_TAG: "true"}  # as a run's tags: its outputs are no materializations
_DEFAULT_RANGE = "transform_assets/default_range"


def planned_ops(job: JobDefinition, run: DagsterRun) -> Iterator[tuple[str, Any, AssetsDefinition]]:
    """The key, compute function and selected assets of each asset step of the run, in whichever process."""
    planned = None if run.step_keys_to_execute is None else set(run.step_keys_to_execute)
    for node in job.nodes:
        assets = job.asset_layer.get_assets_def_for_node(NodeHandle(node.name, None))
        if assets and isinstance(node.definition, OpDefinition) and (planned is None or node.name in planned):
            yield node.name, node.definition.compute_fn, assets


def planned_tags(instance: DagsterInstance, run: DagsterRun, name: str) -> dict[str, str]:
    """One tag of each step, as it was when the run was launched: the run's process has loaded the code anew since."""
    if run.execution_plan_snapshot_id is None:
        return {}
    steps = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id).steps
    return {step.key: step.tags[name] for step in steps if step.tags and name in step.tags}


def spans_processes(context: OpExecutionContext) -> bool:
    step = context.get_step_execution_context()
    needs = step.job_def.executor_def.get_requirements(step.resolved_run_config.execution.execution_engine_config)
    return ExecutorRequirement.RECONSTRUCTABLE_JOB in needs


def latest_materialization(
    instance: DagsterInstance, key: AssetKey
) -> AssetCheckEvaluationTargetMaterializationData | None:
    for record in instance.get_asset_records([key]):
        if latest := record.asset_entry.last_materialization_record:
            return AssetCheckEvaluationTargetMaterializationData(
                storage_id=latest.storage_id, run_id=latest.run_id, timestamp=latest.timestamp
            )
    return None


def describe_materialization(context: OpExecutionContext, metadata: Mapping[str, Any]) -> None:
    """Metadata on the output itself would be stored twice."""
    context.get_step_execution_context().add_asset_metadata(metadata)


def requested_range(context: OpExecutionContext) -> PartitionKeyRange | None:
    """The partitions that the run asks for."""
    step = context.get_step_execution_context()
    return step.partition_key_range if step.has_partitions and not step.has_tag(_DEFAULT_RANGE) else None


def give_default_range(step: StepExecutionContext) -> None:
    """Dagster cannot start a partitioned step below a partitioned asset in a run that names no partition."""
    partitions = None if step.has_partitions else step.entity_partitions_def
    if partitions and (last := partitions.get_last_partition_key()):
        _retag(step, {ASSET_PARTITION_RANGE_START_TAG: last, ASSET_PARTITION_RANGE_END_TAG: last, _DEFAULT_RANGE: ""})


def mark_partitions(context: OpExecutionContext, built: PartitionKeyRange | None) -> None:
    """Choose the partitions that the step's output stands for, since it may know them only once it has run."""
    step = context.get_step_execution_context()
    if built is None:
        _retag(step, MARK_NOTHING)
    elif built != requested_range(context):
        _retag(step, {ASSET_PARTITION_RANGE_START_TAG: built.start, ASSET_PARTITION_RANGE_END_TAG: built.end})
        step.fetch_external_input_asset_version_info()


def keep_resource_objects(context: PlanExecutionContext) -> None:
    """Dagster makes a new class for `context.resources` twice for each output, which costs as much as a query."""
    data = context._execution_data
    context._execution_data = data._replace(scoped_resources_builder=_KeepingBuilder(*data.scoped_resources_builder))


class _KeepingBuilder(ScopedResourcesBuilder):
    @cached_property
    def _kept(self) -> dict[frozenset[str], Resources]:
        return {}

    def build(self, required_resource_keys: Set[str] | None) -> Resources:
        keys = frozenset(required_resource_keys or ())
        # A configurable resource may give each step an object of its own.
        if any(isinstance(self.resource_instance_dict.get(key), IAttachDifferentObjectToOpContext) for key in keys):
            return super().build(keys)
        if keys not in self._kept:
            self._kept[keys] = super().build(keys)
        return self._kept[keys]


def _retag(step: StepExecutionContext, tags: dict[str, str]) -> None:
    """Give this one step its own copy of the run, with other tags."""
    kept = {name: value for name, value in step.run_tags.items() if name != PARTITION_NAME_TAG}
    step._plan_data = step.plan_data._replace(dagster_run=step.dagster_run.with_tags(kept | tags))
