"""The sensor that sends the alerts of the runs that Dagster launches. It also sees those that die or never start."""

import json
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from transform_assets.alerts.findings import Finding, finding_of, first_line, without_values
from transform_assets.alerts.messages import LOCAL_UI, Report, messages
from transform_assets.alerts.webhooks import post
from transform_assets.core.digests import hash_of
from transform_assets.core.downloads import DownloadError, TransientError
from transform_assets.graph.graph import Graph
from transform_assets.graph.results import NodeResult, Status
from transform_assets.orchestration.internals.launcher import Location, location_of
from transform_assets.orchestration.runs.history import COMMAND_TAG
from transform_assets.orchestration.runs.state import HookError
from transform_assets.project.config.alerts import Alert, Trouble

UI_URL = "TA_DEV_URL"  # the variable through which `ta dev` tells its address
_SENT_TAG = "transform_assets/alerted"
_Type = dg.DagsterEventType
_ENDINGS = (_Type.RUN_FAILURE, _Type.RUN_SUCCESS)  # a stale source fails no run
_OUR_ERROR_CLASS = re.compile(r"^transform_assets[\w.]*: ")
_INTERVAL_SECONDS = 15
_TICK_SECONDS = 30  # Dagster stops a tick after 60
_RETRY_SECONDS = 6 * 3600
_RUNS_A_TICK = 100


def alert_sensor(alerts: Sequence[Alert], graph: Graph, steps: Sequence[dg.AssetsDefinition]) -> dg.SensorDefinition:
    checks = {spec.key: spec.metadata.get("unique_id", "") for step in steps for spec in step.check_specs}
    return dg.SensorDefinition(
        name=f"{graph.first_project.name}_alerts",
        description="Posts to the webhooks under `alerts` in transform_assets.yml.",
        evaluation_fn=_Watcher(alerts, graph, checks).tick,
        minimum_interval_seconds=_INTERVAL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )


@dataclass(frozen=True)
class _Watcher:
    alerts: Sequence[Alert]
    graph: Graph
    checks: Mapping[dg.AssetCheckKey, str]  # the unique id of each one's test or source

    def tick(self, context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """The cursor holds the last ending seen of each type, and the runs that wait, with the time they were seen."""
        instance, deadline = context.instance, time.monotonic() + _TICK_SECONDS
        seen, waiting = json.loads(context.cursor or json.dumps([_latest_endings(instance), {}]))
        for ending in _ENDINGS:
            newer = dg.RunStatusChangeRecordsFilter(ending, after_storage_id=seen[ending.value])  # type: ignore[arg-type]
            for record in instance.fetch_run_status_changes(newer, _RUNS_A_TICK, ascending=True).records:
                seen[ending.value], waiting[record.run_id] = record.storage_id, time.time()
        for run_id in list(waiting):
            if time.monotonic() > deadline:
                break
            since = waiting.pop(run_id)
            if not self._tell(context, run_id) and time.time() - since < _RETRY_SECONDS:
                waiting[run_id] = since  # at the end of the queue, so that it keeps no other run from its turn
        context.update_cursor(json.dumps([seen, waiting]))
        return dg.SkipReason(f"Runs whose alerts are still to be sent: {len(waiting)}.")

    def _tell(self, context: dg.SensorEvaluationContext, run_id: str) -> bool:
        """False if it is worth another attempt."""
        instance, origin = context.instance, context.code_location_origin
        run = instance.get_run_by_id(run_id)
        if not run or (origin and location_of(run) != Location(origin.location_name, context.repository_name or "")):
            return True
        if _told_by_its_command(instance, run):
            return True
        findings = list(self._findings(instance, run))
        if run.is_success:  # a test that failed on the way has passed in a retry of its step
            findings = [each for each in findings if each.trouble is Trouble.SOURCE_STALE]
        report = Report(
            what=self.graph.mask_names(_describe(run)),
            run_id=run_id,
            findings=findings,
            ui_url=os.environ.get(UI_URL, LOCAL_UI),
        )
        sent, done = set(run.tags.get(_SENT_TAG, "").split()), True
        for alert, body in messages(self.alerts, report):
            # Marked first, since a tick that is killed saves no cursor. The run's id keeps a re-execution, which
            # inherits the tag, from counting as told.
            if (mark := hash_of("sha256", run_id + alert.url)[:6]) in sent:
                continue
            instance.add_run_tags(run_id, {_SENT_TAG: " ".join(sorted({*sent, mark}))})
            try:
                post(alert, body)
            except DownloadError as error:
                context.log.warning(f"The alert of the run {run_id} was not sent. {error}")
                if isinstance(error, TransientError):
                    instance.add_run_tags(run_id, {_SENT_TAG: " ".join(sorted(sent))})
                    done = False
                    continue
                instance.report_engine_event(f"An alert was not sent. {error}", run)
            sent.add(mark)
        return done

    def _findings(self, instance: dg.DagsterInstance, run: dg.DagsterRun) -> Iterator[Finding]:
        explained: set[str | None] = set()  # the steps whose failure has its cause
        types = {_Type.ASSET_CHECK_EVALUATION, _Type.STEP_FAILURE, _Type.RUN_FAILURE}
        for event in _events(instance, run, types):
            if event.event_type is _Type.RUN_FAILURE:
                error = event.event_specific_data and event.job_failure_data.error
                if not explained or (error and error.cls_name == HookError.__name__):
                    yield Finding(Trouble.RUN_FAILED, first_line(self._message(error) or event.message or ""))
            elif result := self._result(event):
                if finding := finding_of(self.graph, result):
                    explained.update([event.step_key] if finding.trouble is not Trouble.SOURCE_STALE else [])
                    yield finding
            elif event.is_step_failure and event.step_key not in explained:
                explained.add(event.step_key)
                cause = without_values(self._message(event.step_failure_data.error) or event.message or "")
                yield Finding(Trouble.RUN_FAILED, cause, self.graph.mask_names(event.step_key or ""))

    def _result(self, event: dg.DagsterEvent) -> NodeResult | None:
        """What a failed step or check says of one of the graph's nodes."""
        values: dict[str, Any]
        if event.is_step_failure:
            failure = event.step_failure_data.user_failure_data
            values, metadata, message = {}, failure.metadata if failure else {}, failure and failure.description
        elif (check := event.asset_check_evaluation_data).passed:
            return None
        else:
            status = Status.WARN if check.severity is dg.AssetCheckSeverity.WARN else Status.ERROR
            values = {"unique_id": self.checks.get(check.asset_check_key), "status": status}
            metadata, message = check.metadata, check.description
        values |= {name: value.value for name, value in metadata.items()}
        if not (node := self.graph.nodes.get(str(values.get("unique_id")))) or values.get("status") not in Status:
            return None
        return NodeResult(
            node=node,
            status=Status(values["status"]),
            message=message or None,
            failures=values.get("failures"),
            held_back=values.get("held_back", False),
            compiled_code=values.get("compiled_code"),
        )

    def _message(self, error: Any) -> str:
        """Dagster wraps an error in some that only say where it came up."""
        while error and error.cause:
            error = error.cause
        return self.graph.mask(_OUR_ERROR_CLASS.sub("", error.message)) if error else ""


def _events(instance: dg.DagsterInstance, run: dg.DagsterRun, types: set[_Type]) -> list[dg.DagsterEvent]:
    return [entry.get_dagster_event() for entry in instance.all_logs(run.run_id, types)]


def _latest_endings(instance: dg.DagsterInstance) -> dict[str, int]:
    """What ended before the first tick is no news."""
    latest = {ending.value: instance.fetch_run_status_changes(ending, 1).records for ending in _ENDINGS}
    return {name: records[0].storage_id if records else 0 for name, records in latest.items()}


def _told_by_its_command(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """A command that was killed has told nobody. Another process has ended its run, with an event that has no pid."""
    is_command = COMMAND_TAG in run.tags and not run.parent_run_id  # a re-execution inherits the tag
    return is_command and all(event.pid for event in _events(instance, run, {_Type.RUN_FAILURE}))


def _describe(run: dg.DagsterRun) -> str:
    for kind in ("schedule", "sensor"):
        if name := run.tags.get(f"dagster/{kind}_name"):
            return f"a run of the {kind} {name}"
    return "a run" if run.job_name.startswith("__") else f"a run of the job {run.job_name}"
