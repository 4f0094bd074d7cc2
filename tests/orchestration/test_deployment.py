"""The set-ups of docs/deployment.md, made from the files on that page."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import dagster as dg
import doc_pages
import pytest
from dagster_runs import definitions, launch, recorded
from harness import Project
from postgres_server import free_port
from waiting import PATIENCE, wait_for

FILES = doc_pages.files("deployment.md")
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


@contextmanager
def celery_workers(folder, monkeypatch):
    port = free_port()
    monkeypatch.setenv("REDIS_URL", f"redis://127.0.0.1:{port}/0")
    (start,) = doc_pages.blocks("deployment.md", "console")
    programs = {
        "redis": (["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""], "Ready to accept"),
        **{name: ([*shlex.split(start)[1:], "-n", name, "--", "--concurrency=1"], " ready.") for name in "ab"},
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
        for name, text in ({"threads.py": THREADS} if setup == "threads" else FILES).items():
            (tmp_path / name).write_text(text)
        storage = stack.enter_context(postgres.database())
        address = "postgresql+psycopg2://{user}:{password}@{host}:{port}/{dbname}".format_map(storage)
        monkeypatch.setenv("DAGSTER_DATABASE_URL", address)
        monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        instance = stack.enter_context(dg.DagsterInstance.from_config(str(tmp_path)))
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
