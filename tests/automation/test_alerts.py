"""Alerts, from commands and from the sensor, to a webhook on loopback."""

import json
import os
from pathlib import Path

import dagster as dg
import doc_pages
import pytest
from dagster_runs import definitions, history, launch, recorded
from harness import Project, run_ta
from waiting import wait_for
from webhook import TOKEN, running_webhook

from transform_assets.alerts import webhooks
from transform_assets.core import downloads

URL = """url: "{{ env_var('DBT_ENV_SECRET_HOOK') }}\""""
BROKEN = {"models/broken.sql": "select nope from {{ ref('fine') }}"}
STALE = """
sources:
  - name: raw
    tables: [{name: t, config: {loaded_at_field: loaded, freshness: {warn_after: {count: 1, period: day}}}}]
"""


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setattr(downloads, "PAUSES", [0] * len(downloads.PAUSES))
    with running_webhook() as server:
        monkeypatch.setenv("DBT_ENV_SECRET_HOOK", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


def alerting(project, *alerts):
    listed = "".join(f"  - {{{alert}}}\n" for alert in alerts or [URL])
    return project.write({"transform_assets.yml": f"alerts:\n{listed}", "models/fine.sql": "select 1 as id"})


def with_stale_source(project):
    project.sql("create table raw.t as select timestamp '2020-01-01' as loaded")
    return project.write({"models/_sources.yml": STALE})


def causes(message):
    return {each["name"]: each["cause"] for each in message["causes"]}


def holders_of_the_address(project):
    files = [*project.root.rglob("*"), *Path(os.environ["TA_CACHE_DIR"]).rglob("*")]
    return [file.name for file in files if file.is_file() and TOKEN.encode() in file.read_bytes()]


class Sensor:
    def __init__(self, defs, instance):
        self.definition, self.instance, self.cursor = defs.resolve_sensor_def("shop_alerts"), instance, None
        self.tick()

    def tick(self):
        with dg.build_sensor_context(self.instance, cursor=self.cursor) as context:
            self.cursor = self.definition.evaluate_tick(context).cursor


def test_a_failed_command_sends_one_message_with_causes_and_a_link_but_no_rows(project, hook):
    alerting(project, f"{URL}, ui_url: 'https://dagster.example/'", f"{URL}, when: run_failed").ta("build")
    assert not hook.attempts
    project.sql("create table raw.t as select 'ana@private.example' as email")
    files = {
        "models/cast.sql": "{{ config(materialized='table') }} select email::int as n from {{ source('raw', 't') }}",
        "tests/no_emails.sql": "select * from {{ source('raw', 't') }} where false union all select * from raw.t",
        "seeds/people.csv": "id,email\n1,bo@private.example,extra\n",
    }
    project.write(BROKEN | files).ta("build --exclude cast", exit=1)
    run_id = recorded(history(project)).run.run_id
    project.ta("run -s cast", exit=1)
    first, second = hook.messages
    assert first["events"] == ["run_failed"] and first["link"] == f"https://dagster.example/runs/{run_id}"
    assert causes(first).keys() == {"broken", "no_emails", "people"} and '"nope"' in causes(first)["broken"]
    assert first["text"].startswith("shop (dev): `ta build` failed\n• broken: ")
    assert causes(second).keys() == {"cast"} and "private" not in str(hook.messages)


def test_a_node_that_is_held_back_is_told_of_by_a_command_and_by_the_sensor(duck, hook):
    alerting(duck, f"{URL}, when: held_back").write({"tests/t.sql": "select * from {{ ref('fine') }} where id > 1"})
    duck.ta("build")
    duck.write({"models/fine.sql": "select 2 as id"}).ta("build", exit=1)
    with dg.DagsterInstance.ephemeral() as instance:
        sensor = Sensor(defs := definitions(duck), instance)
        launch(defs, instance)
        sensor.tick()
    cause = "analytics.fine was not published: held back by t. Readers keep the old rows."
    assert [causes(message) for message in hook.messages] == [{"fine": cause}] * 2


def test_the_manual_shows_a_real_alert_and_the_keys_of_a_real_message(duck, hook, monkeypatch):
    monkeypatch.setenv("DBT_ENV_SECRET_SLACK_WEBHOOK", hook.url)
    alerting(duck).write(BROKEN).ta("build", exit=1)
    duck.write(doc_pages.files("alerts.md")).ta("build --target prod", exit=1)
    plain, slack = hook.messages
    assert plain.keys() == json.loads(doc_pages.blocks("alerts.md", "json")[0]).keys()
    assert "<https://dagster.example.com/runs/" in slack["text"]


def test_a_command_that_stops_as_a_whole_says_why(duck, hook):
    alerting(duck).write({"models/lost.sql": "select * from {{ ref('nope') }}"}).ta("build", exit=2)
    duck.write({"models/lost.sql": "select 1 as id"}).set_profile(path=str(duck.root / "profiles.yml"))
    duck.ta("build", exit=2)
    unloaded, unreached = hook.messages
    assert "models/lost.sql:1: ref('nope') was not found" in unloaded["text"] and not unloaded["run_id"]
    assert "cannot be reached" in unreached["text"] and unreached["run_id"]


def test_a_node_that_is_held_back_is_named_with_its_test_by_a_command_and_by_the_sensor(project, hook):
    project.sql("create table raw.t as select 'ana@private.example' as email")
    files = {
        "models/people.sql": "{{ config(materialized='table') }} select * from {{ source('raw', 't') }}",
        "models/people.yml": "models: [{name: people, columns: [{name: email, data_tests: [unique]}]}]",
    }
    alerting(project, f"{URL}, when: held_back").write(files).ta("build")
    project.sql("insert into raw.t select * from raw.t")
    project.ta("build", exit=1)
    defs = definitions(alerting(project))
    with dg.DagsterInstance.ephemeral() as instance:
        sensor = Sensor(defs, instance)
        launch(defs, instance)
        sensor.tick()
    only_held, everything = hook.messages
    assert only_held["events"] == ["held_back"] and "held back by unique_people_email" in causes(only_held)["people"]
    assert causes(everything) == causes(only_held) | {"unique_people_email": "Failing rows: 1."}
    assert "private" not in str(hook.messages)


def test_a_webhook_that_takes_the_message_and_never_answers_is_not_sent_it_again(duck, hook, monkeypatch):
    monkeypatch.setattr(webhooks, "_TIMEOUT", 1)
    hook.refusals = [None]
    assert "did not answer" in alerting(with_stale_source(duck)).ta("source freshness").output
    assert wait_for(lambda: hook.attempts) == 1


def test_slack_gets_text_in_which_nothing_of_the_users_is_markup(duck, hook):
    model = "{% if execute %}{{ exceptions.raise_compiler_error('<!channel> & co') }}{% endif %}"
    alerting(duck, f"{URL}, format: slack, link: 'https://ci.example/7'").write({"models/loud.sql": model})
    duck.ta("build", exit=1)
    (message,) = hook.messages
    assert message["text"].endswith("&lt;!channel&gt; &amp; co\n<https://ci.example/7>") and "causes" not in message


def test_an_alert_keeps_to_its_events_and_targets(duck, hook):
    unset = """url: "{{ env_var('NOT_SET') }}", targets: [prod]"""
    alerting(with_stale_source(duck), f"{URL}, when: [source_stale]", unset, """url: "{{ env_var('NO', '') }}\"""")
    assert "alert" not in duck.write(BROKEN).ta("build", exit=1).output and not hook.attempts
    duck.ta("source freshness")
    assert [causes(each) for each in hook.messages] == [{"raw.t": "Last loaded at 2020-01-01 00:00:00 UTC."}]


def test_a_project_hears_of_its_own_failures_and_of_those_above_it(duck, hook, tmp_path):
    public = "{{ config(access='public') }} select nope"
    duck.write({"models/shared.sql": public, "models/apart.sql": "select nope"})
    below = alerting(Project(tmp_path / "below", {"type": "duckdb", "path": str(tmp_path / "below.duckdb")}))
    reader = "select * from {{ ref('shop', 'shared') }}"
    below.write({"dbt_project.yml": "name: below\nprofile: shop", "models/reader.sql": reader})
    run_ta(["build", "--project-dir", str(duck.root), "--project-dir", str(below.root)], tmp_path, exit=1)
    assert [causes(each).keys() for each in hook.messages] == [{"shared"}]


@pytest.mark.parametrize(
    ("refusals", "attempts", "warning"),
    [([503, 0, 429], 4, None), ([500] * 6, 6, "answered 500"), ([0] * 6, 6, "reached"), ([302], 1, "answered 302")],
)
def test_a_failing_webhook_is_tried_again_and_neither_fails_the_command_nor_is_named(
    duck, hook, refusals, attempts, warning
):
    alerting(with_stale_source(duck), f"url: '{hook.url}'")
    hook.refusals = list(refusals)
    output = duck.ta("source freshness --debug", env={"DBT_ENV_SECRET_HOOK": ""}).output
    assert (hook.attempts, len(hook.messages)) == (attempts, 0 if warning else 1)
    assert (warning or "Sent the alert of transform_assets.yml:2") in output and TOKEN not in output
    assert holders_of_the_address(duck) == ["transform_assets.yml"]


@pytest.mark.parametrize(
    ("alerts", "error"),
    [
        ("ADDRESS", "must be a list of mappings"),
        ("[ADDRESS]", "must be a list of mappings"),
        ("[{ADDRESS: slack}]", "no name"),
        ("[{url: [ADDRESS]}]", "needs a `url`"),
        ("[{url: xADDRESS}]", "not a web address"),
        ("[{url: 'ADDRESS{{ nope }'}]", "transform_assets.yml:1"),
        ("""[{url: "{{ var('hook') }}"}]""", "cannot come from var()"),
        ("[{url: ADDRESS, when: [run_fails]}]", "Did you mean 'run_failed'?"),
        ("[{url: ADDRESS, fromat: slack}]", "Did you mean 'format'?"),
    ],
)
def test_a_mistake_is_named_without_the_address_and_stops_no_command(duck, hook, alerts, error):
    with_stale_source(duck).write({"transform_assets.yml": f"alerts: {alerts.replace('ADDRESS', hook.url)}"})
    for output in (duck.ta("parse", exit=2).output, duck.ta("source freshness").output):
        assert error in output and TOKEN not in output


def test_the_sensor_tells_each_new_run_once_however_its_ticks_go(duck, hook):
    @dg.asset
    def mine():
        raise ValueError("no customer 'ana@private.example'")

    files = {"tests/never.sql": "select * from {{ ref('fine') }}", "models/broken.sql": "select nope"}
    project = definitions(alerting(with_stale_source(duck)).write(files))
    defs = dg.Definitions.merge(project, dg.Definitions(assets=[mine]))
    duck.ta("build -s fine --exclude never")
    with history(duck) as instance:
        launch(defs, instance, ["broken"])  # before the sensor's time
        sensor = Sensor(defs, instance)
        before = sensor.cursor
        failed, stale = launch(defs, instance), launch(defs, instance, [], [("raw/t", "freshness")])
        hook.refusals = [503]
        sensor.tick()
        assert [(each["run_id"], each["events"]) for each in hook.messages] == [(stale.run.run_id, ["source_stale"])]
        sensor.tick()
        sensor.cursor = before  # as after a tick that was killed
        sensor.tick()
    _, message = hook.messages
    assert message["run_id"] == failed.run.run_id and message["events"] == ["run_failed", "source_stale"]
    assert causes(message).keys() == {"broken", "never", "mine", "raw.t"} and '"nope"' in causes(message)["broken"]
    assert causes(message)["mine"] == "ValueError: no customer '…'"
    assert not holders_of_the_address(duck) and TOKEN not in sensor.cursor + repr(sensor.definition.__dict__)


def test_the_sensor_leaves_a_command_to_tell_for_itself_unless_it_was_killed(duck, hook):
    defs = definitions(alerting(duck).write(BROKEN))
    duck.ta("build -s fine")
    with history(duck) as instance:
        sensor = Sensor(defs, instance)
        duck.ta("build", exit=1)
        job = defs.resolve_implicit_global_asset_job_def()
        killed = instance.create_run_for_job(job, tags=recorded(instance).run.tags)
        instance.report_run_failed(killed, "Its process is gone.")
        sensor.tick()
    assert [list(causes(each)) for each in hook.messages] == [["broken"], [None]]
    assert "Its process is gone." in hook.messages[1]["text"]


def test_the_sensor_names_a_failed_run_hook_and_a_project_that_no_longer_loads(duck, hook):
    hooked = "name: shop\nprofile: shop\non-run-end: select nope"
    defs = definitions(alerting(duck).write({"dbt_project.yml": hooked, "models/broken.sql": "select no"}))
    with dg.DagsterInstance.ephemeral() as instance:
        sensor = Sensor(defs, instance)
        launch(defs, instance)
        duck.write({"models/fine.sql": "select * from {{ ref('gone') }}"})
        launch(defs, instance)
        sensor.tick()
    first, second = (each["text"] for each in hook.messages)
    assert "• shop-on-run-end-0 failed" in first and "• broken" in first
    assert "• models/fine.sql:1: ref('gone') was not found" in second
