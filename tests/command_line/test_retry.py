"""What `ta retry` runs besides the nodes that failed."""

import yaml


def with_hooks(project, start=(), end=()):
    config = {"name": "shop", "profile": "shop", "on-run-start": list(start), "on-run-end": list(end)}
    return project.write({"dbt_project.yml": yaml.safe_dump(config)})


def test_what_ran_past_a_failed_parent_is_built_again(duck):
    table = "{{ config(materialized='table') }} select id from "
    duck.write(
        {
            "models/a.sql": "{{ config(materialized='table', on_error='continue') }} from {{ source('raw', 't') }}",
            "models/between.sql": "{{ config(materialized='ephemeral') }} select id from {{ ref('a') }}",
            "models/b.sql": table + "{{ ref('between') }}",
            "models/excluded.sql": table + "{{ ref('a') }}",
            "models/apart.sql": "select 1 as id",
        }
    )
    duck.sql("create table raw.t as select 1 as id")
    duck.ta("run")
    duck.sql("drop table raw.t")
    duck.ta("run --exclude excluded", exit=1)
    duck.ta("retry", exit=1)
    duck.sql("create table raw.t as select 2 as id")
    assert duck.ta("retry").statuses.keys() - {"between"} == {"a", "b"}
    assert duck.sql("from analytics.b") == [(2,)]


def test_only_the_unfinished_hooks_run_again_and_they_see_the_earlier_results(project):
    note = "insert into raw.log values ('%s')".__mod__
    seen = "insert into raw.t values ('{{ schemas | join }} {{ results | map(attribute='node.name') | join }}')"
    with_hooks(project, [note("start")], [note("first"), seen, note("last")]).write({"models/m.sql": "select 1 as id"})
    project.sql("create table raw.log (hook text)")
    project.ta("run", exit=1)
    project.ta("retry", exit=1)
    project.sql("create table raw.t (seen text)")
    project.ta("retry")
    assert project.sql("select * from raw.t") == [("analytics m",)]
    assert project.sql("select * from raw.log order by 1") == [("first",), ("last",), ("start",)]
    assert "Nothing to retry" in project.ta("retry").output


def test_a_failed_hook_sees_each_node_once_where_nodes_are_retried_too(duck):
    seen = "insert into raw.t values ('{{ results | map(attribute='node.name') | sort | join }}')"
    with_hooks(duck, end=[seen]).write({"models/a.sql": "select 1 as id", "models/b.sql": "from raw.t"})
    duck.ta("run", exit=1)
    duck.sql("create table raw.t (seen text)")
    duck.ta("retry")
    assert duck.sql("from raw.t") == [("ab",)]
