"""Tests see the new rows however they reach the relation, and readers see the old ones meanwhile."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from model_helpers import config, load, stored
from publishing_helpers import BETTER, CONTRACT, NOT_NULL, fill, publish, spoil
from waiting import blocked_sessions, wait_for

# Each finds the row (2, NULL), or the column `w`.
ON_ROWS = {
    "qualifier": "select m.id from {{ model }} where m.v is null",
    "full_qualifier": "select {{ model }}.id from {{ model }} where {{ model }}.v is null",
    "self_join": "select a.id from {{ model }} a join {{ model }} as b on a.id = b.id where b.v is null",
    "parts": "select id from {{ model.schema }}.{{ model.identifier }} where v is null",
    "target_schema": "select id from {{ target.schema }}.{{ model.name }} where v is null",
    "cte": "with m as (select * from {{ model }}) select id from m where v is null",
    "label": "select '{{ model }}' as relation from {{ model }} where v is null",
    "get_relation": "select id from {{ adapter.get_relation(model.database, model.schema, 'm') }} where v is null",
    "run_query": "select 1 where {{ execute and run_query('select count(*) > count(v) from ' ~ model)[0][0] }}",
    "scratch": "{% do run_query('create temp table copy as select * from ' ~ model) %}"
    " select * from copy where v is null",
    "scratch_again": "{% do run_query('create temp table copy as select v from ' ~ model) %}"
    " select * from copy where v is null",
    "commits": "{% do run_query('commit') %}{% do adapter.commit() %} select id from {{ model }} where v is null",
    "columns": "select 1 where {{ 'w' in adapter.get_columns_in_relation(model) | map(attribute='name') | list }}",
}
ON_THE_CATALOG = {
    "information_schema": "select 1 from information_schema.columns where table_schema = '{{ model.schema }}'"
    " and table_name = '{{ model.identifier }}' and column_name = 'w'",
    "by_name_alone": "select 1 from information_schema.columns where table_name = 'm' having count(*) <> 2",
}


def generic(tests):
    macros = "\n".join(f"{{% test {name}(model) %}}{sql}{{% endtest %}}" for name, sql in tests.items())
    return {"macros/tests.sql": macros, "models/m.yml": f"models: [{{name: m, data_tests: [{', '.join(tests)}]}}]"}


@pytest.mark.parametrize("tests", [ON_ROWS, ON_THE_CATALOG], ids=["rows", "catalog"])
def test_every_way_to_the_relation_leads_to_the_new_one(project, tests):
    publish(project, generic(tests))
    fill(project, BETTER)
    project.ta("build")
    load(project, "id, v, w", "(1, 10, 1), (2, null, 2)")
    statuses = project.ta("build", exit=1).statuses
    assert statuses == {"m": "error"} | {f"{name}_m_": "fail" for name in tests}
    assert stored(project) == [(1, 10), (2, 20)]


def test_ways_that_only_the_real_name_opens(pg):
    pg.sql("""create function raw.nulls(name text) returns bigint language plpgsql as $$ declare n bigint; begin
              execute 'select count(*) - count(v) from ' || name into n; return n; end $$""")
    pg.set_profile(search_path="analytics")
    tests = {
        "in_a_string": "select 1 where raw.nulls('{{ model }}') > 0",
        "name_alone": "select 1 where raw.nulls('{{ model.identifier }}') > 0",
        "bare": "select 1 from {{ model.identifier }} where v is null",
        "whole": "select 1 from (table {{ model }}) t where v is null",
    }
    publish(pg, generic(tests))
    spoil(pg)
    assert pg.ta("build", exit=1).statuses == {"m": "error"} | {f"{name}_m_": "fail" for name in tests}


@pytest.mark.parametrize("strategy", ["append", "delete+insert", "merge"])
def test_the_draft_of_an_increment_with_other_columns_has_the_rows_that_the_table_gets(pg, strategy):
    shows = "{% if execute %}{{ log('saw ' ~ run_query('select m::text from ' ~ ref('m') ~ ' order by 1')"
    shows += ".columns[0].values() | join(' '), true) }}{% endif %} select 1 from {{ ref('m') }} where false"
    settings = {"unique_key": "id", "incremental_strategy": strategy, "on_schema_change": "sync_all_columns"}
    publish(pg, {"tests/t.sql": shows}, "incremental", **settings)
    pg.sql("insert into analytics.m values (2, 20), (2, 21), (3, 30)")
    for columns, rows in (("w, id", "('a', 1), ('b', 4)"), ("id, x", "(2, true)"), ("id, y", "(null::int, 1)")):
        load(pg, columns, rows)
        output = pg.ta("build").output
        assert f"saw {' '.join(text for (text,) in pg.sql('select m::text from analytics.m order by 1'))}\n" in output


def test_a_test_sees_what_a_post_hook_wrote_to_another_table(pg):
    pg.sql("create table raw.log (n bigint)")
    logged = "select 1 from {{ ref('m') }} having count(*) <> (select max(n) from raw.log)"
    publish(pg, {"tests/logged.sql": logged}, post_hook="insert into raw.log select count(*) from {{ this }}")
    fill(pg, BETTER)
    assert pg.ta("build").statuses == {"m": "success", "logged": "pass"}


def test_what_a_test_commits_is_kept_once(project):
    project.sql("create table raw.log (n integer)")
    logs = "{% do run_query('insert into raw.log values (1); commit') %} select * from {{ ref('m') }} where false"
    publish(project, {"tests/t.sql": logs})
    project.ta("build")
    assert project.sql("select count(*) from raw.log") == [(2,)]


WAITS = "select * from {{ ref('m') }} where (select pg_advisory_xact_lock_shared(7)) is null or v is null"


@pytest.mark.parametrize(
    ("kind", "settings", "files"),
    [
        ("table", {}, {}),
        ("table", {"post_hook": ["grant select on {{ this }} to public", "analyze {{ this }}"]}, {}),
        ("table", {}, {"models/m.yml": CONTRACT}),
        ("view", {"post_hook": "insert into raw.t select 0, 0 where false"}, {}),
        ("seed", {}, {}),
        ("incremental", {"unique_key": "id", "on_schema_change": "append_new_columns"}, {}),
        ("incremental", {"unique_key": "id", "post_hook": "update {{ this }} set id = id"}, {}),
    ],
)
def test_postgres_readers_get_the_old_rows_at_once_while_the_tests_run(pg, kind, settings, files):
    publish(pg, files | {"tests/waits.sql": WAITS, "models/top.sql": "select * from {{ ref('m') }}"}, kind, **settings)
    spoil(pg, kind)
    if "on_schema_change" in settings:
        pg.sql("alter table raw.t add column w integer")
    with ThreadPoolExecutor() as pool, pg.connect() as reader:
        reader.execute("select pg_advisory_lock(7); set lock_timeout = 1")
        build = pool.submit(pg.ta, "build", exit=1)
        wait_for(lambda: blocked_sessions(pg) or build.done())
        seen = reader.execute("select * from analytics.top").fetchall()
    assert seen == [(1, 10)]
    assert "not published" in build.result().output


def test_a_reader_that_polls_never_sees_a_bad_row(project):
    publish(project, {"models/m.yml": NOT_NULL, "models/top.sql": "select * from {{ ref('m') }}"})
    spoil(project)
    with ThreadPoolExecutor() as pool, project.connect() as reader:
        build = pool.submit(project.ta, "build", exit=1)
        wait_for(lambda: reader.execute("select * from analytics.top").fetchall() != [(1, 10)] or build.done())
        assert reader.execute("select * from analytics.top").fetchall() == [(1, 10)]
    assert "not published" in build.result().output


def test_a_build_that_is_cut_off_during_its_tests_leaves_nothing(pg):
    publish(pg, {"tests/t.sql": WAITS})
    fill(pg, BETTER)
    with ThreadPoolExecutor() as pool, pg.connect() as other:
        other.execute("select pg_advisory_lock(7)")
        build = pool.submit(pg.ta, "build", exit=1)
        wait_for(lambda: blocked_sessions(pg) or build.done())
        waiting = "select pid from pg_stat_activity where wait_event = 'advisory' and datname = current_database()"
        other.execute(f"select pg_terminate_backend(pid, 60000) from ({waiting}) w")
    assert build.result().statuses == {"m": "error", "t": "skipped"}
    assert "not published" not in build.result().output  # no test has failed, so a retry policy applies
    assert (stored(pg), pg.relations().keys()) == ([(1, 10)], {"m"})


def test_a_projects_own_test_materialization_takes_part(project):
    own = "{% materialization test, default %}{{ return(dbt.materialization_test_default()) }}{% endmaterialization %}"
    test = config(store_failures=True) + "select * from {{ ref('m') }} where v is null"
    publish(project, {"macros/own.sql": own, "tests/t.sql": test})
    for change, code, failures in ((spoil, 1, [(2, None)]), (lambda project: fill(project, BETTER), 0, [])):
        change(project)
        project.ta("build", exit=code)
        assert (2, None) not in stored(project)
        assert project.sql("select * from analytics_dbt_test__audit.t") == failures
