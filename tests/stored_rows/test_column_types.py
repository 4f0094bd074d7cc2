"""A stored column changes type only when a value needs it, and only if every stored value survives."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from model_helpers import load, model, snapshot, stored
from waiting import blocked_sessions, wait_for

MODES = ("ignore", "append_new_columns", "sync_all_columns")


def type_of(project, name="m", column="v"):
    where = f"table_schema = 'analytics' and table_name = '{name}' and column_name = '{column}'"
    return project.sql(f"select lower(data_type) from information_schema.columns where {where}")[0][0]


def contract(data_type, **settings):
    return {
        "models/m.yml": f"models: [{{name: m, columns: [{{name: v, data_type: '{data_type}'}}]}}]",
        "models/m.sql": model(contract={"enforced": True}, on_schema_change="append_new_columns", **settings),
    }


def test_money_never_becomes_a_float(project):
    names = [*MODES, "s"]
    project.write({f"models/{mode}.sql": model(on_schema_change=mode) for mode in MODES})
    project.write(snapshot(unique_key="id", strategy="check", check_cols="all"))
    load(project, "id, v", "(1, cast(0.1 as decimal(12,2))), (2, cast(0.2 as decimal(12,2)))")
    project.ta("build")
    money = type_of(project, "s")
    load(project, "id, v", "(3, cast(10.1 as double precision))")
    project.ta("build")
    assert [str(stored(project, name, "sum(v)")[0][0]) for name in names] == ["10.40"] * 4
    assert {type_of(project, name) for name in names} == {money}
    load(project, "id, v", "(4, cast(0.125 as double precision))")
    project.ta("build")
    project.ta("snapshot")
    assert [stored(project, name, "sum(v)") for name in names] == [[(Decimal("10.525"),)]] * 4


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("timestamp '2024-03-31 02:30'", "timestamptz '2024-10-27 00:30+00'"),  # no such time; the first of two 02:30s
        ("timestamptz '2024-01-01 00:00+00'", "timestamp '2024-03-31 02:30'"),
        ("cast(0.1 as real)", "cast(0.2 as double precision)"),
        ("2", "true"),
        ("7", "'007'"),
    ],
)
def test_a_value_is_not_given_another_meaning(project, first, second):
    project.set_profile(**({"settings": {"TimeZone": "Europe/Berlin"}} if project.type == "duckdb" else {}))
    berlin = {"PGTZ": "Europe/Berlin"}
    project.write({"models/m.sql": model(f"select {first} as v")}).ta("run", env=berlin)
    before = stored(project, columns="cast(v as text)")
    output = project.write({"models/m.sql": model(f"select {second} as v")}).ta("run", exit=1, env=berlin).output
    assert "The column 'v' is stored as" in output
    assert stored(project, columns="cast(v as text)") == before


def test_sync_all_columns_follows_a_column_that_holds_another_sort_of_thing(project):
    project.write({"models/m.sql": model(on_schema_change="sync_all_columns")})
    for value, expected in (("1", [1]), ("cast(2 as bigint)", [1, 2]), ("cast(3 as text)", ["1", "2", "3"])):
        load(project, "v", f"({value})")
        project.ta("run")
        assert [v for (v,) in stored(project)] == expected
        assert type_of(project) != "bigint"


def test_untyped_parts_of_nested_values_take_a_type_later(duck):
    duck.write({"models/m.sql": model("select [] as l, {'a': null} as s")}).ta("run")
    duck.write({"models/m.sql": model("select ['x'] as l, {'a': 1.5} as s")}).ta("run")
    assert stored(duck) == [(["x"], {"a": Decimal("1.5")}), ([], {"a": None})]


def test_rows_that_a_policy_hides_survive_widening(pg):
    pg.write({"models/m.sql": model()})
    load(pg, "v, shown", "(9007199254740993, false), (1, true)")
    pg.ta("run")
    owner = f"owner_{pg.output['dbname']}"
    pg.sql(f"""
        create role {owner}; grant all on schema analytics, raw to {owner};
        alter table analytics.m owner to {owner}, enable row level security, force row level security;
        create policy small on analytics.m using (shown)""")
    pg.set_profile(role=owner)
    pg.write({"models/m.sql": model("select 0.5::float8 as v, true as shown")}).ta("run")
    assert stored(pg, columns="max(v)::text") == [("9007199254740993",)]


def test_padding_bits_and_collations_survive_widening(pg):
    pg.write({"models/m.sql": model()})
    load(pg, "c, b, v", """('a'::char(2), b'1'::bit(1), 'a'::varchar(1) collate "C")""")
    pg.ta("run")
    load(pg, "c, b, v", "('abc'::char(4), b'101'::bit(3), 'abc'::varchar(3))")
    pg.ta("run")
    assert stored(pg, columns="c, b, v, pg_collation_for(v)") == [
        ("a ", "1", "a", '"C"'),
        ("abc ", "101", "abc", '"C"'),
    ]


def test_json_goes_into_jsonb_unless_a_key_would_be_lost(pg):
    pg.write({"models/m.sql": model()})
    for value, code in (("'{\"a\": 1}'::jsonb", 0), ('\'{"c":1,"b":2}\'::json', 0), ('\'{"a":1,"a":2}\'::json', 1)):
        load(pg, "v", f"({value})")
        pg.ta("run", exit=code)
    assert (type_of(pg), stored(pg)) == ("jsonb", [({"a": 1},), ({"b": 2, "c": 1},)])


def test_a_partition_key_takes_values_that_fit(pg):
    pg.sql("""
        create schema analytics;
        create table analytics.m (v date) partition by range (v);
        create table analytics.rest partition of analytics.m default""")
    load(pg, "v", "(timestamp '2024-03-01')")
    pg.write({"models/m.sql": model(unique_key="v")}).ta("run")
    assert stored(pg, columns="v::text") == [("2024-03-01",)]


def test_on_schema_change_fail_ignores_the_precision_of_a_time(pg):
    pg.write({"models/m.sql": model(on_schema_change="fail")})
    for value in ("'2024-01-01 10:00:00.123456'::timestamp", "'2024-01-02'::timestamp(0)"):
        load(pg, "v", f"({value})")
        pg.ta("run")
    assert stored(pg, columns="v::text") == [("2024-01-01 10:00:00.123456",), ("2024-01-02 00:00:00",)]


def test_a_contract_rounds_no_value_on_any_run(pg):
    pg.write(contract("numeric(6,2)"))
    for value, code in (("1.555", 1), ("1.500", 0), ("2.555", 1), ("2.5", 0)):
        load(pg, "v", f"({value})")
        assert ("too precise" in pg.ta("run", exit=code).output) == bool(code)
    assert stored(pg, columns="v::text") == [("1.50",), ("2.50",)]


def test_macros_cut_no_text_and_leave_their_source_alone(pg):
    macros = """
        {% macro cut() %}{% do alter_column_type(ref('m'), 'v', 'varchar(1)') %}{% endmacro %}
        {% macro expand() %}
          {% do adapter.expand_target_column_types(source('raw', 't'), ref('m')) %}{% do adapter.commit() %}
        {% endmacro %}"""
    pg.write({"macros/m.sql": macros, "models/m.sql": model("select 'ab'::varchar(2) as v, 1 as n")}).ta("run")
    load(pg, "v, n", "('a'::varchar(9), 1::bigint)")
    assert "too long" in pg.ta("run-operation cut", exit=1).output
    pg.ta("run-operation expand")
    pg.sql("insert into analytics.m values ('123456789', 2)")
    assert stored(pg) == [("123456789", 2), ("ab", 1)]
    assert pg.sql("select pg_typeof(n)::text from raw.t") == [("bigint",)]


def test_a_row_that_is_committed_while_a_column_widens_is_not_rounded(pg):
    beyond_floats = 2**53 + 1
    load(pg, "id, v", "(1, 1::bigint)")
    pg.write({"models/m.sql": model()}).ta("run")
    load(pg, "id, v", "(2, 1e300::float)")
    with ThreadPoolExecutor() as pool, pg.connect() as writer:
        writer.execute(f"begin; insert into analytics.m values (3, {beyond_floats})")
        run = pool.submit(pg.ta, "run", exit=None)
        wait_for(lambda: blocked_sessions(pg), "the build to wait")
        writer.execute("commit")
    run.result()
    assert pg.sql("select v::numeric from analytics.m where id = 3") == [(beyond_floats,)]
