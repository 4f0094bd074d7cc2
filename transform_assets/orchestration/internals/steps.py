"""What a running step needs of Dagster beyond its public context."""

from collections.abc import Collection, Iterator, Mapping, Set
from functools import cached_property
from typing import Any

import dagster as dg

from transform_assets.orchestration.internals import private
from transform_assets.orchestration.internals.jobs import PARTITION_TAG, range_tags

CODE_VERSION_TAG = "dagster/code_version"
# A run with these tags reports no materializations.
NO_MATERIALIZATIONS = {private.EXTERNALLY_MANAGED_ASSETS_TAG: "true"}
_DEFAULT_RANGE = "transform_assets/default_range"
_FETCH_VERSIONS = dg.StepExecutionContext.fetch_external_input_asset_version_info.__name__


def planned_ops(job: dg.JobDefinition, steps: Collection[str] | None) -> Iterator[tuple[str, Any, dg.AssetsDefinition]]:
    """The key, compute function and selected assets of each asset step among these. None stands for all."""
    planned = None if steps is None else set(steps)
    for assets in job.asset_layer.asset_graph.assets_defs:
        op = assets.node_def if assets.is_executable else None
        if isinstance(op, dg.OpDefinition) and job.has_node_named(op.name) and (planned is None or op.name in planned):
            yield op.name, op.compute_fn, assets


def planned_tags(instance: dg.DagsterInstance, run: dg.DagsterRun, name: str) -> dict[str, str]:
    """One tag of each step, as it was when the run was launched: the run's process has loaded the code anew since."""
    if run.execution_plan_snapshot_id is None:
        return {}
    steps = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id).steps
    return {step.key: step.tags[name] for step in steps if step.tags and name in step.tags}


def spans_processes(context: dg.OpExecutionContext) -> bool:
    step = context.get_step_execution_context()
    needs = step.job_def.executor_def.get_requirements(step.resolved_run_config.execution.execution_engine_config)
    return dg.ExecutorRequirement.RECONSTRUCTABLE_JOB in needs


def describe_materialization(context: dg.OpExecutionContext, metadata: Mapping[str, Any]) -> None:
    """Metadata on the output itself would be stored twice."""
    context.get_step_execution_context().add_asset_metadata(metadata)


def requested_range(context: dg.OpExecutionContext) -> dg.PartitionKeyRange | None:
    """The partitions that the run asks for."""
    step = context.get_step_execution_context()
    return step.partition_key_range if step.has_partitions and not step.has_tag(_DEFAULT_RANGE) else None


def give_default_range(step: dg.StepExecutionContext) -> None:
    """Dagster cannot start a partitioned step below a partitioned asset in a run that names no partition."""
    partitions = None if step.has_partitions else step.entity_partitions_def
    if partitions is None:
        return
    with dg.partition_loading_context(dynamic_partitions_store=step.instance):
        last = partitions.get_last_partition_key()
    if last:
        _retag(step, range_tags(dg.PartitionKeyRange(last, last)) | {_DEFAULT_RANGE: ""})
    else:  # there is none yet, so the parents' versions can be looked up only for those that the step then builds
        vars(step)[_FETCH_VERSIONS] = lambda: None


def set_output_partitions(context: dg.OpExecutionContext, built: dg.PartitionKeyRange | None) -> None:
    """Choose the partitions that the step's output stands for, since it may know them only once it has run."""
    step = context.get_step_execution_context()
    if built is None:
        _retag(step, NO_MATERIALIZATIONS)
    elif built != requested_range(context):
        _retag(step, range_tags(built))
        vars(step).pop(_FETCH_VERSIONS, None)
        step.fetch_external_input_asset_version_info()


def cache_resource_objects(context: private.PlanExecutionContext) -> None:
    """Dagster makes a new class for `context.resources` twice for each output, which costs as much as a query."""
    data = context._execution_data  # noqa: SLF001
    builder = _CachingBuilder(*data.scoped_resources_builder)
    context._execution_data = data._replace(scoped_resources_builder=builder)  # noqa: SLF001


class _CachingBuilder(private.ScopedResourcesBuilder):
    @cached_property
    def _cache(self) -> dict[frozenset[str], Any]:
        return {}

    def build(self, required_resource_keys: Set[str] | None) -> Any:
        keys = frozenset(required_resource_keys or ())
        # A configurable resource may give each step an object of its own.
        if any(isinstance(self.resource_instance_dict.get(key), dg.IAttachDifferentObjectToOpContext) for key in keys):
            return super().build(keys)
        if keys not in self._cache:
            self._cache[keys] = super().build(keys)
        return self._cache[keys]


def _retag(step: dg.StepExecutionContext, tags: dict[str, str]) -> None:
    """Give this one step its own copy of the run, with other tags. A partition may have one for each dimension."""
    kept = {name: value for name, value in step.run_tags.items() if not f"{name}/".startswith(f"{PARTITION_TAG}/")}
    step._plan_data = step.plan_data._replace(dagster_run=step.dagster_run.with_tags(kept | tags))  # noqa: SLF001
