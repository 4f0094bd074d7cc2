"""Automation conditions of models and folders."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from dagster_runs import definitions, key, launch

from transform_assets.core.errors import ProjectError

pytestmark = pytest.mark.filterwarnings("ignore::dagster.BetaWarning")  # from Dagster's own test helper


def table(*parents, **config):
    reads = "".join(f"-- {{{{ ref('{parent}') }}}}\n" for parent in parents)
    return (
        f"{{{{ config({ {'materialized': 'table', **config} }) }}}}\n{reads}select 1 from {{{{ source('raw', 't') }}}}"
    )


def condition(value):
    return {"dagster": {"automation_condition": value}}


class Daemon:
    """Evaluates conditions at chosen times, and builds what they ask for."""

    def __init__(self, project, *built):
        self.defs, self.instance, self.cursor = definitions(project), dg.DagsterInstance.ephemeral(), None
        self.now = datetime.now(UTC).replace(hour=0, minute=10) + timedelta(days=1)
        self.build(*built)
        assert self.tick() == set()

    def build(self, *names):
        for name in names:
            self.instance.report_runless_asset_event(dg.AssetMaterialization(key(name)))

    def tick(self, minutes=1):
        self.now += timedelta(minutes=minutes)
        result = dg.evaluate_automation_conditions(
            self.defs, self.instance, cursor=self.cursor, evaluation_time=self.now
        )
        self.cursor = result.cursor
        asked = {each.key.to_user_string() for each in result.results if not each.true_subset.is_empty}
        self.build(*asked)
        return asked


def test_an_eager_folder_follows_its_parents_through_ephemeral_models(duck):
    duck.write(
        {
            "dbt_project.yml": """
                name: shop
                profile: shop
                models: {shop: {marts: {+meta: {dagster: {automation_condition: eager}}}}}
            """,
            "models/a.sql": table(),
            "models/inlined.sql": table("a", materialized="ephemeral"),
            "models/marts/b.sql": table("inlined"),
            "models/marts/opted_out.sql": table("a", meta=condition("none")),
            "models/moved.sql": table("a", meta={"dagster": {"auto_materialize_policy": {"type": "eager"}}}),
        }
    )
    daemon = Daemon(duck)
    daemon.build("a")
    assert (daemon.tick(), daemon.tick()) == ({"inlined", "b", "moved"}, set())


def test_on_cron_waits_for_tables_and_not_for_what_no_run_updates(duck):
    at_six = condition({"on_cron": "0 15 * * *", "timezone": "Asia/Tokyo"})
    duck.write(
        {
            "seeds/s.csv": "x\n1\n",
            "models/v.sql": table(materialized="view"),
            "models/a.sql": table(),
            "models/first.sql": table("s", "v", meta=at_six),
            "models/second.sql": table("a", meta=at_six),
        }
    )
    daemon = Daemon(duck, "s", "v", "a")
    assert (daemon.tick(5 * 60), daemon.tick(60), daemon.tick()) == (set(), {"first"}, set())
    daemon.build("a")
    assert (daemon.tick(), daemon.tick()) == ({"second"}, set())


def test_build_after_needs_new_data_and_builds_once_in_its_interval(duck):
    freshness = {"build_after": {"count": 4, "period": "hour"}}
    daemon = Daemon(duck.write({"models/a.sql": table(), "models/m.sql": table("a", freshness=freshness)}), "a")
    daemon.build("a")
    assert (daemon.tick(), daemon.tick()) == ({"m"}, set())
    daemon.build("a")
    assert [daemon.tick(minutes) for minutes in (1, 3 * 60, 60, 1, 8 * 60)] == [set(), set(), {"m"}, set(), set()]


def test_build_after_may_wait_for_all_parents(duck):
    freshness = {"build_after": {"count": 1, "period": "minute", "updates_on": "all"}}
    duck.write({"models/a.sql": table(), "models/b.sql": table(), "models/m.sql": table("a", "b", freshness=freshness)})
    daemon = Daemon(duck, "a", "b")
    for _ in range(2):
        daemon.build("a", "raw/t")
        assert (daemon.tick(2), daemon.tick(2)) == (set(), set())
        daemon.build("b")
        assert (daemon.tick(2), daemon.tick(2)) == ({"m"}, set())


def test_a_child_waits_while_a_blocking_test_of_its_input_fails(duck):
    eager, hourly = {"meta": condition("eager")}, {"freshness": {"build_after": {"count": 1, "period": "minute"}}}
    duck.sql("create table raw.t as select null::int as id")
    ids = "{{ config(materialized='table') }} select id from raw.t"
    duck.write(
        {
            **{f"models/{name}.sql": ids for name in ("a", "warned", "lenient", "strict")},
            "models/schema.yml": """
                models:
                  - {name: a, columns: [{name: id, data_tests: [not_null]}]}
                  - {name: warned, columns: [{name: id, data_tests: [{not_null: {config: {severity: warn}}}]}]}
                  - {name: lenient, columns: [{name: id, data_tests: [{not_null: {config: {error_if: "> 5"}}}]}]}
                  - {name: strict, columns: [{name: id, data_tests: [{not_null: {config: {error_if: "> 0"}}}]}]}
            """,
            "models/v.sql": table("a", materialized="view"),
            "models/child.sql": table("a", **eager),
            "models/timed.sql": table("a", **hourly),
            "models/through_a_view.sql": table("v", "warned", **eager),
            "models/of_warned.sql": table("warned", "lenient", **eager),
            "models/of_strict.sql": table("strict", **eager),
        }
    )
    daemon = Daemon(duck, "v")
    checks = [(name, f"not_null_{name}_id") for name in ("a", "warned", "lenient", "strict")]
    launch(daemon.defs, daemon.instance, [name for name, _ in checks], checks)
    assert (daemon.tick(2), daemon.tick(2)) == ({"of_warned", "of_strict"}, set())
    # Only a run can tell the failure of a test with thresholds from its warning.
    tags = {"dagster/from_automation_condition": "true"}
    assert launch(daemon.defs, daemon.instance, ["of_warned", "of_strict"], tags=tags).built == {"of_warned"}
    duck.sql("update analytics.a set id = 1")
    launch(daemon.defs, daemon.instance, checks=checks[:1])
    assert daemon.tick(2) == {"child", "timed", "through_a_view"}


def test_a_child_goes_on_waiting_when_the_failed_test_is_skipped(duck):
    duck.sql("create table raw.t as select null::int as id")
    files = {
        "models/a.sql": "{{ config(materialized='table') }} select id from raw.t",
        "models/a.yml": "models: [{name: a, columns: [{name: id, data_tests: [not_null]}]}]",
        "models/child.sql": table("a", meta=condition("eager")),
    }
    daemon = Daemon(duck.write(files))
    launch(daemon.defs, daemon.instance, ["a"], [("a", "not_null_a_id")])
    duck.sql("alter table raw.t rename id to gone")
    assert not launch(daemon.defs, daemon.instance, ["a"], [("a", "not_null_a_id")]).checks
    assert daemon.tick() == set()
    asked = launch(daemon.defs, daemon.instance, ["child"], tags={"dagster/from_automation_condition": "true"})
    assert "The test not_null_a_id failed" in asked.text


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("keen", "cannot be read"),
        ({"on_cron": "daily"}, "not a cron expression"),
        ({"on_cron": "@daily", "timezone": "Mars"}, "not a time zone"),
    ],
)
def test_a_bad_condition_names_its_file(duck, value, expected):
    with pytest.raises(ProjectError, match=f"models/m.sql: .*{expected}"):
        definitions(duck.write({"models/m.sql": table(meta=condition(value))}))
