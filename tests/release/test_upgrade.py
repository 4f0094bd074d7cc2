"""What an earlier release stored opens whole in this one: tables, snapshot history, partitions and runs."""

import io
import os
import subprocess
import sys
import tarfile
from datetime import UTC, datetime, timedelta

import pytest
from dagster_runs import history, key, recorded
from dev_ui import browser_page, dev_server
from harness import REPOSITORY

RELEASES = {"0.1.0": "6acfaf9"}  # each release whose stored formats must still open, with its commit
DAYS = "--event-time-start 2024-01-{:02} --event-time-end 2024-01-{:02}".format
FILES = {
    "models/_sources.yml": "sources: [{name: raw, schema: raw, tables: [{name: t, config: {event_time: ts}}]}]",
    "seeds/plans.csv": "plan,price\nfree,0\npaid,9.50\n",
    "models/latest.sql": """
        {{ config(materialized='incremental', unique_key='id') }}
        select * from {{ source('raw', 't') }}
        {% if is_incremental() %} where ts > (select max(ts) from {{ this }}) {% endif %}
    """,
    "models/daily.sql": """
        {{ config(materialized='incremental', incremental_strategy='microbatch', event_time='day', batch_size='day',
                  begin='2024-01-01') }}
        select cast(ts as date) as day, count(*) as n from {{ source('raw', 't') }} group by 1
    """,
    "models/priced.sql": "select id, price from {{ ref('latest') }} join {{ ref('plans') }} using (plan)",
    "models/schema.yml": "models: [{name: latest, columns: [{name: id, data_tests: [unique]}]}]",
    "snapshots/s.yml": """
        snapshots:
          - name: by_time
            relation: source('raw', 't')
            config: {unique_key: id, strategy: timestamp, updated_at: ts, hard_deletes: new_record}
          - name: by_check
            relation: source('raw', 't')
            config: {unique_key: id, strategy: check, check_cols: [plan], hard_deletes: invalidate}
    """,
}


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    """A folder with the release's package, taken from this repository's history."""
    command = ["git", "archive", RELEASES[request.param], "transform_assets"]
    archive = subprocess.run(command, cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This copy of the repository lacks the commit of {request.param}")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    return folder


def run_release(release, project, *arguments):
    env = {**os.environ, "PYTHONPATH": str(release)}
    done = subprocess.run([sys.executable, *arguments], cwd=project.root, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def set_source(project, *rows):
    values = ", ".join(f"({id}, '{plan}', timestamp '2024-01-{day:02} 12:00:00')" for id, plan, day in rows)
    project.sql(f"delete from raw.t; insert into raw.t values {values}")


def build_twice_with(release, project):
    project.write(FILES)
    project.sql("create table raw.t (id integer, plan text, ts timestamp)")
    where = run_release(release, project, "-c", "import transform_assets; print(transform_assets.__file__)")
    assert where.startswith(str(release))
    set_source(project, (1, "free", 1), (2, "free", 1), (3, "free", 1))
    run_release(release, project, "-m", "transform_assets", "build", *DAYS(1, 2).split())
    set_source(project, (1, "paid", 2), (2, "free", 1))
    run_release(release, project, "-m", "transform_assets", "build", *DAYS(2, 3).split())


def test_this_release_carries_on_what_an_earlier_one_built(release, project):
    build_twice_with(release, project)
    ended = "select * from analytics.{} where dbt_valid_to is not null".format
    old_versions = {name: project.sql(ended(name)) for name in ("by_time", "by_check")}
    with history(project) as instance:
        old_runs = [recorded(instance, run.run_id) for run in instance.get_runs(ascending=True)]
    assert len(old_runs) == 2 and all(len(versions) == 2 for versions in old_versions.values())

    (project.root / "target").rename(project.root / "state")
    assert "shop." not in project.ta("ls --select state:modified --state state").output
    set_source(project, (1, "paid", 2), (2, "paid", 3), (4, "free", 3))
    project.ta(f"build {DAYS(3, 4)}")

    assert project.sql("select id, plan from analytics.latest order by 1") == [
        (1, "paid"),
        (2, "paid"),
        (3, "free"),
        (4, "free"),
    ]
    assert project.sql("select n from analytics.daily order by day") == [(3,), (1,), (2,)]
    assert project.sql("select sum(price) from analytics.priced") == [(19,)]
    versions = "select id, plan, dbt_valid_to is null from analytics.{} order by id, dbt_valid_from".format
    both = [(1, "free", False), (1, "paid", True), (2, "free", False), (2, "paid", True), (3, "free", False)]
    assert project.sql(versions("by_check")) == [*both, (4, "free", True)]
    assert project.sql(versions("by_time")) == [*both, (3, "free", True), (4, "free", True)]
    for name, rows in old_versions.items():
        assert set(rows) < set(project.sql(ended(name)))
    with history(project) as instance:
        assert instance.get_materialized_partitions(key("daily")) == {"2024-01-01", "2024-01-02", "2024-01-03"}
        runs = [recorded(instance, run.run_id) for run in instance.get_runs(ascending=True)]
    assert runs[:2] == old_runs
    assert [(run.success, run.checks) for run in runs] == [(True, {"unique_latest_id": True})] * 3


def test_a_plain_run_takes_over_what_has_no_entry_as_it_is(release, project, one_day):
    today = datetime.now(UTC).date()
    day = [today - timedelta(days=age) for age in range(6)]
    add = "insert into raw.t values ({}, 'free', timestamp '{} 00:01:00')".format
    project.write(FILES | {"models/daily.sql": FILES["models/daily.sql"].replace("2024-01-01", str(day[5]))})
    project.sql("create table raw.t (id integer, plan text, ts timestamp)")
    project.sql(";".join(add(age, day[age]) for age in (5, 4, 3)))
    run_release(release, project, "-m", "transform_assets", "build")
    assert not project.relations("analytics__ta")

    # From here on the stored tables have rows that no run could give again.
    project.sql(f"delete from raw.t where id = 5; update analytics.daily set n = 40 where day = '{day[4]}'")
    project.sql(f"insert into analytics.latest values (99, 'paid', '{day[5]}')")

    def stored():
        keepers = ("latest", "daily", "by_time", "by_check")
        return {name: sorted(project.sql(f"select * from analytics.{name}")) for name in keepers}

    before = stored()
    project.sql(";".join(add(age, day[age]) for age in (2, 0)))
    project.ta("build --empty --full-refresh")
    project.ta("build --sample '1 day'")
    assert stored() == before

    for _ in range(2):
        assert "warning" not in project.ta("build").output.replace("0 warnings", "").lower()
        assert project.sql("select id from analytics.latest order by 1") == [(0,), (2,), (3,), (4,), (5,), (99,)]
        counts = [(day[5], 1), (day[4], 40), (day[3], 1), (day[2], 1), (day[0], 1)]
        assert project.sql("select day, n from analytics.daily order by 1") == counts
        versions = "select id, dbt_valid_to is null from analytics.{} order by id, dbt_valid_from".format
        both = [(0, True), (2, True), (3, True), (4, True), (5, False)]
        assert (project.sql(versions("by_check")), project.sql(versions("by_time"))) == (both, [*both, (5, True)])
    entries = project.sql("select relation_name, partial from analytics__ta.relations")
    assert dict(entries) == dict.fromkeys(project.relations())


def test_runs_of_an_earlier_release_open_in_the_ui(release, duck):
    build_twice_with(release, duck)
    with history(duck) as instance:
        run_id = instance.get_runs(ascending=True)[0].run_id
    with dev_server(duck.root) as server, browser_page(server) as page:
        page.goto(f"/runs/{run_id}")
        page.get_by_text("model__shop__latest").first.wait_for()
        page.get_by_text("Success", exact=True).first.wait_for()
        page.goto("/assets/daily?view=partitions")
        page.get_by_text("Materialized (2)").wait_for()
