"""Python assets that take models as inputs, through an IO manager."""

import dagster as dg
import duckdb
import pytest
from dagster_runs import definitions, launch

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
        with duckdb.connect(self.path, config={"custom_user_agent": "mine"}) as connection:
            return connection.execute(
                f"from {context.upstream_output.definition_metadata['dagster/table_name']}"
            ).fetchall()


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
