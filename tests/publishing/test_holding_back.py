"""Which builds are held back, what is said about it, and what stays."""

import pytest
from model_helpers import OWN_TABLE, SOURCE, config, index_count, load, readers, snapshot, stored
from publishing_helpers import (
    BAD,
    BETTER,
    CONTRACT,
    GOOD,
    NOT_NULL,
    counted,
    failing_rows,
    fill,
    message,
    publish,
    spoil,
)

NULLS = "select * from {{ ref('m') }} where v is null"


def kept_tables(project):
    return [name for name in project.relations("analytics__ta") if name.startswith("failing")]


@pytest.mark.parametrize("kind", ["table", "view", "seed", "incremental"])
def test_rows_that_break_a_test_are_held_back_until_they_are_mended(project, kind):
    publish(
        project, {"models/m.yml": NOT_NULL, "models/top.sql": "select * from {{ ref('m') }}"}, kind, unique_key="id"
    )
    entries = project.sql("select * from analytics__ta.relations order by node")
    spoil(project, kind)
    held = project.ta("build", exit=1)
    assert held.statuses == {"m": "error", "not_null_m_v": "fail", "not_null_m_id": "skipped", "top": "skipped"}
    for said in (held.output, message(held)):
        assert "analytics.m was not published" in said and "not_null_m_v" in said
    assert failing_rows(project, held) == [(2, None)]
    assert stored(project, "top") == [(1, 10)]
    assert project.relations().keys() == {"m", "top"}
    assert project.sql("select * from analytics__ta.relations order by node") == entries

    fill(project, BETTER)
    if kind == "view":
        project.write({"models/m.sql": SOURCE})
    assert set(project.ta("retry").statuses.values()) == {"success", "pass"}
    assert stored(project, "top") == [(1, 10), (2, 20)]
    assert kept_tables(project) == []


def test_a_materialized_view_and_a_python_model_are_held_back(project):
    if project.type == "postgres":
        publish(project, materialized="materialized_view")
    else:
        load(project, "id, v", GOOD)
        code = "def model(dbt, session):\n    return dbt.source('raw', 't')\n"
        project.write({"models/m.py": code, "models/m.yml": NOT_NULL}).ta("build")
    spoil(project)
    assert failing_rows(project, project.ta("build", exit=1)) == [(2, None)]
    assert stored(project) == [(1, 10)]


def test_an_increment_that_changes_the_columns_is_undone_whole(project):
    publish(project, materialized="incremental", unique_key="id", on_schema_change="append_new_columns")
    load(project, "id, v, w", "(1, 11, 'a'), (2, null, 'b')")
    assert failing_rows(project, project.ta("build", exit=1)) == [(2, None, "b")]
    assert "not published" in project.ta("build --full-refresh", exit=1).output
    assert stored(project) == [(1, 10)]

    project.sql("update analytics.m set v = null")  # now the test fails there too
    assert project.ta("build", exit=1).statuses == {"m": "success", "not_null_m_v": "fail", "not_null_m_id": "pass"}
    assert stored(project) == [(1, 11, "a"), (2, None, "b")]


@pytest.mark.parametrize("hooks", [[], ["update {{ this }} set id = id + 100"]])
def test_a_test_that_was_failing_holds_nothing_back_and_costs_no_second_query(project, hooks):
    project.sql("create sequence raw.builds")
    sql = SOURCE + " where (select nextval('raw.builds')) > 0"
    publish(
        project,
        {"tests/t.sql": "select * from {{ ref('m') }}", "models/m.yml": NOT_NULL},
        "table",
        sql,
        1,
        post_hook=hooks,
    )
    fill(project, BETTER)
    assert project.ta("build", exit=1).statuses["m"] == "success"
    assert counted(project, "builds") == 2
    assert [id % 100 for (id,) in stored(project, columns="id")] == [1, 2]
    assert stored(project, columns="max(id)") == [(2 + 100 * len(hooks),)]

    spoil(project)  # the other tests still count
    held = project.ta("build", exit=1)
    assert (held.statuses["not_null_m_v"], held.statuses["t"]) == ("fail", "skipped")
    assert stored(project, columns="v") == [(10,), (20,)]


def test_warnings_and_unselected_tests_and_tests_with_two_parents_hold_nothing_back(duck):
    files = {
        "tests/warns.sql": config(severity="warn") + NULLS,
        "tests/tolerates.sql": config(error_if=">1") + NULLS,
        "tests/both.sql": NULLS + " and exists (select 1 from {{ ref('other') }})",
        "tests/left_out.sql": NULLS,
        "models/other.sql": "select 1 as id",
    }
    publish(duck, files)
    spoil(duck)
    assert "not published" in duck.ta("build --exclude left_out both tolerates --warn-error", exit=1).output
    statuses = duck.ta("build --exclude left_out", exit=1).statuses
    assert statuses == {"m": "success", "other": "success", "warns": "warn", "tolerates": "warn", "both": "fail"}
    assert stored(duck) == [(1, 10), (2, None)]


def test_a_test_that_cannot_run_on_the_new_rows_holds_them_back(project):
    tests = "[not_null, {accepted_values: {arguments: {values: [10], quote: false}}}]"
    publish(project, {"models/m.yml": f"models: [{{name: m, columns: [{{name: v, data_tests: {tests}}}]}}]"})
    for columns, rows in (("id", "(1)"), ("id, v", "(1, 'ten')")):
        load(project, columns, rows)
        assert "cannot run on the new ones" in message(project.ta("build", exit=1))
        assert stored(project) == [(1, 10)]


def test_a_test_that_cannot_run_on_the_published_rows_holds_nothing_back(project):
    publish(project)
    project.write(
        {
            "tests/a_broken.sql": "select * from {{ ref('m') }} where cast('x' || id as integer) = 1",
            "tests/new_column.sql": "select * from {{ ref('m') }} where w is null",
        }
    )
    load(project, "id, v, w", "(1, cast(null as integer), 1)")
    assert "not_null_m_v" in message(project.ta("build", exit=1))
    load(project, "id, v, w", "(1, 11, cast(null as integer))")
    statuses = project.ta("build", exit=1).statuses
    assert (statuses["m"], statuses["a_broken"], statuses["new_column"]) == ("success", "error", "fail")
    assert stored(project) == [(1, 11, None)]


@pytest.mark.parametrize("kind", ["table", "incremental"])
def test_a_passing_build_runs_the_query_and_each_test_once(project, kind):
    project.sql("create sequence raw.builds; create sequence raw.tests")
    test = "select * from {{ ref('m') }} where (select nextval('raw.tests')) < v - 100"
    files = {"tests/plain.sql": test, "tests/storing.sql": config(store_failures=True) + test}
    files["tests/warns.sql"] = config(severity="warn") + test
    publish(project, files, kind, SOURCE + " where (select nextval('raw.builds')) > 0")
    first = counted(project, "builds"), counted(project, "tests")
    built = project.ta("build")
    assert (counted(project, "builds"), counted(project, "tests")) == first == (1, 3)
    assert all('"analytics"."m"' in each["compiled_code"] for each in built.results if each["status"] == "pass")


def test_tests_see_what_hooks_did_and_a_hold_undoes_it(project):
    project.sql("create table raw.log (name text)")
    hooks = ["delete from {{ this }} where id = 2", "insert into raw.log values ('{{ this.identifier }}')"]
    publish(
        project, post_hook=hooks, pre_hook={"sql": "insert into raw.log values ('{{ this }}')", "transaction": False}
    )
    spoil(project)
    project.ta("build")
    fill(project, "(3, null)")
    assert failing_rows(project, project.ta("build", exit=1)) == [(3, None)]
    assert stored(project) == [(1, 10)]
    assert project.sql("select count(*), count(*) filter (where name = 'm') from raw.log") == [(5, 2)]


def test_rows_that_a_pre_hook_removed_come_back(project):
    publish(project, materialized="incremental")
    project.write({"models/m.sql": config(materialized="incremental", pre_hook="truncate {{ this }}") + SOURCE})
    spoil(project)
    assert failing_rows(project, project.ta("build", exit=1)) == [(2, None)]
    assert stored(project) == [(1, 10)]


@pytest.mark.parametrize(
    "settings",
    [
        {"meta": {"dagster": {"publish_first": True}}},
        {"post_hook": "commit; begin"},
        {"post_hook": "{% do adapter.commit() %}"},
        {"post_hook": {"sql": "update {{ this }} set v = v", "transaction": False}},
        {"pre_hook": {"sql": "delete from {{ this }}", "transaction": False}, "materialized": "incremental"},
    ],
    ids=["asked for", "commit", "adapter.commit", "after the commit", "committed delete"],
)
def test_some_builds_publish_first(project, settings):
    publish(project)
    project.write({"models/m.sql": config(**{"materialized": "table"} | settings) + SOURCE})
    spoil(project)
    assert project.ta("build", exit=1).statuses == {"m": "success", "not_null_m_v": "fail", "not_null_m_id": "pass"}
    assert stored(project) == [(1, 10), (2, None)]


def test_a_macro_that_commits_amid_the_build_publishes_first(project):
    own = "{% macro create_indexes(relation) %}{% do adapter.commit() %}{% endmacro %}"
    publish(project, {"models/m.yml": NOT_NULL, "macros/own.sql": own})
    spoil(project)
    assert project.ta("build", exit=1).statuses == {"m": "success", "not_null_m_v": "fail", "not_null_m_id": "pass"}


def test_run_and_snapshots_and_own_materializations_and_files_publish_first(duck):
    files = {
        "macros/own.sql": OWN_TABLE.replace("materialization table", "materialization own"),
        "models/own.sql": config(materialized="own") + SOURCE,
        "models/file.sql": config(materialized="external") + SOURCE,
        **snapshot(unique_key="id", strategy="check", check_cols="all"),
        **{f"tests/of_{name}.sql": NULLS.replace("'m'", f"'{name}'") for name in ("m", "own", "file", "s")},
    }
    publish(duck, files)
    spoil(duck)
    statuses = duck.ta("build", exit=1).statuses
    assert [statuses[name] for name in ("m", "own", "file", "s")] == ["error", "success", "success", "success"]
    duck.ta("run -s m")
    assert stored(duck) == [(1, 10), (2, None)]
    assert kept_tables(duck) == []


def test_publish_first_must_be_true_or_false(duck):
    publish(duck)
    duck.write({"models/m.sql": config(meta={"dagster": {"publish_first": "no"}}) + SOURCE})
    assert "publish_first of m is 'no'" in duck.ta("build", exit=1).output


@pytest.mark.parametrize("form", ["table", "view"])
def test_stored_failures_outlive_a_hold_and_are_emptied_by_a_pass(project, form):
    odd = """v, 'a,"b"' || chr(10) || '\\N' as text, '' as blank, [1, 2] as list, date '2024-01-02' as day"""
    sql = f"select {odd.replace('[', 'array[')} from {{{{ ref('m') }}}} where v is null"
    publish(project, {"tests/t.sql": config(store_failures_as=form) + sql})
    spoil(project)
    held = project.ta("build", exit=1)
    project.ta("run")
    expected = project.sql(sql.replace("{{ ref('m') }}", "analytics.m"))
    assert len(expected) == 1 and "not published" in held.output
    assert project.sql("select * from analytics_dbt_test__audit.t") == expected
    fill(project, BETTER)
    project.ta("build")
    assert project.sql("select * from analytics_dbt_test__audit.t") == []
    assert project.relations("analytics_dbt_test__audit") == {"t": "VIEW" if form == "view" else "BASE TABLE"}


def test_only_so_many_failing_rows_are_kept_and_columns_may_share_a_name(project):
    many = "select id, id from {{ ref('m') }}, generate_series(1, 10001) where v is null"
    publish(project, {"tests/t.sql": many})
    spoil(project)
    held = project.ta("build", exit=1)
    assert "The first 10,000 failing rows" in message(held)
    assert failing_rows(project, held) == [(2, 2)] * 10_000


def test_a_contract_with_a_named_constraint_is_held_back(project):
    publish(project, {"models/m.yml": CONTRACT})
    spoil(project)
    assert failing_rows(project, project.ta("build", exit=1)) == [(2, None)]
    fill(project, BETTER)
    project.ta("build")
    assert stored(project) == [(1, 10), (2, 20)]
    with pytest.raises(Exception, match=r"(?i)duplicate key"):
        project.sql("insert into analytics.m values (1, 1)")


def test_grants_comments_and_indexes_are_there_after_a_hold_and_after_a_pass(pg, roles):
    files = {"models/m.yml": NOT_NULL.replace("name: m,", "name: m, description: Facts,")}
    publish(pg, files, grants={"select": roles[0]}, persist_docs={"relation": True}, indexes=[{"columns": ["id"]}])
    for rows, code in ((BAD, 1), (BETTER, 0)):
        fill(pg, rows)
        pg.ta("build", exit=code)
        assert readers(pg, roles, "analytics.m") == roles[:1]
        assert pg.sql("select obj_description('analytics.m'::regclass)") == [("Facts",)]
        assert index_count(pg, "m") == 1


def test_without_a_ledger_the_message_gives_a_query_and_what_to_grant(pg, roles):
    load(pg, "id, v", GOOD)
    pg.sql(f"create schema analytics authorization {roles[0]}; grant usage on schema raw to {roles[0]}")
    pg.sql(f"grant select on raw.t to {roles[0]}")
    pg.set_profile(role=roles[0])
    pg.write({"models/m.sql": config(materialized="table") + SOURCE, "tests/t.sql": NULLS}).ta("build")
    spoil(pg)
    said = message(pg.ta("build", exit=1))
    assert "create the schema analytics__ta" in said
    assert pg.sql(said.partition("finds them:")[2].rpartition("\n")[0]) == [(2, None)]
    assert stored(pg) == [(1, 10)]


@pytest.mark.parametrize(("key", "repeated"), [(None, [(10, 2), (20, 2)]), ("id", [(10, 2)])])
def test_without_a_ledger_the_query_for_an_increment_reads_the_stored_rows_too(pg, roles, key, repeated):
    load(pg, "id, v", BETTER)
    pg.sql(f"create schema analytics authorization {roles[0]}; grant usage on schema raw to {roles[0]}")
    pg.sql(f"grant select on raw.t to {roles[0]}")
    pg.set_profile(role=roles[0])
    pg.write({"models/m.yml": "models: [{name: m, columns: [{name: v, data_tests: [unique]}]}]"})
    pg.write({"models/m.sql": config(materialized="incremental", unique_key=key) + SOURCE}).ta("build")
    fill(pg, "(2, 20), (3, 10)")
    said = message(pg.ta("build", exit=1))
    assert sorted(pg.sql(said.partition("finds them:")[2].rpartition("\n")[0])) == repeated


def test_a_duckdb_whose_settings_are_locked_holds_back_too(duck):
    duck.set_profile(config_options={"lock_configuration": True})
    publish(duck)
    fill(duck, BETTER)
    duck.ta("build")
    spoil(duck)
    assert failing_rows(duck, duck.ta("build", exit=1)) == [(2, None)]
