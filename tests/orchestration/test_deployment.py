"""The set-ups of docs/deployment.md, made from the files on that page."""

import os
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import dagster as dg
import doc_pages
import pytest
from dagster_runs import definitions, finished, launch, recorded
from dev_ui import DevServer
from harness import Project
from partition_helpers import day
from postgres_server import free_port
from shown_states import Shown
from waiting import PATIENCE, wait_for
from webhook import running_webhook

FILES = doc_pages.files("deployment.md")
CONSOLE = "".join(doc_pages.blocks("deployment.md", "console"))
COMMANDS = {words[1]: words[1:] for words in map(shlex.split, CONSOLE.splitlines())}
THREADS = "from transform_assets import load_definitions\n\ndefs = load_definitions('analytics', target='prod')\n"
# A sequence counts the attempts, because no rollback takes its numbers back.
FAILS_ONCE = {
    "dbt_project.yml": """
        name: shop
        profile: shop
        on-run-start: "insert into raw.log values ('start')"
        on-run-end: "insert into raw.log values ('end {{ results | map(attribute='status') | sort | join(' ') }}')"
    """,
    "models/steady.sql": "{{ config(materialized='table') }} select nextval('raw.steady') as attempts",
    "models/flaky.sql": """
        {{ config(materialized='table', meta={'dagster': {'retry_policy': {'max_retries': 2}}}) }}
        select 1 / (nextval('raw.flaky') - 1) as x from {{ ref('steady') }}
    """,
    "models/schema.yml": "models: [{name: flaky, columns: [{name: x, data_tests: [not_null]}]}]",
}

DAILY = f"""
    {{{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='ts',
                batch_size='day', begin='{day(4)}') }}}}
    select id, ts from {{{{ source('raw', 't') }}}}
"""
AUTOMATED = {
    "models/_sources.yml": "sources: [{name: raw, tables: [{name: t, config: {event_time: ts, loaded_at_field: ts}}]}]",
    "models/backfilled.sql": DAILY,
    "models/scheduled.sql": DAILY,
    "models/sensed.sql": "{{ config(materialized='table') }} select id from {{ source('raw', 't') }}",
    "models/schema.yml": """
        models:
          - {name: backfilled, columns: [{name: id, data_tests: [unique]}]}
          - {name: scheduled, columns: [{name: id, data_tests: [unique]}]}
          - {name: sensed, columns: [{name: id, data_tests: [unique]}]}
    """,
    "transform_assets.yml": """
        jobs: [{name: daily, select: scheduled}, {name: news, select: sensed}]
        schedules: [{name: midnight, job: daily}]
        sensors: [{name: new_rows, sources: raw.t, job: news, interval: 1, default_status: running}]
        alerts: [{url: "{{ env_var('WEBHOOK') }}"}]
    """,
}
SCHEDULE = {"repositoryName": "__repository__", "repositoryLocationName": "processes.py", "scheduleName": "midnight"}
START = "mutation($schedule: ScheduleSelector!) { startSchedule(scheduleSelector: $schedule) { __typename } }"
BACKFILL = """mutation($days: [String!]) { launchPartitionBackfill(
    backfillParams: {assetSelection: [{path: ["backfilled"]}], partitionNames: $days}) { __typename } }"""


@contextmanager
def background(command, folder, log):
    """A program, which is ended together with its children."""
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def deployment(folder, files, postgres, monkeypatch):
    """The instance of a `DAGSTER_HOME` with these files, and the environment that its programs need."""
    for name, text in files.items():
        (folder / name).write_text(text)
    with (folder / "dagster.yaml").open("a") as settings:
        settings.write("telemetry: {enabled: false}\n")
    with postgres.database() as storage:
        address = "postgresql+psycopg2://{user}:{password}@{host}:{port}/{dbname}".format_map(storage)
        monkeypatch.setenv("DAGSTER_DATABASE_URL", address)
        monkeypatch.setenv("DAGSTER_HOME", str(folder))
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        with dg.DagsterInstance.from_config(str(folder)) as instance:
            yield instance


@contextmanager
def celery_workers(folder, monkeypatch):
    port = free_port()
    monkeypatch.setenv("REDIS_URL", f"redis://127.0.0.1:{port}/0")
    programs = {
        "redis": (["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""], "Ready to accept"),
        **{name: ([*COMMANDS["dagster-celery"], "-n", name, "--", "--concurrency=1"], " ready.") for name in "ab"},
    }
    with ExitStack() as stack:
        for name, (command, ready) in programs.items():
            log = folder / f"{name}.log"
            process = stack.enter_context(background(command, folder, log))
            wait_for(lambda ready=ready, log=log, process=process: ready in log.read_text() or process.poll())
            assert process.poll() is None, log.read_text()
        yield


@pytest.mark.parametrize(
    "setup",
    [
        "threads",
        pytest.param("processes", marks=pytest.mark.distributed),
        pytest.param("workers", marks=pytest.mark.distributed),
    ],
)
def test_a_model_that_fails_once_is_retried_alone_and_run_hooks_run_once(setup, tmp_path, postgres, monkeypatch):
    with ExitStack() as stack:
        project = Project(tmp_path / "analytics", stack.enter_context(postgres.database())).write(FAILS_ONCE)
        project.sql("create table raw.log (line text); create sequence raw.steady; create sequence raw.flaky")
        files = {"threads.py": THREADS} if setup == "threads" else FILES
        instance = stack.enter_context(deployment(tmp_path, files, postgres, monkeypatch))
        if setup == "workers":
            stack.enter_context(celery_workers(tmp_path, monkeypatch))

        command = ["dagster", "asset", "materialize", "-f", f"{setup}.py", "--select", "*"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=2 * PATIENCE)
        assert done.returncode == 0, done.stderr[-5000:]

        run = recorded(instance)
        assert (run.built, run.checks) == ({"steady", "flaky"}, {"not_null_flaky_x": True})
        assert project.sql("select attempts, last_value from prod.steady, raw.flaky") == [(1, 2)]
        assert project.sql("select line from raw.log") == [("start",), ("end pass success success",)]
        assert ("in celery worker" in run.text) == (setup == "workers")


@pytest.mark.distributed
def test_the_daemon_runs_a_backfill_a_schedule_and_a_sensor_all_on_postgres(tmp_path, postgres, monkeypatch, one_day):
    with ExitStack() as stack:
        project = Project(tmp_path / "analytics", stack.enter_context(postgres.database())).write(AUTOMATED)
        project.sql(
            "create table raw.t as select id, current_date - id + time '12:00' ts from generate_series(1, 4) id"
        )
        webhook = stack.enter_context(running_webhook())
        monkeypatch.setenv("WEBHOOK", webhook.url)
        instance = stack.enter_context(deployment(tmp_path, FILES, postgres, monkeypatch))

        def start(program, *arguments):
            return stack.enter_context(background([*COMMANDS[program], *arguments], tmp_path, tmp_path / program))

        def ids(model):
            return [id for (id,) in project.sql(f"select id from prod.{model} order by id")]

        port = free_port()
        web = start("dagster-webserver", "--port", str(port))
        wait_for(lambda: listens(port) or web.poll(), "the web server")
        server = DevServer(f"http://127.0.0.1:{port}", console=None)
        assert "LaunchBackfillSuccess" in str(server.query(BACKFILL, days=[day(3), day(2)]))
        server.query(START, schedule=SCHEDULE)
        # As if it had been switched on yesterday, so that the daemon owes it the tick of last midnight.
        (state,) = instance.all_instigator_state()
        yesterday = state.instigator_data.start_timestamp - 24 * 3600
        instance.update_instigator_state(state.with_data(state.instigator_data._replace(start_timestamp=yesterday)))
        start("dagster-daemon")

        shown = Shown(definitions(project, target="prod"), instance)
        for tag, model, ages in ("backfill", "backfilled", [2, 3]), ("schedule_name", "scheduled", [1, 2, 3, 4]):
            (run,) = finished(instance, f"dagster/{tag}")
            assert run.success and run.built == {model} and ids(model) == ages
            days = list(map(day, ages))
            assert shown.partitions(model) == dict.fromkeys(days, "MATERIALIZED")
            assert shown.check_partitions(model, f"unique_{model}_id") == dict.fromkeys(days, "SUCCEEDED")
        (first,) = finished(instance, "dagster/sensor_name")
        assert first.success and first.checks == {"unique_sensed_id": True} and ids("sensed") == [1, 2, 3, 4]

        project.sql(f"insert into raw.t (id, ts) values (1, '{day(0)}')")
        _, second = finished(instance, "dagster/sensor_name", 2)
        assert not second.success and not second.built and ids("sensed") == [1, 2, 3, 4]
        assert shown.check_history("sensed", "unique_sensed_id") == ["FAILED", "SUCCEEDED"]
        (alert,) = wait_for(lambda: webhook.messages)
        assert alert["run_id"] == second.run.run_id and "held_back" in alert["events"]


def test_a_deployed_project_is_never_written_to(tmp_path):
    project = Project(tmp_path / "analytics", {"type": "duckdb", "path": str(tmp_path / "warehouse.duckdb")})
    project.write({"seeds/s.csv": "x\n1\n", "models/m.sql": "select * from {{ ref('s') }}"})
    folders = {name: tmp_path / name for name in ("DAGSTER_HOME", "DBT_TARGET_PATH", "TA_CACHE_DIR")}
    folders["DAGSTER_HOME"].mkdir()

    def contents():
        return {file: file.stat().st_mtime_ns for file in (project.root, *project.root.rglob("*"))}

    before = contents()
    project.ta("build --target prod", env={name: str(folder) for name, folder in folders.items()})
    with dg.DagsterInstance.from_config(str(folders["DAGSTER_HOME"])) as instance:
        assert launch(definitions(project, target="prod"), instance).built == {"s", "m"}
    assert contents() == before and all(any(folder.iterdir()) for folder in folders.values())
