"""Weekly, dynamic and two-dimensional partitions keep the guarantees of the others."""

from datetime import UTC, datetime

import pytest
from partition_helpers import (
    ALL_ROWS,
    BY_KEY,
    DAILY,
    DYNAMIC,
    IN_WINDOW,
    OF_KEYS,
    ROWS,
    TIME_AND_KEY,
    WEEKLY,
    add,
    day,
    ids,
    partitioned,
)

from transform_assets.graph.partitions import WEEKDAYS

pytestmark = pytest.mark.usefixtures("one_day")

FOUND = DYNAMIC | {"keys_from": "raw.t.region"}
EVENTS = [(1, 0, "eu"), (2, 0, "us"), (3, 3, "eu"), (4, 3, "us"), (5, 4, "us")]


def start(project, partitions=TIME_AND_KEY, sql=ROWS, events=EVENTS, **settings):
    return add(project, *events).write({"models/m.sql": partitioned(partitions, sql, **settings)})


def batches(outcome):
    return int(outcome.results[0]["message"].rpartition("/")[2])


def only(ago, *keys):
    return (
        f"--vars '{{partition_start: {day(ago)}, partition_end: {day(ago - 1)}, partition_keys: [{', '.join(keys)}]}}'"
    )


@pytest.mark.parametrize(("days_ago", "indexes"), [(0, []), (3, [{"columns": ["ts"]}])], ids=["scanned", "indexed"])
def test_weeks_start_on_their_day_and_a_lost_one_is_built_again(project, days_ago, indexes):
    weekday = WEEKDAYS[(datetime.now(UTC).weekday() - days_ago) % 7]
    events = [(id, days_ago + age, "eu") for id, age in enumerate([0, 1, 14, 15, 21])]
    start(project, WEEKLY | {"week_start": weekday, "begin": day(days_ago + 21)}, events=events, indexes=indexes)
    assert [batches(project.ta("run")) for _ in range(2)] == [4, 2]
    project.sql("delete from analytics.m where id in (3, 4)")
    assert batches(project.ta("run")) == 3 and ids(project) == [0, 1, 2, 3, 4]
    project.sql("delete from raw.t")
    project.ta(f"run {only(days_ago + 16)}")
    assert ids(project) == [0, 1, 2]


@pytest.mark.parametrize(
    "settings", [{}, {"unique_key": "id", "incremental_strategy": "merge"}], ids=["plain", "merge"]
)
def test_a_batch_replaces_one_key_of_one_window(project, settings):
    assert [batches(start(project, **settings).ta("run")), batches(project.ta("run"))] == [10, 4]
    project.sql("update raw.t set id = id + 10")
    project.ta(f"run {only(3, 'us')}")
    assert ids(project) == [1, 2, 3, 5, 14]


@pytest.mark.parametrize("again", ["run", "retry"])
def test_a_failed_key_leaves_the_others_stored_and_is_made_up_for(duck, again):
    start(duck).sql("update raw.t set v = 'bad' where id = 3")
    assert f"1 of 10 batches failed ({day(3)}|eu)" in duck.ta("run", exit=1).output
    assert ids(duck) == [1, 2, 4, 5]
    duck.sql("update raw.t set v = '1'")
    assert batches(duck.ta(again)) == {"run": 5, "retry": 2}[again] and ids(duck) == [1, 2, 3, 4, 5]


def test_a_new_key_a_lost_slice_and_a_key_that_lags_are_caught_up_on(project):
    start(project, events=[(1, 0, "eu"), (2, 3, "eu"), (3, 4, "us"), (4, 4, "asia")]).ta("run")
    add(project, (5, 3, "us")).sql("delete from analytics.m where id = 2")
    project.write({"models/m.sql": partitioned(TIME_AND_KEY | {"keys": ["asia", "eu", "us"]})}).ta("run")
    assert ids(project) == [1, 2, 3, 4, 5] and batches(project.ta("run")) == 6


def test_numbers_are_keys_however_they_are_spelt(project):
    numbered = f"{ALL_ROWS} where {IN_WINDOW}".replace(" region,", " cast(region as integer) as region,")
    start(project, TIME_AND_KEY | {"keys": ["01", 2]}, numbered, [(1, 3, "1"), (2, 3, "2")]).ta("run")
    assert batches(project.ta("run")) == 4 and ids(project) == [1, 2]


@pytest.mark.parametrize("where", ["true", IN_WINDOW, OF_KEYS], ids=["nothing", "time", "key"])
def test_a_model_that_filters_less_stores_each_row_once(duck, where):
    start(duck, sql=f"{ALL_ROWS} where {where}").ta(f"run {only(3, 'eu')}")
    assert ids(duck) == [3]
    duck.ta("run")
    assert ids(duck) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("region", "'mars'", "none of its partitions"),
        ("region", "cast(null as text)", "|NULL"),
        ("region", "cast('us' as text)", "stored by neither"),
        ("ts", "ts + interval '1 day'", "stored by neither"),
    ],
)
def test_rows_that_no_batch_would_store_are_an_error(duck, column, value, message):
    start(duck, sql=f"select * replace ({value} as {column}) from ({ROWS})")
    assert message in duck.ta(f"run {only(3, 'eu')}", exit=1).output


@pytest.mark.parametrize("where", [OF_KEYS, IN_WINDOW], ids=["key", "time"])
def test_a_filter_on_what_is_stored_erases_nothing(duck, where):
    newer = "{% if is_incremental() %} and ts > (select max(ts) from {{ this }}) {% endif %}"
    start(duck).ta("run")
    duck.write({"models/m.sql": partitioned(TIME_AND_KEY, f"{ALL_ROWS} where {where} {newer}")})
    assert "would erase rows" in duck.ta(f"run {only(3, 'eu')}", exit=1).output
    assert ids(duck) == [1, 2, 3, 4, 5]


def test_a_model_that_reads_its_past_redoes_what_follows_a_gap(duck):
    total = """
        select id, ts, region, 1 {% if is_incremental() %} + (
            select coalesce(max(v), 0) from {{ this }} p where p.region = t.region and p.ts < t.ts
        ) {% endif %} as v from {{ source('raw', 't') }} t"""
    events = [(ago + 10 * index, ago, region) for ago in range(5) for index, region in enumerate(["eu", "us"])]
    start(duck, sql=f"{total} where {IN_WINDOW} and {OF_KEYS}", events=[each for each in events if each[0] != 4])
    duck.ta("run")
    add(duck, (4, 4, "eu")).sql("drop schema analytics__ta cascade")
    duck.ta("run")
    assert duck.sql("select max(v) from analytics.m group by region") == [(5,), (5,)]


def test_keys_can_be_given_to_a_table_with_windows_and_taken_away(duck):
    start(duck, DAILY).ta("run")
    duck.sql("delete from raw.t where id > 2")
    for partitions in (TIME_AND_KEY, DAILY):
        duck.write({"models/m.sql": partitioned(partitions)}).ta("run")
        assert ids(duck) == [1, 2, 3, 4, 5]


def test_a_total_that_was_built_while_a_key_was_missing_is_built_again(duck):
    total = f"select date_trunc('day', ts) as ts, count(*) as id from {{{{ ref('m') }}}} where {IN_WINDOW} group by 1"
    start(duck).write({"models/total.sql": partitioned(DAILY, total)}).ta("run --vars '{partition_keys: [eu]}'")
    duck.ta("run")
    assert ids(duck, "total") == [1, 2, 2]


@pytest.mark.parametrize("partitions", [TIME_AND_KEY, FOUND], ids=["both", "dynamic"])
def test_a_full_refresh_is_all_or_nothing_and_bad_rows_are_held_back(project, partitions):
    tested = "models: [{name: m, columns: [{name: v, data_tests: [not_null]}]}]"
    start(project, partitions).write({"models/m.yml": tested}).ta("build --empty")
    project.ta("build")
    project.sql("update raw.t set id = id + 10, v = case id when 2 then 'bad' else v end")
    project.ta("build --full-refresh", exit=1)
    project.sql("update raw.t set v = null where id = 12")
    assert "held back" in project.ta("build", exit=1).output and ids(project) == [1, 2, 3, 4, 5]
    project.sql("update raw.t set v = '1'")
    project.ta("build --full-refresh")
    assert ids(project) == [11, 12, 13, 14, 15]


def test_an_everyday_run_of_many_keys_is_tested_before_it_is_published(duck):
    tested = "models: [{name: m, columns: [{name: v, data_tests: [not_null]}]}]"
    start(duck, BY_KEY | {"keys": ["eu", "us", *range(32)]}).write({"models/m.yml": tested}).ta("build")
    duck.sql("update raw.t set v = null")
    assert "held back" in duck.ta("build", exit=1).output


def test_a_role_without_a_ledger_goes_on_from_each_keys_newest_row(pg):
    role = f"builder_{pg.output['dbname']}"
    start(pg, events=[(1, 0, "eu"), (2, 4, "us")]).sql(
        f"""create role {role}; create schema analytics authorization {role};
        grant usage on schema raw to {role}; grant select on raw.t to {role}"""
    )
    pg.set_profile(role=role)
    pg.ta("run")
    add(pg, (3, 3, "us")).ta("run")
    assert ids(pg) == [1, 2, 3]


def test_keys_are_found_in_a_parent_for_the_model_and_those_below(project):
    both = DAILY | {"key_column": "region", "dynamic": "regions"}
    found = partitioned(DYNAMIC | {"keys_from": "listed.name"}, f"-- {{{{ ref('listed') }}}}\n{ROWS}")
    add(project, *EVENTS).write(
        {
            "models/listed.sql": "{{ config(materialized='ephemeral') }} select region as name from raw.t",
            "models/m.sql": found,
            "models/below.sql": partitioned(both, ROWS.replace("source('raw', 't')", "ref('m')")),
        }
    )
    project.ta("run")
    add(project, (6, 4, "o'hare")).ta("run")
    assert ids(project) == ids(project, "below") == [1, 2, 3, 4, 5, 6]
    add(project, (7, 4, "a...b"))
    assert "does not take 'a...b'" in project.ta("run", exit=1).output


def test_rows_of_a_key_that_was_never_added_are_an_error(duck):
    assert "partition_keys" in start(duck, DYNAMIC, ALL_ROWS).ta("run", exit=1).output
    assert "for example: us" in duck.ta("run --vars '{partition_keys: [eu]}'", exit=1).output


@pytest.mark.parametrize(
    ("partitions", "message"),
    [
        (WEEKLY | {"week_start": 0}, "week_start: sunday"),
        (DAILY | {"week_start": "monday"}, "grain: week"),
        (DAILY | {"keys": ["eu"]}, "`key_column` for the keys"),
        (DAILY | {"key_column": "region"}, "take a list of keys"),
        (BY_KEY | {"key_column": "id"}, "needs a `grain`"),
        (TIME_AND_KEY | {"keys": ["a,b"]}, "because of its ','"),
        (BY_KEY | {"keys": "dynamic"}, "dynamic: customers"),
        (DYNAMIC | {"dynamic": True}, "need a name"),
        (DYNAMIC | BY_KEY, "either listed or dynamic"),
        (DYNAMIC | {"keys_from": "select 1"}, "model.column"),
        (DYNAMIC | {"keys_from": "other.id"}, "-- depends_on: {{ ref('other') }}"),
    ],
)
def test_a_wrong_declaration_is_refused(duck, partitions, message):
    output = start(duck, partitions, events=()).ta("parse", exit=2).output
    assert message in output and "models/m.sql" in output
