"""Incremental models: strategies, keys, and columns that change."""

from datetime import datetime
from decimal import Decimal

import pytest
from model_helpers import SOURCE, load, model, stored


def test_each_strategy_adds_or_replaces_rows_and_a_full_refresh_starts_over(project):
    newer = SOURCE + " {% if is_incremental() %} where n > (select max(n) from {{ this }}) {% endif %}"
    merge = {"incremental_strategy": "merge", "unique_key": "id"}
    project.write(
        {
            "models/appended.sql": model(newer),
            "models/replaced.sql": model(unique_key="id"),
            "models/some_updated.sql": model(**merge, merge_update_columns=["v"]),
            "models/some_kept.sql": model(**merge, merge_exclude_columns=["V"]),
            "models/protected.sql": model(full_refresh=False),
            "models/bounded.sql": model(unique_key="id", incremental_predicates=["DBT_INTERNAL_DEST.n = 7 or n = 8"]),
        }
    )
    load(project, "id, v, n", "(1, 'a', 1), (2, 'a', 1)")
    project.ta("run")
    load(project, "id, v, n", "(2, 'b', 2), (3, 'b', 2)")
    project.ta("run")
    everything = [(1, "a", 1), (2, "a", 1), (2, "b", 2), (3, "b", 2)]
    assert stored(project, "appended") == stored(project, "bounded") == everything
    assert stored(project, "replaced") == [(1, "a", 1), (2, "b", 2), (3, "b", 2)]
    assert stored(project, "some_updated") == [(1, "a", 1), (2, "b", 1), (3, "b", 2)]
    assert stored(project, "some_kept") == [(1, "a", 1), (2, "a", 2), (3, "b", 2)]
    project.ta("run --full-refresh")
    assert stored(project, "appended") == [(2, "b", 2), (3, "b", 2)]
    assert len(stored(project, "protected")) == 6
    assert len(project.relations()) == 6


def test_keys_of_every_form_match_nulls(project):
    keys = [["id", "date"], "id, date", "coalesce(id, extract(year from cast(date as date)))", ['"id"', "date"]]
    names = {f"m{n}_{s[0]}": (key, s) for n, key in enumerate(keys) for s in ("merge", "delete+insert")}
    project.write({f"models/{name}.sql": model(unique_key=k, incremental_strategy=s) for name, (k, s) in names.items()})
    load(project, "id, date, v", "(cast(1 as bigint), cast(null as date), 'a'), (null, date '2024-01-01', 'a')")
    project.ta("run")
    load(project, "id, date, v", "(1, cast(null as date), 'b'), (null, date '2024-01-01', 'c')")
    project.ta("run")
    assert {name: stored(project, name, "v") for name in names} == {name: [("b",), ("c",)] for name in names}


@pytest.mark.parametrize("strategy", ["merge", "delete+insert"])
def test_null_keys_are_matched_without_a_nested_loop(project, strategy):
    macro = "get_merge_sql" if strategy == "merge" else "get_delete_insert_merge_sql"
    explaining = f"""
        {{% macro get_incremental_explained_sql(args) %}}
          {{% set sql = {macro}(args.target_relation, args.temp_relation, args.unique_key, args.dest_columns, none) %}}
          {{% for row in run_query('explain ' ~ sql.split(';')[0]) %}}{{{{ print(row[-1]) }}}}{{% endfor %}}
          {{{{ return(sql) }}}}
        {{% endmacro %}}"""
    project.write(
        {"macros/m.sql": explaining, "models/m.sql": model(unique_key=["a", "b"], incremental_strategy="explained")}
    )
    project.sql("create table raw.t as select n as a, nullif(n % 7, 0) as b from generate_series(1, 20000) g(n)")
    project.ta("run")
    plan = project.ta("run").output.lower().replace("_", " ")
    assert "join" in plan
    assert "nested loop" not in plan
    assert project.sql("select count(*) from analytics.m") == [(20000,)]


def test_a_merge_refuses_two_rows_of_one_key(project):
    project.write({"models/m.sql": model(unique_key="order_no", incremental_strategy="merge")})
    load(project, "order_no, v", "(4711, 'a')")
    project.ta("run")
    load(project, "order_no, v", "(4711, 'b'), (4711, 'c'), (1, 'd')")
    assert "order_no = 4711" in project.ta("run", exit=1).output
    assert stored(project) == [(4711, "a")]


def test_duckdb_merge_options(duck):
    merge = {"incremental_strategy": "merge", "unique_key": "id"}
    clauses = {
        "when_matched": [
            {"action": "delete", "condition": "DBT_INTERNAL_SOURCE.n < 0"},
            {"action": "update", "mode": "star"},
        ],
        "when_not_matched": [
            {
                "action": "insert",
                "mode": "explicit",
                "insert": {"columns": ["id", "n"], "values": ["DBT_INTERNAL_SOURCE.id", "0"]},
            },
            {"action": "update", "by": "source", "set_expressions": {"n": "99"}},
        ],
    }
    summed = {"n": "DBT_INTERNAL_DEST.n + DBT_INTERNAL_SOURCE.n"}
    duck.write(
        {
            "models/clauses.sql": model(**merge, merge_clauses=clauses),
            "models/summed.sql": model(**merge, merge_update_set_expressions=summed, merge_returning_columns=["id"]),
            "models/guarded.sql": model(
                incremental_strategy="merge",
                merge_on_using_columns=["id"],
                merge_update_condition="DBT_INTERNAL_SOURCE.n > 0",
                merge_insert_condition="false",
            ),
        }
    )
    load(duck, "id, n", "(1, 1), (2, 1), (3, 1)")
    duck.ta("run")
    load(duck, "id, n", "(2, -1), (3, 5), (4, 5)")
    duck.ta("run")
    assert stored(duck, "clauses") == [(1, 99), (3, 5), (4, 0)]
    assert stored(duck, "summed") == [(1, 1), (2, 0), (3, 6), (4, 5)]
    assert stored(duck, "guarded") == [(1, 1), (2, 1), (3, 5)]


def test_each_on_schema_change_mode(project):
    modes = ("ignore", "fail", "append_new_columns", "sync_all_columns")
    project.write({f"models/m_{mode}.sql": model(on_schema_change=mode) for mode in modes})
    load(project, "id, old", "(1, 'a')")
    project.ta("run")
    load(project, "added, id", "('b', 2)")
    output = project.ta("run", exit=1).output
    assert "added is new; old is gone" in output
    assert "no longer gives these columns" in output
    assert stored(project, "m_ignore") == stored(project, "m_fail") == [(1, "a")]
    assert stored(project, "m_append_new_columns") == [(1, "a", None), (2, None, "b")]
    assert stored(project, "m_sync_all_columns") == [(1, None), (2, "b")]
    load(project, "added, old, id", "('b', 'c', 3)")
    project.ta("run -s m_ignore")
    assert stored(project, "m_ignore") == [(1, "a"), (3, "c")]


CHANGES = [  # the first value, the second, and how the two then read
    ("1", "2.6", [1, Decimal("2.6")]),
    ("2.6", "1000", [Decimal("2.6"), 1000]),
    ("1", "5000000000", [1, 5000000000]),
    ("1", "cast(0.5 as double precision)", [1, 0.5]),
    ("cast(1 as bigint)", "cast(0.5 as double precision)", [1, 0.5]),
    ("date '2024-01-01'", "timestamp '2024-01-02 13:30:00'", [datetime(2024, 1, 1), datetime(2024, 1, 2, 13, 30)]),
    ("cast('a' as varchar(1))", "cast('long' as varchar(4))", ["a", "long"]),
    ("array[1]", "array[1.5]", [[1], [Decimal("1.5")]]),
    ("null", "timestamp '2024-01-01'", [None, datetime(2024, 1, 1)]),
    ("true", "null", [True, None]),
    ("'a'", "7", ["a", "7"]),
]


@pytest.mark.parametrize("mode", ["ignore", "sync_all_columns"])
def test_a_change_of_type_changes_no_value(project, mode):
    project.write({"models/on_top.sql": "select * from {{ ref('m') }}"})
    for turn, selected in enumerate(("m+", "m")):
        columns = ", ".join(f"{change[turn]} as c{number}" for number, change in enumerate(CHANGES))
        project.write({"models/m.sql": model(f"select {turn} as turn, {columns}", on_schema_change=mode)})
        project.ta(f"run -s {selected}")
    rows = project.sql("select * from analytics.on_top order by turn")
    assert list(map(list, zip(*rows, strict=True)))[1:] == [values for *_, values in CHANGES]


@pytest.mark.parametrize(("first", "second"), [("1", "'abc'"), ("9007199254740993", "date '2024-01-01'")])
def test_a_column_that_fits_neither_type_is_named(project, first, second):
    project.write({"models/m.sql": model(f"select {first} as amount")}).ta("run")
    output = project.write({"models/m.sql": model(f"select {second} as amount")}).ta("run", exit=1).output
    assert "The column 'amount' is stored as" in output
    assert stored(project) == [(int(first),)]


def test_a_dry_run_changes_no_stored_row(project):
    project.write({"models/m.sql": model("select 1 as id, 'a' as v", on_schema_change="sync_all_columns")}).ta("run")
    project.write({"models/m.sql": model("select 2 as id", on_schema_change="sync_all_columns")})
    project.ta("run --empty")
    project.ta("run --empty --full-refresh")
    assert stored(project) == [(1, "a")]


def test_a_failed_run_takes_back_its_schema_change_and_its_delete(project):
    project.write({"models/m.sql": model("select 1 as id", unique_key="id")}).ta("run")
    failing = model(
        "select 1.0 as id, 2 as added", unique_key="id", on_schema_change="sync_all_columns", post_hook="select no"
    )
    project.write({"models/m.sql": failing}).ta("run", exit=1)
    assert stored(project) == [(1,)]


def test_a_project_brings_its_own_strategy_or_overrides_ours(project):
    macros = """
        {% macro get_incremental_only_new_sql(args) %}
          {% set names = get_quoted_csv(args.dest_columns | map(attribute='name')) %}
          insert into {{ args.target_relation }} ({{ names }}) select {{ names }} from {{ args.temp_relation }}
          where {{ args.unique_key }} not in (select {{ args.unique_key }} from {{ args.target_relation }})
        {% endmacro %}
        {% macro default__get_merge_sql(target, source, key, columns, predicates) %}
          {{ dbt.default__get_merge_sql(target, source, key, columns, predicates) }};
          update {{ target }} set v = upper(v)
        {% endmacro %}"""
    project.write(
        {
            "macros/strategies.sql": macros,
            "models/own.sql": model(incremental_strategy="only_new", unique_key="id"),
            "models/merged.sql": model(incremental_strategy="merge", unique_key="id"),
        }
    )
    load(project, "id, v", "(1, 'a')")
    project.ta("run")
    load(project, "id, v", "(1, 'b'), (2, 'b')")
    project.ta("run")
    assert stored(project, "own") == [(1, "a"), (2, "b")]
    assert stored(project, "merged") == [(1, "B"), (2, "B")]
    project.write({"models/typo.sql": model(incremental_strategy="marge")})
    assert "marge" in project.ta("run -s typo", exit=1).output


def test_a_python_model_is_incremental(duck):
    code = """
        def model(dbt, session):
            dbt.config(materialized="incremental", unique_key="id")
            rows = dbt.source("raw", "t")
            return rows.filter(f"id >= (select max(id) from {dbt.this})") if dbt.is_incremental else rows
        """
    duck.write({"models/m.py": code})
    load(duck, "id, v", "(1, 'a'), (2, 'a')")
    duck.ta("run")
    load(duck, "id, v", "(1, 'b'), (2, 'b'), (3, 'b')")
    duck.ta("run")
    assert stored(duck) == [(1, "a"), (2, "b"), (3, "b")]
    assert list(duck.relations()) == ["m"]


def test_a_contract_decides_the_types_on_every_run(pg):
    def contract(size):
        columns = [{"name": "v", "data_type": f"varchar({size})"}, {"name": "n", "data_type": "numeric(6,2)"}]
        return {"models/m.yml": f"models: [{{name: m, columns: {columns}}}]"}

    pg.write(contract(2) | {"models/m.sql": model(contract={"enforced": True}, on_schema_change="append_new_columns")})
    load(pg, "v, n", "('ab', 1.5)")
    pg.ta("run")
    load(pg, "v, n", "('abc', 2.5)")
    assert "too long" in pg.ta("run", exit=1).output
    pg.write(contract(3)).ta("run")
    assert stored(pg) == [("ab", 1.5), ("abc", 2.5)]
    assert stored(pg, columns="pg_typeof(v)::text, scale(n)") == [("character varying", 2)] * 2


def test_a_dry_run_takes_back_what_hooks_did_to_stored_rows(project):
    clears = "{% if is_incremental() %} delete from {{ this }} {% endif %}"
    project.write({"models/m.sql": model(pre_hook=clears, on_schema_change="append_new_columns")})
    load(project, "id", "(1)")
    project.ta("run")
    load(project, "id, v", "(2, 'new')")
    project.ta("run --empty")
    assert stored(project) == [(1, None)]
    project.ta("run")
    assert stored(project) == [(2, "new")]


def test_syncing_with_a_relation_that_does_not_exist_drops_no_column(duck):
    sync = """
        {% macro sync() %}
          {% set missing = ref('m').incorporate(path={'identifier': 'missing'}) %}
          {% do process_schema_changes('sync_all_columns', missing, ref('m')) %}
        {% endmacro %}"""
    duck.write({"macros/sync.sql": sync, "models/m.sql": model("select 1 as a, 2 as b")}).ta("run")
    assert "cannot be read" in duck.ta("run-operation sync", exit=1).output
    assert stored(duck) == [(1, 2)]
