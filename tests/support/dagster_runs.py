"""Running a test project's definitions as Dagster's UI would, and reading what was recorded."""

from dataclasses import dataclass

import dagster as dg
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run
from waiting import wait_for

from transform_assets import load_definitions


def definitions(project, **options):
    return load_definitions(project.root, profiles_dir=project.root, **options)


def history(project, target="dev"):
    """The instance in which the command line recorded its runs."""
    return dg.DagsterInstance.from_config(str(project.root / ".transform_assets" / target))


def key(text):
    return dg.AssetKey.from_user_string(text)


@dataclass
class Recorded:
    run: dg.DagsterRun
    entries: list

    def events(self, kind):
        return [entry.dagster_event for entry in self.entries if entry.dagster_event_type == kind]

    @property
    def success(self):
        return self.run.is_success

    @property
    def materializations(self):
        return [event.materialization for event in self.events(dg.DagsterEventType.ASSET_MATERIALIZATION)]

    @property
    def built(self):
        return {each.asset_key.to_user_string() for each in self.materializations}

    @property
    def evaluations(self):
        return [event.event_specific_data for event in self.events(dg.DagsterEventType.ASSET_CHECK_EVALUATION)]

    @property
    def checks(self):
        return {each.check_name: each.passed for each in self.evaluations}

    @property
    def text(self):
        return "\n".join(map(dg.serialize_value, self.entries))


def recorded(instance, run_id=None):
    """A run with its events: by default, the latest."""
    run = instance.get_run_by_id(run_id) if run_id else instance.get_runs(limit=1)[0]
    return Recorded(run, instance.all_logs(run.run_id))


def finished(instance, tag, count=1):
    """The runs with this tag, oldest first, once so many have ended."""

    def ended():
        runs = [run for run in instance.get_runs(ascending=True) if tag in run.tags and run.is_finished]
        return runs if len(runs) >= count else None

    return [recorded(instance, run.run_id) for run in wait_for(ended)]


def launch(defs, instance, assets=None, checks=None, config=None, tags=None):
    """Run the implicit asset job under the definitions' own executor."""
    job = defs.resolve_implicit_global_asset_job_def()
    if assets is not None or checks is not None:
        job = job.get_subset(
            asset_selection={key(each) for each in assets or ()},
            asset_check_selection=checks and {dg.AssetCheckKey(key(asset), name) for asset, name in checks},
        )
    run_config = {"resources": {"transform_assets": {"config": config}}} if config else {}
    run = instance.create_run_for_job(job, run_config=run_config, tags=tags)
    execute_run(InMemoryJob(job), run, instance)
    return recorded(instance, run.run_id)


def launch_request(defs, instance, job_name, request):
    """Run what a schedule or a sensor has asked for, as the daemon would."""
    job = defs.resolve_job_def(job_name)
    if request.asset_selection is not None:
        job = job.get_subset(
            asset_selection=set(request.asset_selection), asset_check_selection=set(request.asset_check_keys)
        )
    run = instance.create_run_for_job(job, run_config=request.run_config, tags={**job.run_tags, **request.tags})
    execute_run(InMemoryJob(job), run, instance)
    return recorded(instance, run.run_id)


def resume(defs, instance, run, assets):
    """Carry on a suspended run of the implicit asset job, as a later run worker would."""
    from dagster._core.execution.api import ResumeMode, execute_run_iterator  # newer than the oldest Dagster

    job = defs.resolve_implicit_global_asset_job_def().get_subset(asset_selection=set(map(key, assets)))
    list(execute_run_iterator(InMemoryJob(job), run, instance, resume_mode=ResumeMode.SUSPENSION))
    return recorded(instance, run.run_id)


def step_spans(run):
    """When each step started and, if it has, succeeded. Models go by their names."""
    times = {}
    for entry in run.entries:
        if entry.dagster_event_type in (dg.DagsterEventType.STEP_START, dg.DagsterEventType.STEP_SUCCESS):
            times.setdefault(entry.step_key.removeprefix("model__shop__"), []).append(entry.timestamp)
    return times
