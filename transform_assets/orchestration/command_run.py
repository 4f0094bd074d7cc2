"""A command's nodes as a recorded Dagster run."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dagster import DagsterExecutionInterruptedError, DagsterInstance, logger

from transform_assets.graph.graph import Graph
from transform_assets.graph.results import Listener, NodeResult
from transform_assets.graph.settings import Settings
from transform_assets.orchestration.definitions.assets import step_definitions
from transform_assets.orchestration.internals.launcher import Launch
from transform_assets.orchestration.internals.steps import MARK_NOTHING
from transform_assets.orchestration.runs import history
from transform_assets.orchestration.runs.deployment import Deployment, launchpad_config
from transform_assets.orchestration.runs.executors import thread_executor
from transform_assets.orchestration.runs.resource import HookError
from transform_assets.orchestration.runs.run import Run, Work
from transform_assets.orchestration.translation.layout import Layout
from transform_assets.orchestration.translation.specs import plain_spec


class Interrupted(KeyboardInterrupt):
    """The run was cancelled, and its queries rolled back."""

    def __init__(self, results: list[NodeResult]):
        self.results = results


def run_nodes(graph: Graph, selected: set[str], settings: Settings, listener: Listener) -> list[NodeResult]:
    """Run the nodes. Gives a result for each of them and for each run hook."""
    layout = Layout(graph, strict=False)
    steps: dict[str, Work] = {}
    for key in sorted(selected, key=lambda key: (key in layout.checks, key)):
        if key in layout.checks or layout.builds(key):
            host = layout.checks[key].host if key in layout.checks else key
            steps.setdefault(layout.names[host], Work(host, [])).nodes.append(key)
    run = Run(layout, steps, listener)
    run.idle = selected - run.selected
    if steps:
        try:
            with suppress(HookError), _quiet_dagster():
                _execute(run, settings)
        except DagsterExecutionInterruptedError, KeyboardInterrupt:
            raise Interrupted(_results(run)) from None
        finally:
            run.disconnect()
    return _results(run)


def _execute(run: Run, settings: Settings) -> None:
    graph, layout = run.graph, run.layout
    deployment = Deployment([project.root for project in graph.projects.values()], settings)
    deployment.runs[settings.invocation_id] = run
    hosts = {work.host for work in run.steps.values()}
    owners = [layout.checks[key].owner or key for key in hosts & layout.checks.keys()]
    needed = hosts.union(owners, *map(layout.parents, hosts))
    specs = {
        key: plain_spec(layout, graph.nodes[key], run.versions.of(graph.nodes[key]) if key in run.selected else None)
        for key in needed & layout.keys.keys()
    }
    assets = step_definitions(deployment, layout, specs, run.selected)
    built = {key for definition in assets for key in definition.keys}
    outside = {spec.key: spec for spec in specs.values() if spec.key not in built}
    launch = Launch(assets, outside.values(), thread_executor, _silent, launchpad_config(settings, graph.mask))

    shared = history.shared_home()
    with DagsterInstance.from_config(str(shared or history.own_home(graph))) as instance:
        history.bury_dead_runs(instance)
        elsewhere = shared and history.why_not_deployed(instance, graph)
        if elsewhere:
            run.listener.message("info", f"{elsewhere} This run is recorded there, but marks no assets.")
        run.marks = not elsewhere and not settings.is_partial
        tags = {
            history.COMMAND_TAG: settings.command,
            "transform_assets/target": next(iter(graph.projects.values())).target.name,
            "dagster/max_retries": "0",  # whoever typed the command decides whether it runs again
        }
        # Without a location, no sensor of the deployment hears of the run, and its UI cannot repeat it for real.
        location = history.deployed_location(instance, graph) if run.marks or not shared else None
        with history.alive(instance, settings.invocation_id):
            record = launch.record(
                instance, settings.invocation_id, tags | ({} if run.marks else MARK_NOTHING), location
            )
            launch.execute(instance, record)


def _results(run: Run) -> list[NodeResult]:
    run.complete_results()
    return [*run.hook_results, *run.results.values()]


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


@logger
def _silent(_context: object) -> logging.Logger:
    return logging.Logger("silent", logging.CRITICAL)
