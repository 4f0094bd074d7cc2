"""Where runs are recorded, which of them may report assets, and what becomes of those that were killed."""

import errno
import json
import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import dagster as dg
import yaml
from filelock import FileLock, Timeout

from transform_assets.core.errors import ProjectError
from transform_assets.core.files import write_atomically
from transform_assets.graph.graph import Graph
from transform_assets.graph.project import Project
from transform_assets.orchestration.internals.launcher import Location, location_of

FOLDER = ".transform_assets"
COMMAND_TAG = "transform_assets/command"
DEV_LOCATION = Location("transform_assets")
_LOCK = ".lock"
_PRODUCTION = ("prod", "production")
_SETTINGS = """\
# Written by transform-assets, which undoes any edit. For settings of your own, set DAGSTER_HOME.
event_log_storage:
  module: transform_assets
  class: GroupedEventLog
  config:
    base_dir: {}
run_queue:
  dequeue_interval_seconds: 1
  # A queued run waits up to ten minutes for a half-written file to be finished.
  max_user_code_failure_retries: 120
  user_code_failure_retry_delay: 5
telemetry:
  enabled: false
nux:
  enabled: false
"""


def shared_home() -> Path | None:
    """The folder in DAGSTER_HOME, if that is set."""
    if not (home := os.environ.get("DAGSTER_HOME")):
        return None
    folder = Path(home).expanduser()
    if not folder.is_absolute() or not folder.is_dir():
        raise ProjectError(
            f"DAGSTER_HOME ({home}) is not the absolute path of a folder.",
            hint="Create the folder, or unset the variable to keep the history in the project.",
        )
    return folder


def open_instance(home: Path) -> dg.DagsterInstance:
    try:
        return dg.DagsterInstance.from_config(str(home))
    except Exception as error:  # Dagster, YAML and each storage's library have errors of their own
        raise ProjectError(
            f"The run history cannot be opened: {_settings_fault(error)}.",
            path=str(home / "dagster.yaml"),
            hint="Mend that file, and set the variables and install the packages that it names."
            " Without DAGSTER_HOME, the history is kept in the project.",
        ) from error


def _settings_fault(error: Exception) -> str:
    if unset := re.search(r'environment variable "\w+" which is not set', str(error)):
        return "it needs the " + unset[0].replace(" which", ", which")
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1} is not valid YAML"
    text = error.error_messages[0] if isinstance(error, dg.DagsterInvalidConfigError) else str(error)
    # Only the first sentence, since the next may quote a password.
    return (storage_fault(error) or re.split(r"\. |\n", text)[0]).removeprefix("Failure condition: ").rstrip(".")


def own_folder(graph: Graph) -> Path:
    """Where the first project keeps its history for the chosen targets."""
    targets = "+".join(dict.fromkeys(project.target.name for project in graph.projects.values()))
    return graph.first_project.root.resolve() / FOLDER / quote(targets, safe="+").replace(".", "%2E")


def project_home(graph: Graph) -> Path:
    """`own_folder`, made if need be."""
    home = own_folder(graph)
    try:
        if not home.is_dir():
            _create(home)
        _configure(home)
    except OSError as error:
        raise ProjectError(
            f"The run history cannot be kept in {home}: {error.strerror}.", hint="Set DAGSTER_HOME to another folder."
        ) from None
    return home


def _create(home: Path) -> None:
    """Under another name first, so that neither a kill nor a second process meets half a database."""
    write_atomically(home.parent / ".gitignore", b"*\n")
    draft = Path(tempfile.mkdtemp(dir=home.parent, prefix=".new"))
    try:
        _configure(draft)
        dg.DagsterInstance.from_config(str(draft)).dispose()
        with suppress(OSError):  # another process was faster
            draft.rename(home)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _configure(home: Path) -> None:
    file = home / "dagster.yaml"
    content = _SETTINGS.format(json.dumps(str(home / "history"))).encode()
    if not file.exists() or file.read_bytes() != content:
        write_atomically(file, content)


def record_deployed(instance: dg.DagsterInstance, graph: Graph, run: dg.DagsterRun | None = None) -> None:
    """Note the graph's targets as the deployed ones, and the code location that launched the run."""
    location = run and location_of(run)
    for project in graph.projects.values():
        target, known = _deployed(instance, project)
        if target != project.target.name or location not in (None, known):
            value = json.dumps([project.target.name, location or known])
            instance.daemon_cursor_storage.set_cursor_values({_cursor_key(project): value})


def deployed_location(instance: dg.DagsterInstance, graph: Graph) -> Location:
    return _deployed(instance, graph.first_project)[1] or DEV_LOCATION


def why_not_deployed(instance: dg.DagsterInstance, graph: Graph) -> str | None:
    """None if the graph's targets are the deployed ones. A production target is then recorded as such."""
    for project in graph.projects.values():
        # The one that Dagster itself last ran here. Until it has: one named as production, or the profile's default.
        named = project.target.name if project.target.name.lower() in _PRODUCTION else project.default_target
        if (deployed := _deployed(instance, project)[0] or named) != project.target.name:
            return f"The instance in DAGSTER_HOME shows the target '{deployed}' of {project.name}."
    if any(project.target.name.lower() in _PRODUCTION for project in graph.projects.values()):
        record_deployed(instance, graph)
    return None


def _deployed(instance: dg.DagsterInstance, project: Project) -> tuple[str | None, Location | None]:
    key = _cursor_key(project)
    values: object = instance.daemon_cursor_storage.get_cursor_values({key})
    stored = values.get(key) if isinstance(values, Mapping) else None  # Dagster+ keeps none, and returns an error
    target, location = json.loads(stored or "[null, null]")
    return target, location and Location(*location)


def _cursor_key(project: Project) -> str:
    return f"transform_assets/deployed/{project.name}"


@contextmanager
def liveness_lock(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Hold a lock for as long as the run's process lives. The system lets go of it, however that ends."""
    # Two files, since Windows deletes none that is open: the one says that the run goes on, the other is the lock.
    marker = _locks_folder(instance) / run_id
    with ExitStack() as stack:
        is_ours = False
        with suppress(OSError):  # a deployment whose disk is read-only has Dagster's run monitoring for this
            lock = FileLock(marker.with_suffix(_LOCK), is_singleton=True)
            if is_ours := not lock.is_locked:
                marker.parent.mkdir(parents=True, exist_ok=True)
                stack.callback(_remove, marker.with_suffix(_LOCK))
                stack.enter_context(lock)
                marker.touch()
        try:
            yield
        except Exception as error:
            is_ours &= not storage_fault(error)  # the run's end is not recorded, so a later command must do that
            raise
        finally:
            if is_ours:
                _remove(marker)


def _remove(file: Path) -> None:
    with suppress(OSError):
        file.unlink()


def storage_fault(error: BaseException | None) -> str | None:
    """What is wrong with the instance's storage, if that is the cause of the error."""
    from sqlalchemy.exc import DBAPIError  # slow to import, and a code location may never need it

    while error:
        if isinstance(error, DBAPIError | sqlite3.Error):
            return str(getattr(error, "orig", error)).strip().partition("\n")[0]
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
            return error.strerror
        error = error.__cause__
    return None


@contextmanager
def cancelled_by_interrupt(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Iterator[None]:
    """Record Ctrl-C as a cancellation. Dagster would take an interrupt that nobody announced for a crash."""
    try:
        yield
    except dg.DagsterExecutionInterruptedError:
        if not (instance.get_run_by_id(run.run_id) or run).is_finished:
            instance.report_run_canceling(run)
        raise


def fail_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """Fail the unfinished runs whose liveness lock is free: their process was killed."""
    for marker in _locks_folder(instance).glob("*"):
        if marker.suffix == _LOCK:
            continue
        with suppress(Timeout, OSError):
            with FileLock(marker.with_suffix(_LOCK), timeout=0):
                run = instance.get_run_by_id(marker.name) if marker.exists() else None
                if run and not run.is_finished and not _will_resume(instance, run):
                    instance.report_run_failed(run, "The run's process ended without finishing it.")
                    instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)
                _remove(marker)
            _remove(marker.with_suffix(_LOCK))


def _will_resume(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Run monitoring may give a new process to a run that a launcher started."""
    return COMMAND_TAG not in run.tags and instance.run_will_resume(run.run_id)


def _locks_folder(instance: dg.DagsterInstance) -> Path:
    return Path(instance.storage_directory()) / "transform_assets_running"
