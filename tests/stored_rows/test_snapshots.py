"""Snapshots: dbt's table, with versions that never overlap."""

from datetime import date, datetime
from decimal import Decimal
from hashlib import md5

import pytest
from model_helpers import load, snapshot, stored

CHECK = {"unique_key": "id", "strategy": "check", "check_cols": "all"}
TIMESTAMP = {"unique_key": "id", "strategy": "timestamp", "updated_at": "ts"}


def versions(project, columns, name="s"):
    return project.sql(f"select {columns} from analytics.{name} order by id, dbt_valid_from, dbt_valid_to nulls last")


def test_a_yaml_snapshot_has_dbts_columns_and_ids(project):
    far = (
        "to_timestamp('9999-12-31', 'YYYY-MM-DD')" if project.type == "postgres" else "cast('9999-12-31' as timestamp)"
    )
    config = TIMESTAMP | {"target_schema": "history", "dbt_valid_to_current": far, "invalidate_hard_deletes": True}
    project.write(
        {
            "snapshots/s.yaml": f"snapshots: [{{name: s, relation: \"source('raw', 't')\", config: {config}}}]".replace(
                "\\'", "''"
            )
        }
    )
    load(project, "id, v, ts", "(1, 'a', timestamp '2025-01-01'), (2, 'a', timestamp '2025-01-01')")
    project.ta("snapshot")
    load(project, "id, v, ts", "(2, 'b', timestamp '2025-02-01')")
    project.ta("snapshot")
    project.ta("snapshot")
    names = project.sql(
        "select column_name from information_schema.columns where table_name = 's' order by ordinal_position"
    )
    assert [name for (name,) in names] == [
        "id",
        "v",
        "ts",
        "dbt_scd_id",
        "dbt_updated_at",
        "dbt_valid_from",
        "dbt_valid_to",
    ]
    deleted, old, new = project.sql("select dbt_scd_id, cast(dbt_valid_to as date) from history.s order by id, ts")
    assert date(2025, 2, 1) < deleted[1] < date(9999, 1, 1)
    assert old == (md5(b"2|2025-01-01 00:00:00").hexdigest(), date(2025, 2, 1))
    assert new == (md5(b"2|2025-02-01 00:00:00").hexdigest(), date(9999, 12, 31))


def test_checked_columns_deletion_records_and_renamed_meta_columns(project):
    renamed = {"dbt_valid_from": "since", "dbt_valid_to": "until", "dbt_is_deleted": "gone"}
    project.write(
        snapshot(**CHECK | {"check_cols": ["v"]}, hard_deletes="new_record", snapshot_meta_column_names=renamed)
    )
    load(project, "id, v, noise", "(1, 5, 0), (2, 5, 0), (3, 5, 0)")
    project.ta("snapshot")
    load(project, "id, v, noise, added", "(1, null, 0, 'x'), (2, 5, 1, 'x')")
    project.ta("snapshot")
    assert project.sql("select id, v, added, until is null, gone from analytics.s order by id, since") == [
        (1, 5, None, False, "False"),
        (1, None, "x", True, "False"),
        (2, 5, None, True, "False"),
        (3, 5, None, False, "False"),
        (3, 5, None, True, "True"),
    ]


def test_duplicate_keys_are_named_and_nothing_is_written(project):
    project.write(snapshot(**CHECK))
    load(project, "id, v", "(4711, 'b'), (4711, 'c')")
    assert "id = 4711" in project.ta("snapshot", exit=1).output
    assert project.relations() == {}
    load(project, "id, v", "(4711, 'a')")
    project.ta("snapshot")
    load(project, "id, v, added", "(4711, 'b', 1), (4711, 'c', 1), (null, 'd', 1), (null, 'e', 1)")
    assert "id = 4711. Nothing" in project.ta("snapshot", exit=1).output
    assert len(stored(project, "s")[0]) == 6
    assert versions(project, "v, dbt_valid_to") == [("a", None)]


def test_columns_are_widened_and_a_dry_run_deletes_nothing(project):
    project.write(snapshot(**TIMESTAMP, hard_deletes="invalidate"))
    load(project, "id, v, ts", "(1, 1, date '2024-01-01')")
    project.ta("snapshot")
    load(project, "id, v, ts", "(1, 1.4, timestamp '2024-01-01 13:00:00')")
    project.ta("snapshot")
    project.ta("snapshot")
    project.ta("snapshot --empty")
    assert versions(project, "v, dbt_valid_to") == [(1, datetime(2024, 1, 1, 13)), (Decimal("1.4"), None)]


def test_keys_that_hash_alike_stay_apart(project):
    project.write(snapshot(**TIMESTAMP))
    load(project, "id, ts", "('', date '2024-01-01'), (null, date '2024-01-01')")
    project.ta("snapshot")
    load(project, "id, ts", "('', date '2024-01-02'), (null, date '2024-01-01')")
    project.ta("snapshot")
    assert versions(project, "id, dbt_valid_to") == [("", date(2024, 1, 2)), ("", None), (None, None)]


@pytest.mark.parametrize("stamp", ["timestamp '2999-01-01'", "timestamp '1999-01-01'", "null"])
def test_what_others_write_to_dbt_updated_at_decides_nothing(project, stamp):
    hook = {"post_hook": f"update {{{{ this }}}} set dbt_updated_at = {stamp}", "hard_deletes": "invalidate"}
    computed = TIMESTAMP | {"updated_at": "coalesce(ts, timestamp '2000-01-01')"}
    project.write(snapshot(**TIMESTAMP, **hook) | snapshot("computed", **computed, **hook))
    # The row leaves and comes back, so that its third version starts long after its own time.
    for key, day in ((1, 1), (1, 1), (1, 2), (2, 2), (1, 2), (1, 2), (1, 3)):
        load(project, "id, ts", f"({key}, timestamp '2024-01-0{day}')")
        project.ta("snapshot")
    for name in ("s", "computed"):
        assert versions(project, "id, extract(day from ts)", name) == [(1, 1), (1, 2), (1, 2), (1, 3), (2, 2)]


def test_updated_at_may_move_to_a_new_column(project):
    load(project, "id, ts", "(1, date '2024-01-01')")
    project.write(snapshot(**TIMESTAMP)).ta("snapshot")
    load(project, "id, ts, edited", "(1, date '2024-01-01', date '2024-01-02')")
    project.write(snapshot(**TIMESTAMP | {"updated_at": "greatest(ts, edited)"})).ta("snapshot")
    project.ta("snapshot")
    assert versions(project, "dbt_valid_to") == [(date(2024, 1, 2),), (None,)]


def test_an_expression_in_check_cols_is_compared_by_its_value(project):
    checks = {
        "called": ["lower(city)"],
        "aliased": ["id, lower(city) as town -- any case"],
        "mixed": ["day", "upper(city) || cast(date '2024-01-01' + interval '1' day as text)"],
        "worded": ["case when now() at time zone 'UTC' is not null then lower(city) end"],
        "documents": ["to_json(lower(city))"],
    }
    for name, check_cols in checks.items():
        project.write(snapshot(name, **CHECK | {"check_cols": check_cols}))
    for city in ("'Oslo'", "'Oslo'", "'OSLO'", "'Rome'", "cast(null as text)"):
        load(project, 'id, city, day, lower, time, "end"', f"(1, {city}, 1, 0, 0, 0)")
        project.ta("snapshot")
    for name in checks:
        assert versions(project, "city", name) == [("Oslo",), ("Rome",), (None,)], name
    project.write(snapshot("called", **CHECK | {"check_cols": ["coalesce(city, land)"]}))
    load(project, "id, city, land", "(1, cast(null as text), 'Italy')")
    project.ta("snapshot -s called")
    project.ta("snapshot -s called")
    assert versions(project, "land", "called")[2:] == [(None,), ("Italy",)]
    project.write(snapshot("called", **CHECK | {"check_cols": ["(select max(city) from raw.t)"]}))
    assert "check_cols holds a subquery" in project.ta("snapshot -s called", exit=1).output


@pytest.mark.parametrize(("no", "yes"), [("false", "true"), ("'False'", "'True'")])
def test_source_columns_may_have_the_names_that_the_snapshot_does_not_use(project, no, yes):
    renamed = {"snapshot_meta_column_names": {"dbt_updated_at": "seen_at"}}
    project.write(snapshot(**CHECK, **renamed, hard_deletes="invalidate"))
    for key, flag in ((1, no), (1, yes), (1, yes), (2, no)):
        load(project, "id, dbt_is_deleted, dbt_updated_at, dbt_start, dbt_rank", f"({key}, {flag}, 'x', 'y', 'z')")
        project.ta("snapshot")
    assert versions(project, f"dbt_is_deleted = {yes}, dbt_updated_at || dbt_start, dbt_valid_to is null") == [
        (False, "xy", False),
        (True, "xy", False),
        (False, "xy", True),
    ]


def test_source_columns_with_names_that_the_snapshot_uses_are_refused(project):
    project.write(snapshot(**CHECK))
    for name in ("dbt_valid_to", "dbt_change_type", "dbt_unique_key"):
        load(project, f"id, {name}", "(1, 2)")
        assert f"gives a column {name}" in project.ta("snapshot", exit=1).output
    assert project.relations() == {}


def test_a_deleted_row_comes_back_after_new_record_was_turned_off(project):
    for key, deletions in ((1, "new_record"), (2, "new_record"), (1, "ignore")):
        load(project, "id", f"({key})")
        project.write(snapshot(**CHECK, hard_deletes=deletions)).ta("snapshot")
    assert versions(project, "id, dbt_is_deleted") == [(1, "False"), (1, "True"), (1, "False"), (2, "False")]


def test_updated_at_may_be_a_version_number_or_text(project):
    project.write(snapshot("by_number", **TIMESTAMP | {"updated_at": "n"}) | snapshot("by_text", **TIMESTAMP))
    for n in (1, 2):
        load(project, "id, n, ts", f"(1, {n}, '2024-01-0{n}')")
        project.ta("snapshot")
    assert versions(project, "dbt_valid_from, dbt_valid_to", "by_number") == [(1, 2), (2, None)]
    assert versions(project, "dbt_valid_to", "by_text") == [("2024-01-02",), (None,)]


def test_a_damaged_history_is_continued_with_a_warning(project):
    project.write(snapshot(**CHECK))
    load(project, "id, v", "(1, 'a'), (2, 'a'), (3, 'a')")
    assert "overlap" not in project.ta("snapshot").output
    project.sql("insert into analytics.s select * from analytics.s where id = 1")
    project.sql("update analytics.s set dbt_valid_to = timestamp '2020-01-01' where id = 2")
    load(project, "id, v", "(1, 'b'), (2, 'a'), (3, 'a')")
    assert "for id = 1; id = 2." in project.ta("snapshot").output
    assert project.sql("select id, v from analytics.s where dbt_valid_to is null order by 1") == [
        (1, "b"),
        (2, "a"),
        (3, "a"),
    ]


def test_settings_that_do_not_fit_the_stored_table_are_refused(project):
    project.write(snapshot(**CHECK, dbt_valid_to_current="date '9999-12-31'"))
    load(project, "id", "(1)")
    project.ta("snapshot")
    refusals = {
        "is not this snapshot's dbt_valid_to_current": {},
        "add column dbt_is_deleted": {"hard_deletes": "new_record"},
        "has no column until": {"snapshot_meta_column_names": {"dbt_valid_to": "until"}},
        "gives a column id": {"snapshot_meta_column_names": {"dbt_scd_id": "id"}},
    }
    for message, settings in refusals.items():
        assert message in project.write(snapshot(**CHECK, **settings)).ta("snapshot", exit=1).output
    assert len(stored(project, "s")) == 1


def test_a_project_brings_its_own_strategy_clock_and_merge(project):
    macros = """
        {% macro current_timestamp() %} timestamp '{{ var("now") }}' {% endmacro %}
        {% macro snapshot_growing_strategy(node, stored, incoming, config, target_exists) %}
          {{ return({
            "unique_key": "id", "updated_at": snapshot_get_time(), "row_changed": incoming ~ ".n > " ~ stored ~ ".n",
            "scd_id": snapshot_hash_arguments(["id", "n"]), "invalidate_hard_deletes": false}) }}
        {% endmacro %}
        {% macro snapshot_merge_sql(target, source, insert_cols) %}
          {{ log("own merge", info=true) }}{{ dbt.default__snapshot_merge_sql(target, source, insert_cols) }}
        {% endmacro %}"""
    project.write({"macros/own.sql": macros} | snapshot(unique_key="id", strategy="growing"))
    for day, n in enumerate((5, 4, 6), start=1):
        load(project, "id, n", f"(1, {n})")
        output = project.ta(f"snapshot --vars '{{now: 2024-01-0{day}}}'").output
    assert "own merge" in output
    assert versions(project, "n, dbt_valid_to") == [(5, datetime(2024, 1, 3)), (6, None)]


@pytest.mark.parametrize("left", ["s.sql", "s.sql/s.sql"])
def test_the_target_folder_that_dbt_left_is_no_obstacle(duck, left):
    folder = "target/compiled/shop/snapshots"
    duck.write(snapshot(sql="select 1 as id", unique_key="id", strategy="check", check_cols="all"))
    duck.write({f"{folder}/{left}": "old"}).ta("snapshot")
    assert "select 1 as id" in (duck.root / folder / "s.sql/s.sql").read_text()


def test_json_columns_are_checked_too(project):
    project.write(snapshot(**CHECK))
    for document in ("[1]", "[1]", "[2]"):
        load(project, "id, doc", f"(1, cast('{document}' as json))")
        project.ta("snapshot")
    assert stored(project, "s", "cast(doc as text), dbt_valid_to is null") == [("[1]", False), ("[2]", True)]


@pytest.mark.parametrize(
    ("kind", "says"), [("view", "is a view, not a snapshot table"), ("table", "it has no column dbt_")]
)
def test_a_relation_that_is_no_snapshot_is_left_alone(duck, kind, says):
    load(duck, "id", "(1)")
    duck.sql(f"create schema analytics; create {kind} analytics.s as select 7 as id")
    assert says in duck.write(snapshot(**CHECK)).ta("snapshot", exit=1).output
    assert stored(duck, "s") == [(7,)]


def test_new_record_is_refused_on_a_table_that_cannot_mark_deletions(duck):
    load(duck, "id", "(1), (2)")
    duck.write(snapshot(**CHECK)).ta("snapshot")
    before = stored(duck, "s")
    load(duck, "id", "(1)")
    output = duck.write(snapshot(**CHECK, hard_deletes="new_record")).ta("snapshot", exit=1).output
    assert "new_record needs the column dbt_is_deleted" in output
    assert stored(duck, "s") == before
