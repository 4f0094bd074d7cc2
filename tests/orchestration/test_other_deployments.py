"""Beside a user's own jobs, and on launchers, storages and systems for which only stand-ins can be had here."""

import logging
import os
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import dagster as dg
import pytest
from dagster._core.launcher import CheckRunHealthResult, DefaultRunLauncher, WorkerStatus
from dagster._daemon.monitoring.run_monitoring import execute_run_monitoring_iteration
from dagster_runs import definitions, history, launch, recorded
from model_helpers import table
from waiting import blocked_sessions, wait_for

from transform_assets import GroupedEventLog
from transform_assets.project.mesh.config import path_in_url

OWN_JOBS = """
    import os
    import dagster as dg
    from transform_assets import load_definitions

    @dg.op
    def process():
        return os.getpid()

    @dg.job
    def plain():
        process()

    @dg.job(config={"execution": {"config": {"in_process": {}}}})
    def configured():
        process()

    root = os.path.dirname(__file__)
    defs = dg.Definitions.merge(load_definitions(root, profiles_dir=root), dg.Definitions(jobs=[plain, configured]))

    def job(name):
        return defs.resolve_job_def(name)
"""


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


class ContainerLauncher(DefaultRunLauncher):
    """Answers as Docker's does about a run that it did not launch."""

    supports_check_run_worker_health = True

    @classmethod
    def from_config_value(cls, inst_data, config_value):
        return cls(inst_data=inst_data)

    def check_run_worker_health(self, run):
        return CheckRunHealthResult(WorkerStatus.NOT_FOUND)


def test_run_monitoring_leaves_a_command_alone(pg, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    launcher = f"run_launcher: {{module: {__name__}, class: ContainerLauncher}}"
    (home / "dagster.yaml").write_text(f"{launcher}\nrun_monitoring: {{enabled: true}}\ntelemetry: {{enabled: false}}")
    pg.write({"models/m.sql": table("select 1 as x from pg_advisory_xact_lock_shared(1)")})
    with dg.DagsterInstance.from_config(str(home)) as instance:
        with ThreadPoolExecutor() as pool, pg.connect() as gate:
            gate.execute("select pg_advisory_lock(1)")
            build = pool.submit(pg.ta, "run", env={"DAGSTER_HOME": str(home)})
            wait_for(lambda: blocked_sessions(pg) or build.done(), "the model")
            assert not any(execute_run_monitoring_iteration(mock.Mock(instance=instance), logging.getLogger()))
            assert not instance.get_runs()[0].is_finished
        build.result()
        run = recorded(instance)
        assert (run.success, run.built, run.events(dg.DagsterEventType.RUN_FAILURE)) == (True, {"m"}, [])


def test_a_run_storage_without_cursors_as_on_dagster_plus(duck, instance, monkeypatch):
    for name in ("get_cursor_values", "set_cursor_values"):
        monkeypatch.setattr(type(instance.run_storage), name, lambda *_: NotImplementedError())
    assert launch(definitions(duck.write({"models/m.sql": "select 1 as x"})), instance).success


def test_merged_jobs_keep_their_processes_and_their_settings(duck, tmp_path_factory):
    duck.write({"models/m.sql": "select 1 as x", "own_jobs.py": OWN_JOBS})
    with dg.instance_for_test(temp_dir=str(tmp_path_factory.mktemp("home"))) as instance:
        for name, is_here in (("plain", False), ("configured", True)):
            job = dg.build_reconstructable_job(
                "own_jobs", "job", (name,), reconstructor_working_directory=str(duck.root)
            )
            with dg.execute_job(job, instance) as result:
                assert (result.output_for_node("process") == os.getpid()) == is_here
    del sys.modules["own_jobs"]


def test_own_assets_beside_models_get_resources_on_their_own_thread(duck, instance):
    @dg.resource
    def lite():
        connection = sqlite3.connect(":memory:")
        yield connection
        connection.close()

    @dg.resource
    def broken():
        raise RuntimeError("no such server")

    @dg.asset(deps=["m"], required_resource_keys={"lite"})
    def first(context):
        return context.resources.lite.execute("select 1").fetchone()[0]

    @dg.asset
    async def second(first):
        assert first == 1

    @dg.asset(required_resource_keys={"broken"})
    def third(): ...

    own = dg.Definitions(assets=[first, second, third], resources={"lite": lite, "broken": broken})
    run = launch(dg.Definitions.merge(definitions(duck.write({"models/m.sql": "select 1 as x"})), own), instance)
    assert (run.success, run.built) == (False, {"m", "first", "second"})
    assert [event.step_key for event in run.events(dg.DagsterEventType.STEP_FAILURE)] == ["third"]


def test_a_pool_has_any_name_that_dagster_takes(duck):
    duck.write({"models/m.sql": table("select 1 as x", meta={"dagster": {"pool": "postgres-prod.eu:1"}})}).ta("run")
    duck.write({"models/m.sql": table("select 1 as x", meta={"dagster": {"pool": "a b"}})})
    assert "models/m.sql" in duck.ta("run", exit=2).output


def with_keys(keys):
    partitions = {"dagster": {"partitions": {"column": "k", "keys": keys}}}
    rows = " union all ".join("select '{}' as k".format(key.replace("'", "''")) for key in keys)
    return {"models/m.sql": table(rows, materialized="incremental", meta=partitions)}


def test_a_partition_has_any_key_that_dagster_takes(duck, instance):
    keys = ["a b", "it's", "a|b", "a,b", "[x]", "../up", "back\\slash", "100%", "", "Ünï", "A B"]
    defs = definitions(duck.write(with_keys(keys)))
    for count, key in enumerate(keys, 1):
        run = launch(defs, instance, tags={"dagster/partition": key})
        assert [each.partition for each in run.materializations] == [key], key
        assert {row[0] for row in duck.sql("select k from analytics.m")} == set(keys[:count])


@pytest.mark.parametrize("key", ["a...b", "a\tb"])
def test_a_key_that_dagster_refuses_is_refused_by_name(duck, key):
    output = duck.write(with_keys([key])).ta("run", exit=2).output
    assert repr(key) in output
    assert "models/m.sql" in output


def test_a_history_that_cannot_be_written_is_named_and_the_results_are_kept(duck):
    duck.write({"models/m.sql": table("select 1 as x")})
    flush = GroupedEventLog.flush

    def flush_until_built(self):
        if any(each.dagster_event_type is dg.DagsterEventType.STEP_SUCCESS for each in self._pending):
            raise sqlite3.OperationalError("database or disk is full")
        flush(self)

    with mock.patch.object(GroupedEventLog, "flush", flush_until_built):
        outcome = duck.ta("run", exit=2)
    assert f"{Path('.transform_assets', 'dev')} failed: database or disk is full" in outcome.output
    assert outcome.statuses == {"m": "success"}
    duck.ta("run")
    with history(duck) as instance:
        assert [run.status.value for run in instance.get_runs()] == ["SUCCESS", "FAILURE"]


def test_no_open_file_is_deleted_which_windows_refuses(duck, monkeypatch):
    unlink, refused = Path.unlink, []

    def unlink_unless_open(file, **options):
        if file.resolve() in [each.resolve() for each in Path("/proc/self/fd").iterdir()]:
            refused.append(file)
            raise PermissionError(file)
        unlink(file, **options)

    monkeypatch.setattr(Path, "unlink", unlink_unless_open)
    duck.write({"models/m.sql": "select 1 as x"}).ta("run")
    assert refused == []
    assert list(duck.root.glob(".transform_assets/dev/storage/transform_assets_running/*")) == []


@pytest.mark.parametrize(
    ("system", "address", "path"),
    [
        ("nt", "file:///C:/my%20data/m.json", r"C:\my data\m.json"),
        ("nt", "file://C:/data/m.json", r"C:\data\m.json"),
        ("nt", "file://server/share/m.json", r"//server\share\m.json"),
        ("posix", "file://localhost/my%20data/m.json", "/my data/m.json"),
    ],
)
def test_a_file_address_is_read_as_the_system_writes_paths(system, address, path):
    path_in_url(address)  # so that nothing is imported under the wrong name
    with mock.patch.object(os, "name", system):
        found = path_in_url(address)
    assert found == path
