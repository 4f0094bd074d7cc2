"""A project as Dagster definitions: what the UI shows, and running them."""

import threading

import dagster as dg
import duckdb
import pytest
from dagster_runs import definitions, key, launch, step_spans
from model_helpers import python_model
from waiting import PATIENCE

from transform_assets import load_definitions, with_hooks
from transform_assets.core.errors import ProjectError
from transform_assets.orchestration.dev import location, server

SHOP = {
    "seeds/people.csv": "id,name\n1,Ana\n2,Bo\n",
    "models/staged.sql": """
        {{ config(schema='staging', tags=['daily', 'not a tag']) }} select * from {{ ref('people') }}
    """,
    "models/names.sql": """
        {{ config(materialized='ephemeral') }} select id, upper(name) as name from {{ ref('staged') }}
    """,
    "models/mart.sql": "{{ config(materialized='table') }} select id, name as shouted from {{ ref('names') }}",
    "models/schema.yml": """
        groups: [{name: sales, owner: {email: sales@example.com}}]
        exposures: [{name: board, type: dashboard, owner: {email: board@example.com}, depends_on: ["ref('mart')"]}]
        models:
          - name: mart
            description: All **people**.
            config: {group: sales}
            columns:
              - name: id
                description: The key.
                data_tests:
                  - unique
                  - not_null: {config: {severity: warn}}
                  - relationships: {name: known, arguments: {to: "ref('people')", field: id}}
    """,
    "tests/arithmetic.sql": "select 1 where 1 + 1 <> 2",
}
ALL_CHECKS = {"unique_mart_id": True, "not_null_mart_id": True, "known": True, "arithmetic": True}
HOOKED = """
    name: shop
    profile: shop
    on-run-start: ["create table if not exists raw.log (line text)", "insert into raw.log values ('start')"]
    on-run-end: "insert into raw.log values ('end {{ results | map(attribute='status') | sort | join(' ') }}')"
"""


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def test_nodes_become_documented_assets_and_checks(duck):
    (duck.root / "warehouse.duckdb").unlink()
    graph = definitions(duck.write(SHOP)).resolve_asset_graph()
    assert not (duck.root / "warehouse.duckdb").exists()

    edges = {each.key.to_user_string(): {p.to_user_string() for p in each.parent_keys} for each in graph.asset_nodes}
    assert edges == {
        "people": set(),
        "staging/staged": {"people"},
        "names": {"staging/staged"},
        "mart": {"names"},
        "exposure/board": {"mart"},
        "project/shop": set(),
    }
    mart = graph.get(key("mart"))
    assert mart.description.split() == ["All", "people.", "All", "**people**."]
    assert "name as shouted" in mart.metadata["code"].value
    assert (mart.group_name, mart.owners, mart.kinds) == ("sales", ["sales@example.com"], {"dbt", "duckdb"})
    assert mart.metadata["dagster/table_name"] == "warehouse.analytics.mart"
    assert mart.metadata["dagster/column_schema"].columns[0].description == "The key."
    assert mart.metadata["dagster/code_references"].code_references[0].file_path == str(duck.root / "models/mart.sql")
    assert "daily" in graph.get(key("staging/staged")).tags
    assert {
        (each.asset_key.path[-1], each.name, graph.get_check_spec(each).blocking) for each in graph.asset_check_keys
    } == {
        ("mart", "unique_mart_id", True),
        ("mart", "not_null_mart_id", False),
        ("mart", "known", False),
        ("shop", "arithmetic", False),
    }


def test_events_carry_sql_columns_and_lineage(project, instance):
    run = launch(definitions(project.write(SHOP)), instance)
    assert run.success and run.checks == ALL_CHECKS
    mart = next(each for each in run.materializations if each.asset_key == key("mart")).metadata
    assert "upper(name)" in mart["compiled_code"].value and mart["dagster/row_count"].value == 2
    columns = mart["dagster/column_schema"].value.columns
    assert [(each.name, each.description) for each in columns] == [("id", "The key."), ("shouted", None)]
    assert columns[0].type.lower() == "integer"
    lineage = mart["dagster/column_lineage"].value.deps_by_column
    assert lineage["shouted"] == [dg.TableColumnDep(key("staging/staged"), "name")]
    unique = next(each for each in run.evaluations if each.check_name == "unique_mart_id")
    assert unique.metadata["failures"].value == 0 and unique.target_materialization_data.run_id == run.run.run_id


def test_any_subset_runs(duck, instance):
    defs = definitions(duck.write(SHOP))
    assert launch(defs, instance, assets=["people", "staging/staged"]).built == {"people", "staging/staged"}
    run = launch(defs, instance, assets=["mart"], checks=[("mart", "known")])
    assert (run.built, run.checks) == ({"mart"}, {"known": True})
    run = launch(defs, instance, checks=[("mart", "unique_mart_id")])
    assert (run.built, run.checks) == (set(), {"unique_mart_id": True})


def test_select_and_exclude_choose_the_assets(duck):
    graph = definitions(duck.write(SHOP), select="+mart", exclude=["people", "known"]).resolve_asset_graph()
    assert graph.materializable_asset_keys == {key("staging/staged"), key("names"), key("mart")}
    assert {each.name for each in graph.asset_check_keys} == {"unique_mart_id", "not_null_mart_id"}


@pytest.mark.parametrize("how", ["threads", "materialize", "wrapped"])
def test_run_hooks_run_once(duck, instance, how):
    duck.write({"dbt_project.yml": HOOKED, "models/a.sql": "select 1 as x", "models/b.sql": "select nope"})
    duck.write({"models/c.sql": "select * from {{ ref('b') }}"})
    if how == "materialize":
        dg.materialize(definitions(duck).assets, raise_on_error=False)
    else:
        launch(
            definitions(duck, **{"executor": with_hooks(dg.in_process_executor)} if how == "wrapped" else {}), instance
        )
    assert duck.sql("select * from raw.log") == [("start",), ("end error skipped success",)]


@pytest.mark.parametrize(("hook", "built"), [("on-run-start", set()), ("on-run-end", {"a"})])
def test_a_failed_run_hook_fails_the_run(duck, instance, hook, built):
    duck.write({"dbt_project.yml": f"name: shop\nprofile: shop\n{hook}: select nope", "models/a.sql": "select 1 as x"})
    run = launch(definitions(duck), instance)
    assert not run.success and run.built == built and "nope" in run.text


def test_python_assets_feed_sources_and_read_models(duck, instance):
    duck.write({"dbt_project.yml": HOOKED, "models/m.sql": "select x + 1 as x from {{ source('raw', 't') }}"})
    duck.write(
        {
            "models/_sources.yml": """
                sources: [{name: raw, tables: [{name: t, description: Raw.,
                  columns: [{name: x, data_tests: [not_null]}]}]}]
            """
        }
    )
    seen = []

    @dg.asset(key=["raw", "t"])
    def raw():
        # Other settings than ours, with which DuckDB opens no file that this process holds.
        with duckdb.connect(duck.output["path"], config={"custom_user_agent": "mine"}) as connection:
            connection.execute("create table raw.t as select 41 as x")

    @dg.asset(deps=["m"])
    async def report():
        with duckdb.connect(duck.output["path"], read_only=True) as connection:
            seen.extend(connection.execute("select x from analytics.m").fetchall())

    run = launch(dg.Definitions.merge(definitions(duck), dg.Definitions(assets=[raw, report])), instance)
    assert run.success and seen == [(42,)] and run.checks == {"source_not_null_raw_t_x": True}


def test_a_failed_python_asset_holds_back_the_models_below_it(duck, instance):
    duck.write(
        {"models/m.sql": "select * from {{ source('raw', 't') }}", "models/n.sql": "select * from {{ ref('m') }}"}
    )
    duck.write({"models/other.sql": "select 1 as x"}).sql("create table raw.t as select 1 as x")
    heard = []

    @dg.failure_hook
    def alarm(context):
        heard.append(str(context.op_exception))

    @dg.asset(key=["raw", "t"], hooks={alarm})
    def raw():
        raise OSError("no data")

    run = launch(dg.Definitions.merge(definitions(duck), dg.Definitions(assets=[raw])), instance)
    assert (run.success, run.built, heard) == (False, {"other"}, ["no data"])


def test_a_source_is_documented_either_way(duck):
    duck.write({"models/_sources.yml": "sources: [{name: raw, tables: [{name: t, description: As it came.}]}]"})
    duck.write({"models/m.sql": "select * from {{ source('raw', 't') }}"})
    assert definitions(duck).resolve_asset_graph().get(key("raw/t")).metadata["description"].value == "As it came."
    assert definitions(duck, declare_sources=True).resolve_asset_graph().get(key("raw/t")).description == "As it came."


def test_a_source_with_the_key_of_a_seed_or_of_its_own_result(duck, instance):
    duck.write(
        {
            "dbt_project.yml": "name: shop\nprofile: shop\nseeds: {+schema: raw}",
            "models/_sources.yml": """
                sources: [{name: raw, schema: analytics_raw, tables: [{name: t}, {name: m, identifier: t}]}]
            """,
            "seeds/t.csv": "x\n1\n",
            "models/m.sql": """
                {{ config(schema='raw') }} select * from {{ source('raw', 't') }} -- {{ source('raw', 'm') }}
            """,
        }
    )
    defs = definitions(duck, declare_sources=True)
    assert defs.resolve_asset_graph().get(key("raw/m")).parent_keys == {key("raw/t"), key("source/raw/m")}
    assert launch(defs, instance).built == {"raw/t", "raw/m"}


def test_an_edit_needs_no_reload_but_a_new_edge_does(duck, instance):
    duck.write({"models/a.sql": "select 1 as x", "models/b.sql": "select 1 as x"})
    defs = definitions(duck)
    duck.write({"models/b.sql": "select 2 as x"})
    assert launch(defs, instance).success and duck.sql("select x from analytics.b") == [(2,)]

    duck.write({"models/b.sql": "select * from {{ ref('a') }}"})
    run = launch(defs, instance)
    assert not run.success and not run.built and "Reload the code location" in run.text


def test_the_launchpad_takes_vars_and_full_refresh(duck, instance):
    duck.write(
        {
            "models/m.sql": "{{ config(materialized='incremental') }} select {{ var('n', 1) }} as n",
            "models/extra.sql": "{{ config(enabled=var('extra', false)) }} select 1 as x",
        }
    )
    defs = definitions(duck)
    launch(defs, instance)
    launch(defs, instance, config={"vars": {"n": 2}})
    assert duck.sql("select n from analytics.m order by n") == [(1,), (2,)]
    launch(defs, instance, config={"full_refresh": True, "vars": {"n": 3}})
    assert duck.sql("select n from analytics.m") == [(3,)]
    run = launch(defs, instance, config={"vars": {"extra": True}})
    assert not run.built and "would change the graph" in run.text


def test_the_spec_hook_may_move_keys(duck, instance):
    def adjust(spec, node):
        return spec.replace_attributes(key=spec.key.with_prefix("lake"), group_name=node.kind.value)

    defs = definitions(duck.write(SHOP), adjust_spec=adjust)
    mart = defs.resolve_asset_graph().get(key("lake/mart"))
    assert (mart.parent_keys, mart.group_name) == ({key("lake/names")}, "model")
    run = launch(defs, instance)
    assert "lake/mart" in run.built and run.checks == ALL_CHECKS


def test_keys_and_check_names_are_those_of_dagster_dbt(duck):
    duck.write(
        {
            "models/priced_v1.sql": "select 1 as id",
            "models/moved.sql": "{{ config(meta={'dagster': {'asset_key': ['lake', 'moved']}}) }} select 1 as id",
            "models/schema.yml": """
                models:
                  - {name: priced, versions: [{v: 1}], columns: [{name: id, data_tests: [unique]}]}
            """,
            "tests/both.sql": """
                {{ config(meta={'dagster': {'ref': {'name': 'priced', 'version': 1}}}) }}
                select * from {{ ref('moved') }} except select * from {{ ref('priced') }}
            """,
        }
    )
    graph = definitions(duck).resolve_asset_graph()
    assert graph.materializable_asset_keys == {key("priced_v1"), key("lake/moved")}
    assert {each.to_user_string() for each in graph.asset_check_keys} == {
        "priced_v1:both",
        "priced_v1:unique_priced_v1_id",
    }


def test_code_versions_follow_what_shapes_a_table(duck):
    files = {
        "dbt_project.yml": "name: shop\nprofile: shop\nvars: {rate: 1, unused: 1}",
        "macros/m.sql": "{% macro outer() %}{{ inner() }}{% endmacro %}{% macro inner() %}1{% endmacro %}",
        "macros/idle.sql": "{% macro idle() %}1{% endmacro %}",
        "models/inlined.sql": "{{ config(materialized='ephemeral') }} select 1 as x",
        "models/reader.sql": "select * from {{ ref('inlined') }}",
        "models/by_macro.sql": "select {{ outer() }} as x from {{ ref('reader') }}",
        "models/by_var.sql": "select 1 as x {% if execute %}, {{ var('rate') }} as y {% endif %}",
        "models/schema.yml": "models: [{name: reader, description: One., config: {materialized: view}}]",
    }

    def versions():
        return {spec.key.path[-1]: spec.code_version for spec in definitions(duck).resolve_all_asset_specs()}

    def changed_by(file, old, new):
        duck.write(files)
        before = versions()
        duck.write({file: files[file].replace(old, new)})
        return {name for name, version in versions().items() if version != before[name]}

    assert changed_by("models/reader.sql", "*", "x") == {"reader"}
    assert changed_by("models/inlined.sql", "1", "2") == {"inlined", "reader"}
    assert changed_by("macros/m.sql", "1", "2") == {"by_macro"}
    assert changed_by("dbt_project.yml", "rate: 1", "rate: 2") == {"by_var"}
    assert changed_by("models/schema.yml", "view", "table") == {"reader"}
    assert changed_by("models/schema.yml", "One", "Two") == set()
    assert changed_by("macros/idle.sql", "1", "2") == set()
    assert changed_by("dbt_project.yml", "unused: 1", "unused: 2") == set()


@pytest.mark.parametrize(
    "setting",
    [
        "retry_policy: 3",
        "retry_policy: {max_retries: 1, backoff: steep}",
        "pool: [a]",
        "asset_key: 7",
        "owners: [nobody]",
    ],
)
def test_a_bad_dagster_setting_names_its_file(duck, setting):
    duck.write(
        {
            "models/m.sql": "select 1",
            "models/s.yml": f"models: [{{name: m, config: {{meta: {{dagster: {{{setting}}}}}}}}}]",
        }
    )
    with pytest.raises(ProjectError, match=rf"models/m.sql: meta.dagster.{setting.split(':')[0]}"):
        definitions(duck)


@pytest.fixture
def two_projects(duck):
    """`shop`, and `bank`, which reads its public model. Both declare the source raw.t."""
    duck.sql("create table raw.t as select 1 as x")
    return duck.write(
        {
            "models/orders.sql": "{{ config(access='public') }} select * from {{ source('raw', 't') }}",
            "bank/dbt_project.yml": "name: bank\nprofile: shop\nmodels: {+schema: bank}",
            "bank/dependencies.yml": "projects: [{name: shop}]",
            "bank/models/sources.yml": "sources: [{name: raw, tables: [{name: t}]}]",
            "bank/models/ledger.sql": """
                select x from {{ ref('shop', 'orders') }} join {{ source('raw', 't') }} using (x)
            """,
        }
    )


def load_both(project):
    return load_definitions(project.root, project.root / "bank", profiles_dir=project.root, declare_sources=True)


def test_two_projects_are_one_graph_and_one_run(two_projects, instance):
    defs = load_both(two_projects)
    assert defs.resolve_asset_graph().get(key("bank/ledger")).parent_keys == {key("orders"), key("raw/t")}
    assert launch(defs, instance).built == {"orders", "bank/ledger"}
    two_projects.sql("drop table raw.t")
    run = launch(defs, instance)
    assert [event.step_key for event in run.events(dg.DagsterEventType.STEP_START)] == ["model__shop__orders"]


def test_a_key_in_two_projects_is_refused_until_one_has_a_prefix(two_projects):
    two_projects.write({"bank/models/orders.sql": "{{ config(schema=none, alias='own_orders') }} select 1 as x"})
    with pytest.raises(ProjectError, match=r"(?s)model.shop.orders and model.bank.orders .*asset_key_prefix"):
        load_both(two_projects)
    two_projects.write({"transform_assets.yml": "asset_key_prefix: shop"})
    assert key("shop/orders") in load_both(two_projects).resolve_asset_graph().get(key("bank/ledger")).parent_keys


def test_an_imported_model_is_an_external_asset(two_projects):
    two_projects.write({"models/schema.yml": "models: [{name: orders, description: Sold., columns: [{name: x}]}]"})
    two_projects.ta("parse")
    loom = "manifests: [{name: shop, type: file, config: {path: ../target/manifest.json}}]"
    two_projects.write({"bank/dbt_loom.config.yml": loom, "bank/dependencies.yml": ""})
    graph = load_definitions(two_projects.root / "bank", profiles_dir=two_projects.root).resolve_asset_graph()
    orders = graph.get(key("orders"))
    assert orders.is_external and orders.description.startswith("Sold.") and orders.child_keys == {key("bank/ledger")}


def test_a_python_asset_and_the_models_take_turns_on_a_duckdb_file(duck, instance, meeting):
    # `busy` holds the file until `next` runs. That and the report both become ready when `first` ends.
    both = threading.Barrier(2, timeout=PATIENCE)
    meeting.attend = lambda name: both.wait()
    duck.write(
        {
            "models/first.sql": "select 1 as x",
            "models/busy.py": python_model("busy"),
            "models/next.py": python_model("next", "first"),
        }
    )

    @dg.asset(deps=["first"], op_tags={"dagster/priority": -1})
    def report():
        with duckdb.connect(duck.output["path"], read_only=True) as connection:
            assert connection.execute("select x from analytics.first").fetchall() == [(1,)]

    run = launch(dg.Definitions.merge(definitions(duck), dg.Definitions(assets=[report])), instance)
    spans = step_spans(run)
    assert run.success and len(run.built) == 4
    assert max(spans["busy"][1], spans["next"][1]) <= spans["report"][0]


def test_a_database_in_memory_outlasts_a_python_asset(duck, instance):
    duck.set_profile(path=":memory:")
    duck.write(
        {"models/a.sql": "select 1 as x", "models/b.sql": "select * from {{ ref('a') }} -- {{ source('raw', 't') }}"}
    )
    between = dg.asset(key=["raw", "t"], deps=["a"])(lambda: None)
    assert launch(dg.Definitions.merge(definitions(duck), dg.Definitions(assets=[between])), instance).success


def test_the_ui_loads_a_project_whose_version_check_the_command_turned_off(duck, monkeypatch):
    duck.write(
        {"dbt_project.yml": "name: shop\nprofile: shop\nrequire-dbt-version: <1.0.0", "models/a.sql": "select 1"}
    )
    monkeypatch.setenv(server.REQUEST, server._request(duck.load(version_check=False), [], [], []))
    assert location.defs().resolve_assets_def("a")


def test_an_edit_to_a_large_seed_changes_its_code_version(duck):
    def version(last):
        duck.write({"seeds/large.csv": "x\n" + "1234567\n" * 150_000 + last})
        return definitions(duck).resolve_asset_graph().get(key("large")).code_version

    assert version("1") == version("1") != version("2")


def test_the_launchpad_refuses_a_time_with_an_offset(duck, instance):
    duck.write({"models/m.sql": "select 1 as x"})
    run = launch(definitions(duck), instance, config={"event_time_start": "2024-01-01T00:00+02:00"})
    assert not run.success and "without an offset" in run.text
