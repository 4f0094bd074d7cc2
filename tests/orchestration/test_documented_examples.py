"""The Python, SQL and YAML examples of the pages on Dagster."""

import runpy
from contextlib import chdir

import dagster as dg
import doc_pages
import pytest
import yaml
from dagster.components.testing import create_defs_folder_sandbox
from dagster_runs import definitions, key, launch
from harness import REPOSITORY, Project

from transform_assets import load_definitions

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


def test_the_python_examples_give_definitions_that_load(analytics):
    examples = [block for page in PAGES for block in doc_pages.blocks(page, "python") if "# Before" not in block]
    assert len(examples) > 5
    raw_orders = dg.AssetSpec(["raw", "orders"])
    for example in examples:
        names = {"load_definitions": load_definitions, "Definitions": dg.Definitions, "raw_orders": raw_orders}
        with chdir(analytics.root.parent):
            exec(example, names)
        dg.Definitions.validate_loadable(names["defs"])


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
