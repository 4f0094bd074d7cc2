"""Commands as recorded Dagster runs."""

import shutil
import signal
import sqlite3
from contextlib import closing

import dagster as dg
import pytest
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
from dagster_runs import definitions, history, key, launch, recorded
from dev_ui import ta_process
from model_helpers import table
from postgres_server import free_port
from waiting import wait_for

from transform_assets import GroupedEventLog

MODEL = {
    "models/m.sql": "{{ config(materialized='table') }} select 1 as id",
    "models/schema.yml": "models: [{name: m, columns: [{name: id, data_tests: [unique]}]}]",
}
ENDLESS = table(
    "select count(*) as id from range(1e15::bigint) where hash(range) = 7", pre_hook="copy (select 1) to 'begun.csv'"
)


def marks(run):
    kinds = {entry.dagster_event_type.value for entry in run.entries if entry.dagster_event_type}
    return {kind for kind in kinds if kind.startswith("ASSET")}


def test_each_target_has_its_own_history_that_git_ignores(duck):
    duck.write(MODEL).ta("build")
    duck.ta("run --target prod")
    with history(duck, "dev") as dev, history(duck, "prod") as prod:
        assert (recorded(dev).built, recorded(dev).checks) == ({"m"}, {"unique_m_id": True})
        assert (recorded(prod).built, recorded(prod).checks) == ({"m"}, {})
        assert dev.get_runs_count() == prod.get_runs_count() == 1 and not dev.telemetry_enabled
    assert (duck.root / ".transform_assets/.gitignore").read_text() == "*\n"


def test_a_copied_project_writes_to_its_own_history(duck, tmp_path_factory):
    duck.write(MODEL).ta("run")
    copy = shutil.copytree(duck.root, tmp_path_factory.mktemp("copy") / "shop")
    duck.ta("run", folder=copy)
    with history(duck) as instance:
        assert instance.get_runs_count() == 1 and len(instance.fetch_materializations(key("m"), 9).records) == 1


@pytest.mark.parametrize("flags", ["--empty", "--sample '3 days'"])
def test_a_run_on_partial_data_marks_nothing(duck, flags):
    duck.write({**MODEL, "models/below.sql": "select * from {{ ref('m') }}"})
    assert duck.ta(f"build {flags}").statuses["below"] == "success"
    with history(duck) as instance:
        assert recorded(instance).success and not marks(recorded(instance))


def test_a_development_run_never_turns_production_green(duck):
    duck.write(MODEL)
    with dg.instance_for_test() as instance:
        shared = {"DAGSTER_HOME": instance.root_directory}
        launch(definitions(duck, target="prod"), instance)

        assert "marks no assets" in duck.ta("build", env=shared).output
        run = recorded(instance)
        assert run.success and not marks(run) and run.run.remote_job_origin is None

        duck.ta("build --target prod", env=shared)
        assert recorded(instance).built == {"m"}
    assert not (duck.root / ".transform_assets").exists()


def test_a_new_shared_instance_shows_the_default_target(duck):
    duck.write(MODEL).write({"profiles.yml": (duck.root / "profiles.yml").read_text().replace("prod:", "ci:")})
    with dg.instance_for_test() as instance:
        duck.ta("build --target ci", env={"DAGSTER_HOME": instance.root_directory})
        assert not marks(recorded(instance))
        duck.ta("build", env={"DAGSTER_HOME": instance.root_directory})
        assert recorded(instance).built == {"m"}


def test_a_dagster_home_that_is_no_folder_is_refused(duck):
    assert "DAGSTER_HOME" in duck.write(MODEL).ta("run", exit=2, env={"DAGSTER_HOME": "nowhere"}).output


def test_no_secret_reaches_the_history(duck):
    duck.write(
        {
            "profiles.yml": (duck.root / "profiles.yml").read_text() + "# {{ env_var('DBT_ENV_SECRET_WORD') }}",
            "models/good.sql": "select '{{ var('word') }}' as word",
            "models/bad.sql": """
                select '{{ var('word') }}'::int as word from {{ ref('good') }} {{ config(materialized='table') }}
            """,
        }
    )
    duck.ta("run --vars 'word: swordfish'", exit=1, env={"DBT_ENV_SECRET_WORD": "swordfish"})
    files = [file for file in (duck.root / ".transform_assets").rglob("*") if file.is_file()]
    assert not any(b"swordfish" in file.read_bytes() for file in files)
    with history(duck) as instance:
        assert "Could not convert string '*****'" in recorded(instance).text


@pytest.fixture
def stuck(duck):
    """A `ta run` in the middle of replacing the table m."""
    duck.write(MODEL).ta("run")
    duck.write({"models/m.sql": ENDLESS, "models/below.sql": "select * from {{ ref('m') }}"})
    with history(duck) as instance, ta_process("run", folder=duck.root) as process:
        try:
            wait_for((duck.root / "begun.csv").exists, "the model's transaction")
            yield process, instance
        finally:
            process.kill()


def test_ctrl_c_cancels_the_query_and_keeps_the_old_table(duck, stuck):
    process, instance = stuck
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 2
    assert recorded(instance).run.status is dg.DagsterRunStatus.CANCELED
    assert duck.relations() == {"m": "BASE TABLE"} and duck.sql("select * from analytics.m") == [(1,)]


def test_the_ui_can_cancel_a_command(stuck):
    process, instance = stuck
    instance.report_run_canceling(recorded(instance).run)
    assert process.wait(120) == 2
    assert recorded(instance).run.status is dg.DagsterRunStatus.CANCELED


def test_a_killed_run_does_not_stay_running(duck, stuck):
    process, instance = stuck
    killed = recorded(instance).run.run_id
    duck.write({"models/quick.sql": "select 1 as x"}).set_profile(path=":memory:")
    duck.ta("run -s quick")
    assert instance.get_run_by_id(killed).status is dg.DagsterRunStatus.STARTED

    process.kill()
    process.wait()
    duck.ta("run -s quick")
    assert instance.get_run_by_id(killed).status is dg.DagsterRunStatus.FAILURE


def test_grouped_writes_leave_the_rows_that_dagster_itself_would(duck, tmp_path_factory):
    duck.write({**MODEL, "tests/never.sql": "select * from {{ ref('m') }}"})
    duck.ta("build", exit=1)
    duck.ta("run")
    with history(duck) as instance:
        entries = [entry for run in reversed(instance.get_runs()) for entry in instance.all_logs(run.run_id)]

    def tables(storage_class):
        storage = storage_class(str(tmp_path_factory.mktemp("log")))
        for entry in entries:
            storage.store_event(entry)
        records = storage.get_asset_records([key("m"), key("unknown")])
        storage.dispose()
        with closing(sqlite3.connect(storage.get_db_path())) as database:
            database.row_factory = lambda cursor, row: {
                column[0]: value
                for column, value in zip(cursor.description, row, strict=True)
                if column[0] != "create_timestamp"
            }
            names = ("event_logs", "asset_keys", "asset_event_tags", "asset_check_executions")
            return records, {name: database.execute(f"select * from {name}").fetchall() for name in names}

    ours = tables(GroupedEventLog)
    assert all(ours[1].values()) and ours == tables(ConsolidatedSqliteEventLogStorage)


@pytest.mark.parametrize("command", ["run --empty", "run --defer --state state", "clone --state state"])
def test_dagster_refuses_to_repeat_a_command_whose_flags_it_would_lose(duck, command):
    duck.write({"models/m.sql": "select 1 as x"}).ta("run -t prod --target-path state")
    duck.ta(command)
    with history(duck) as instance:
        config = recorded(instance).run.run_config["resources"]["transform_assets"]["config"]
        repeated = launch(definitions(duck), instance, config=config)
    assert not repeated.success and not repeated.built
    assert "cannot be repeated from Dagster" in repeated.text


@pytest.mark.parametrize(
    ("secret", "value"),
    [("k3y-of-the-shop", "k3y-of-the-shop"), ("admin", "[{in: a admin b}]"), ("987654321", "987654321")],
)
def test_dagster_refuses_to_repeat_a_command_whose_vars_held_a_secret(duck, secret, value):
    model = "{{ config(materialized='table') }} select $${{ var('key') }}$$ as key"
    duck.write({".env": f"DBT_ENV_SECRET_KEY={secret}", "models/m.sql": model}).ta(f"run --vars '{{key: {value}}}'")
    stored = duck.sql("from analytics.m")
    with history(duck) as instance:
        config = recorded(instance).run.run_config["resources"]["transform_assets"]["config"]
        repeated = launch(definitions(duck), instance, config=config)
    assert secret not in str(config) and secret in stored[0][0]
    assert not repeated.success and "a secret in its vars cannot be repeated" in repeated.text
    assert duck.sql("from analytics.m") == stored


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("storage: {sqlite: {base_dir: {env: NOT_SET}}}", 'variable "NOT_SET", which is not set'),
        ("run_storage: {module: not_installed, class: Storage}", "import module not_installed"),
        ("storage: {postgres: {postgres_url: 90210}}", "postgres_url"),
        ("\nstorage: postgresql://ana:90210@host: x", "line 2 is not valid YAML"),
    ],
)
def test_a_mistake_in_the_settings_of_dagster_home_is_named_without_their_values(duck, settings, cause):
    duck.write(MODEL | {"home/dagster.yaml": settings})
    for command in ("build", f"dev --port {free_port()}"):
        output = duck.ta(command, exit=2, env={"DAGSTER_HOME": str(duck.root / "home")}).output
        assert "dagster.yaml: The run history cannot be opened" in output and cause in output
        assert "90210" not in output
    assert duck.relations() == {}
