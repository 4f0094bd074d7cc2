"""A command sends its own alerts, since no daemon may be there to watch it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from transform_assets.alerts.findings import Finding, finding_of, first_line
from transform_assets.alerts.messages import Report, messages
from transform_assets.alerts.webhooks import post
from transform_assets.cli.invocation import Invocation
from transform_assets.core.downloads import retried
from transform_assets.core.errors import TaError
from transform_assets.graph.graph import Graph
from transform_assets.graph.project import Project
from transform_assets.graph.results import NodeResult
from transform_assets.project import load_config
from transform_assets.project.config.alerts import Alert, Trouble, read_alerts


def alert_of_results(call: Invocation, graph: Graph, results: Iterable[NodeResult], run_id: str | None = None) -> None:
    if findings := [finding for result in results if (finding := finding_of(graph, result))]:
        _send(call, graph.projects.values(), findings, run_id)


@contextmanager
def alert_of_errors(call: Invocation, run_id: str | None = None) -> Iterator[None]:
    """For what stops a command as a whole, such as a project that does not load."""
    try:
        yield
    except Exception as error:
        projects = []
        for folder in call.project_dirs:
            with suppress(TaError, OSError):  # the command is about to report that
                projects.append(load_config(folder, call.settings))
        text = call.console.secrets.mask(str(error))
        for project in projects:
            text = project.secrets.mask(text)
        _send(call, projects, [Finding(Trouble.RUN_FAILED, first_line(text))], run_id)
        raise


def _send(call: Invocation, projects: Iterable[Project], findings: Sequence[Finding], run_id: str | None) -> None:
    alerts: list[Alert] = []
    for project in projects:
        with _only_warning(call):
            alerts += read_alerts(project)
    command = "source freshness" if call.name == "freshness" else call.name
    for alert, body in messages(alerts, Report(what=f"`ta {command}`", run_id=run_id, findings=findings)):
        with _only_warning(call):
            retried(partial(post, alert, body))
            call.console.message("info", f"Sent the alert of {alert.place}.")


@contextmanager
def _only_warning(call: Invocation) -> Iterator[None]:
    """An alert never changes how a command ends."""
    try:
        yield
    except TaError as error:
        call.console.message("warning", f"An alert was not sent. {error}")
