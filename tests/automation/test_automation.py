"""Jobs, schedules and source sensors from transform_assets.yml, and source freshness as checks."""

import subprocess
import sys
from datetime import UTC, datetime

import dagster as dg
import pytest
from dagster_runs import definitions, key, launch, launch_request

from transform_assets import asset_selection
from transform_assets.core.errors import ProjectError

MODELS = {
    "models/_sources.yml": """
        sources:
          - name: raw
            tables:
              - {name: t, config: {loaded_at_field: ts, event_time: ts}}
              - {name: u, config: {loaded_at_query: "select max(ts) from {{ this }}"}}
              - {name: plain}
    """,
    "models/from_t.sql": "{{ config(tags='nightly') }} select *, {{ var('n', 1) }} as n from {{ source('raw', 't') }}",
    "models/below.sql": "select * from {{ ref('from_t') }}",
    "models/from_u.sql": "select * from {{ source('raw', 'u') }}",
    "models/schema.yml": "models: [{name: from_t, columns: [{name: ts, data_tests: [not_null]}]}]",
}


def microbatch(grain, zone="UTC"):
    return f"""
        {{{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='ts', begin='2024-03-01',
                    batch_size='{grain}', meta={{'dagster': {{'timezone': '{zone}'}}}}) }}}}
        select * from {{{{ source('raw', 't') }}}}
    """


def filled(project, automation=""):
    project.sql("create table raw.t as select timestamp '2024-03-02 12:00' as ts; create table raw.u (ts timestamp)")
    return project.write({**MODELS, "transform_assets.yml": automation})


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def schedule_tick(defs, name, moment):
    when = datetime.fromisoformat(moment).replace(tzinfo=UTC)
    context = dg.build_schedule_context(scheduled_execution_time=when, repository_def=defs.get_repository_def())
    return defs.resolve_schedule_def(name).evaluate_tick(context).run_requests


class Sensor:
    def __init__(self, defs, instance):
        self.defs, self.instance, self.cursor = defs, instance, None

    def tick(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs)
        result = self.defs.resolve_sensor_def("news").evaluate_tick(context)
        self.cursor = result.cursor
        return result

    def asked(self):
        return [{each.to_user_string() for each in request.asset_selection} for request in self.tick().run_requests]


def test_a_job_runs_what_its_selector_chooses_with_its_vars(duck, instance):
    automation = """
        jobs: [{name: nightly, select: "tag:nightly+", exclude: below, vars: {n: 7}, tags: {team: data}}]
        schedules: [{name: at_night, job: nightly, cron: "0 3 * * *", timezone: Europe/Berlin}]
    """
    defs = definitions(filled(duck, automation))
    schedule = defs.resolve_schedule_def("at_night")
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("0 3 * * *", "Europe/Berlin")
    (request,) = schedule_tick(defs, "at_night", "2024-03-05 02:00")
    run = launch_request(defs, instance, "nightly", request)
    assert (run.built, run.checks, run.run.tags["team"]) == ({"from_t"}, {"not_null_from_t_ts": True}, "data")
    assert duck.sql("select n from analytics.from_t") == [(7,)]


@pytest.mark.parametrize(
    ("grain", "zone", "cron", "moment", "expected"),
    [
        ("day", "UTC", "", "2024-03-05 00:00", ["2024-03-04"]),
        ("day", "Asia/Tokyo", "", "2024-03-04 15:00", ["2024-03-04"]),
        ("day", "UTC", "30 6 * * *", "2024-03-05 06:30", ["2024-03-04"]),
        ("day", "UTC", "0 * * * *", "2024-03-05 07:00", ["2024-03-04"]),
        ("day", "UTC", "0 1 * * 1", "2024-03-11 01:00", ["2024-03-04", "2024-03-10"]),
        ("hour", "UTC", "@daily", "2024-03-02 00:00", ["2024-03-01-00:00", "2024-03-01-23:00"]),
        ("day", "UTC", "0 * * * *", "2024-03-01 07:00", []),
    ],
)
def test_a_schedule_asks_for_the_partitions_that_ended_since_its_last_tick(duck, grain, zone, cron, moment, expected):
    automation = f"jobs: [{{name: j, select: m}}]\nschedules: [{{name: s, job: j, cron: '{cron}'}}]"
    defs = definitions(filled(duck, automation).write({"models/m.sql": microbatch(grain, zone)}))
    names = ("partition", "asset_partition_range_start", "asset_partition_range_end")
    tags = [request.tags.get(f"dagster/{name}") for request in schedule_tick(defs, "s", moment) for name in names]
    assert list(filter(None, tags)) == expected


@pytest.mark.parametrize("job", ["select: monthly yearly", "select: monthly, full_refresh: true"])
def test_a_job_of_mixed_grains_or_a_full_refresh_names_no_partition(duck, instance, job):
    automation = f"jobs: [{{name: j, {job}}}]\nschedules: [{{name: s, job: j, cron: '@daily'}}]"
    filled(duck, automation).write({"models/monthly.sql": microbatch("month"), "models/yearly.sql": microbatch("year")})
    defs = definitions(duck)
    (request,) = schedule_tick(defs, "s", "2025-01-01 00:00")
    assert request.partition_key is None and launch_request(defs, instance, "j", request).success
    assert {"2024-03-01", "2024-12-01"} <= instance.get_materialized_partitions(key("monthly"))


def test_the_default_status_may_depend_on_the_target(duck):
    automation = """
        default_status: "{{ 'running' if target.name == 'prod' else 'stopped' }}"
        jobs: [{name: all_of_it}]
        schedules:
          - {name: daily, job: all_of_it, cron: "@daily"}
          - {name: held, job: all_of_it, cron: "@daily", default_status: STOPPED}
        sensors: [{name: news, sources: raw.t, job: all_of_it}]
    """
    eager = "{{ config(meta={'dagster': {'automation_condition': 'eager'}}) }} select 1 as x"
    filled(duck, automation).write({"models/m.sql": eager})

    def running(target):
        repository = definitions(duck, target=target).get_repository_def()
        starters = [*repository.schedule_defs, *repository.sensor_defs]
        return {each.name for each in starters if each.default_status.value == "RUNNING"}

    assert (running("dev"), running("prod")) == (set(), {"daily", "news", "shop_automation_conditions"})


def test_a_sensor_runs_what_lies_below_a_source_only_when_it_has_new_rows(project, instance):
    defs = definitions(filled(project, "sensors: [{name: news, sources: [raw.t, raw.u]}]"))
    sensor = Sensor(defs, instance)
    assert sensor.asked() == [{"from_t", "below"}]
    assert sensor.asked() == []
    project.sql("insert into raw.u values ('2024-03-03')")
    assert sensor.asked() == [{"from_u"}]
    project.sql("insert into raw.t select * from raw.t")  # a late row of the same load
    (request,) = sensor.tick().run_requests
    run = launch_request(defs, instance, request.job_name, request)
    assert (run.built, run.checks) == ({"from_t", "below"}, {"not_null_from_t_ts": True})
    assert sensor.asked() == []


@pytest.mark.parametrize(
    "location", ["in box/*.csv", "read_csv(['in box/**/*.csv'], delim = ',')", "file://ROOT/*/*.csv"]
)
def test_a_sensor_watches_the_files_of_an_external_location(duck, instance, location):
    location = location.replace("ROOT", str(duck.root))
    source = f'sources: [{{name: raw, tables: [{{name: t, config: {{meta: {{external_location: "{location}"}}}}}}]}}]'
    duck.write({"models/_sources.yml": source, "transform_assets.yml": "sensors: [{name: news, sources: raw}]"})
    sensor = Sensor(definitions(duck.write({"models/m.sql": "select * from {{ source('raw', 't') }}"})), instance)
    assert sensor.asked() == []
    for files in ({"in box/a.csv": "x\n1\n"}, {"in box/b.csv": "x\n2\n"}, {"in box/a.csv": "x\n10\n"}):
        duck.write(files)
        assert sensor.asked() == [{"m"}]
        duck.write({"in box/notes.txt": str(files)})
        assert sensor.asked() == []


def test_a_sensor_skips_a_locked_tick_and_keeps_its_cursor(duck, instance):
    sensor = Sensor(definitions(filled(duck, "sensors: [{name: news, sources: raw.t}]")), instance)
    cursor = sensor.tick().cursor
    duck.sql("insert into raw.t values ('2024-03-03')")
    program = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, duck.output["path"]], **pipes) as holder:
        holder.stdout.readline()
        locked = sensor.tick()
    assert f"PID {holder.pid}" in locked.skip_message and (locked.run_requests, locked.cursor) == ([], cursor)
    assert sensor.asked() == [{"from_t", "below"}]


def test_a_sensor_keeps_its_news_until_its_last_run_has_ended(duck, instance):
    defs = definitions(filled(duck, "sensors: [{name: news, sources: raw.t}]"))
    job, sensor = defs.resolve_implicit_global_asset_job_def(), Sensor(defs, instance)
    run = instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED, tags={"dagster/sensor_name": "news"})
    assert "has not finished" in sensor.tick().skip_message
    instance.report_run_failed(run)
    assert sensor.asked() == [{"from_t", "below"}]


def test_a_source_that_cannot_be_read_fails_the_tick_but_hides_no_news(duck, instance):
    sensor = Sensor(definitions(filled(duck, "sensors: [{name: news, sources: [raw.u, raw.t]}]")), instance)
    duck.sql("alter table raw.u rename ts to other")
    assert sensor.asked() == [{"from_t", "below"}]
    with pytest.raises(ProjectError, match=r"(?s)models/_sources.yml.*not found"):
        sensor.tick()


def test_a_sensor_waits_for_a_source_to_be_made_but_fails_for_one_that_is_gone(project, instance):
    sensor = Sensor(definitions(filled(project, "sensors: [{name: news, sources: raw.t}]")), instance)
    project.sql("drop schema raw cascade")
    assert '"raw"."t" does not exist yet' in sensor.tick().skip_message
    project.sql("create schema raw; create table raw.t as select timestamp '2024-03-01' as ts")
    assert sensor.asked() == [{"from_t", "below"}]
    project.sql("drop table raw.t")
    with pytest.raises(ProjectError, match=r"(?s)models/_sources.yml.*does not exist"):
        sensor.tick()


def test_a_sensor_leaves_models_that_keep_their_own_pace_to_their_conditions(duck, instance):
    paced = "{{ config(freshness={'build_after': {'count': 1, 'period': 'day'}}) }} from {{ source('raw', 't') }}"
    filled(duck, "sensors: [{name: news, sources: raw.t}]").write({"models/paced.sql": paced})
    defs = definitions(duck)
    idle = dg.evaluate_automation_conditions(defs, instance)
    result = Sensor(defs, instance).tick()
    assert set(result.run_requests[0].asset_selection) == {key("from_t"), key("below")}
    instance.report_runless_asset_event(*result.asset_events)
    assert dg.evaluate_automation_conditions(defs, instance, cursor=idle.cursor).get_num_requested(key("paced")) == 1


def test_source_freshness_is_a_check_with_dbts_thresholds(project, instance):
    ages = {"fresh": 0, "late": 2, "stale": 30}
    for name, hours in ages.items():
        project.sql(f"create table raw.{name} as select now() - interval '{hours} hours' as ts")
    sources = """
        sources:
          - name: raw
            config:
              loaded_at_field: ts
              freshness: {warn_after: {count: 1, period: hour}, error_after: {count: 1, period: day}}
            tables: [{name: fresh}, {name: late}, {name: stale}, {name: gone}, {name: t, config: {freshness: null}}]
    """
    project.write({"models/_sources.yml": sources, "models/m.sql": "select * from {{ source('raw', 'stale') }}"})
    run = launch(definitions(project), instance)
    verdicts = {each.asset_key.path[-1]: each.passed or each.severity.value for each in run.evaluations}
    assert verdicts == {"fresh": True, "late": "WARN", "stale": "ERROR", "gone": "ERROR"}
    assert run.built == {"m"}
    assert launch(definitions(project), instance, checks=[("raw/fresh", "freshness")]).checks == {"freshness": True}


def test_a_selector_becomes_an_asset_selection(duck):
    def prefixed(spec, node):
        return spec.replace_attributes(key=spec.key.with_prefix("w"))

    defs = dg.Definitions.merge(definitions(filled(duck), adjust_spec=prefixed), dg.Definitions([dg.AssetSpec("x")]))
    graph = defs.resolve_asset_graph()
    chosen = asset_selection(defs, "tag:nightly+")
    assert chosen.resolve(graph) == {key("w/from_t"), key("w/below")}
    assert chosen.resolve_checks(graph) == {dg.AssetCheckKey(key("w/from_t"), "not_null_from_t_ts")}
    assert not asset_selection(defs, "from_t", exclude="resource_type:test").resolve_checks(graph)


def test_what_would_start_nothing_of_the_loaded_part_is_left_out(duck):
    automation = """
        jobs: [{name: of_t, select: from_t}, {name: of_u, select: from_u}]
        schedules: [{name: for_t, job: of_t, cron: "@daily"}]
        sensors: [{name: news, sources: raw.t}]
    """
    defs = definitions(filled(duck, automation), select="from_u")
    dg.Definitions.validate_loadable(defs)
    assert ([job.name for job in defs.jobs], defs.schedules, defs.sensors) == (["of_u"], [], [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("shedules: []", "2: Unknown key `shedules`.\nDid you mean 'schedules'?"),
        ("schedules: {name: s}", "2: `schedules` must be a list"),
        ("schedules:\n- {name: s, job: nightlie, cron: '@daily'}", "3: There is no job 'nightlie'.\nDid you mean"),
        ("schedules:\n- {name: s, job: nightly}", "3: `cron` is missing"),
        ("schedules:\n- name: s\n  job: nightly\n  cron: 0 25 * * *", "5: '0 25 * * *' is not a cron expression"),
        ("schedules:\n- {name: s, job: nightly, cron: '@daily', timezone: Mars}", "3: 'Mars' is not a time zone"),
        ("schedules:\n- {name: at night, job: nightly, cron: '@daily'}", "3: A name may hold only"),
        ("schedules:\n- {name: config, job: nightly, cron: '@daily'}", "3: Dagster keeps the name config"),
        ("default_status: on", "2: `default_status` must be"),
        ("sensors:\n- {name: s, sources: raw.tt}", "3: There is no source 'raw.tt'.\nDid you mean 'raw.t'?"),
        ("sensors:\n- {name: s, sources: raw}", "3: Nothing tells when the source raw.plain has new data"),
        ("sensors:\n- {name: s, sources: raw.t, interval: 0}", "3: `interval` must be"),
        ("sensors:\n- {name: s, sources: raw.t}\n- {name: s, sources: raw.u}", "4: The name s is taken already"),
        ("jobs:\n- {name: j, select: 'tag:nope'}", "3: The job j selects nothing"),
        ("jobs:\n- {name: j, select: 'tga:nope'}", "3: "),
        ("jobs:\n- {name: j, selector: nope}", "3: "),
        ("jobs:\n- {name: j, tags: {'not a key': x}}", "3: "),
    ],
)
def test_a_mistake_names_its_line_and_stops_no_build(duck, text, expected):
    first = "" if text.startswith("jobs") else "jobs: [{name: nightly}]"
    filled(duck, f"{first}\n{text}")
    assert f"transform_assets.yml:{expected}" in duck.ta("parse", exit=2).output
    assert "from_t" in duck.ta("ls").output
