"""A plain run builds the slices that the ledger, and the table, show to be missing, failed or incomplete."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from model_helpers import model

from transform_assets.build.ledger.slices import Slices, State
from transform_assets.graph.partitions import GRAINS, Partitioning, shift, windows

pytestmark = pytest.mark.usefixtures("one_day")

TIMED = {"models/_sources.yml": "sources: [{name: raw, schema: raw, tables: [{name: t, config: {event_time: ts}}]}]"}
ROWS = "select id, ts, cast(v as integer) as v from {{ source('raw', 't') }}"
COUNTS = "select cast(ts as date) as ts, count(*) as id from {{ source('raw', 't') }} group by 1"


def day(ago):
    return str(datetime.now(UTC).date() - timedelta(days=ago))


def days(first, last):
    return f"--event-time-start {day(first)} --event-time-end {day(last - 1)}"


def microbatch(sql=ROWS, **settings):
    defaults = {"incremental_strategy": "microbatch", "event_time": "ts", "batch_size": "day", "begin": day(6)}
    return model(sql, **defaults | settings)


def add(project, *rows):
    """Events of (id, age in days)."""
    values = ", ".join(f"({id}, timestamp '{day(age)} 00:{id:02}:00', '1')" for id, age in rows)
    project.sql(f"create table if not exists raw.t (id int, ts timestamp, v text); insert into raw.t values {values}")


def start(project, sql=ROWS, ages=range(7), **settings):
    add(project, *((age, age) for age in ages))
    return project.write(TIMED | {"models/m.sql": microbatch(sql, **settings)})


def ids(project, name="m"):
    return [row[0] for row in project.sql(f"select id from analytics.{name} order by ts desc, id")]


def built(outcome):
    """The ages of the windows that a run of one model has built."""
    starts = (datetime.fromisoformat(start) for start, _ in outcome.results[0]["batch_results"]["successful"])
    return [(datetime.now(UTC) - start).days for start in starts]


def test_a_failed_batch_is_filled_and_an_empty_one_is_built_once(project):
    start(project, ages=[0, 2, 4, 6]).sql("update raw.t set v = 'bad' where id = 4")
    project.ta("run", exit=1)
    project.sql("update raw.t set v = '1'")
    assert built(project.ta("run")) == [4, 1, 0]
    assert built(project.ta("run")) == [1, 0]
    assert ids(project) == [0, 2, 4, 6]
    assert project.sql("select count(*) from analytics__ta.slices") == [(1,)]


def test_a_failed_backfill_of_a_stored_window_is_made_up_for(project):
    start(project).ta("run")
    project.sql("update raw.t set v = 'bad', id = 40 where id = 4")
    project.ta(f"run {days(4, 4)}", exit=1)
    project.sql("update raw.t set v = '1'")
    project.ta("run")
    assert ids(project) == [0, 1, 2, 3, 40, 5, 6]


def test_a_narrow_first_run_and_an_earlier_begin_leave_no_gap(project):
    start(project, ages=range(9)).ta(f"run {days(3, 3)}")
    assert built(project.ta("run")) == [6, 5, 4, 2, 1, 0]
    assert built(project.write({"models/m.sql": microbatch(begin=day(8))}).ta("run")) == [8, 7, 1, 0]
    assert ids(project) == list(range(9))


def test_another_batch_size_builds_no_complete_time_again(duck):
    start(duck).ta("run")
    assert set(built(duck.write({"models/m.sql": microbatch(batch_size="hour")}).ta("run"))) <= {0, 1}
    assert built(duck.write({"models/m.sql": microbatch()}).ta("run")) == [1, 0]
    assert ids(duck) == list(range(7))


@pytest.mark.parametrize(
    "meddling",
    [
        "delete from analytics.m where id in (3, 6)",
        "drop table analytics.m",
        "drop table analytics.m; create table analytics.m as select id, ts, 1 as v from raw.t where id < 2",
        "delete from analytics.m where id = 3; drop schema analytics__ta cascade",
    ],
)
def test_windows_that_have_lost_their_rows_are_built_again(project, meddling):
    start(project).ta("run")
    project.sql(meddling)
    project.ta("run")
    assert ids(project) == list(range(7))


@pytest.mark.parametrize("kind", ["date", "timestamptz"])
def test_an_index_finds_the_same_gaps(pg, kind):
    start(pg, ROWS.replace(" ts,", f" cast(ts as {kind}) as ts,"), indexes=[{"columns": ["ts"]}]).ta("run")
    pg.sql("delete from analytics.m where id in (3, 6); insert into analytics.m values (9, 'infinity', 1)")
    assert built(pg.ta("run")) == [6, 3, 1, 0]


def test_a_window_that_was_built_on_a_parents_gap_is_built_again(project):
    start(project).sql("update raw.t set v = 'bad' where id = 4")
    between = "{{ config(event_time='ts') }} select * from {{ ref('m') }}"
    project.write({"models/v.sql": between, "models/child.sql": microbatch("select * from {{ ref('v') }}")})
    project.ta(f"run --select m {days(5, 0)}", exit=1)
    project.ta("run --select v child")
    project.sql("update raw.t set v = '1'")
    project.ta("run")
    assert ids(project, "child") == list(range(7))
    assert built(project.ta("run --select child")) == [1, 0]


def test_what_a_hook_prunes_is_not_missing(duck):
    start(duck, post_hook="delete from {{ this }} where id > 3").ta("run")
    duck.ta("run")
    assert built(duck.ta("run")) == [1, 0]


def test_a_table_without_a_record_is_taken_over_as_it_is(project):
    start(project).sql("create schema analytics; create table analytics.m as select id, ts, 7 as v from raw.t")
    project.sql("delete from raw.t where id > 3")
    project.ta(f"run {days(0, 0)}")
    assert built(project.ta("run")) == [1, 0]
    assert project.sql("select count(*) from analytics.m where v = 7") == [(5,)]


@pytest.mark.parametrize(("key", "expected"), [("id", [40, 4]), (None, [40])])
def test_rows_from_elsewhere_in_a_missing_window_stay(project, key, expected):
    start(project, unique_key=key).ta(f"run {days(6, 5)}")
    project.sql(f"insert into analytics.m values (40, '{day(4)} 12:00:00', 1)")
    assert f"m keeps the batch {day(4)}" in project.ta("run").output
    assert ids(project) == [0, 1, 2, 3, *expected, 5, 6]


def test_a_window_that_was_stored_too_early_is_replaced_unless_that_loses_rows(project):
    """A long lookback leaves windows incomplete, and a shorter one then finds them as a missed run would."""
    models = {"m": ROWS, "counts": COUNTS, "touched": ROWS}
    add(project, (6, 6), (5, 5), (4, 4), (14, 4), (2, 2))
    project.write(TIMED | {f"models/{name}.sql": microbatch(sql, lookback=9) for name, sql in models.items()}).ta("run")
    project.write({f"models/{name}.sql": microbatch(sql) for name, sql in models.items()})
    add(project, (16, 6), (24, 4), (34, 4))
    project.sql(f"delete from raw.t where id = 14; insert into analytics.touched values (99, '{day(4)}', 1)")
    project.ta("run")
    assert (ids(project), ids(project, "counts")) == ([2, 34, 24, 4, 5, 16, 6], [1, 3, 1, 2])
    assert 99 in ids(project, "touched")


def test_an_incomplete_window_whose_input_has_expired_stays(project):
    start(project, lookback=9).ta("run")
    project.sql("delete from raw.t where id > 2")
    assert "keeps the batch" in project.write({"models/m.sql": microbatch()}).ta("run").output
    assert "keeps the batch" not in project.ta("run").output
    assert ids(project) == list(range(7))


def test_input_that_lagged_is_picked_up(project):
    start(project, ages=[5, 6]).ta("run")
    assert built(project.ta("run")) == [1, 0]
    add(project, (15, 5), (3, 3))
    assert built(project.ta("run")) == [5, 3, 1, 0]
    assert ids(project) == [3, 15, 5, 6]


def test_filling_a_gap_does_not_bring_back_an_older_version_of_a_key(project):
    start(project, unique_key="id").ta(f"run {days(3, 0)}")
    add(project, (2, 5))
    project.ta("run")
    assert ids(project) == list(range(7))


def test_a_model_that_reads_its_past_redoes_what_it_built_on_a_gap(project):
    past = "(select count(*) from {{ this }} where ts < '{{ model.batch.event_time_start.date() }}')"
    sql = "select ts, {% if is_incremental() %}" + past + "{% else %} 0 {% endif %} as id from {{ source('raw', 't') }}"
    start(project, sql).ta(f"run {days(4, 2)}")
    project.ta("run")
    assert ids(project) == [6, 5, 4, 3, 2, 1, 0]


def test_a_trial_runs_batches_do_not_count_as_stored(project):
    start(project).ta(f"run {days(6, 5)}")
    add(project, (40, 4))
    project.ta(["run", "--sample", f"{{start: '{day(4)} 00:30:00', end: '{day(3)}'}}"])
    project.ta(f"run --empty {days(3, 3)}")
    project.ta("run")
    assert ids(project) == [0, 1, 2, 3, 40, 4, 5, 6]


def test_a_role_without_a_ledger_goes_by_the_newest_row(pg):
    role = f"builder_{pg.output['dbname']}"
    start(pg).sql(
        f"""create role {role}; create schema analytics authorization {role};
        grant usage on schema raw to {role}; grant select on raw.t to {role}"""
    )
    pg.set_profile(role=role)
    pg.ta(f"run {days(4, 3)}")
    assert built(pg.ta("run")) == [3, 2, 1, 0]


@pytest.mark.parametrize("seed", range(3))
def test_no_history_of_failures_and_lost_records_costs_a_row(duck, seed):
    rng, expected = random.Random(seed), set(range(7))
    start(duck, unique_key="id").ta(f"run {days(6, 6)}")
    duck.sql("create table raw.backup as from analytics__ta.slices")
    for step in range(8):
        age, before = rng.randint(2, 6), set(ids(duck))
        if (event := rng.choice(["insert", "expire", "forget", "restore"])) == "insert":
            duck.sql(f"insert into analytics.m values ({100 + step}, '{day(age)}', 1)")
            before.add(100 + step)
        elif event == "expire" and before >= set(range(age, 7)):
            duck.sql(f"delete from raw.t where id >= {age}")
        elif event in ("forget", "restore"):
            duck.sql("delete from analytics__ta.slices")
            duck.sql(f"insert into analytics__ta.slices from raw.backup where {event == 'restore'}")
        duck.sql(f"update raw.t set v = case when id = {rng.randint(0, 6)} then 'bad' else '1' end")
        duck.ta("run", exit=None)
        assert set(ids(duck)) >= before
    duck.sql("update raw.t set v = '1'")
    duck.ta("run")
    assert set(ids(duck)) >= expected


def test_the_record_is_short_and_reads_back_as_it_was_written():
    rng, begin = random.Random(13), datetime(2020, 1, 1)
    for grain in GRAINS * 10:
        cut = Partitioning(column="ts", grain=grain, begin=begin)
        parts = [part for part in windows(begin, shift(begin, grain, 200), grain) if rng.random() < 0.8]
        written, read = Slices(cut, {part: rng.choice(list(State)) for part in parts}, {parts[3]: "7"}), Slices(cut)
        read.add_row(written.as_row(""))
        assert read == written
    hours = dict.fromkeys(windows(begin, datetime(2025, 1, 1), "hour"), State.STORED)
    assert len("".join(Slices(Partitioning(column="ts", grain="hour"), hours).as_row(""))) < 60
