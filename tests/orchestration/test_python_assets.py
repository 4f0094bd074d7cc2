"""Python assets beside a project: models as their inputs, and `ta dev --definitions`."""

import sys
from functools import partial

import dagster as dg
import duckdb
import pytest
from dagster_runs import definitions, history, launch, recorded
from dev_ui import dev_server
from waiting import wait_for
from webhook import TOKEN, running_webhook

from transform_assets.core.errors import ProjectError
from transform_assets.orchestration.code_location import build_definitions
from transform_assets.orchestration.dev.own_definitions import with_own_definitions
from transform_assets.orchestration.runs.project_set import ProjectSet

MODELS = {
    "models/orders.sql": "{{ config(materialized='table') }} select 5 as amount",
    "models/order_count.sql": "select count(*) as n from {{ ref('orders') }}",
}


class Tables(dg.ConfigurableIOManager):
    """Opens the file with settings of its own, which DuckDB refuses while the project has it open."""

    path: str

    def handle_output(self, context, obj):
        raise AssertionError("A model is in the warehouse already.")

    def load_input(self, context):
        table = context.upstream_output.definition_metadata["dagster/table_name"]
        with duckdb.connect(self.path, config={"custom_user_agent": "mine"}) as connection:
            return connection.execute(f"from {table}").fetchall()


def with_reader(project, resources, **options):
    """The definitions, and the list to which their Python asset adds what it gets."""
    got = []

    @dg.asset
    def report(orders) -> None:
        got.append(orders)

    own = dg.Definitions(assets=[report], resources=resources)
    return dg.Definitions.merge(definitions(project, **options), own), got


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def test_an_io_manager_gets_its_turn_on_the_duckdb_file_under_any_executor(duck, instance):
    defs, got = with_reader(duck.write(MODELS), {"io_manager": Tables(path=duck.output["path"])})
    assert launch(defs, instance).success and launch(defs, instance, ["report"]).success
    assert defs.resolve_implicit_global_asset_job_def().execute_in_process().success
    assert got == [[(5,)]] * 3


NAMED_IN_META = {"models/orders.yml": "models: [{name: orders, config: {meta: {dagster: {io_manager_key: tables}}}}]"}


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({}, {"io_manager_key": "tables"}),
        (NAMED_IN_META, {"io_manager_key": "other"}),
        (NAMED_IN_META, {"adjust_spec": lambda spec, node: spec.with_io_manager_key("tables")}),
    ],
)
def test_the_named_io_manager_loads_a_model_and_costs_the_models_no_event(duck, instance, files, options):
    def model_events(run):
        return sorted(each.event_type_value for entry in run.entries if (each := entry.dagster_event) and each.step_key)

    plain = launch(definitions(duck.write(MODELS)), instance)
    resources = {"tables": Tables(path=duck.output["path"]), "other": dg.mem_io_manager}
    defs, got = with_reader(duck.write(files), resources, **options)
    assert model_events(launch(defs, instance, ["orders", "order_count"])) == model_events(plain)
    assert launch(defs, instance).success and launch(defs, instance, ["report"]).success
    assert got == [[(5,)]] * 2
    duck.ta("build")


def test_a_model_that_fails_its_test_is_not_loaded(duck, instance):
    duck.write(MODELS | {"tests/never.sql": "select * from {{ ref('orders') }}"})
    defs, got = with_reader(duck, {"tables": Tables(path=duck.output["path"])}, io_manager_key="tables")
    assert not launch(defs, instance).success and not got


def test_a_key_that_is_no_name_is_refused(duck):
    duck.write({"models/m.sql": "{{ config(meta={'dagster': {'io_manager_key': ['a']}}) }} select 1"})
    with pytest.raises(ProjectError, match=r"models/m\.sql: The io_manager_key of m is not"):
        definitions(duck)


@pytest.mark.distributed
def test_dagsters_duckdb_io_manager_finds_the_schema_and_loads_only_the_runs_partitions(duck, instance):
    import pandas as pd
    from dagster_duckdb_pandas import DuckDBPandasIOManager

    days = "select timestamp '2024-01-01' + to_days(n::int) as loaded, n from range(3) as each(n)"
    duck.sql(f"create table raw.t as {days}")
    batches = "incremental_strategy='microbatch', event_time='loaded', batch_size='day', begin='2024-01-01'"
    limits = "loaded_at_field: loaded, freshness: {warn_after: {count: 1, period: day}}"
    source = f"sources: [{{name: raw, tables: [{{name: t, config: {{event_time: loaded, {limits}}}}}]}}]"
    model = f"{{{{ config(materialized='incremental', schema='x', {batches}) }}}} from {{{{ source('raw', 't') }}}}"
    duck.write({"models/_sources.yml": source, "models/daily.sql": model})
    project, got = definitions(duck, io_manager_key="tables", declare_sources=True), {}

    @dg.asset(partitions_def=dg.DailyPartitionsDefinition("2024-01-01"))
    def one_day(context, daily: pd.DataFrame) -> None:
        got[context.partition_key] = list(daily["n"])

    @dg.asset(ins={"t": dg.AssetIn(["raw", "t"])})
    def whole(daily: pd.DataFrame, t: pd.DataFrame) -> None:
        got["whole"] = sorted(daily["n"]), len(t)

    resources = {"tables": DuckDBPandasIOManager(database=duck.output["path"])}
    defs = dg.Definitions.merge(project, dg.Definitions(assets=[one_day, whole], resources=resources))
    for day in ("2024-01-01", "2024-01-02"):
        assert launch(defs, instance, ["x/daily", "one_day"], tags={"dagster/partition": day}).success
    assert launch(defs, instance, ["whole"]).success
    assert got == {"2024-01-01": [0], "2024-01-02": [1], "whole": ([0, 1], 3)}


ASSET = "import dagster as dg\n@dg.asset\ndef mine(): ...\n"


@pytest.fixture
def beside(duck, monkeypatch):
    """Loads a file as `ta dev --definitions` does."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(code, name="own_definitions.py"):
        graph = duck.write(MODELS | NAMED_IN_META | {name: code}).load()
        build = partial(build_definitions, ProjectSet([duck.root], graph.first_project.settings), graph)
        return with_own_definitions(build, [duck.root / name])

    yield load
    sys.modules.pop("own_definitions", None)


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "anything = dg.Definitions(assets=[mine], executor=dg.in_process_executor)",
        "part = dg.Definitions()\ndefs = dg.Definitions(assets=[mine])",
        "@dg.definitions\ndef defs(): return dg.Definitions(assets=[mine])",
    ],
)
def test_own_definitions_are_found_in_each_form_and_need_not_bring_the_projects_io_manager(beside, instance, ending):
    assert launch(beside(ASSET + ending), instance).built == {"mine", "orders", "order_count"}


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("x = 1", r"own_definitions\.py: It defines nothing"),
        ("x = 1\nimport nope", r"own_definitions\.py:2: ModuleNotFoundError"),
        (f"{ASSET}a, b = dg.Definitions(), dg.Definitions()", "several `Definitions`"),
        (
            "import os, transform_assets\nhere = os.path.dirname(__file__)\n"
            "defs = transform_assets.load_definitions(here, profiles_dir=here)",
            "loads a dbt project itself",
        ),
    ],
)
def test_own_definitions_that_cannot_be_used_are_refused_by_name(beside, code, error):
    with pytest.raises(ProjectError, match=error):
        beside(code)


PIPELINES = {
    "pipelines/__init__.py": "",
    "pipelines/amounts.py": "AMOUNT = 5",
    "pipelines/definitions.py": """
        import os

        import dagster as dg
        import duckdb

        from .amounts import AMOUNT

        class Tables(dg.ConfigurableIOManager):
            path: str

            def handle_output(self, context, obj): ...

            def load_input(self, context):
                with duckdb.connect(self.path) as connection:
                    return connection.execute("from analytics.orders").fetchall()

        @dg.asset(key=["raw", "t"])
        def feed() -> None:
            with duckdb.connect(os.environ["WAREHOUSE"]) as connection:
                connection.execute(f"create or replace table raw.t as select {AMOUNT} as amount")

        @dg.asset
        def report(orders) -> None:
            assert orders == [(5,)], f"The amount is {orders[0][0]}."

        defs = dg.Definitions(assets=[feed, report], resources={"tables": Tables(path=dg.EnvVar("WAREHOUSE"))})
    """,
}
LAUNCH = """mutation { launchRun(executionParams: {selector: {jobName: "__ASSET_JOB", repositoryName: "__repository__",
    repositoryLocationName: "transform_assets"}}) { ... on LaunchRunSuccess { run { id } } } }"""


def test_ta_dev_runs_and_reloads_own_definitions_and_its_daemon_sends_each_alert_once(duck):
    for name, code in PIPELINES.items():
        duck.write({f"../{name}": code})
    with running_webhook() as hook:
        files = {
            ".env": f"WAREHOUSE={duck.output['path']}\nHOOK={hook.url}\nno_proxy=127.0.0.1",
            "transform_assets.yml": """alerts: [{url: "{{ env_var('HOOK') }}"}]""",
            "models/orders.sql": "{{ config(materialized='table') }} select * from {{ source('raw', 't') }}",
        }
        duck.write(NAMED_IN_META | files)
        with dev_server(duck.root, "--definitions", "../pipelines/definitions.py") as server, history(duck) as instance:

            def run():
                run_id = server.query(LAUNCH)["launchRun"]["run"]["id"]
                wait_for(lambda: instance.get_run_by_id(run_id).is_finished)
                return recorded(instance, run_id)

            wait_for(lambda: any(each.instigator_data.cursor for each in instance.all_instigator_state()))
            duck.ta("build", exit=1)  # nothing has fed the source yet
            assert run().built == {"raw/t", "orders", "report"}
            duck.write({"../pipelines/amounts.py": "AMOUNT = 60"})
            assert "Reloaded" in server.console.readline()
            failed = run()
            wait_for(lambda: len(hook.messages) > 1)
            assert [each["causes"][0]["name"] for each in hook.messages] == ["orders", "report"]
            assert hook.messages[1]["text"].endswith(f"The amount is 60.\n{server.url}/runs/{failed.run.run_id}")
    files = (file for file in duck.root.rglob("*") if file.is_file())
    assert [file.name for file in files if TOKEN.encode() in file.read_bytes()] == [".env"]
