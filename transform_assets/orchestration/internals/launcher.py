"""Recording a run of some assets in an instance, and executing it in this process."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import dagster as dg

from transform_assets.orchestration.internals import private


class Location(NamedTuple):
    """Where the UI finds the definitions with which to re-execute a run."""

    name: str
    repository: str = "__repository__"


def location_of(run: dg.DagsterRun) -> Location | None:
    if run.remote_job_origin is None:
        return None
    origin = run.remote_job_origin.repository_origin
    return Location(origin.code_location_origin.location_name, origin.repository_name)


def _monitors_workers(instance: dg.DagsterInstance) -> bool:
    """Whether the daemon asks a launcher about each started run, and fails or resumes those that it did not launch.

    The launcher is not loaded to ask it: that of Kubernetes, for one, can be loaded only in its cluster.
    """
    launcher = instance.run_monitoring_enabled and instance.get_ref().run_launcher_data
    return bool(launcher and launcher.class_name != "DefaultRunLauncher")


def _keep_status_at_start(instance: dg.DagsterInstance) -> None:
    """The run stays `MANAGED`, Dagster's status for one that runs outside its control, until it ends."""
    storage: Any = instance.run_storage
    handle = storage.handle_run_event

    def handle_all_but_start(run_id: str, event: dg.DagsterEvent, *args: Any, **kwargs: Any) -> None:
        if event.event_type is not dg.DagsterEventType.RUN_START:
            handle(run_id, event, *args, **kwargs)

    storage.handle_run_event = handle_all_but_start


class Launch:
    """A run of all the given assets and checks, recorded as a selection from a code location's implicit asset job.

    The job holds only what runs, and its plan is built once: Dagster's own way builds each of the two twice.
    """

    def __init__(
        self,
        assets: Sequence[dg.AssetsDefinition],
        upstream: Iterable[dg.AssetSpec],
        executor: dg.ExecutorDefinition,
        logger: dg.LoggerDefinition,
        config: Mapping[str, Any],
    ):
        self._config = {**config, "loggers": {"console": {}}}
        self._job: dg.JobDefinition = private.build_asset_job(
            private.IMPLICIT_ASSET_JOB_NAME,
            private.AssetGraph.from_assets([*assets, *(dg.AssetsDefinition(specs=[spec]) for spec in upstream)]),
            allow_different_partitions_defs=True,
            resource_defs={"io_manager": dg.mem_io_manager},
            executor_def=executor,
        ).with_logger_defs({"console": logger})
        self._plan = private.create_execution_plan(self._job, self._config)

    def execute(
        self, instance: dg.DagsterInstance, run_id: str, tags: Mapping[str, str], location: Location | None
    ) -> None:
        """Raises what stops the run as a whole, once that is recorded. A step's failure is only an event."""
        graph = self._job.asset_layer.asset_graph
        snapshot = self._job.get_job_snapshot()
        origin = location and private.RemoteRepositoryOrigin(
            private.RegisteredCodeLocationOrigin(location.name), location.repository
        )
        is_outside = _monitors_workers(instance)
        if is_outside:
            _keep_status_at_start(instance)
        run = instance.create_run(
            job_name=self._job.name,
            run_id=run_id,
            run_config=self._config,
            status=dg.DagsterRunStatus.MANAGED if is_outside else dg.DagsterRunStatus.NOT_STARTED,
            tags=tags,
            root_run_id=None,
            parent_run_id=None,
            step_keys_to_execute=None,
            execution_plan_snapshot=private.snapshot_from_execution_plan(self._plan, snapshot.snapshot_id),
            job_snapshot=snapshot,
            parent_job_snapshot=None,
            asset_selection=set(graph.executable_asset_keys),
            asset_check_selection=set(graph.asset_check_keys),
            resolved_op_selection=None,
            op_selection=None,
            remote_job_origin=origin.get_job_origin(self._job.name) if origin else None,
            job_code_origin=None,
            asset_graph=graph,
        )
        context = private.PlanOrchestrationContextManager(
            context_event_generator=private.orchestration_context_event_generator,
            job=private.InMemoryJob(self._job),
            execution_plan=self._plan,
            dagster_run=run,
            instance=instance,
            run_config=run.run_config,
            raise_on_error=True,
            executor_defs=None,
            output_capture=None,
        )
        for _ in private.ExecuteRunWithPlanIterable(self._plan, private.job_execution_iterator, context):
            pass
