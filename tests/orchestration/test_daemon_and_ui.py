"""The examples under Dagster's real web server and daemon, driven through a browser."""

import re
import shutil
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import dagster as dg
import duckdb
import pytest
from dagster_runs import finished, key, recorded
from dev_ui import browser_page, dev_server
from harness import REPOSITORY, run_ta
from waiting import wait_for

PLACE = {"repositoryName": "__repository__", "repositoryLocationName": "transform_assets"}
SCHEDULE, SENSOR = PLACE | {"scheduleName": "every_morning"}, PLACE | {"sensorName": "new_clicks"}
START = "mutation($schedule: ScheduleSelector!) { startSchedule(scheduleSelector: $schedule) { __typename } }"
SWITCH_ON = "mutation($sensor: SensorSelector!) { startSensor(sensorSelector: $sensor) { __typename } }"
REDO = """mutation($run: String!) {
    launchRunReexecution(reexecutionParams: {parentRunId: $run, strategy: FROM_FAILURE}) { __typename } }"""
SKIPS = """query($sensor: SensorSelector!) { sensorOrError(sensorSelector: $sensor) {
    ... on Sensor { sensorState { ticks(statuses: [SKIPPED]) { skipReason } } } } }"""


@pytest.fixture
def example(tmp_path):
    def copy(name):
        leftovers = shutil.ignore_patterns("target", "*.duckdb*", ".*")
        return shutil.copytree(REPOSITORY / "projects" / name, tmp_path / name, ignore=leftovers)

    return copy


def history_of(folder):
    return dg.DagsterInstance.from_config(str(folder / ".transform_assets/dev"))


def rewrite(file, pattern, replacement):
    text, count = re.subn(pattern, replacement, file.read_text())
    assert count
    file.write_text(text)


def test_the_ui_redoes_what_a_command_failed_then_materializes_all_and_shows_the_checks_pass(example):
    shop = example("shop")
    model = shop / "models/staging/stg_orders.sql"
    correct = model.read_text()
    model.write_text(f"{correct} cross join range(2)")
    run_ta("build", shop, exit=1)
    model.write_text(correct)

    with dev_server(shop) as server, browser_page(server) as page, history_of(shop) as instance:
        page.goto("/assets/stg_orders?view=checks&checkDetail=unique_stg_orders_order_id")
        page.get_by_role("columnheader", name="n_records", exact=True).first.wait_for()

        server.query(REDO, run=recorded(instance).run.run_id)
        (redone,) = finished(instance, "dagster/parent_run_id")
        assert redone.success and redone.built == {"stg_orders", "orders", "daily_revenue", "customer_orders_v1"}

        page.goto("/asset-groups")
        page.get_by_role("button", name=re.compile(r"Materialize all \(\d+\)")).click()
        (run,) = finished(instance, "dagster/from_ui")
        assert run.success and {"products", "stg_orders", "orders", "daily_revenue"} <= run.built
        assert run.checks["revenue_adds_up"] and all(run.checks.values())

        page.goto("/assets/orders?view=lineage&lineageScope=upstream&lineageDepth=1")
        page.get_by_text("stg_orders", exact=True).first.wait_for()
        count = sum(each.asset_key == key("orders") for each in run.evaluations)
        page.get_by_text(f"{count} / {count} Passed").first.wait_for()

        page.goto("/assets")
        page.get_by_text("Orders that count as revenue, with their totals.", exact=True).wait_for()
        assert "```" not in page.inner_text("body")

        page.goto("/assets/customer_history")
        page.get_by_text(re.compile(r"^Row count\s*8$")).wait_for()

        page.goto("/assets/orders")
        page.get_by_role("row", name="ordered_at stg_orders.ordered_at", exact=True).wait_for()
        page.get_by_text("{{ ref('stg_orders') }}").wait_for()
        page.get_by_role("button", name="Materialize").first.click(modifiers=["Shift"])
        page.get_by_role("dialog").get_by_text("full_refresh: false").wait_for()

        model.write_text("select *\nfrom {{ ref('nope') }}")
        assert "models/staging/stg_orders.sql:2: ref('nope') was not found" in server.console.readline()
        page.goto("/asset-groups")
        page.get_by_text("Error in stg_orders.sql:2").first.click()
        page.get_by_text("models/staging/stg_orders.sql:2: ref('nope') was not found").first.wait_for()

        # A run that is in the queue meanwhile waits for the file to be mended.
        queued = instance.add_run(run.run._replace(run_id=str(uuid4()), status=dg.DagsterRunStatus.QUEUED))
        instance.report_dagster_event(dg.DagsterEvent.job_enqueue(queued), queued.run_id)
        wait_for(lambda: "re-submitting" in (now := recorded(instance, queued.run_id)).text or now.run.is_finished)
        model.write_text(correct)
        assert finished(instance, "dagster/from_ui", 2)[1].success
        page.goto("/assets")
        page.get_by_text("Orders of every status.").wait_for()
        page.get_by_text("Error in").wait_for(state="detached")


def test_a_backfill_a_schedule_and_a_sensor_start_the_right_runs(example):
    events = example("events")
    days = [str(datetime.now(UTC).date() - timedelta(days=ago)) for ago in range(30, 0, -1)]
    rewrite(events / "models/daily_visitors.sql", "begin=.*", f"begin='{days[0]}',")
    rewrite(events / "transform_assets.yml", r"0 6 \* \* \*", "* * * * *")
    rewrite(events / "transform_assets.yml", "interval: 30", "interval: 1")

    def visitors():
        with duckdb.connect(events / "events.duckdb") as warehouse:
            return warehouse.execute("from daily_visitors where day <= ? order by all", [days[-1]]).fetchall()

    with dev_server(events) as server, history_of(events) as instance:
        server.query(SWITCH_ON, sensor=SENSOR)
        wait_for(lambda: "does not exist yet" in str(server.query(SKIPS, sensor=SENSOR)))
        run_ta("run-operation click", events)
        (first,) = finished(instance, "dagster/sensor_name")
        assert first.success and first.built == {"hourly_clicks"} and "freshness" in first.checks

        with browser_page(server) as page:
            page.goto("/assets/web/clicks")
            page.get_by_text("Latest observation").wait_for()
            page.get_by_role("cell", name="max_loaded_at").wait_for()

            page.goto("/assets/daily_visitors?view=partitions")
            page.get_by_role("button", name="Materialize…").click()
            dialog = page.get_by_role("dialog")
            dialog.get_by_role("button", name="All", exact=True).click()
            dialog.get_by_role("button", name="Launch backfill").click()
            wait_for(lambda: any("dagster/backfill" in run.tags for run in instance.get_runs()))
            (events / "models/unrelated.sql").write_text("select 1 as x")
            (backfill,) = finished(instance, "dagster/backfill")
            assert backfill.success and instance.get_materialized_partitions(key("daily_visitors")) >= set(days)
            page.reload()
            page.get_by_text(re.compile(r"Materialized \(3[01]\)")).wait_for()  # 31 if midnight has passed
        backfilled = visitors()

        server.query(START, schedule=SCHEDULE)
        wait_for(lambda: "'No source has new data.'" in str(server.query(SKIPS, sensor=SENSOR)))
        assert len(finished(instance, "dagster/sensor_name")) == 1
        run_ta("run-operation click", events)
        assert finished(instance, "dagster/sensor_name", 2)[1].success

        scheduled = finished(instance, "dagster/schedule_name")[0]
        tick = datetime.fromisoformat(scheduled.run.tags[".dagster/scheduled_execution_time"]).astimezone(UTC)
        assert scheduled.run.tags["dagster/partition"] == str(tick.date() - timedelta(days=1))
        assert scheduled.success and scheduled.built == {"daily_visitors", "top_pages"}
        assert sum("dagster/backfill" in run.tags for run in instance.get_runs()) == 1
        wait_for(lambda: all(run.is_finished for run in instance.get_runs()))

    run_ta("run --select daily_visitors --full-refresh", events)
    assert backfilled == visitors() and len({row[0] for row in backfilled}) == 30
