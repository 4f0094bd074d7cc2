"""No value of a fixture is bent, rounded or cut."""

import random
from decimal import Decimal

import dagster as dg
from dagster_runs import definitions, launch

from transform_assets.build.testing.unit_tests.values import holds, value_sql

# The model's value, YAML that says the same, and YAML that a cast or YAML's own reading would bend into it.
EXPECTED = [
    ("2", ["2", "2.0", "'2'", "002", "2e0", "0x2"], ["2.4", "'1.5'", "9999999999999", "null"]),
    ("null", ["null", "~"], []),
    ("8", ["8"], ["010"]),
    ("cast(0.33 as numeric(6, 2))", ["0.33", "0.330", ".33"], ["0.333", "0.33000000000000000001"]),
    ("cast(12345678901234567890.12 as numeric(30, 2))", ["12345678901234567890.12"], ["12345678901234567890.13"]),
    ("cast(0.1 as real)", ["0.1", "0.10000000149011612"], ["0.100000002"]),
    ("cast(16777216 as real)", ["16777216"], ["16777217"]),
    ("cast(9007199254740992 as float8)", ["9007199254740992"], ["9007199254740993"]),
    ("cast(1 as float8) / 3", ["0.3333333333333333", "0.33333333333333333333"], ["0.333"]),
    ("cast('nan' as float8)", [".nan", "NaN"], [".inf"]),
    ("cast('abc' as varchar(3))", ["abc"], ["abcd", '"abc\\n"']),
    ("'NO'", ["NO"], ["false"]),
    ("'false'", ["false"], ["NO"]),
    ("'1.10'", ["1.10"], ["1.1"]),
    ("'0123'", ["0123"], ["83"]),
    ("'2024-01-31 10:00:00'", ["2024-01-31 10:00:00"], ["2024-01-31T10:00:00"]),
    ("true", ["true", "yes", "1", "'t'"], ["2", "0.5"]),
    ("date '2024-01-31'", ["2024-01-31", "2024-01-31 00:00:00"], ["2024-01-31 13:30:00", "'2024-01-31 00:01'"]),
    ("time '12:30:00'", ["12:30:00", "12:30"], ["'12:30:00+02'", "2024-01-31 12:30:00"]),
    (
        "timestamp '2024-01-31 13:30:00'",
        ["2024-01-31 13:30:00", "2024-01-31T13:30:00Z", "'2024-01-31 13:30:00.000+00:00'"],
        ["2024-01-31T13:30:00+02:00", "2024-01-31 13:30:00.0000001"],
    ),
    ("cast('2024-01-31 13:30:00' as timestamp(0))", ["2024-01-31 13:30:00"], ["2024-01-31 13:30:00.4"]),
    ("timestamptz '2024-01-31 11:30:00+00'", ["2024-01-31t13:30:00 +2"], ["2024-01-31T11:30:00+02:00"]),
    ("interval '90 minutes'", ["1:30:00", "90 minutes"], ["1:30:00.0000001"]),
    ("array[1, 2]", ["[1, 2]", "['1', 2.0]"], ["[1, 2.4]", "[2, 1]"]),
    ("array[array[1.5], array[2.5]]", ["[[1.50], [2.5]]"], ["[[1.5], [2.6]]"]),
    ("array['NO', 'it''s']", ["[NO, it's]"], ["[false, it's]"]),
    (
        """cast('{"b": 1, "a": [0.1, "NO"]}' as json)""",
        ["{a: [.1, NO], b: 1}", """'{"a":[0.1,"NO"],"b":1}'"""],
        ["{a: [0.1, NO], b: true}", "{a: [0.10000000000000000001, NO], b: 1}"],
    ),
    ("array[cast('{\"a\": 1}' as json)]", ["[{a: 1}]"], ["[{a: true}]"]),
]
ONLY = {
    "duckdb": [
        ("{'a': 1, 'b': 'x'}", ["{b: x, a: 1}", "\"{'a': 1, 'b': 'x'}\""], ["{a: 1.4, b: x}", "{a: 1, b: x, c: 1}"]),
        ("[1, 2]", ["'[1, 2]'"], ["'[1, 2.4]'"]),
        ("map {'a': 1}", ["{a: 1}", "'{a=1}'"], ["{a: 1.4}", "'{a=1.4}'"]),
        ("timestamp_ns '2024-01-31 00:00:00.000000001'", ["2024-01-31 00:00:00.000000001"], ["2024-01-31"]),
    ],
    "postgres": [
        ("cast('{1.5,NULL}' as numeric(4, 1)[])", ["'{1.5,NULL}'", "[1.5, null]"], ["'{1.54,NULL}'"]),
        ("cast('ab' as char(3))", ["ab"], ["ab c"]),
        ("cast(1.5 as money)", ["1.5"], ["1.504"]),
        ("cast('101' as bit(3))", ["101"], ["1011"]),
    ],
}


def statuses(project, tests):
    lines = (f"  - {{name: t{n}, {test}}}" for n, test in enumerate(tests))
    project.write({"models/unit.yml": "unit_tests:\n" + "\n".join(lines)})
    outcome = project.ta("test", exit=None)
    found = {result["unique_id"].rpartition(".t")[2]: result["status"] for result in outcome.results}
    assert found, outcome.output
    return {test: found[str(n)] for n, test in enumerate(tests)}


def test_an_expected_value_counts_as_it_is_written(project):
    wanted = {}
    for n, (sql, right, wrong) in enumerate(EXPECTED + ONLY[project.type]):
        project.write({f"models/m{n}.sql": f"select {sql} as x"})
        for value in right + wrong:
            wanted[f"model: m{n}, expect: {{rows: [{{x: {value}}}]}}"] = "pass" if value in right else "fail"
    assert statuses(project, list(wanted)) == wanted


def test_expected_rows_in_csv_and_sql_are_not_bent_either(project):
    project.write({"models/m.sql": "select 2 as n, cast(16777216 as real) as r, cast(0.1 as float8) as f"})
    wanted = {
        'format: csv, rows: "n,f\\n2.0,0.1"': "pass",
        'format: csv, rows: "n\\n2.4"': "fail",
        'format: sql, rows: "select 2.0 as n, 0.1 as f, 16777216 as r"': "pass",
        'format: sql, rows: "select 2.4 as n"': "fail",
        'format: sql, rows: "select 16777217 as r"': "fail",
    }
    found = statuses(project, [f"model: m, expect: {{{expect}}}" for expect in wanted])
    assert list(found.values()) == list(wanted.values())


def test_a_given_value_reaches_the_model_whole_or_is_refused(project):
    columns = "1 as n, cast(1 as numeric(3, 1)) as d, cast('a' as varchar(3)) as s, current_date as day, true as b"
    project.sql(f"create table raw.t as select {columns}, localtimestamp as ts, array[1] as list, 'x' as \"on\"")
    project.write({"models/m.sql": "select * from {{ source('raw', 't') }}"})
    wanted = {
        ("n: 2.4", "n: 2.4"): "pass",
        ("n: 2.4", "n: 2"): "fail",
        ("n: 123456789012345678901234", "n: 123456789012345678901234"): "pass",
        ("d: 100.25", "d: 100.25"): "pass",
        ("d: 1.25", "d: 1.3"): "fail",
        ("s: Rotterdam", "s: Rotterdam"): "pass",
        ("s: Rotterdam", "s: Rot"): "fail",
        ("on: 007", "on: '007'"): "pass",
        ("n: '{{ 1 + 1 }}'", "n: 2"): "pass",
        ("day: 2024-01-31 13:30:00", "day: 2024-01-31"): "fail",
        ("list: [1.5]", "list: [1.5]"): "pass",
        ("n: ''", "n: null"): "pass",
        ("list: []", "list: []"): "pass",
        ("b: 2", "b: true"): "error",
        ("ts: 2024-01-31T13:30:00+02:00", "ts: 2024-01-31 13:30:00"): "error",
    }
    test = "model: m, given: [{{input: \"source('raw', 't')\", rows: [{{{}}}]}}], expect: {{rows: [{{{}}}]}}"
    found = statuses(project, [test.format(*pair) for pair in wanted])
    assert dict(zip(wanted, found.values(), strict=True)) == wanted


def test_a_given_value_that_no_type_of_its_column_holds_is_named(duck):
    duck.sql("create table raw.t as select true as b")
    given = "[{input: \"source('raw', 't')\", rows: [{b: 2}]}]"
    duck.write({"models/m.yml": f"unit_tests: [{{name: u, model: m, given: {given}, expect: {{rows: []}}}}]"})
    output = duck.write({"models/m.sql": "select * from {{ source('raw', 't') }}"}).ta("test", exit=1).output
    assert "The column 'b' of" in output and "which would change 2" in output


def test_a_type_holds_just_the_numbers_that_a_cast_leaves_alone(project):
    rng = random.Random(11)
    cases = [
        (f"{Decimal(rng.randint(-999, 999) * 10 ** rng.randint(0, 3)).scaleb(-rng.randint(2, 5)):f}", dtype)
        for dtype in ("smallint", "bigint", "numeric(8,1)", "numeric(9,3)")
        for _ in range(50)
    ]
    [stored] = project.sql("select " + ", ".join(f"cast({text} as {dtype})" for text, dtype in cases))
    assert [holds(dtype, text) for text, dtype in cases] == [
        Decimal(c[0]) == v for c, v in zip(cases, stored, strict=True)
    ]
    held = [case for case in cases if holds(case[1], case[0])]
    assert project.sql("select " + ", ".join(value_sql(*case) for case in held)) == [tuple(Decimal(t) for t, _ in held)]


def test_a_seed_is_given_as_it_is_loaded(project):
    seeds = {
        "a": ("id;x\n1;1,5\n", "1.5"),
        "b": ("id, x\n1, ann\n", "ann"),
        "c": ("id,x\n1,31.01.2024\n", "2024-01-31"),
        "d": ("id,x\n1,2024-01-31T13:30:00+02:00\n", "2024-01-31 11:30:00"),
        "e": ("\ufeffid,x\r\n1,00742\r\n,\r\n", "00742"),
    }
    project.write({"dbt_project.yml": "name: shop\nprofile: shop\nseeds: {shop: {c: {+column_types: {x: date}}}}"})
    for name, (text, value) in seeds.items():
        test = (
            f"name: u{name}, model: m{name}, given: [input: ref('{name}')], expect: {{rows: [{{id: 1, x: {value}}}]}}"
        )
        project.write(
            {
                f"seeds/{name}.csv": text.encode(),
                f"models/m{name}.sql": f"select * from {{{{ ref('{name}') }}}}",
                f"models/m{name}.yml": f"unit_tests: [{{{test}}}]",
            }
        )
    project.ta("build --empty")
    assert launch(definitions(project), dg.DagsterInstance.ephemeral()).checks == {f"u{name}": True for name in seeds}
