"""The Python, SQL and YAML examples of the pages on Dagster."""

import re
import runpy

import dagster as dg
import doc_pages
import pytest
import yaml
from dagster._core.definitions.reconstruct import repository_def_from_target_def
from dagster._core.definitions.utils import get_default_automation_condition_sensor
from dagster._core.workspace.autodiscovery import loadable_targets_from_python_file
from dagster.components.testing import create_defs_folder_sandbox
from dagster_runs import definitions, key, launch
from harness import REPOSITORY, Project, run_ta

PAGES = ("dagster.md", "moving-from-dbt.md", "partitions.md", "schedules-and-sensors.md")
FILES = {name: text for page in PAGES for name, text in doc_pages.files(page).items()}
READERS = ("orders", "revenue", "order_count", "morning_report", "forecast")


@pytest.fixture
def analytics(tmp_path):
    """The project that the pages speak of."""
    project = Project(tmp_path / "analytics", {"type": "duckdb", "path": str(tmp_path / "warehouse.duckdb")})
    project.sql("create table raw.orders as select timestamp '2024-01-15' as ordered_at, 'eu' as region, 5 as amount")
    source = "{name: orders, config: {event_time: ordered_at, loaded_at_field: ordered_at, freshness: %s}}"
    limits = "{warn_after: {count: 1, period: day}}"
    return project.write(
        {
            "models/_sources.yml": f"sources: [{{name: raw, tables: [{source % limits}]}}]",
            **{f"models/{name}.sql": "select * from {{ ref('daily_orders') }}" for name in READERS},
            **{name: text for name, text in FILES.items() if name.startswith(("models/", "transform_assets"))},
        }
    )


def code_locations():
    """All Python in the manual, but for dagster-dbt's and what is only a part of a code location."""
    for page in ("../README.md", *sorted(file.name for file in (REPOSITORY / "docs").glob("*.md"))):
        for number, block in enumerate(doc_pages.blocks(page, "python")):
            if "load_definitions(" in block:
                marks = [pytest.mark.distributed] if re.search(r"^from dagster_", block, re.MULTILINE) else []
                yield pytest.param(block, id=f"{page}-{number}", marks=marks)


@pytest.mark.parametrize("example", list(code_locations()))
def test_dagster_loads_each_python_example_as_a_code_location(example, analytics, tmp_path, monkeypatch):
    (tmp_path / "path/to/your").mkdir(parents=True)
    (tmp_path / "path/to/your/project").symlink_to(analytics.root)
    (tmp_path / "projects").symlink_to(REPOSITORY / "projects")
    (tmp_path / "ingestion.py").write_text("import dagster\nraw_orders = dagster.AssetSpec(['raw', 'orders'])")
    (file := tmp_path / "example.py").write_text(example)
    monkeypatch.chdir(tmp_path)
    # What Dagster's code server does with `-f`, without the seconds that a process of its own takes.
    (target,) = loadable_targets_from_python_file(str(file), str(tmp_path))
    repository = repository_def_from_target_def(target.target_definition)
    repository.load_all_definitions()
    assert repository.asset_graph.materializable_asset_keys


def test_the_node_of_adjust_spec_offers_what_the_page_lists(analytics):
    table = (REPOSITORY / "docs/moving-from-dbt.md").read_text().partition("| Attribute |")[2].partition("\n\n")[0]
    names = [name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[1])]
    seen = {}

    def adjust_spec(spec, node):
        seen[node.unique_id] = {name: getattr(node, name) for name in names}
        return spec

    definitions(analytics, adjust_spec=adjust_spec)
    model, source = seen["model.shop.orders"], seen["source.shop.raw.orders"]
    assert (model["kind"], model["config"]["materialized"], model["source"]) == ("model", "view", None)
    assert model["depends_on"] == ["model.shop.daily_orders"] and source["source"].source_name == "raw"


def test_a_csv_file_that_lands_starts_its_readers_and_conditions_wait_for_dagsters_sensor(analytics):
    (sensor,) = (block for block in doc_pages.blocks("schedules-and-sensors.md") if block.startswith("sensors:"))
    files = {"transform_assets.yml": sensor, "models/paid.sql": "select * from {{ source('drop', 'payments') }}"}
    defs = definitions(analytics.write(files | {"incoming/monday.csv": "amount\n7\n"}))
    with dg.DagsterInstance.ephemeral() as instance:
        context = dg.build_sensor_context(instance, definitions=defs)
        (request,) = defs.resolve_sensor_def("new_payments").evaluate_tick(context).run_requests
    assert request.asset_selection == [key("paid")]
    conditions = get_default_automation_condition_sensor(defs.sensors, defs.resolve_asset_graph())
    assert conditions.name == "default_automation_condition_sensor"
    assert conditions.default_status is dg.DefaultSensorStatus.STOPPED


def test_two_projects_build_what_changed_since_their_own_states(tmp_path):
    output = {"type": "duckdb", "path": str(tmp_path / "warehouse.duckdb")}
    shop = Project(tmp_path / "projects/shop", output)
    shop.write({"models/orders.sql": "{{ config(access='public') }} select 1 as id", "models/items.sql": "select 2 n"})
    shop.sql("drop schema raw")
    finance = {
        "dbt_project.yml": "name: finance\nprofile: shop",
        "models/rates.sql": "select 3 as rate",
        "models/income.sql": "select * from {{ ref('shop', 'orders') }}, {{ ref('rates') }}",
    }
    Project(tmp_path / "projects/finance", output).write(finance)
    (commands,) = (block for block in doc_pages.blocks("several-projects.md", "sh") if "--state" in block)
    parse, build = (line.removeprefix("ta ") for line in commands.splitlines())
    run_ta(parse.replace("parse", "build", 1).partition(" --target-path")[0], tmp_path)
    run_ta(parse, tmp_path)
    shop.write({"models/orders.sql": "{{ config(access='public') }} select 4 as id"})
    run_ta(build, tmp_path)
    assert shop.relations().keys() == {"orders", "income"} and shop.sql("from analytics.income") == [(4, 3)]


def test_the_project_files_give_what_the_pages_say(analytics):
    defs = definitions(analytics, target="prod")
    repository = defs.get_repository_def()
    assert {each.name for each in repository.schedule_defs} == {"every_night", "hourly_source_checks"}
    assert {each.name for each in repository.sensor_defs} == {"new_orders", "shop_automation_conditions"}
    assert repository.asset_graph.get(key("orders")).group_name == "sales"
    assert dg.validate_run_config(defs.resolve_job_def("nightly"), yaml.safe_load(FILES["launchpad"]))

    with dg.DagsterInstance.ephemeral() as instance:
        for asset, partition in {"daily_orders": "2024-01-15", "monthly_revenue": "2024-01-01"}.items():
            assert launch(defs, instance, [asset], tags={"dagster/partition": partition}).built == {asset}
        assert launch(defs, instance, ["regional_orders"]).success
    for model, column in {"daily_orders": "amount", "monthly_revenue": "revenue", "regional_orders": "amount"}.items():
        assert analytics.sql(f"select {column} from prod.{model}") == [(5,)]


def test_the_workspace_names_the_examples():
    assets = set()
    for location in yaml.safe_load((REPOSITORY / "workspace.yaml").read_text())["load_from"]:
        defs = runpy.run_path(REPOSITORY / location["python_file"]["relative_path"])["defs"]
        dg.Definitions.validate_loadable(defs)
        assets |= defs.resolve_asset_graph().materializable_asset_keys
    assert {key("orders"), key("account_tiers"), key("hourly_clicks")} <= assets


def test_the_component_loads_a_project_from_its_defs_yaml(analytics):
    with create_defs_folder_sandbox() as sandbox:
        (sandbox.defs_folder_path / "analytics").symlink_to(analytics.root)
        folder = sandbox.defs_folder_path / "dbt"
        folder.mkdir()
        (folder / "defs.yaml").write_text(FILES["defs.yaml"])
        with sandbox.load_component_and_build_defs(defs_path=folder) as (_, defs):
            assert defs.resolve_schedule_def("every_night").default_status is dg.DefaultScheduleStatus.RUNNING
            with dg.DagsterInstance.ephemeral() as instance:
                assert launch(defs, instance, ["regional_orders"]).success
    assert "regional_orders" in analytics.relations("prod")
