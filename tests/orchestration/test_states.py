"""Partitions and checks are in the states that the warehouse bears out, however a run starts and is stored."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
import yaml
from dagster_runs import definitions, history, key, launch, recorded
from dev_ui import browser_page, dev_server
from shown_states import Shown

from transform_assets import with_hooks
from transform_assets.orchestration.internals import state_tables

pytestmark = pytest.mark.usefixtures("one_day")

CHECK = ("daily", "not_null_daily_n")
EPHEMERAL = "{{ config(materialized='ephemeral') }} "
TABLE = "{{ config(materialized='table') }} "


def day(ago):
    return str(datetime.now(UTC).date() - timedelta(days=ago))


def days(first, last):
    return [day(ago) for ago in range(first, last - 1, -1)]


def microbatch(query):
    return f"""
        {{{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='ts',
                    batch_size='day', begin='{day(8)}') }}}}
        {query}
    """


def not_null(model, column="n", config="{}"):
    return f"models: [{{name: {model}, config: {config}, columns: [{{name: {column}, data_tests: [not_null]}}]}}]"


PUBLISHED_FIRST = not_null("daily", config="{meta: {dagster: {publish_first: true}}}")


@pytest.fixture
def events(duck):
    """One event at noon on each of the eight days before today, and a daily model of them with a test."""
    duck.set_profile(settings={"TimeZone": "UTC"})
    duck.sql(f"create table raw.t as select date '{day(0)}' - range::int + time '12:00' as ts, '1' n from range(1, 9)")
    return duck.write(
        {
            "models/_sources.yml": "sources: [{name: raw, tables: [{name: t, config: {event_time: ts}}]}]",
            "models/daily.sql": microbatch("select ts, n::int as n from {{ source('raw', 't') }}"),
            "models/daily.yml": not_null("daily"),
        }
    )


def set_n(project, value, ago):
    project.sql(f"update raw.t set n = {value} where ts::date = '{day(ago)}'")


class Runs:
    """Builds ranges of days, as a command or as a backfill does."""

    def __init__(self, project, instance, is_command):
        self.project, self.instance, self.is_command = project, instance, is_command

    @property
    def shown(self):
        return Shown(definitions(self.project), self.instance)

    def ta(self, command, exit=0):
        return self.project.ta(command, exit, env={"DAGSTER_HOME": self.instance.root_directory})

    def build(self, first, last, *, fails=False):
        if self.is_command:
            self.ta(f"build --event-time-start {day(first)} --event-time-end {day(last - 1)}", exit=int(fails))
        else:
            tags = {"dagster/asset_partition_range_start": day(first), "dagster/asset_partition_range_end": day(last)}
            assert launch(definitions(self.project), self.instance, tags=tags).success is not fails


@pytest.fixture(
    params=[
        "command-grouped",
        "backfill-sqlite",
        pytest.param("backfill-postgres", marks=[pytest.mark.distributed, pytest.mark.postgres]),
    ]
)
def runs(request, events):
    how, storage = request.param.split("-")
    home, settings = events.root / "home", {}
    if storage == "grouped":
        log = {"module": "transform_assets", "class": "GroupedEventLog", "config": {"base_dir": str(home)}}
        settings = {"event_log_storage": log}
    elif storage == "postgres":
        database = request.getfixturevalue("postgres").database()
        url = "postgresql+psycopg2://{user}:{password}@{host}:{port}/{dbname}".format(**database.__enter__())
        request.addfinalizer(lambda: database.__exit__(None, None, None))
        settings = {"storage": {"postgres": {"postgres_url": url}}}
    events.write({"home/dagster.yaml": yaml.safe_dump(settings)})
    with dg.DagsterInstance.from_config(str(home)) as instance:
        yield Runs(events, instance, is_command=how == "command")


def test_a_failing_test_shows_on_each_partition_until_any_run_finds_it_mended(events, runs):
    events.write({"models/daily.yml": PUBLISHED_FIRST})
    set_n(events, "null", 7)
    runs.build(8, 1, fails=True)
    assert runs.shown.check_partitions(*CHECK) == dict.fromkeys(days(8, 1), "FAILED")
    latest = runs.instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key(CHECK[0]), CHECK[1]))
    assert "compiled_code" in latest.evaluation.metadata

    set_n(events, "1", 7)
    runs.build(7, 6)
    assert runs.shown.check_partitions(*CHECK) == dict.fromkeys(days(8, 1), "SUCCEEDED")
    assert set(runs.shown.check_history(*CHECK)) == {"SUCCEEDED", "FAILED"}

    events.sql("update analytics.daily set n = null")
    runs.ta("test", exit=1)
    assert "FAILED" in runs.shown.check_partitions(*CHECK).values()
    events.sql("update analytics.daily set n = 1")
    runs.ta("test")
    assert set(runs.shown.check_partitions(*CHECK).values()) == {"SUCCEEDED"}


def test_a_day_that_fails_is_red_until_it_is_built_and_the_others_are_in_sync(events, runs):
    events.write({"models/daily.yml": PUBLISHED_FIRST})
    set_n(events, "'oops'", 2)
    runs.build(3, 1, fails=True)
    assert runs.shown.partitions("daily") == {day(3): "MATERIALIZED", day(2): "FAILED", day(1): "MATERIALIZED"}
    assert runs.shown.unsynced("daily", days(3, 1)) == {}
    assert f">= '{day(3)}" in runs.shown.metadata("daily", day(3))["compiled_code"]
    assert (runs.shown.check_history(*CHECK), runs.shown.check_partitions(*CHECK)) == (["SKIPPED"], {})

    set_n(events, "1", 2)
    runs.build(2, 2)
    assert runs.shown.partitions("daily") == dict.fromkeys(days(3, 1), "MATERIALIZED")


def test_a_hold_shows_on_the_partitions_and_the_check_and_skips_the_other_checks(events, runs):
    events.write({"tests/other.sql": "select * from {{ ref('daily') }} where n > 1"})
    runs.build(3, 2)
    set_n(events, "null", 1)
    runs.build(2, 1, fails=True)
    assert runs.shown.partitions("daily") == {day(3): "MATERIALIZED", day(2): "FAILED", day(1): "FAILED"}
    assert runs.shown.check_partitions(*CHECK) == {day(3): "SUCCEEDED", day(2): "FAILED", day(1): "FAILED"}
    assert runs.shown.check_partitions("daily", "other") == dict.fromkeys(days(3, 2), "SUCCEEDED")
    assert runs.shown.check_history("daily", "other")[0] == "SKIPPED"


def test_a_full_refresh_unmarks_what_it_erased_and_keeps_the_history(events, runs):
    runs.build(4, 3)
    before = runs.shown.check_history(*CHECK)
    assert runs.shown.partitions("daily").keys() == set(days(4, 3))
    runs.ta(f"run --full-refresh --event-time-start {day(3)} --event-time-end {day(1)}")
    assert runs.shown.partitions("daily") == dict.fromkeys(days(3, 2), "MATERIALIZED")
    assert (runs.shown.check_history(*CHECK), runs.shown.check_partitions(*CHECK)) == (before, {})
    assert len(runs.instance.fetch_materializations(key("daily"), 10).records) == 4


@pytest.mark.parametrize("runs", ["command-grouped", "backfill-sqlite"], indirect=True)
def test_each_partition_of_a_range_has_its_own_sql_and_is_in_sync_until_its_input_changes(events, runs):
    reads_its_past = "{% if is_incremental() %} union all (from {{ this }} limit 0) {% endif %}"
    events.write({"models/below.sql": microbatch("select * from {{ ref('daily') }}" + reads_its_past)})
    runs.build(8, 5)
    shown = runs.shown
    for asset in ("daily", "below"):
        assert shown.unsynced(asset, days(8, 5)) == {}
        assert all(f">= '{each}" in shown.metadata(asset, each)["compiled_code"] for each in days(8, 5))

    events.write({"models/daily.sql": microbatch("select ts, 2 as n from {{ source('raw', 't') }}")})
    runs.ta(f"run -s daily --event-time-start {day(7)} --event-time-end {day(6)}")
    assert runs.shown.unsynced("below", days(8, 5)).keys() == {day(7)}
    assert runs.shown.unsynced("daily", days(8, 5)).keys() == {day(8), day(6), day(5)}


@pytest.mark.parametrize("runs", ["backfill-grouped"], indirect=True)
def test_events_alone_carry_the_results_where_the_storage_has_no_tables(events, runs, monkeypatch):
    monkeypatch.setattr(state_tables, "exist_in", lambda instance: False)
    set_n(events.write({"models/daily.yml": PUBLISHED_FIRST}), "null", 7)
    runs.build(7, 1, fails=True)
    assert len(recorded(runs.instance).evaluations) == 7
    set_n(events, "1", 7)
    runs.build(7, 7)
    assert runs.shown.check_partitions(*CHECK) == dict.fromkeys(days(7, 1), "SUCCEEDED")


def test_partitions_of_time_by_key_have_their_own_states(events):
    cut = {"column": "ts", "grain": "day", "begin": day(3), "key_column": "k", "keys": ["eu", "us"]}
    model = f"""
        {{{{ config(materialized='incremental', meta={{'dagster': {{'partitions': {cut}}}}}) }}}}
        select ts, k, (case when k = 'us' then n else '1' end)::int as n
        from raw.t, unnest([{{{{ var('partition_keys_sql', 'null') }}}}]) as keys(k)
        where ts >= '{{{{ var("partition_start", 0) }}}}' and ts < '{{{{ var("partition_end", 0) }}}}'
    """
    set_n(events.write({"models/daily.sql": model, "models/daily.yml": PUBLISHED_FIRST}), "'oops'", 2)
    events.ta("build", exit=1)
    pairs = [f"{each}|{region}" for each in days(3, 1) for region in cut["keys"]]
    with history(events) as instance:
        shown = Shown(definitions(events), instance)
        assert shown.partitions("daily") == dict.fromkeys(pairs, "MATERIALIZED") | {f"{day(2)}|us": "FAILED"}
        set_n(events, "null", 2)
        events.ta(f"build --vars '{{partition_start: {day(3)}, partition_end: {day(0)}}}'", exit=1)
        assert shown.check_partitions(*CHECK) == dict.fromkeys(pairs, "FAILED")


def test_more_partitions_add_no_events_for_a_test_and_its_passes_are_bounded(events):
    hourly = microbatch("select ts, 1 as n from {{ source('raw', 't') }}").replace("'day'", "'hour'")
    events.write({"models/daily.sql": hourly}).ta(f"build --event-time-start {day(5)} --event-time-end {day(0)}")
    with history(events) as instance:
        run = recorded(instance)
        assert (len(run.materializations), len(run.evaluations)) == (120, 6)
        check = dg.AssetCheckKey(key(CHECK[0]), CHECK[1])
        records = instance.event_log_storage.get_asset_check_execution_history(check, 1000)
        with instance.event_log_storage.index_connection() as tables:
            sizes = tables.exec_driver_sql("select length(evaluation_event) from asset_check_executions").scalars()
            assert sum(size < 600 for size in sizes) == 95
    assert len(records) == 101 and all(record.evaluation.passed for record in records)


@pytest.mark.parametrize("wrap", [with_hooks, lambda executor: executor], ids=["wrapped", "plain"])
def test_the_checks_of_a_model_that_fails_are_skipped_under_other_executors(duck, wrap):
    duck.write({"models/m.sql": "select nope as n", "models/m.yml": not_null("m")})
    defs = definitions(duck, executor=wrap(dg.in_process_executor))
    with dg.DagsterInstance.ephemeral() as instance:
        assert not launch(defs, instance).success
        assert Shown(defs, instance).check_history("m", "not_null_m_n") == ["SKIPPED"]


@pytest.mark.parametrize("broken", ["select nope as n", "select (1 as n", "select {{ 1 // 0 if execute else 1 }} as n"])
def test_a_broken_ephemeral_model_is_blamed_and_not_materialized(project, broken):
    files = {
        "models/fine.sql": EPHEMERAL + "select 1 as m",
        "models/broken.sql": EPHEMERAL + broken,
        "models/between.sql": EPHEMERAL + "select * from {{ ref('broken') }}, {{ ref('fine') }}",
        "models/reader.sql": "select * from {{ ref('between') }}",
        "models/wrong.sql": "select nope from {{ ref('fine') }}",
    }
    project.write(files)
    for command in ("run -s reader", "build"):
        messages = {each["unique_id"]: each["message"] for each in project.ta(command, exit=1).results}
        assert messages["model.shop.reader"].startswith("models/broken.sql")
    assert messages["model.shop.wrong"].startswith("models/wrong.sql")
    with history(project) as instance:
        assert recorded(instance).built == {"fine"}
        assert not launch(definitions(project), instance, ["broken"]).success

    assert "models/broken.sql" in project.write({"models/b.yml": not_null("broken")}).ta("test", exit=1).output


def test_an_ephemeral_model_that_works_only_inside_its_reader_stops_nothing(duck):
    files = {
        "models/prepared.sql": EPHEMERAL + "select * from raw.made",
        "models/reader.sql": "{{ config(pre_hook='create table raw.made as select 1') }} from {{ ref('prepared') }}",
        "models/unused.sql": EPHEMERAL + "select nope",
    }
    duck.write(files).ta("build")
    with history(duck) as instance:
        assert recorded(instance).built == {"prepared", "reader"}


def test_a_table_built_on_a_partial_parent_is_unsynced_until_it_is_filled(duck):
    duck.sql("create table raw.t as select 1 as n")
    duck.write({"models/a.sql": TABLE + "from {{ source('raw', 't') }}", "models/b.sql": TABLE + "from {{ ref('a') }}"})
    duck.ta("run")
    duck.ta("run -s a --empty")
    duck.ta("run -s b")
    with history(duck) as instance:
        shown = Shown(definitions(duck), instance)
        assert shown.unsynced("b") and "ta build -s +b" in shown.metadata("b")["partial"]
        duck.ta("build -s +b")
        assert not shown.unsynced("b") and "partial" not in shown.metadata("b")


def test_the_ui_shows_these_states(events):
    files = {
        "models/daily.yml": PUBLISHED_FIRST,
        "models/gappy.sql": microbatch("select ts, n::int as n from {{ source('raw', 't') }} where n <> 'x'"),
        "models/inner.sql": EPHEMERAL + "select 1 as n",
        "models/reader.sql": "select * from {{ ref('inner') }}",
        "models/reader.yml": not_null("reader"),
        "models/below.sql": "select * from {{ ref('reader') }}",
        "models/below.yml": not_null("below"),
    }
    events.write(files).ta("build -s inner+")
    set_n(events, "'oops'", 2)
    events.write({"models/inner.sql": EPHEMERAL + "select nope as n"}).ta("build -s inner+ gappy", exit=1)
    set_n(events, "null", 2)
    events.ta("build -s daily", exit=1)

    with dev_server(events.root) as server, browser_page(server) as page, history(events) as instance:

        def sees(path, *texts):
            page.goto(path)
            for text in texts:
                page.get_by_text(text, exact=True).first.wait_for()

        sees("/assets/gappy?view=partitions", "Failed (1)", "Materialized (7)")
        sees(f"/assets/gappy?view=partitions&partition={day(4)}", "compiled_code")
        page.locator("body").filter(has_text=f"ts >= '{day(4)}").wait_for()
        assert "Unsynced" not in page.inner_text("body")
        for asset in ("reader", "below"):
            sees(f"/assets/{asset}?view=checks", "Skipped")
            assert "failed" not in page.inner_text("body").lower()
        sees("/assets/inner?view=lineage&lineageScope=upstream", "Failed")

        checks = "/assets/daily?view=checks"
        sees(checks, "Failed")
        page.get_by_role("tab", name="Partitions").last.click()
        page.get_by_text("Failed (8)").wait_for()
        set_n(events, "1", 2)
        Runs(events, instance, is_command=False).build(3, 2, fails=True)  # `reader` is still broken
        sees(checks, "Succeeded", "Succeeded")
        page.get_by_role("tab", name="Partitions").last.click()
        page.get_by_text("Passed (8)").wait_for()
