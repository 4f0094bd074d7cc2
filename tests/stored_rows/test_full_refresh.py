"""A full refresh of a partitioned model is all or nothing."""

import os
import signal
import subprocess
import sys

import pytest
from model_helpers import OWN_INCREMENTAL, model
from waiting import PATIENCE, blocked_sessions, wait_for

DAYS = "--event-time-start 2024-01-01 --event-time-end 2024-01-04"
ROWS = "select id, ts, cast(v as integer) as v from {{ source('raw', 't') }}"


def start(project, sql=ROWS, *, own=False, **settings):
    """Three stored days whose `v` is 1, and a source in which it has become 2."""
    batches = {"incremental_strategy": "microbatch", "event_time": "ts", "batch_size": "day", "begin": "2024-01-01"}
    project.write(
        {
            "models/_sources.yml": "sources: [{name: raw, tables: [{name: t, config: {event_time: ts}}]}]",
            "models/m.sql": model(sql, **batches | settings),
            "macros/own.sql": OWN_INCREMENTAL.replace("duckdb", project.type) if own else "",
        }
    )
    project.sql(
        """create table raw.log (entry text); create table raw.t (id integer, ts timestamp, v text);
        insert into raw.t values (1, '2024-01-01', '1'), (2, '2024-01-02', '1'), (3, '2024-01-03', '1')"""
    )
    project.ta(f"run {DAYS}")
    project.sql("update raw.t set v = '2'; delete from raw.log")


def values(project, column="v"):
    return [row[0] for row in project.sql(f"select {column} from analytics.m order by ts")]


@pytest.mark.parametrize("own", [False, True])
def test_a_failed_batch_leaves_the_old_table_and_hooks_see_the_real_name(project, own):
    start(
        project,
        own=own,
        pre_hook=[
            "insert into raw.log values ('{{ this.name }}')",
            "{% if load_relation(this) %} delete from {{ this }} {% endif %}",
        ],
        post_hook="insert into raw.log select '{{ this.name }}' || sum(v) from {{ this }}",
        indexes=[{"columns": ["id"]}],
    )
    project.sql("create view raw.report as select sum(v) from analytics.m; update raw.t set v = 'bad' where id = 3")
    outcome = project.ta(f"run --full-refresh {DAYS}", exit=1)
    assert outcome.statuses == {"m": "error"} and "failed at the batch 2024-01-03" in outcome.output
    assert (values(project), list(project.relations())) == ([1, 1, 1], ["m"])
    project.sql("update raw.t set v = '2'; delete from raw.log")
    project.ta("retry")
    assert (project.sql("select * from raw.report"), list(project.relations())) == ([(6,)], ["m"])
    assert project.sql("select entry from raw.log where entry <> 'own'") == [("m",), ("m6",)]


@pytest.mark.parametrize("own", [False, True])
def test_a_model_reads_its_new_past_under_its_own_name(project, own):
    total = """
        select ts, '{{ this.name }}' as name, cast(v as integer) {% if is_incremental() %}
          + (select max(v) from {{ this.schema }}.{{ this.name }}) + {{ run_query('select max(v) from ' ~ this)[0][0] }}
        {% endif %} as v from {{ source('raw', 't') }}"""
    start(project, total, own=own)
    project.ta(f"run --full-refresh {DAYS}")
    assert (values(project), values(project, "name")) == ([2, 6, 14], ["m"] * 3)


def test_the_new_table_has_its_contract(project):
    columns = "{name: id, data_type: int}, {name: ts, data_type: timestamp}, {name: v, data_type: int}"
    key = "{type: primary_key, name: m_key, columns: [id]}"
    project.write({"models/m.yml": f"models: [{{name: m, constraints: [{key}], columns: [{columns}]}}]"})
    start(project, contract={"enforced": True}, on_schema_change="fail")
    project.ta(f"run --full-refresh {DAYS}")
    project.sql("update raw.t set id = 1, v = '3'")
    project.ta(f"run --full-refresh {DAYS}", exit=1)
    assert values(project) == [2, 2, 2]


def test_a_refresh_that_fails_a_test_is_not_published(project):
    start(project)
    project.write({"tests/small.sql": "select * from {{ ref('m') }} where v > 1"})
    assert "not published" in project.ta(f"build --full-refresh {DAYS}", exit=1).output.lower()
    assert (values(project), list(project.relations())) == ([1, 1, 1], ["m"])


def test_a_python_model_is_refreshed(duck):
    start(duck)
    (duck.root / "models/m.sql").unlink()
    code = """
        def model(dbt, session):
            dbt.config(materialized="incremental", incremental_strategy="microbatch", event_time="ts",
                       batch_size="day", begin="2024-01-01")
            past = session.sql(f"select count(*) from {dbt.this}").fetchall()[0][0] if dbt.is_incremental else 0
            return dbt.source("raw", "t").project(f"ts, {past} as v")
    """
    duck.write({"models/m.py": code}).ta(f"run --full-refresh {DAYS}")
    assert values(duck) == [0, 1, 2]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL, None])
def test_readers_have_the_old_table_until_the_end(pg, stop):
    start(pg, ROWS + " where id < 3 or pg_advisory_xact_lock_shared(7) is not null")

    def launch(flags):
        command = [sys.executable, "-m", "transform_assets", "run", *flags.split()]
        return subprocess.Popen(command, cwd=pg.root, env=os.environ, stdout=subprocess.DEVNULL)

    with pg.connect() as gate:
        gate.execute("select pg_advisory_lock(7)")
        processes = [launch(f"--full-refresh {DAYS}")]
        wait_for(lambda: blocked_sessions(pg) == 1, "the last batch")
        assert values(pg) == [1, 1, 1]
        if stop:
            processes[0].send_signal(stop)
            processes[0].wait(PATIENCE)
        else:
            processes.append(launch("--event-time-start 2024-01-01 --event-time-end 2024-01-02"))
            wait_for(lambda: blocked_sessions(pg) == 2, "another build to wait for the refresh")
    assert all(process.wait(PATIENCE) == 0 for process in processes) == (not stop)
    assert values(pg) == [1 if stop else 2] * 3
    if stop == signal.SIGKILL:
        pg.ta(f"run {DAYS}")
    assert list(pg.relations()) == ["m"]
