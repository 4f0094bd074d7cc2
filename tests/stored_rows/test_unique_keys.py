"""Rows that have no key, and merges in which rows share one."""

import pytest
from model_helpers import load, model, snapshot, stored

STRATEGIES = ("delete+insert", "merge")
MERGE = {"incremental_strategy": "merge", "unique_key": "id"}
SAME_DAY = ["DBT_INTERNAL_DEST.day = DBT_INTERNAL_SOURCE.day"]


def test_a_keyless_row_replaces_only_an_equal_one(project):
    keys = ["a", "a || b", ["a", "b"], "a, b", "(a, b)", ["a || b", "upper(a)"]]
    names = {f"m{n}_{s[0]}": (key, s) for n, key in enumerate(keys) for s in STRATEGIES}
    project.write({f"models/{name}.sql": model(unique_key=k, incremental_strategy=s) for name, (k, s) in names.items()})

    def run(key_value, *documents):
        keyless = ", ".join(f"(null, null, cast('{document}' as json))" for document in documents)
        load(project, "a, b, doc", f"('k', 'k', cast('{key_value}' as json)), {keyless}")
        project.ta("run")

    run(8, 1, 1, 2)
    run(9, 1, 3, 3)
    run(9, 3, 3, 3, 2)
    found = {name: "".join(doc for (doc,) in stored(project, name, "cast(doc as text)")) for name in names}
    assert found == dict.fromkeys(names, "1123339")


def test_keyless_rows_are_compared_by_the_values_that_are_stored(project):
    project.write({f"models/m_{s[0]}.sql": model(unique_key="id", incremental_strategy=s) for s in STRATEGIES})
    first = "(cast(null as integer), 1.0, 'a, b', 'c'), (null, 1.4, null, '')"
    second = "(cast(null as integer), 1, 'a, b', 'c'), (null, 1, 'a', 'b, c'), (null, 1, null, '')"
    for rows in (first, second, "(cast(null as integer), 1.4, 'NULL', ''), (null, 1.4, '', null)", first):
        load(project, "id, n, x, y", rows)
        project.ta("run")
    assert len(stored(project, "m_d")) == len(stored(project, "m_m")) == 6


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_predicates_bound_the_search_for_a_keyless_row_too(project, strategy):
    recent = ["DBT_INTERNAL_DEST.day > 1"]
    project.write({"models/m.sql": model(unique_key="id", incremental_strategy=strategy, predicates=recent)})
    load(project, "id, day", "(cast(null as integer), 1), (null, 2)")
    project.ta("run")
    project.ta("run")
    assert stored(project, columns="day") == [(1,), (1,), (2,)]


def test_a_merge_that_deletes_what_does_not_arrive_keeps_the_keyless_rows_that_do(duck):
    mirror = {"when_not_matched": [{"action": "insert"}, {"action": "delete", "by": "source"}]}
    duck.write({"models/m.sql": model(**MERGE, merge_clauses=mirror)})
    for rows in ("(1, 'a'), (null, 'b'), (null, 'c')", "(1, 'a'), (null, 'b'), (null, 'd')"):
        load(duck, "id, v", rows)
        duck.ta("run")
    assert stored(duck, columns="v") == [("a",), ("b",), ("d",)]
    partitions = {"dagster": {"partitions": {"column": "v", "keys": ["a", "b", "d"]}}}
    duck.write({"models/m.sql": model(**MERGE, merge_clauses=mirror, meta=partitions)})
    assert "rows of all other partitions" in duck.ta("run --vars '{partition_keys: [a]}'", exit=1).output
    assert len(stored(duck)) == 3


def test_a_merge_whose_predicates_tell_rows_apart_is_valid(project):
    project.write({"models/m.sql": model(**MERGE, incremental_predicates=SAME_DAY)})
    for rows in ("(1, 1, 10), (1, 2, 20)", "(1, 1, 11), (1, 2, 21), (1, 3, 31), (2, 1, 5), (2, 2, 6)"):
        load(project, "id, day, stock", rows)
        project.ta("run")
    merged = [(1, 1, 11), (1, 2, 21), (1, 3, 31), (2, 1, 5), (2, 2, 6)]
    assert stored(project) == merged
    ambiguous = [
        (SAME_DAY, "(1, 1, 0), (1, 1, 1), (2, 1, 0), (2, 2, 0)", "id = 1."),
        (SAME_DAY, "(7, 1, 0), (7, 1, 1)", "id = 7."),
        (["DBT_INTERNAL_DEST.day < DBT_INTERNAL_SOURCE.day"], "(2, 8, 0), (2, 9, 1)", "id = 2."),
        (["DBT_INTERNAL_DEST.day > 0"], "(1, 1, 0), (1, 2, 1)", "id = 1."),
    ]
    for predicates, rows, named in ambiguous:
        project.write({"models/m.sql": model(**MERGE, incremental_predicates=predicates)})
        load(project, "id, day, stock", rows)
        assert f"the same unique_key: {named}" in project.ta("run", exit=1).output
    assert stored(project) == merged


def test_keyless_rows_are_not_paired_with_each_other_before_they_are_told_apart(pg):
    explaining = """
        {% macro get_incremental_merge_sql(args) %}
          {% set sql = get_merge_sql(args.target_relation, args.temp_relation, args.unique_key, args.dest_columns) %}
          {% for row in run_query('explain analyze ' ~ sql) %}{{ print(row[0]) }}{% endfor %}
          {{ return('select 1') }}
        {% endmacro %}"""
    pg.write({"macros/m.sql": explaining, "models/m.sql": model(**MERGE | {"unique_key": ["a", "b"]})})
    pg.sql("create table raw.t as select nullif(n % 2, 0) * n a, null::int b, n from generate_series(1, 4000) g(n)")
    pg.ta("run")
    pg.sql("update raw.t set n = -n")
    plan = pg.ta("run").output
    assert "Join" in plan
    assert "Removed by Join Filter" not in plan
    assert len(stored(pg)) == 6000


def test_equal_keyless_versions_get_ids_of_their_own(project):
    project.write(snapshot(unique_key="id", strategy="check", check_cols="all", hard_deletes="invalidate"))
    for rows in ("(cast(null as integer), 7), (null, 7)", "(cast(null as integer), 7)"):
        load(project, "id, rowid", rows)
        project.ta("snapshot")
    assert stored(project, "s", "count(distinct dbt_scd_id), count(dbt_valid_to)") == [(2, 1)]


def test_batches_are_merged_by_predicates_that_tell_rows_apart(project):
    batched = {"incremental_strategy": "microbatch", "event_time": "day", "batch_size": "day", "begin": "2024-01-01"}
    project.write({"models/m.sql": model(**batched, unique_key="id", incremental_predicates=SAME_DAY)})
    for stock in (1, 2):
        load(project, "id, day, stock", f"(1, date '2024-01-01', {stock}), (1, date '2024-01-02', {stock + 10})")
        output = project.ta("run --event-time-start 2024-01-01 --event-time-end 2024-01-03").output
    assert stored(project, columns="stock") == [(12,), (2,)]
    assert "replaced" not in output


OWN_SNAPSHOT = """
    {% materialization snapshot, default %}
      {% set exists = load_relation(this) is not none %}
      {% set strategy = strategy_dispatch('check')(model, 'snapshotted_data', 'source_data', model.config, exists) %}
      {% if exists %}
        {% set staging = build_snapshot_staging_table(strategy, sql, this) %}
        {% set names = ['id', 'doc', 'dbt_scd_id', 'dbt_updated_at', 'dbt_valid_from', 'dbt_valid_to'] %}
        {% set write = snapshot_merge_sql(target=this, source=staging, insert_cols=names) %}
      {% else %}
        {% set write = create_table_as(false, this, build_snapshot_table(strategy, sql)) %}
      {% endif %}
      {% call statement('main') %}{{ write }}{% endcall %}
      {% do adapter.commit() %}
      {{ return({'relations': [this.incorporate(type='table')]}) }}
    {% endmaterialization %}"""


@pytest.mark.parametrize("macros", ["", OWN_SNAPSHOT], ids=["built in", "own"])
def test_keyless_versions_that_share_an_id_end_one_by_one(project, macros):
    """dbt leaves such a history."""
    project.write({"macros/own.sql": macros})
    project.write(snapshot(unique_key="id", strategy="check", check_cols="all", hard_deletes="invalidate"))
    twice = "(cast(null as integer), cast('1' as json)), (null, cast('1' as json))"
    load(project, "id, doc", f"{twice}, (null, cast('2' as json)), (null, cast('3' as json))")
    project.ta("snapshot")
    project.sql("update analytics.s set dbt_scd_id = 'same'")
    load(project, "id, doc", "(cast(null as integer), cast('1' as json)), (null, cast('3' as json))")
    assert "overlap" not in project.ta("snapshot").output
    assert stored(project, "s", "cast(doc as text), dbt_valid_to is null") == [
        ("1", False),
        ("1", True),
        ("2", False),
        ("3", True),
    ]
