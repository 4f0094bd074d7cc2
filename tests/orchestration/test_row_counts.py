"""The row count on an asset's page."""

from dagster_runs import history, recorded

READER = "select * from {{ source('raw', 't') }}"


def counts(project):
    project.ta("build")
    with history(project) as instance:
        built = recorded(instance).materializations
    return {
        (each.asset_key.path[-1], name): value.value
        for each in built
        for name, value in each.metadata.items()
        if name.endswith("row_count")
    }


def test_it_is_that_of_the_whole_table_whatever_the_build_wrote(project):
    project.sql("create table raw.t as select n as id, 1 as v from generate_series(1, 3) as g(n)")
    snapshot = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    hook = "post_hook='delete from {{ this }} where id = 1'"
    project.write(
        {
            "models/appended.sql": "{{ config(materialized='incremental') }}" + READER,
            "models/hooked.sql": f"{{{{ config(materialized='table', {hook}) }}}}" + READER,
            "models/a_view.sql": READER,
            "snapshots/s.sql": f"{{% snapshot s %}}{snapshot}{READER}{{% endsnapshot %}}",
        }
    )
    exact = "dagster/row_count"
    assert counts(project) == {("appended", exact): 3, ("hooked", exact): 2, ("s", exact): 3}
    project.sql("update raw.t set v = 2 where id = 1")
    assert counts(project) == {("appended", exact): 6, ("hooked", exact): 2, ("s", exact): 4}


def test_a_large_table_on_postgres_is_estimated_and_not_scanned(pg):
    pg.sql("create table raw.t as select 1 as id")
    pg.write({"models/m.sql": "{{ config(materialized='incremental') }}" + READER}).ta("run")
    pg.sql("insert into analytics.m select generate_series(1, 400000); analyze analytics.m")
    ((name, rows),) = counts(pg).items()
    assert name == ("m", "estimated_row_count") and 390_000 < rows < 410_000
