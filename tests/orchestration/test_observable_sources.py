"""Sources with freshness, as assets that Dagster can observe."""

import dagster as dg
import pytest
from dagster_runs import definitions, history, key, launch, launch_request
from shown_states import Shown

SOURCES = """
    sources:
      - name: raw
        config: {loaded_at_field: ts, freshness: {error_after: {count: 1, period: day}}}
        tables: [{name: t}, {name: plain, config: {freshness: null}}]
"""
READER = "select * from {{ source('raw', 't') }}"


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def stale(project, files=None):
    project.sql("create table raw.t as select timestamp '2024-03-01' as ts")
    return project.write({"models/_sources.yml": SOURCES, "models/m.sql": READER, **(files or {})})


def versions(instance):
    records = instance.fetch_observations(key("raw/t"), limit=10, ascending=True).records
    return [record.asset_observation.data_version for record in records]


def test_observing_a_source_checks_it_and_gives_a_version_that_follows_its_rows(project, instance):
    defs = definitions(stale(project), declare_sources=True)
    assert defs.resolve_asset_graph().observable_asset_keys == {key("raw/t")}
    run = launch(defs, instance)
    assert (run.success, run.built, run.checks) == (True, {"m"}, {"freshness": False})
    assert launch(defs, instance, checks=[("raw/t", "freshness")]).checks == {"freshness": False}
    project.sql("insert into raw.t select * from raw.t")
    assert launch(defs, instance, ["raw/t"], checks=set()).checks == {}
    first, same, later = versions(instance)
    assert first == same != later


def test_a_source_that_cannot_be_measured_is_not_observed_and_holds_nothing_back(duck, instance):
    stale(duck, {"models/_sources.yml": SOURCES.replace("field: ts", "field: nope")})
    run = launch(definitions(duck, declare_sources=True), instance)
    assert (run.built, run.checks, versions(instance)) == ({"m"}, {"freshness": False}, [])


def test_an_asset_of_your_own_keeps_the_key_of_a_source_with_freshness(duck, instance):
    @dg.asset(key=["raw", "t"])
    def loader(): ...

    run = launch(dg.Definitions.merge(definitions(stale(duck)), dg.Definitions([loader])), instance)
    assert (run.built, run.checks, versions(instance)) == ({"raw/t", "m"}, {"freshness": False}, [])


def test_a_sensor_reports_the_version_that_its_run_observes_and_conditions_hear_of_it(duck, instance):
    paced = "{{ config(freshness={'build_after': {'count': 1, 'period': 'day'}}) }}" + READER
    stale(duck, {"models/paced.sql": paced, "transform_assets.yml": "sensors: [{name: news, sources: raw.t}]"})
    defs = definitions(duck, declare_sources=True)
    idle = dg.evaluate_automation_conditions(defs, instance)
    tick = defs.resolve_sensor_def("news").evaluate_tick(dg.build_sensor_context(instance, definitions=defs))
    instance.report_runless_asset_event(*tick.asset_events)
    assert dg.evaluate_automation_conditions(defs, instance, cursor=idle.cursor).get_num_requested(key("paced")) == 1
    (request,) = tick.run_requests
    (built,) = launch_request(defs, instance, request.job_name, request).materializations
    reported, observed = versions(instance)
    assert reported == observed == built.tags["dagster/input_data_version/raw/t"]


@pytest.mark.parametrize("has_new_rows", [False, True])
def test_the_first_observation_after_a_build_unsyncs_its_readers_only_for_new_rows(project, has_new_rows):
    keyed = "{{ config(materialized='incremental', meta={'dagster': {'partitions': {'column': 'k', 'keys': ['a']}}}) }}"
    stale(project, {"models/keyed.sql": keyed + READER.replace("*", "'a'::text as k")})
    project.ta("build")
    if has_new_rows:
        project.sql("insert into raw.t select * from raw.t")
    defs = definitions(project, declare_sources=True)
    with history(project) as instance:
        assert launch(defs, instance, ["raw/t"]).success
        shown = Shown(defs, instance)
        assert bool(shown.unsynced("m")) == bool(shown.unsynced("keyed", ["a"])) == has_new_rows


def test_only_the_first_build_observes_a_source_and_the_freshness_command_always_does(duck):
    stale(duck)
    duck.ta("build")
    duck.ta("build")
    duck.ta("source freshness", exit=1)
    with history(duck) as instance:
        built, measured = versions(instance)
    assert built == measured
