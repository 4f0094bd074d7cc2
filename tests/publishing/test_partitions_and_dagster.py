"""Holding back the batches of a partitioned model, and what Dagster records of a hold."""

import json
from pathlib import Path

import dagster as dg
import pytest
from dagster_runs import definitions, launch, recorded
from dbt_artifacts_parser import parser
from model_helpers import config, stored
from publishing_helpers import BETTER, NOT_NULL, counted, failing_rows, fill, publish, spoil

from transform_assets import load_definitions, with_hooks

DAYS = "build --event-time-start 2024-01-01 --event-time-end 2024-01-04"


def publish_days(project):
    """A row on each of three days, whose `v` is 10."""
    project.sql(
        "create table raw.t as select id, '10' as v, date '2024-01-01' + id as ts from (values (0), (1), (2)) x(id)"
    )
    batches = {"incremental_strategy": "microbatch", "event_time": "ts", "batch_size": "day", "begin": "2024-01-01"}
    query = "select id, cast(v as integer) as v, ts from {{ source('raw', 't') }}"
    project.sql("create sequence raw.tests")
    files = {
        "models/_sources.yml": "sources: [{name: raw, tables: [{name: t, config: {event_time: ts}}]}]",
        "models/m.sql": config(materialized="incremental", **batches) + query,
        "models/m.yml": NOT_NULL,
        "tests/t.sql": "select * from {{ ref('m') }} where (select nextval('raw.tests')) < v - 100",
    }
    project.write(files).ta(DAYS)


def values(project):
    return [v for _, v in stored(project, columns="id, v")]


def batches(outcome):
    [found] = [each["batch_results"] for each in outcome.results if each["batch_results"]]
    return len(found["successful"]), len(found["failed"])


def test_the_batches_of_a_run_are_tested_once_and_held_back_together(project):
    publish_days(project)
    project.sql("update raw.t set v = case when id > 0 then '11' end")
    held = project.ta(DAYS, exit=1)
    assert (held.statuses["m"], batches(held)) == ("error", (0, 3))
    assert [row[:2] for row in failing_rows(project, held)] == [(0, None)]
    assert "not published" in project.ta(f"{DAYS} --full-refresh", exit=1).output
    assert values(project) == [10, 10, 10]
    assert project.relations().keys() == {"m"}

    project.ta(DAYS, exit=1)
    project.sql("update raw.t set v = '11'")
    counted(project, "tests")
    project.ta("retry")
    assert (values(project), counted(project, "tests")) == ([11, 11, 11], 1)


def test_a_failed_batch_neither_undoes_the_good_ones_nor_lets_a_bad_one_through(project):
    publish_days(project)
    project.sql("update raw.t set v = case id when 0 then '11' when 2 then 'twelve' end")
    outcome = project.ta(DAYS, exit=1)
    assert (outcome.statuses["m"], batches(outcome)) == ("partial success", (1, 2))
    assert "A batch of analytics.m was not published" in outcome.output
    assert values(project) == [11, 10, 10]


def test_a_long_backfill_publishes_as_it_goes(duck):
    publish_days(duck)
    duck.sql("update raw.t set v = null where id = 0")
    assert duck.ta(DAYS.replace("01-04", "02-03"), exit=1).statuses["m"] == "success"
    assert values(duck) == [None, 10, 10]


def test_dagster_shows_no_partition_of_a_run_that_was_held_back(duck):
    publish_days(duck)
    duck.sql("update raw.t set v = null where id = 1")
    days = {"dagster/asset_partition_range_start": "2024-01-01", "dagster/asset_partition_range_end": "2024-01-02"}
    with dg.DagsterInstance.ephemeral() as instance:
        run = launch(definitions(duck), instance, tags=days)
    assert (run.built, run.checks, values(duck)) == (set(), {"not_null_m_v": False}, [10, 10, 10])


def test_the_results_of_a_hold_fit_dbts_schema(duck):
    publish(duck)
    spoil(duck)
    duck.ta("build --fail-fast", exit=1)
    results = parser.parse_run_results_v6(json.loads((duck.root / "target/run_results.json").read_text())).results
    assert [each.failures for each in results if "not published" in (each.message or "")] == [None, 1]


@pytest.mark.parametrize("options", [{}, {"executor": with_hooks(dg.in_process_executor)}], ids=["threads", "other"])
def test_dagster_reports_a_hold_and_no_materialization_and_does_not_retry(duck, options):
    files = {"models/m.yml": NOT_NULL, "models/top.sql": "select * from {{ ref('m') }}"}
    publish(duck, files, meta={"dagster": {"retry_policy": {"max_retries": 2}}})
    spoil(duck)
    with dg.DagsterInstance.ephemeral() as instance:
        run = launch(definitions(duck, **options), instance)
        assert (run.success, run.built, run.checks) == (False, set(), {"not_null_m_v": False})
        assert not run.events(dg.DagsterEventType.STEP_UP_FOR_RETRY)
        [failure] = run.events(dg.DagsterEventType.STEP_FAILURE)
        for said in (failure.step_failure_data.user_failure_data.description, run.evaluations[0].description):
            assert "analytics.m was not published" in said and "analytics__ta.failing__not_null_m_v" in said
        assert 'then run "Re-execute from failure"' in failure.step_failure_data.user_failure_data.description
        assert stored(duck, "top") == [(1, 10)]

        assert launch(definitions(duck, **options), instance, ["m"], set()).built == {"m"}  # without the checks
        assert stored(duck, "top") == [(1, 10), (2, None)]


def job_of(root):
    defs = load_definitions(root, profiles_dir=root, executor=with_hooks(dg.multiprocess_executor))
    return dg.Definitions.merge(defs, dg.Definitions(jobs=[dg.define_asset_job("all")])).resolve_job_def("all")


def test_re_executing_from_failure_builds_and_tests_it_again_in_another_process(duck):
    publish(duck)
    spoil(duck)
    (home := duck.root / "home").mkdir()
    job = dg.build_reconstructable_job(__name__, "job_of", (str(duck.root),), None, str(Path(__file__).parent))
    with dg.DagsterInstance.from_config(str(home)) as instance:
        held = dg.execute_job(job, instance).run_id
        assert recorded(instance, held).checks == {"not_null_m_v": False}
        assert stored(duck) == [(1, 10)]
        fill(duck, BETTER)
        again = dg.execute_job(job, instance, reexecution_options=dg.ReexecutionOptions.from_failure(held, instance))
        run = recorded(instance, again.run_id)
    assert (run.built, run.checks) == ({"m"}, {"not_null_m_v": True, "not_null_m_id": True})
    assert stored(duck) == [(1, 10), (2, 20)]
