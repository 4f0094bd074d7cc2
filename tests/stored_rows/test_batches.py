"""Microbatch models and declared partitions: each batch replaces its own slice."""

import os
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import pytest
from model_helpers import SOURCE, load, model, stored
from waiting import PATIENCE, blocked_sessions, wait_for

pytestmark = pytest.mark.usefixtures("one_day")

TIMED = {"models/_sources.yml": "sources: [{name: raw, schema: raw, tables: [{name: t, config: {event_time: ts}}]}]"}
DAYS = "--event-time-start 2024-01-{:02} --event-time-end 2024-01-{:02}".format
IN_WINDOW = """ts >= '{{ var("partition_start", "1970-01-01") }}' and ts < '{{ var("partition_end", "9999-01-01") }}'"""
TWO_A_DAY = "select n, cast(floor(n / 2.0) as integer) as n_days from generate_series(2, 15) as g(n)"
WATERMARK = "{% if is_incremental() %} and ts > (select max(ts) from {{ this }}) {% endif %}"


def microbatch(sql=SOURCE, **settings):
    defaults = {"incremental_strategy": "microbatch", "event_time": "ts", "batch_size": "day", "begin": "2024-01-01"}
    return model(sql, **defaults | settings)


def daily(sql, **settings):
    partitions = {"column": "ts", "grain": "day", "begin": "2024-01-01"}
    return model(sql, meta={"dagster": {"partitions": partitions}}, **settings)


def events(project, *days):
    """One event at noon of each of these days of January, with the day as its id."""
    load(project, "id, ts", ", ".join(f"({day}, timestamp '2024-01-{day:02} 12:00:00')" for day in days))


def ids(project, name="m"):
    return [row[0] for row in project.sql(f"select id from analytics.{name} order by 1")]


def test_a_batch_replaces_its_window_and_no_other(project):
    models = {
        "plain": microbatch(),
        "keyed": microbatch(unique_key="id"),
        "merged": microbatch(unique_key="id", merge_exclude_columns=["id"]),
        "unfiltered": microbatch("select * from {{ source('raw', 't').render() }}"),
        "declared": daily("select * from raw.t where " + IN_WINDOW),
        "declared_merge": daily("select * from raw.t", unique_key="id", incremental_strategy="merge"),
    }
    project.write(TIMED | {f"models/{name}.sql": sql for name, sql in models.items()})
    events(project, 1, 2, 3, 4)
    assert "unfiltered gave rows outside the batch" in project.ta(f"run {DAYS(1, 4)}").output
    events(project, 3, 4)
    project.ta(f"run {DAYS(2, 4)}")
    assert {name: ids(project, name) for name in models} == {name: [1, 3] for name in models}
    project.ta(f"run --empty {DAYS(1, 2)}")
    assert {name: ids(project, name) for name in models} == {name: [1, 3] for name in models}
    project.ta(f"run --full-refresh {DAYS(3, 5)}")
    assert {name: ids(project, name) for name in models} == {name: [3, 4] for name in models}


def test_a_row_whose_time_moved_is_stored_once(project):
    project.write(TIMED | {"models/m.sql": microbatch(unique_key="id")})
    events(project, 1)
    project.ta(f"run {DAYS(1, 2)}")
    project.sql("update raw.t set ts = timestamp '2024-01-02'")
    assert "replaced 1 stored rows" in project.ta(f"run {DAYS(2, 3)}").output
    assert stored(project) == [(1, datetime(2024, 1, 2))]


def test_a_plain_run_completes_the_last_stored_day_and_fills_those_after_it(project):
    today = datetime.now(UTC).date()
    project.write(TIMED | {"models/m.sql": microbatch(begin=str(today - timedelta(days=8)))})
    day = f"cast(date '{today}' - n_days as timestamp)"
    project.sql(f"create table raw.t as select n as id, {day} as ts from ({TWO_A_DAY}) as g")
    project.ta("run")
    project.sql("delete from analytics.m where id < 11; delete from raw.t where id > 11")
    project.ta("run")
    assert ids(project) == list(range(2, 16))
    project.sql("delete from analytics.m where id < 10; delete from raw.t where id > 9")
    project.ta("run")
    assert ids(project) == list(range(2, 16)), "a day that the source has dropped since stays stored"


def test_windows_are_cut_in_the_zone_of_the_connection(project):
    by_day = "select cast(ts as date) as d, count(*) as n from {} group by 1".format
    own_filter = "raw.t where ts >= '{{ model.batch.event_time_start }}' and ts < '{{ model.batch.event_time_end }}'"
    own_filter = "{% if model.batch %}" + own_filter + "{% endif %}"
    sources = {"m": "{{ source('raw', 't') }}", "own": own_filter}
    project.write(
        TIMED | {f"models/{name}.sql": microbatch(by_day(sql), event_time="d") for name, sql in sources.items()}
    )
    moments = ("2024-01-01 12:00", "2024-01-02 02:00", "2024-01-02 12:00")
    load(project, "ts", ", ".join(f"(timestamptz '{moment}:00+00')" for moment in moments))
    project.set_profile(**({"settings": {"TimeZone": "America/New_York"}} if project.type == "duckdb" else {}))
    for _ in range(2):
        project.ta(f"run {DAYS(1, 3)}", env={"PGTZ": "America/New_York"})
    assert stored(project) == stored(project, "own") == [(date(2024, 1, 1), 2), (date(2024, 1, 2), 1)]


def test_a_failed_batch_leaves_the_others_stored_and_is_retried_alone(project):
    hooks = {"pre_hook": "insert into raw.log values ('pre')", "post_hook": "insert into raw.log values ('post')"}
    project.write(
        TIMED
        | {"models/m.sql": microbatch("select cast(id as integer) as id, ts from {{ source('raw', 't') }}", **hooks)}
    )
    load(
        project, "id, ts", "('x', timestamp '2024-01-01'), ('2', timestamp '2024-01-02'), ('3', timestamp '2024-01-03')"
    )
    project.sql("create table raw.log (hook text)")
    outcome = project.ta(f"run --full-refresh {DAYS(1, 4)}", exit=1)
    assert outcome.statuses == {"m": "partial success"}
    assert "1 of 3 batches failed (2024-01-01)" in outcome.output
    assert ids(project) == [2, 3]
    assert sorted(project.sql("select * from raw.log")) == [("post",), ("pre",)]
    project.sql("update raw.t set id = '1' where id = 'x'; delete from raw.t where id = '2'")
    project.ta("retry")
    assert ids(project) == [1, 2, 3]


def test_a_model_that_reads_its_past_is_built_in_order_and_stops_at_a_failure(project):
    running = """
        select ts, 6 / id + {% if is_incremental() %}
          coalesce((select max(total) from {{ this }} where ts < '{{ var("partition_start") }}'), 0)
        {% else %} 0 {% endif %} + cast(v as integer) as total from raw.t where """
    project.write({"models/m.sql": daily(running + IN_WINDOW)})
    load(project, "id, v, ts", "(1, '0', date '2024-01-01'), (2, 'x', date '2024-01-02'), (3, '0', date '2024-01-03')")
    assert "2 of 3 batches failed" in project.ta(f"run {DAYS(1, 4)}", exit=1).output
    project.sql("update raw.t set v = '0'")
    project.ta("retry")
    project.ta(f"run {DAYS(1, 4)}")
    assert project.sql("select total from analytics.m order by ts") == [(6,), (9,), (11,)]


def test_a_model_that_filters_on_this_is_refused_before_it_erases_a_slice(project):
    unseen = "{% if is_incremental() %} and id not in (select id from {{ this }}) {% endif %}"
    models = {
        "ignoring": daily("select * from raw.t where true" + WATERMARK),
        "both": daily("select * from raw.t where " + IN_WINDOW + WATERMARK),
        "unseen": daily("select * from raw.t where " + IN_WINDOW + unseen),
        "micro": microbatch(SOURCE + " where true" + WATERMARK),
    }
    project.write(TIMED | {f"models/{name}.sql": sql for name, sql in models.items()})
    events(project, 1, 2, 3)
    project.sql(
        "create schema analytics;"
        + "".join(f"create table analytics.{name} as from_t;" for name in models).replace(
            "from_t", "select * from raw.t"
        )
    )
    for day in (1, 2, 3):
        outcome = project.ta(f"run {DAYS(day, day + 1)}", exit=1)
        assert outcome.statuses == dict.fromkeys(models, "error")
    assert """where ts >= '{{ var("partition_start",""" in outcome.output
    assert {name: ids(project, name) for name in models} == {name: [1, 2, 3] for name in models}


def test_a_model_that_picks_its_rows_by_the_clock_is_refused_before_it_erases_a_slice(duck):
    recent = "select * from raw.t {% if is_incremental() %} where ts > current_date - 3 {% endif %}"
    events(duck, 1, 2)
    duck.sql("create schema analytics; create table analytics.m as from raw.t")
    output = duck.write({"models/m.sql": daily(recent)}).ta(f"run {DAYS(1, 2)}", exit=1).output
    assert "ignores its partition and filters on is_incremental()" in output
    assert ids(duck) == [1, 2]


def test_rows_that_no_batch_would_store_fail_their_batch(project):
    shifted = "select id, ts + interval '13 hours' as ts from {{ source('raw', 't') }}"
    project.write(TIMED | {"models/m.sql": microbatch(shifted)})
    events(project, 1)
    assert "stored by neither" in project.ta(f"run {DAYS(1, 3)}", exit=1).output


@pytest.mark.parametrize("hours", [-50, 13])
def test_a_model_that_shifts_its_times_is_merged_by_key_and_keeps_what_other_batches_stored(project, hours):
    shifted = f"select id, ts + interval '{hours} hours' as ts from {{{{ source('raw', 't') }}}}"
    project.write(TIMED | {"models/m.sql": microbatch(shifted, unique_key="id")})
    events(project, 4, 5)
    assert "merged by unique_key" in project.ta(f"run {DAYS(3, 8)}").output
    assert ids(project) == [4, 5]
    for window in (DAYS(2, 4), DAYS(6, 7)):  # their batches give no row
        project.ta(f"run {window}")
        assert ids(project) == [4, 5]


def test_static_partitions_take_their_keys_as_text(project):
    partitions = {"dagster": {"partitions": {"column": "region", "keys": ["eu", "o'hare"]}}}
    sql = """select * from raw.t where region in ({{ var("partition_keys_sql", "null") }})"""
    project.write({"models/m.sql": model(sql, meta=partitions)})
    load(project, "id, region", "(1, 'eu'), (2, 'o''hare'), (3, 'us')")
    project.ta("run")
    project.sql("update raw.t set id = id + 10")
    project.ta(["run", "--vars", """{partition_keys: ["o'hare"]}"""])
    assert stored(project) == [(1, "eu"), (12, "o'hare")]
    assert "no partition 'us'" in project.ta("run --vars '{partition_keys: [us]}'", exit=1).output


def test_four_processes_write_windows_of_one_new_model(project):
    project.write(TIMED | {"models/m.sql": microbatch()})
    events(project, *range(1, 21))
    commands = [
        [
            sys.executable,
            "-m",
            "transform_assets",
            "run",
            *DAYS(day, day + 5).split(),
        ]
        for day in (1, 6, 11, 16)
    ]
    options = {
        "cwd": project.root,
        "env": os.environ,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
    }
    project.set_profile(threads=1)
    with project.connect() as gate:  # it opens once all four wait at it
        if project.type == "postgres":
            gate.execute("select pg_advisory_lock(hashtextextended('analytics.m', 0))")
        processes = [subprocess.Popen(command, **options) for command in commands]
        if project.type == "postgres":
            wait_for(lambda: blocked_sessions(project) == 4, "the four builds")
        else:
            assert all(any("is held by" in line for line in process.stdout) for process in processes)
    outputs = [process.communicate(timeout=PATIENCE)[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, "\n".join(outputs)
    assert ids(project) == list(range(1, 21))


def test_an_hour_that_happens_twice_or_not_at_all_loses_no_event(project):
    hourly = (
        "select date_trunc('hour', cast(ts as timestamp)) as h, count(*) as n from {{ source('raw', 't') }} group by 1"
    )
    project.write(TIMED | {"models/m.sql": microbatch(hourly, event_time="h", batch_size="hour")})
    moments = "timestamptz '{} 05:15:00+00' + n * interval '30 minutes' as ts from generate_series(0, 5) as g(n)".format
    project.sql(f"create table raw.t as select {moments('2024-03-10')} union all select {moments('2024-11-03')}")
    project.set_profile(**({"settings": {"TimeZone": "America/New_York"}} if project.type == "duckdb" else {}))
    for day in ("2024-03-10", "2024-11-03"):
        hours = f"--event-time-start {day} --event-time-end '{day} 05:00:00'"
        assert "outside the batch" not in project.ta(f"run {hours}", env={"PGTZ": "America/New_York"}).output
    assert [(h.hour, n) for h, n in project.sql("select * from analytics.m order by h")] == [
        *[(0, 2), (1, 2), (3, 2)],
        *[(1, 4), (2, 2)],
    ]


@pytest.mark.parametrize("night", ["2024-03-31", "2024-10-27"])
def test_a_models_own_filter_loses_no_event_when_the_clocks_change(project, night):
    hourly = {"dagster": {"partitions": {"column": "ts", "grain": "hour", "begin": "2024-01-01"}}}
    own = "{% if model.batch %} ts >= '{{ model.batch.event_time_start }}' and ts < '{{ model.batch.event_time_end }}'"
    models = {
        "zoned": model("select * from raw.t where " + IN_WINDOW, meta=hourly),
        "local": model(
            f"select * from (select id, cast(ts as timestamp) as ts from raw.t) t where {IN_WINDOW}", meta=hourly
        ),
        "micro": microbatch(f"select * from raw.t where {own} {{% endif %}}", batch_size="hour"),
    }
    project.write({f"models/{name}.sql": sql for name, sql in models.items()})
    moments = f"timestamptz '{night} 00:00:00+01' + n * interval '30 minutes' as ts"
    project.sql(f"create table raw.t as select n as id, {moments} from generate_series(0, 7) as g(n)")
    project.set_profile(**({"settings": {"TimeZone": "Europe/Berlin"}} if project.type == "duckdb" else {}))
    project.ta(f"run --event-time-start {night} --event-time-end '{night} 05:00:00'", env={"PGTZ": "Europe/Berlin"})
    assert {name: ids(project, name) for name in models} == {name: list(range(8)) for name in models}


def test_a_midnight_that_happens_twice_loses_no_event(project):
    daily = "select cast(ts as date) as d, count(*) as n from {{ source('raw', 't') }} group by 1"
    project.write(TIMED | {"models/m.sql": microbatch(daily, event_time="d")})
    moments = "timestamptz '2024-11-03 03:15:00+00' + n * interval '30 minutes' as ts"
    project.sql(f"create table raw.t as select {moments} from generate_series(0, 7) as g(n)")
    project.set_profile(**({"settings": {"TimeZone": "America/Havana"}} if project.type == "duckdb" else {}))
    project.ta("run --event-time-start 2024-11-02 --event-time-end 2024-11-04", env={"PGTZ": "America/Havana"})
    assert stored(project) == [(date(2024, 11, 2), 2), (date(2024, 11, 3), 6)]


def test_a_row_dated_in_the_future_does_not_hide_missed_days(project):
    today = datetime.now(UTC).date()
    project.write(TIMED | {"models/m.sql": microbatch(begin=str(today - timedelta(days=8)))})
    day = f"cast(date '{today}' - n_days as timestamp)"
    project.sql(f"create table raw.t as select n as id, {day} as ts from ({TWO_A_DAY}) as g")
    project.ta("run")
    project.sql("delete from analytics.m where id < 12; insert into analytics.m values (16, '2999-01-01')")
    project.ta("run")
    assert ids(project) == list(range(2, 17))


def test_rows_in_no_partition_are_an_error(project):
    regions = {"dagster": {"partitions": {"column": "region", "keys": ["eu", "us"]}}}
    project.write(
        {
            "models/keys.sql": model("select * from (values ('eu'), ('apac'), (null)) as t(region)", meta=regions),
            "models/early.sql": daily("select * from raw.t where id < 3"),
            "models/timeless.sql": microbatch("select * from raw.t where id > 1"),
            "models/keyed.sql": microbatch("select * from raw.t", unique_key="id"),
        }
    )
    load(project, "id, ts", "(1, timestamp '2023-12-31'), (2, timestamp '2024-01-01'), (3, null)")
    outcome = project.ta(f"run {DAYS(1, 2)}", exit=1)
    assert outcome.statuses == {"keys": "error", "early": "error", "timeless": "error", "keyed": "success"}
    for examples in ("region is, for example: NULL, apac.", "ts is, for example: 2023-12-31", "for example: NULL."):
        assert examples in outcome.output
    assert list(project.relations()) == ["keyed"]
    assert ids(project, "keyed") == [1, 2, 3]


def test_rows_shifted_into_a_day_that_has_rows_of_its_own_are_not_lost(project):
    local = "select id, cast(ts - interval '5 hours' as date) as d from {{ source('raw', 't') }}"
    counted = f"select d, count(*) as n from ({local}) as local group by 1"
    models = {
        "keyed": microbatch(local, event_time="d", unique_key="id"),
        "plain": microbatch(local, event_time="d"),
        "by_day": microbatch(local, event_time="d", unique_key="d"),
        "alike": microbatch(f"select d from ({local}) as local", event_time="d"),
        "counted": microbatch(counted, event_time="d", unique_key="d"),
    }
    project.write(TIMED | {f"models/{name}.sql": sql for name, sql in models.items()})
    hours = "timestamp '2024-01-01 06:00:00' + n * interval '1 hour' as ts from generate_series(0, 71) as g(n)"
    project.sql(f"create table raw.t as select n as id, {hours}")
    for _ in range(2):
        outcome = project.ta(f"run {DAYS(1, 6)}", exit=1)
        assert outcome.statuses == dict.fromkeys(models, "partial success") | {"keyed": "success"}
        assert "stored by neither" in outcome.output
        assert ids(project, "keyed") == list(range(72))


def test_every_batch_is_checked_for_rows_that_only_it_gives(project):
    """Each batch also reads the day before, which is harmless until a row of the third day is moved back."""
    wide = """
        select id, case when id = 3 then ts - interval '49 hours' else ts end as ts from raw.t
        where ts >= timestamp '{{ var("partition_start", "1970-01-01") }}' - interval '1 day'
          and ts < '{{ var("partition_end", "9999-01-01") }}'"""
    project.write({"models/m.sql": daily(wide)})
    events(project, 1, 2, 3)
    assert "1 of 3 batches failed (2024-01-03)" in project.ta(f"run {DAYS(1, 4)}", exit=1).output


@pytest.mark.parametrize("key", [None, "ts"])
def test_a_rolling_sum_keeps_each_day_as_its_own_batch_gives_it(project, key):
    rolling = """
        select ts, sum(id) over (order by ts rows 1 preceding) as total from raw.t {% if model.batch %}
        where ts >= timestamp '{{ model.batch.event_time_start.date() }}' - interval '1 day'
          and ts < '{{ model.batch.event_time_end.date() }}' {% endif %}"""
    project.write({"models/m.sql": microbatch(rolling, unique_key=key)})
    events(project, 1, 2, 3, 4)
    for _ in range(2):
        project.ta(f"run {DAYS(1, 6)}")
        assert project.sql("select total from analytics.m order by ts") == [(1,), (3,), (5,), (7,)]


def days_ago(project, rows):
    """Events of (id, age in days), and a `begin` before them all."""
    today = datetime.now(UTC).date()
    load(project, "id, ts", ", ".join(f"({id}, timestamp '{today - timedelta(days=age)}')" for id, age in rows))
    return str(today - timedelta(days=9))


def test_a_plain_run_merges_a_late_row_that_its_batches_give(project):
    begin = days_ago(project, [(1, 6), (2, 0)])
    project.write({"models/m.sql": microbatch("select * from raw.t", unique_key="id", begin=begin)})
    project.ta("run")
    days_ago(project, [(1, 6), (2, 0), (3, 5)])
    project.ta("run")
    assert ids(project) == [1, 2, 3]


def test_a_catch_up_replaces_the_last_stored_day_only_where_that_loses_nothing(project):
    begin = days_ago(project, [(1, 6), (2, 5), (3, 5)])
    counts = "select ts, count(*) as n from {{ source('raw', 't') }} group by 1"
    models = {"m": microbatch(unique_key="id", begin=begin), "counts": microbatch(counts, begin=begin)}
    project.write(TIMED | {f"models/{name}.sql": sql for name, sql in models.items()})
    project.ta("run")

    days_ago(project, [(1, 6), (3, 5), (4, 5), (5, 5)])
    assert "m keeps the batch" in project.ta("run").output
    assert ids(project) == [1, 2, 3, 4, 5], "the stored rows stay, and the new keys are added"
    assert project.sql("select n from analytics.counts order by ts") == [(1,), (3,)]

    days_ago(project, [(5, 5)])
    project.ta("run")
    assert project.sql("select n from analytics.counts order by ts") == [(1,), (3,)], "the input has expired"


def test_a_sample_replaces_no_stored_row(project):
    project.write(
        TIMED | {"models/m.sql": microbatch("select max(ts) as ts, count(*) as n from {{ source('raw', 't') }}")}
    )
    load(project, "ts", "(timestamp '2024-01-01 01:00:00'), (timestamp '2024-01-01 13:00:00')")
    project.ta(f"run {DAYS(1, 2)}")
    project.ta(["run", "--sample", "{start: '2024-01-01 12:00:00', end: '2024-01-02'}"])
    assert project.sql("select n from analytics.m") == [(2,)]


def test_a_python_model_loses_no_shifted_row(duck):
    code = """
        def model(dbt, session):
            dbt.config(materialized="incremental", incremental_strategy="microbatch", event_time="ts",
                       batch_size="day", begin="2024-01-01")
            return dbt.source("raw", "t").project("id, ts + interval 13 hour as ts")
    """
    duck.write(TIMED | {"models/m.py": code})
    events(duck, 1, 2)
    assert "stored by neither" in duck.ta(f"run {DAYS(1, 4)}", exit=1).output


def test_a_merge_may_not_delete_the_rows_of_other_partitions(duck):
    clauses = {"when_not_matched": [{"action": "insert"}, {"action": "delete", "by": "source"}]}
    merge = {"unique_key": "id", "incremental_strategy": "merge"}
    events(duck, 1, 2)
    duck.write({"models/m.sql": daily("select * from raw.t", **merge)}).ta(f"run {DAYS(1, 3)}")
    duck.write({"models/m.sql": daily("select * from raw.t", **merge, merge_clauses=clauses)})
    assert "would change the rows of all other partitions" in duck.ta(f"run {DAYS(2, 3)}", exit=1).output
    assert ids(duck) == [1, 2]


@pytest.mark.parametrize("action", ["cascade", "set null", "no action"])
def test_a_batch_sets_off_no_foreign_key_of_another_table(pg, action):
    pg.write(TIMED | {"models/m.sql": microbatch(unique_key="id")})
    events(pg, 1, 2)
    pg.ta(f"run {DAYS(1, 3)}")
    pg.sql(
        f"""alter table analytics.m add primary key (id);
        create table raw.notes (id int references analytics.m on delete {action});
        insert into raw.notes values (1), (2);
        delete from raw.t where id = 2; update raw.t set ts = '2024-01-01 13:00'"""
    )
    assert "notes_id_fkey" in pg.ta(f"run {DAYS(1, 3)}").output
    assert stored(pg)[0] == (1, datetime(2024, 1, 1, 13))
    pg.write({"models/m.sql": microbatch()})
    assert "notes_id_fkey" in pg.ta(f"run {DAYS(1, 3)}", exit=1).output
    assert pg.sql("select id from raw.notes order by 1") == [(1,), (2,)]


def test_a_row_that_moves_to_a_later_window_keeps_the_columns_that_a_merge_leaves_alone(project):
    first_seen = "select id, ts, ts as first_seen from {{ source('raw', 't') }}"
    project.write(
        TIMED | {"models/m.sql": microbatch(first_seen, unique_key="id", merge_exclude_columns=["first_seen"])}
    )
    events(project, 1)
    project.ta(f"run {DAYS(1, 3)}")
    project.sql("update raw.t set ts = timestamp '2024-01-02'")
    project.ta(f"run {DAYS(1, 3)}")
    assert stored(project) == [(1, datetime(2024, 1, 2), datetime(2024, 1, 1, 12))]


def test_a_model_that_reads_its_window_through_its_header_loses_no_shifted_row(duck):
    header = "create or replace temp table picked as select * from {{ source('raw', 't') }};"
    shifted = "select id, ts + interval '13 hours' as ts from picked"
    duck.write(
        TIMED | {"models/m.sql": microbatch(f"{{% call set_sql_header(config) %}}{header}{{% endcall %}} {shifted}")}
    )
    events(duck, 1)
    assert "stored by neither" in duck.ta(f"run {DAYS(1, 3)}", exit=1).output


def test_a_count_of_nothing_is_no_sign_that_input_is_still_there(duck):
    counts = """select date '{{ model.batch and model.batch.event_time_start.date() }}' as ts, count(*) as id
        from {{ source('raw', 't') }}"""
    begin = days_ago(duck, [(age, age) for age in range(10)])
    duck.write(TIMED | {"models/m.sql": microbatch(counts, begin=begin, lookback=12)}).ta("run")
    duck.sql("delete from raw.t where id > 2")
    duck.write({"models/m.sql": microbatch(counts, begin=begin)}).ta("run")
    assert ids(duck) == [1] * 10
