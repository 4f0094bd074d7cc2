"""What schedules and automation conditions build, under one start of Dagster's real daemon."""

from datetime import UTC, datetime, timedelta

import pytest
from dagster_runs import history, key, recorded
from dev_ui import dev_server
from model_helpers import model
from waiting import wait_for

pytestmark = pytest.mark.usefixtures("one_day")

EAGER = {"dagster": {"automation_condition": "eager"}}
TICKS = """{ sensorOrError(sensorSelector: {repositoryName: "__repository__", sensorName: "shop_automation_conditions",
    repositoryLocationName: "transform_assets"}) {
    ... on Sensor { sensorState { ticks(statuses: [SKIPPED]) { id } } } } }"""


def day(ago):
    return str(datetime.now(UTC).date() - timedelta(days=ago))


def daily(sql, **settings):
    batches = {"incremental_strategy": "microbatch", "event_time": "ts", "batch_size": "day", "begin": day(6)}
    return model(sql, **batches | settings, lookback=2)


def test_a_tick_builds_the_lookback_and_the_gaps_and_waits_for_failed_tests(pg):
    pg.sql(f"create table raw.t as select n as id, date '{day(0)}' - n as ts from generate_series(1, 6) as g(n)")
    pg.write(
        {
            "models/_sources.yml": "sources: [{name: raw, tables: [{name: t, config: {event_time: ts}}]}]",
            "models/scheduled.sql": daily("select * from {{ source('raw', 't') }}"),
            "models/good.sql": "{{ config(materialized='table', event_time='ts') }} select * from raw.t",
            "models/eager.sql": daily("select * from {{ ref('good') }}", meta=EAGER),
            "models/bad.sql": "{{ config(materialized='table') }} select cast(null as integer) as id",
            "models/held.sql": model("select * from {{ ref('bad') }}", meta=EAGER),
            "models/schema.yml": """
                models:
                  - {name: bad, columns: [{name: id, data_tests: [not_null]}]}
                  - {name: good, columns: [{name: id, data_tests: [not_null]}]}
            """,
            "transform_assets.yml": """
                default_status: running
                jobs: [{name: j, select: scheduled}]
                schedules: [{name: s, job: j, cron: "* * * * *"}]
            """,
        }
    )
    for first, end in ((6, 4), (3, 1)):  # the ticks of two days were missed
        pg.ta(f"run --exclude bad held --event-time-start {day(first)} --event-time-end {day(end)}")
    pg.sql(f"insert into raw.t values (20, '{day(2)}')")

    def first_run(instance, tag):
        runs = (run for run in instance.get_runs(ascending=True) if tag in run.tags and run.is_finished)
        return next((recorded(instance, run.run_id) for run in runs), None)

    with dev_server(pg.root) as server, history(pg) as instance:
        wait_for(lambda: server.query(TICKS)["sensorOrError"].get("sensorState", {}).get("ticks"), "the first tick")
        pg.ta("build --select good bad", exit=1)
        for name, tag in (("eager", "dagster/from_automation_condition"), ("scheduled", "dagster/schedule_name")):
            run = wait_for(lambda tag=tag: first_run(instance, tag), f"the run of {name}")
            assert run.success and run.built == {name}
            assert [id for (id,) in pg.sql(f"select id from analytics.{name} order by 1")] == [1, 2, 3, 4, 5, 6, 20]
            assert instance.get_materialized_partitions(key(name)) == {day(ago) for ago in range(1, 7)}
        assert not any(key("held") in (run.asset_selection or ()) for run in instance.get_runs())
