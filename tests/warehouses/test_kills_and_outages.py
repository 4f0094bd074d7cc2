"""Kills, lost servers and full disks: what was stored stays, and the next build is right."""

import random
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from kill_builds import kill_builds
from model_helpers import model, snapshot, stored
from waiting import wait_for

MEGABYTE = 1 << 20
STALLS = {"post_hook": "select pg_sleep({{ var('stall', 0) }})"}
SLEEPERS = "select count(*) from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"


def test_killed_builds_lose_nothing(project):
    assert kill_builds(project, 3, random.Random(5)).total() == 3


def with_history(project, **settings):
    """A table, a merge and a snapshot, built once from a source that has changed since."""
    project.write({"models/t.sql": f"{{{{ config(materialized='table', **{settings}) }}}} select * from raw.t"})
    project.write({"models/m.sql": model(unique_key="id", incremental_strategy="merge", **settings)})
    project.write(snapshot(unique_key="id", strategy="check", check_cols="all", **settings))
    project.sql("create table raw.t as select 1 as id, 'old' as v")
    project.ta("build")
    project.sql("update raw.t set v = 'new'")


def values(project):
    return [stored(project, name, "v") for name in "tms"]


OLD, NEW = [[("old",)]] * 3, [[("new",)], [("new",)], [("new",), ("old",)]]


@contextmanager
def process(project, command, **options):
    arguments = [sys.executable, "-c", "import sys, transform_assets.cli.main as m; sys.exit(m.main())", *command]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*arguments, "--profiles-dir", "."], cwd=project.root, **pipes, **options) as running:
        try:
            yield running
        finally:
            running.kill()


def test_a_server_that_restarts_fails_the_nodes_in_flight_and_no_others(pg, postgres):
    with_history(pg, **STALLS)
    pg.set_profile(threads=3, retries=6)
    pg.write({"models/z.sql": "select 1 as x"})

    def restart():
        wait_for(lambda: pg.sql(SLEEPERS) == [(3,)], "the writes")
        postgres.stop()
        postgres.start()

    with ThreadPoolExecutor() as pool:
        restarted = pool.submit(restart)
        outcome = pg.ta("build --vars 'stall: 600'", exit=1)
        restarted.result()
    assert outcome.statuses == {"t": "error", "m": "error", "s": "error", "z": "success"}
    assert values(pg) == OLD
    pg.ta("build")
    assert values(pg) == NEW


def test_the_query_of_a_killed_build_does_not_hold_up_the_next(pg):
    with_history(pg, **STALLS)
    with process(pg, ["build", "--vars", "stall: 3600"]):
        wait_for(lambda: pg.sql(SLEEPERS) == [(3,)], "the writes")
    wait_for(lambda: pg.sql(SLEEPERS) == [(0,)], "the server to notice")
    assert values(pg) == OLD


def test_a_wrong_password_is_named_but_not_shown(pg):
    pg.set_profile(password="not-the-kumquat")
    outcome = pg.write({"models/m.sql": "select 1 as x"}).ta("build", exit=2)
    assert "The target 'dev' of the profile 'shop' cannot be reached" in outcome.output
    assert "password authentication failed" in outcome.output
    assert "not-the-kumquat" not in outcome.output + str(outcome.results)


@contextmanager
def files_up_to(size):
    """To this process, and to those that it starts meanwhile, the disk is full at that size of a file."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def grow_source(project, megabytes):
    filler = "".join(f"md5('{n}' || n) || " for n in range(32))
    rows = f"select n, {filler} '' from generate_series(2, {megabytes * 1000}) as g(n)"
    project.sql(f"alter table raw.t rename to small; create view raw.t as select * from raw.small union all {rows}")


def recovers(project):
    assert values(project) == OLD
    project.sql("drop view raw.t; alter table raw.small rename to t")
    project.ta("build")
    assert values(project) == NEW
    assert set(project.relations()) == {"t", "m", "s"}


def test_a_full_disk_under_duckdb(duck):
    with_history(duck)
    grow_source(duck, 20)
    limit = (Path(duck.output["path"]).stat().st_size + 3 * MEGABYTE,) * 2
    with process(duck, ["build"], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)) as build:
        output = build.communicate()[0]
    assert (build.returncode, "File too large" in output, "Traceback" in output) == (1, True, False), output
    recovers(duck)


def test_a_full_disk_under_postgres(pg, postgres):
    with_history(pg)
    grow_source(pg, 20)
    postgres.stop()
    with files_up_to(17 * MEGABYTE):  # just above a file of the write-ahead log
        postgres.start()
    try:
        outcome = pg.ta("build", exit=1)
    finally:
        postgres.stop()
        postgres.start()
    assert set(outcome.statuses.values()) == {"error"}
    assert "File too large" in outcome.output
    recovers(pg)


@pytest.mark.parametrize("size", [0, 100_000])
def test_a_full_disk_under_the_project_gives_an_error_and_leaves_whole_files(pg, size):
    with_history(pg)
    pg.write({"seeds/listed.csv": "id\n" + "12345\n" * 30_000})
    with process(pg, ["build"], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))) as build:
        output = build.communicate()[0]
    assert build.returncode != 0
    assert "Traceback" not in output, output
    pg.ta("build")
    assert values(pg) == NEW
