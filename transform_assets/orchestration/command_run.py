"""A command's nodes as a recorded Dagster run."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dagster as dg

from transform_assets.core.errors import ProjectError
from transform_assets.graph.graph import Graph
from transform_assets.graph.results import Listener, NodeResult
from transform_assets.graph.settings import Settings
from transform_assets.orchestration.definitions.assets import step_definitions
from transform_assets.orchestration.internals.launcher import Launch
from transform_assets.orchestration.internals.steps import NO_MATERIALIZATIONS
from transform_assets.orchestration.runs import history
from transform_assets.orchestration.runs.executors import thread_executor
from transform_assets.orchestration.runs.opening import open_run
from transform_assets.orchestration.runs.project_set import ProjectSet, launchpad_config
from transform_assets.orchestration.runs.state import HookError, RunState
from transform_assets.orchestration.translation.layout import Layout
from transform_assets.orchestration.translation.specs import minimal_spec


class Interrupted(KeyboardInterrupt):
    """The run was cancelled, and its queries rolled back."""

    def __init__(self, results: list[NodeResult]):
        self.results = results


class HistoryError(ProjectError):
    """The run could not be recorded, and was stopped. What it had built by then stays."""

    results: list[NodeResult]


def run_nodes(graph: Graph, selected: set[str], settings: Settings, listener: Listener) -> list[NodeResult]:
    """Run the nodes. Gives a result for each of them and for each run hook."""
    layout = Layout(graph, strict=False)
    steps = layout.plan_steps(selected)
    project_set = ProjectSet([project.root for project in graph.projects.values()], settings)
    with open_run(project_set, settings.invocation_id, layout, steps, listener) as run:
        run.no_ops = selected - run.selected
        try:
            if steps:
                with suppress(HookError), _quiet_dagster():
                    _execute(project_set, run)
        except dg.DagsterExecutionInterruptedError, KeyboardInterrupt:
            raise Interrupted(run.complete_results()) from None
        except Exception as error:
            if not (fault := history.storage_fault(error)):
                raise
            run.cancel()
            failure = HistoryError(
                graph.mask(f"The run history in {history.shared_home() or history.own_folder(graph)} failed: {fault}."),
                hint="Free some space there or mend its storage, or set DAGSTER_HOME to another folder."
                " `ta retry` then builds what is left.",
            )
            failure.results = run.complete_results()
            raise failure from None
    return run.complete_results()


def _execute(project_set: ProjectSet, run: RunState) -> None:
    graph, layout, settings = run.graph, run.layout, project_set.settings
    step_nodes = {step.step_node for step in run.steps.values()}
    owners = [layout.checks[key].owner or key for key in step_nodes & layout.checks.keys()]
    needed = step_nodes.union(owners, *map(layout.parents, step_nodes))
    specs = {key: minimal_spec(layout, key, is_built=key in run.selected) for key in needed & layout.keys.keys()}
    assets = step_definitions(project_set, layout, specs, run.selected)
    built = {key for definition in assets for key in definition.keys}
    outside = {spec.key: spec for spec in specs.values() if spec.key not in built}
    launch = Launch(assets, outside.values(), thread_executor, _silent, launchpad_config(settings, graph.mask))

    shared = history.shared_home()
    with history.open_instance(shared or history.project_home(graph)) as instance:
        history.fail_abandoned_runs(instance)
        not_deployed = shared and history.why_not_deployed(instance, graph)
        if not_deployed:
            run.listener.message("info", f"{not_deployed} This run is recorded there, but marks no assets.")
        run.reports_assets = not not_deployed and not settings.is_partial
        tags = {
            history.COMMAND_TAG: settings.command,
            "transform_assets/target": graph.first_project.target.name,
            "dagster/max_retries": "0",  # whoever typed the command decides whether it runs again
        }
        tags |= {} if run.reports_assets else NO_MATERIALIZATIONS
        # Without a location, no sensor of the deployment hears of the run, and its UI cannot repeat it for real.
        location = history.deployed_location(instance, graph) if run.reports_assets or not shared else None
        with history.liveness_lock(instance, settings.invocation_id):
            launch.execute(instance, settings.invocation_id, tags, location)


@contextmanager
def _quiet_dagster() -> Iterator[None]:
    """Keep Dagster's warnings and log lines off the console. The run's own log has what matters."""
    log = logging.getLogger("dagster")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        log.setLevel(level)


@dg.logger
def _silent(_context: object) -> logging.Logger:
    return logging.Logger("silent", logging.CRITICAL)
