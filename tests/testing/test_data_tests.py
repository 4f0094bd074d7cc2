import json
import random

import pytest

ROWS = "select * from (values (1, 'a', 1), (1, 'it''s', 2), (2, null, 9), (null, 'c', null)) as v(id, kind, parent)"


def on_column(column, *tests):
    return f"models: [{{name: m, columns: [{{name: {column}, data_tests: [{', '.join(tests)}]}}]}}]"


def failures(outcome):
    return {
        r["unique_id"].split(".")[2]: (r["status"], r["failures"]) for r in outcome.results if "test." in r["unique_id"]
    }


def test_the_generic_tests_count_what_dbt_counts(project):
    project.write(
        {
            "models/m.sql": ROWS,
            "models/m.yml": """
                models:
                  - name: m
                    columns:
                      - name: id
                        data_tests:
                          - unique: {name: unique}
                          - not_null: {name: not_null}
                          - accepted_values: {name: in_list, arguments: {values: [1, 2]}}
                          - accepted_values: {name: null_in_list, arguments: {values: [1, 'null'], quote: false}}
                      - name: kind
                        data_tests:
                          - accepted_values: {name: plain, arguments: {values: [a, c, "it's"]}}
                          - accepted_values: {name: doubled, arguments: {values: ["it''s"]}}
                          - not_null: {name: filtered, config: {where: id = 1}}
                      - name: parent
                        data_tests:
                          - relationships: {name: related, arguments: {to: "ref('m')", field: id}}
            """,
        }
    )
    assert failures(project.ta("build", exit=1)) == {
        "unique": ("fail", 1),
        "not_null": ("fail", 1),
        "in_list": ("pass", 0),
        "null_in_list": ("fail", 1),
        "plain": ("pass", 0),
        "doubled": ("fail", 2),
        "filtered": ("pass", 0),
        "related": ("fail", 1),
    }


@pytest.mark.parametrize(
    ("config", "flags", "expected"),
    [
        ("severity='warn'", "", ("warn", 4)),
        ("severity='warn'", "--warn-error", ("fail", 4)),
        ("error_if='> 4'", "", ("warn", 4)),
        ("error_if='> 4', warn_if='> 4'", "", ("pass", 4)),
        ("limit=2", "", ("fail", 2)),
        ("fail_calc='sum(parent)'", "", ("fail", 12)),
    ],
)
def test_thresholds(duck, config, flags, expected):
    duck.write({"tests/t.sql": f"{{{{ config({config}) }}}} {ROWS};"})
    assert failures(duck.ta(f"test {flags}", exit=int(expected[0] == "fail"))) == {"t": expected}


def test_a_broken_test_does_not_spoil_those_that_share_its_scan(project):
    project.write(
        {
            "models/m.sql": "select 1 as id",
            "models/m.yml": "models: [{name: m, columns: [{name: id, tests: [not_null]}, "
            "{name: gone, tests: [not_null]}]}]",
        }
    )
    statuses = project.ta("build", exit=1).statuses
    assert statuses == {"m": "success", "not_null_m_id": "pass", "not_null_m_gone": "error"}


def test_a_custom_generic_test_on_an_ephemeral_model_takes_jinja_arguments_and_its_own_config(project):
    project.write(
        {
            "tests/generic/below.sql": """
                {% test below(model, column_name, top) %}
                  {{ config(severity='warn') }}
                  with high as (select * from {{ model }} where {{ column_name }} >= {{ top }}) select * from high
                {% endtest %}
            """,
            "models/m.sql": "{{ config(materialized='ephemeral') }}" + ROWS,
            "models/m.yml": on_column("parent", """{below: {name: low, arguments: {top: "{{ var('top', 2) }}"}}}"""),
        }
    )
    assert failures(project.ta("build")) == {"low": ("warn", 2)}


def test_a_project_can_replace_a_builtin_test(duck):
    duck.write(
        {
            "macros/m.sql": "{% macro default__test_not_null(model, column_name) %}select 1{% endmacro %}",
            "models/m.sql": "select 1 as id",
            "models/m.yml": on_column("id", "{not_null: {name: a}}", "{not_null: {name: b}}"),
        }
    )
    assert failures(duck.ta("build", exit=1)) == {"a": ("fail", 1), "b": ("fail", 1)}


def test_failures_are_stored_and_replaced(project):
    project.write({"models/m.sql": ROWS, "models/m.yml": on_column("id", "not_null")})
    project.ta("build --store-failures", exit=1)
    assert project.sql("select kind from analytics_dbt_test__audit.not_null_m_id") == [("c",)]
    project.write({"models/m.yml": on_column("id", "{not_null: {config: {store_failures_as: view}}}")})
    project.ta("test", exit=1)
    assert project.relations("analytics_dbt_test__audit") == {"not_null_m_id": "VIEW"}


@pytest.mark.parametrize("seed", range(3))
def test_tests_that_share_scans_count_what_each_counts_alone(project, seed):
    rng = random.Random(seed)
    pools = [[1, 2, 3, 4, 5, 6], [1, 2, 3, 4, None, None], [1, 1, 2, 2, 3, 3], [1, 1, 2, 9, None, None]]
    columns = {f"c{n}": rng.sample(rng.choice(pools), 4) for n in range(8)}
    rows = ", ".join(str(row).replace("None", "null::int") for row in zip(*columns.values(), strict=True))
    accepted = {"accepted_values": {"arguments": {"values": [1, 2, 3, 4], "quote": False}}}
    chosen = {name: rng.sample(["unique", "not_null", accepted], rng.randint(1, 3)) for name in columns}
    described = [{"name": name, "data_tests": tests} for name, tests in chosen.items()]
    project.write(
        {
            "models/m.sql": f"select * from (values {rows}) as t({', '.join(columns)})",
            "models/m.yml": json.dumps({"models": [{"name": "m", "columns": described}]}),
        }
    )
    expected = {}
    for name, values in columns.items():
        known = [value for value in values if value is not None]
        if "unique" in chosen[name]:
            expected[f"unique_m_{name}"] = len({value for value in known if known.count(value) > 1})
        if "not_null" in chosen[name]:
            expected[f"not_null_m_{name}"] = values.count(None)
        if accepted in chosen[name]:
            expected[f"accepted_values_m_{name}__False__1__2__3__4"] = len(set(known) - {1, 2, 3, 4})
    results = project.ta("build", exit=1).results
    assert {each["unique_id"].split(".")[2]: each["failures"] for each in results} == {"m": None, **expected}


def test_a_large_tables_one_repeated_key_is_found(duck):
    keys = {
        "dense": ("n - 5", 0),
        "with_nulls": ("nullif(n % 299998, 0) * (case when n < 299998 then 1 end)", 0),
        "repeated": ("least(n, 299998)", 1),
        "sparse": ("least(n, 299998) * 1000003", 1),
        "fraction": ("n / 4", 0),
        "word": ("'k' || least(n, 299998)", 1),
    }
    selected = ", ".join(f"{sql} as {name}" for name, (sql, _) in keys.items())
    columns = [{"name": name, "data_tests": ["unique"]} for name in keys]
    duck.write(
        {
            "models/m.sql": f"{{{{ config(materialized='table') }}}} select {selected} from range(300000) as r(n)",
            "models/m.yml": json.dumps({"models": [{"name": "m", "columns": columns}]}),
        }
    )
    counted = {name: count for name, (_, count) in failures(duck.ta("build", exit=1)).items()}
    assert counted == {f"unique_m_{name}": count for name, (_, count) in keys.items()}
