"""An `sql_header` names the relations of the run."""

import dagster as dg
from dagster_runs import definitions, launch

RATES = {"models/rates.sql": "{{ config(materialized='table') }} select 7 as rate"}


def block(parent="rates"):
    pick = f"create temp table picked as select rate from {{{{ ref('{parent}') }}}};"
    return f"{{% call set_sql_header(config) %}}{pick}{{% endcall %}}"


def test_every_form_of_header_reads_the_parent_on_every_run(project):
    table, query = "{{ config(materialized='table') }}", "select rate from picked"
    models = {
        "in_block": table + block(),
        "of_ephemeral": table + block("e"),
        "joined": table
        + """{{ config(sql_header="create temp table picked as select * from " ~ ref('rates') ~ ";") }}""",
        "quoted": table
        + """{{ config(sql_header="create temp table picked as select * from {{ ref('rates') }};") }}""",
        "added_to": "{{ config(materialized='incremental', unique_key='rate') }}" + block(),
        "promised": "{{ config(materialized='table', contract={'enforced': true}) }}" + block(),
    }
    snapshot = "{{ config(unique_key='rate', strategy='check', check_cols='all') }}" + block() + query
    project.write({f"models/{name}.sql": start + query for name, start in models.items()} | RATES).write(
        {
            "models/e.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('rates') }}",
            "models/m.yml": "models: [{name: promised, columns: [{name: rate, data_type: integer}]}]",
            "snapshots/kept.sql": f"{{% snapshot kept %}}{snapshot}{{% endsnapshot %}}",
        }
    )
    project.ta("build")
    assert launch(definitions(project), dg.DagsterInstance.ephemeral()).success
    for name in (*models, "kept"):
        assert project.sql(f"select rate from analytics.{name}") == [(7,)], name
    assert "7" in project.ta("show -s in_block").output
    project.ta("run --empty -s in_block of_ephemeral")


def test_an_array_in_a_header_is_no_jinja(pg):
    header = "create temp table picked as select cast('{{1,2},{3,4}}' as integer[]) as grid;"
    pg.write({"models/m.sql": f"""{{{{ config(materialized='table', sql_header="{header}") }}}} table picked"""})
    pg.ta("run")
    assert pg.sql("select grid from analytics.m") == [([[1, 2], [3, 4]],)]


def test_each_batch_has_a_header_of_its_own(project):
    config = "materialized='incremental', incremental_strategy='microbatch', batch_size='day', begin='2024-01-01'"
    project.write(
        {
            "models/events.sql": "{{ config(materialized='table', event_time='day') }}"
            "select date '2024-01-01' + n as day, n from (values (0), (1), (2)) as v(n)",
            "models/m.sql": f"{{{{ config({config}, event_time='day') }}}}"
            "{% call set_sql_header(config) %}create temp table picked as select * from {{ ref('events') }};"
            "{% endcall %} select * from picked",
        }
    )
    for _ in range(2):
        project.ta("run --event-time-start 2024-01-01 --event-time-end 2024-01-04")
        assert project.sql("select n from analytics.m order by 1") == [(0,), (1,), (2,)]


def test_the_header_of_a_test_that_stores_its_failures_runs_once(project):
    project.write(RATES).write(
        {
            "dbt_project.yml": "name: shop\nprofile: shop\nflags: {require_sql_header_in_test_configs: true}",
            "tests/low.sql": "{{ config(store_failures=true, severity='warn') }}" + block() + "select * from picked",
        }
    ).ta("build")
    assert project.sql("select * from analytics_dbt_test__audit.low") == [(7,)]


def test_a_header_runs_only_where_the_run_reaches_it(project):
    project.sql("create table raw.t (said text)")
    says = "{{% call set_sql_header(config) %}}insert into raw.t values ('{}');{{% endcall %}}".format
    first = f"{{% if not is_incremental() %}}{says('first')}{{% endif %}}"
    project.write({"models/m.sql": "{{ config(materialized='incremental') }}" + first + "select 1 as id"})
    project.ta("run")
    project.ta("run")
    assert project.sql("select said from raw.t") == [("first",)]


def test_the_header_of_a_changed_materialized_view_runs_once(pg):
    start = "{{ config(materialized='materialized_view') }}" + block()
    for n in (1, 2):
        pg.write(RATES | {"models/m.sql": f"{start} select {n} as n"}).ta("run")
        assert pg.sql("select n from analytics.m") == [(n,)]
