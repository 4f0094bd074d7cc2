"""projects/finance, which uses a public model of projects/shop."""

import shutil

import dagster as dg
import pytest
from dagster_runs import key, launch
from dev_ui import browser_page, dev_server
from harness import REPOSITORY, run_ta
from playwright.sync_api import expect

from transform_assets import load_definitions


@pytest.fixture
def projects(tmp_path):
    leftovers = shutil.ignore_patterns("target", "*.duckdb*", ".*")
    for name in ("shop", "finance"):
        shutil.copytree(REPOSITORY / "projects" / name, tmp_path / "projects" / name, ignore=leftovers)
    return tmp_path / "projects"


def test_the_commands_in_the_docs_print_what_the_docs_show(projects):
    run_ta("build --project-dir projects/shop --project-dir projects/finance", projects.parent)
    assert run_ta("build", projects / "finance").statuses["regional_revenue"] == "success"
    blocks = (REPOSITORY / "docs/lineage.md").read_text().split("```console\n$ ta ")[1:]
    for folder, block in zip(("finance", "shop"), blocks, strict=True):
        command, _, shown = block.partition("```")[0].partition("\n")
        assert run_ta(command, projects / folder).output == shown


def test_as_separate_code_locations_an_eager_model_follows_the_shop(projects):
    model = projects / "finance/models/account_tiers.sql"
    model.write_text(
        "{{ config(meta={'dagster': {'auto_materialize_policy': {'type': 'eager'}}}) }}" + model.read_text()
    )
    shop, finance = load_definitions(projects / "shop"), load_definitions(projects / "finance")

    with dg.instance_for_test() as instance:
        idle = dg.evaluate_automation_conditions(finance, instance)
        assert launch(shop, instance).success
        after = dg.evaluate_automation_conditions(finance, instance, cursor=idle.cursor)
        (built,) = launch(finance, instance, ["account_tiers"]).materializations

    assert (idle.total_requested, after.get_num_requested(key("account_tiers"))) == (0, 1)
    lineage = built.metadata["dagster/column_lineage"].column_lineage
    assert lineage.deps_by_column["tier"] == [dg.TableColumnDep(key("customer_orders_v1"), "revenue")]


def test_the_ui_shows_the_shop_above_its_consumer_with_its_docs(projects):
    run_ta("build", projects / "shop")
    run_ta("docs generate", projects / "shop")

    with dev_server(projects / "finance") as server, browser_page(server) as page:
        page.goto("/assets/account_tiers?view=lineage&lineageScope=upstream&lineageDepth=3")
        page.get_by_text("customer_orders_v1", exact=True).first.wait_for()
        page.get_by_text("stg_customers", exact=True).first.wait_for()
        page.screenshot(path=projects / "lineage.png")

        page.goto("/assets/customer_orders_v1?view=overview")
        page.get_by_text("What each customer has bought so far.").first.wait_for()
        column = page.get_by_role("row").filter(has_text="The name of the business.")
        column.wait_for()
        expect(column).to_contain_text("varchar", ignore_case=True)
        page.screenshot(path=projects / "model.png")
