"""A node that does not run names the failure that held it back."""

import dagster as dg
from dagster_runs import definitions, launch

CHAIN = {
    "models/a.sql": "select 1 as x",
    "models/b.sql": "select * from {{ ref('a') }}",
    "models/c.sql": "select * from {{ ref('b') }}",
    "tests/of_c.sql": "select * from {{ ref('c') }} where false",
}


def causes(outcome):
    return {each["unique_id"].split(".")[2]: each["message"] for each in outcome.results if each["status"] == "skipped"}


def test_the_first_failure_is_named_through_skipped_and_unselected_nodes(duck):
    outcome = duck.write(CHAIN | {"models/a.sql": "select nope"}).ta("build", exit=1)
    assert causes(outcome) == dict.fromkeys(["b", "c", "of_c"], "because model a failed")
    assert "view analytics.c [because model a failed]" in outcome.output
    assert causes(duck.ta("run -s a c", exit=1)) == {"c": "because model a failed"}


def test_tests_and_hooks_are_named(duck):
    duck.write(CHAIN | {"tests/both.sql": "select 1 from {{ ref('a') }}, {{ ref('b') }}"})
    assert causes(duck.ta("build", exit=1)) == dict.fromkeys(["c", "of_c"], "because test both failed")

    unit_test = "{name: u, model: b, given: [{input: ref('a'), rows: []}], expect: {rows: [{x: 2}]}}"
    duck.write({"models/unit.yml": f"unit_tests: [{unit_test}]"})
    assert causes(duck.ta("build", exit=1)) == dict.fromkeys(["b", "both", "c", "of_c"], "because unit test u failed")

    duck.write({"dbt_project.yml": "name: shop\nprofile: shop\non-run-start: select nope"})
    assert set(causes(duck.ta("run", exit=1)).values()) == {"because operation shop-on-run-start-0 failed"}


def test_the_log_of_a_run_names_it_for_models_and_for_python_assets(duck):
    @dg.asset(key=["raw", "t"])
    def loader():
        raise ValueError

    @dg.asset(deps=["c"])
    def report(): ...

    duck.write(CHAIN | {"models/a.sql": "select nope", "models/d.sql": "select * from {{ source('raw', 't') }}"})
    with dg.DagsterInstance.ephemeral() as instance:
        run = launch(dg.Definitions.merge(definitions(duck), dg.Definitions([loader, report])), instance)
    assert "Step model__shop__c does not run, because model a failed." in run.text
    assert "Step report does not run, because model__shop__a failed." in run.text
    assert "Step model__shop__d does not run, because raw__t failed." in run.text
