"""Files that change under loaded definitions: what stops a run, and what makes `ta dev` reload."""

import dagster as dg
import pytest
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run
from dagster_runs import definitions, key, launch, recorded

from transform_assets.orchestration.dev.saved_files import SavedFiles

FILES = {
    "models/a.sql": "select 1 as x",
    "models/b.sql": "select * from {{ ref('a') }}",
    "models/other.sql": "select 1 as x",
}
UNRELATED = {
    "a new model": {"models/new.sql": "select 1 as x"},
    "a new child": {"models/new.sql": "select * from {{ ref('b') }}"},
    "a new grandparent": {"models/a.sql": "select * from {{ ref('other') }}"},
    "another's test": {"tests/t.sql": "select * from {{ ref('other') }} where false"},
    "another gone": {"models/other.sql": "{{ config(enabled=false) }} select 1 as x"},
}
RELATED = {
    "a new parent": {"models/b.sql": "select * from {{ ref('a') }}, {{ ref('other') }} as o (y)"},
    "a new test": {"tests/t.sql": "select * from {{ ref('b') }}"},
    "a new key": {"models/b.sql": "{{ config(schema='s') }} select * from {{ ref('a') }}"},
    "gone": {"models/b.sql": "{{ config(enabled=false) }} select 1 as x"},
}


@pytest.mark.parametrize("change", [*UNRELATED, *RELATED])
def test_only_a_change_to_what_a_run_builds_stops_it(duck, change):
    defs = definitions(duck.write(FILES))
    with dg.DagsterInstance.ephemeral() as instance:
        launch(defs, instance, ["a"])
        job = defs.resolve_implicit_global_asset_job_def().get_subset(asset_selection={key("b")})
        queued = instance.create_run_for_job(job)
        duck.write((UNRELATED | RELATED)[change])
        runs = [launch(defs, instance, ["b"])]
        # A run's process loads the definitions anew, and must notice a change since the launch all the same.
        if key("b") in (reloaded := definitions(duck)).resolve_asset_graph().materializable_asset_keys:
            job = reloaded.resolve_implicit_global_asset_job_def().get_subset(asset_selection={key("b")})
            try:
                execute_run(InMemoryJob(job), queued, instance)
            finally:
                runs.append(recorded(instance, queued.run_id))
    for run in runs:
        assert run.built == ({"b"} if change in UNRELATED else set())
        assert ("were loaded: model.shop.b " in run.text) == (change in RELATED)


def test_of_csv_files_only_seeds_and_fixtures_reload_the_definitions(duck):
    files = SavedFiles(duck.write(FILES).load())

    def reloads(name, text="x\n1\n"):
        duck.write({name: text})
        return files.have_changed()

    assert not any(map(reloads, ["raw/orders.csv", "orders.csv", "models/orders.csv", "data/s.csv"]))
    assert all(reloads(name) for name in ["seeds/deep/s.csv", "tests/fixtures/f.csv", "models/new.sql"])
    assert reloads("dbt_project.yml", "name: shop\nprofile: shop\nseed-paths: [data]")
    assert not files.have_changed()
    assert reloads("data/t.csv") and not reloads("seeds/t.csv")
