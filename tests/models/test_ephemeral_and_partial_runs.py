"""What is put in place of a `ref`: CTEs, empty and sampled parents, and another target's relations."""


def test_nested_ephemeral_models_are_inlined_into_sql_as_people_type_it(project):
    project.write(
        {
            "models/one.sql": "{{ config(materialized='ephemeral') }} select 1 as n; -- the start",
            "models/two.sql": "{{ config(materialized='ephemeral') }} with x as (select n from {{ ref('one') }}) "
            "select n + 1 as n from x -- no newline",
            "models/m.sql": """
                -- with a comment first
                WITH /* note */ RECURSIVE up(n) as (
                    select n from {{ ref('two') }} union all select n + 1 from up where n < 3)
                select n, ';' as sign from up union all select n, '' from {{ ref('one') }};
            """,
        }
    )
    assert project.ta("run").statuses == {"m": "success"}
    assert project.sql("select * from analytics.m order by 1") == [(1, ""), (2, ";"), (3, ";")]
    assert project.relations() == {"m": "VIEW"}


def test_empty_and_sampled_parents_keep_their_names(project):
    project.sql("create table raw.t as select now() - n * interval '1 day' as ts from (values (0), (9)) as v(n)")
    project.write(
        {
            "models/_sources.yml": "sources: [{name: raw, tables: [{name: t, config: {event_time: ts}}]}]",
            "models/m.sql": "{{ config(materialized='table') }} "
            "select t.ts from {{ source('raw', 't') }} join {{ source('raw', 't') }} as other using (ts)",
        }
    )
    for flags, count in (("--empty", 0), ("--sample '3 days'", 1), ("", 2)):
        project.ta(f"run {flags}")
        assert project.sql("select count(*) from analytics.m") == [(count,)]


def test_deferred_refs_read_the_other_target_only_where_this_one_has_nothing(project):
    project.write(
        {
            "models/a.sql": "{{ config(materialized='table') }} select '{{ target.name }}' as origin",
            "models/b.sql": "{{ config(materialized='table') }} select * from {{ ref('a') }}",
        }
    )
    project.ta("run --target prod --target-path deployed")
    for command, origin in (("-s b", "prod"), ("-s a b", "dev"), ("-s b", "dev"), ("-s b --favor-state", "prod")):
        project.ta(f"run {command} --defer --state deployed")
        assert project.sql("select origin from analytics.b") == [(origin,)], command


def test_the_tally_leaves_out_ephemeral_models(duck):
    ephemeral = "{{ config(materialized='ephemeral') }} select 1 as x"
    duck.write({"models/e.sql": ephemeral, "models/m.sql": "select * from {{ ref('e') }}"})
    assert "PASS=1 WARN=0 ERROR=0 SKIP=0 NO-OP=0 REUSED=0 TOTAL=1" in duck.ta("build").output
