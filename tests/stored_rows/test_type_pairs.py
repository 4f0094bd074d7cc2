"""For every pair of types: a column takes the incoming values with no value changed, or refuses them."""

import random
import re
from contextlib import suppress
from decimal import Decimal
from itertools import product

from transform_assets.build.session import Session
from transform_assets.core.errors import DataError
from transform_assets.sql.schema.column_types import fit_column_types
from transform_assets.warehouses.relation import Relation, literal

# The first value of each type is a plain one, which the types of its sort hold too. The others are awkward.
FLOATS = ["1", "0.5", "0.1", "NaN", "-Infinity", "1e+20", "16777216"]
TIMES = ["2024-01-01", "2024-01-01 10:00:00.123456", "infinity"]
GAP, SUMMER, WINTER = "2024-03-31 02:30:00", "2024-10-27 00:30:00+00", "2024-10-27 01:30:00+00"  # in Berlin
JSONS = ["1", '{"b":1,"a":[2]}', '{"a":1,"a":2}', '"x"', "null"]
BOTH = {
    "smallint": ["1", "-32768"],
    "integer": ["1", "2147483647", "16777217"],
    "bigint": ["1", "9007199254740993", "1000000000000000"],
    "decimal(12,2)": ["1", "0.10", "-9999999999.99"],
    "decimal(38,20)": ["1", "0.125", "0.12345678901234567891"],
    "real": FLOATS,
    "double precision": [*FLOATS, "0.30000000000000004", "1e+300"],
    "boolean": ["true", "false"],
    "text": ["1", "007", "a ", "", "true", "2024-01-01", "ok", "OK", "a long text"],
    "date": ["2024-01-01", "infinity", "0001-01-01"],
    "timestamp": [*TIMES, GAP],
    "timestamp(0)": ["2024-01-01", "2024-01-01 10:00:01"],
    "timestamptz": [*TIMES, SUMMER, WINTER],
    "time": ["10:00:00", "10:00:00.5"],
    "timetz": ["10:00:00+02"],
    "interval": ["1 day", "24 hours", "1 month 0.5 seconds"],
    "json": JSONS,
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "bytea": ["ok", r"\x00"],
    "mood": ["ok", "1"],
    "more_moods": ["ok", "sad"],
}
OWN = {
    "duckdb": {
        "ubigint": ["1", "18446744073709551615"],
        "hugeint": ["1", "-170141183460469231731687303715884105727"],
        "timestamp_ns": ["2024-01-01", "2024-01-01 10:00:00.123456789"],
        "bit": ["1", "101"],
        "text collate nocase": ["OK"],
        "integer[]": ["[1]", "[1, NULL]", "[]"],
        "integer[2]": ["[1, 2]"],
        "decimal(4,2)[]": ["[1]", "[0.10, 2]"],
        "double[]": ["[1]", "[0.125, nan]"],
        "text[][]": ["[[1]]", "[[007], NULL]"],
        "integer[][]": ["[[1]]", "[[1], [2, 3]]"],
        'struct(a integer, "b c" date)': ["{a: 1, 'b c': 2024-01-01}"],
        'struct(a double, "b c" timestamp)': ["{a: 1, 'b c': 2024-01-01}", "{a: 0.5, 'b c': '2024-01-01 10:00:00'}"],
        "struct(a integer)": ["{a: 1}"],
        "struct(z integer)": ["{z: 1}"],
        "map(text, integer)": ["{a=1}"],
        "map(text, double)": ["{a=1}", "{a=0.5}"],
    },
    "postgres": {
        "numeric": ["1", "NaN", "1e50", "0.001"],
        "varchar(2)": ["1", "a ", "ok"],
        "char(3)": ["1", "abc"],
        "char(5)": ["1", "abcde"],
        "bit(1)": ["1"],
        "bit(3)": ["101"],
        "interval day": ["1 day"],
        "time(0)": ["10:00:00"],
        "jsonb": JSONS,
        "xml": ["1", "<a/>"],
        "price": ["1", "0.1"],
        "integer[]": ["{1}", "{1,NULL}", "{{1},{2}}", "{}"],
        "decimal(4,2)[]": ["{1}", "{0.10,2}"],
        "float8[]": ["{1}", "{0.125,NaN}"],
        "varchar(2)[]": ["{1}", "{07}"],
        "text[]": ["{1}", "{abc}"],
    },
}
SETUP = {
    "duckdb": "",
    "postgres": "create domain price as numeric(4,1) check (value > 0);",
}
ENUMS = "create type mood as enum ('ok', '1'); create type more_moods as enum ('ok', '1', 'sad')"
SORTS = [  # whose plain values fit each other
    "smallint|integer|u?bigint|hugeint|decimal.[0-9,]+.|numeric|real|double precision|price",
    r"date|timestamp.*",
    "jsonb?",
    r"time|time\(0\)",
    "interval.*",
    "mood|more_moods",
    r"(integer|decimal.*|double|float8)\[\]",
    r"text|varchar\(2\)|char\(.\)",
    'struct.*"b c".*',
    "map.*",
]


def same_sort(first, second):
    return any(re.fullmatch(sort, first) and re.fullmatch(sort, second) for sort in SORTS)


def meaning(text, *, zones):
    """A value's text without what a type adds to it: zeros, midnight, quotes and spaces."""
    text = text if zones else re.sub(r"(?<=:\d\d)((?:\.\d+)?)[-+]\d\d(:\d\d)*", r"\1", text)
    text = re.sub(r", 'b c': NULL| 00:00:00|['\"\s]", "", text).lower().replace("infinity", "inf").replace("=", ":")
    tokens = re.findall(r"\d+(?:\.\d+)?(?:e[-+]\d+)?|.", text)
    return [Decimal(token) if token[0].isdigit() else token for token in tokens]


class Pair:
    def __init__(self, context, stored, incoming):
        self.context, self.run = context, context.connection.run
        for name, (data_type, values) in {"kept": stored, "staged": incoming}.items():
            rows = ", ".join(f"({number}, {literal(value)})" for number, value in enumerate(values))
            self.run(f"create temp table {name} (n integer, v {data_type}); insert into {name} values {rows}")
            context.connection.remember(Relation(None, None, name), Relation(None, None, name, "table"))

    def read(self, table):
        """The type, and the values as text."""
        rows = self.run(f"select cast(v as text) from {table} order by n", fetch=True).rows
        return self.context.connection.describe(f"select v from {table}")[0].exact_type, [text for (text,) in rows]

    def write(self, follow):
        fit_column_types(self.context, Relation(None, None, "staged"), Relation(None, None, "kept"), follow=follow)
        self.run("insert into kept select n + 100, v from staged")


def assert_unchanged(before, after, case, *, stored=False):
    (old, values), (new, now) = before, after
    zones = "with time zone" in old.lower() and "with time zone" in new.lower()
    if (old, new) == ("json", "jsonb"):
        assert [sorted(value.replace(" ", "")) for value in values] == [sorted(v.replace(" ", "")) for v in now], case
    elif (old, new) in (("FLOAT", "DOUBLE"), ("real", "double precision")) and not stored:  # exact, but longer in print
        assert [f"{float(value):.6g}" for value in values] == [f"{float(value):.6g}" for value in now], case
    elif any(re.match(r"(?i)text|varchar|character|bpchar|bit", name) for name in (old, new)) and new != "JSON":
        assert values == now, case
    else:
        assert [meaning(v, zones=zones) for v in values] == [meaning(v, zones=zones) for v in now], case


def test_no_value_changes_between_any_two_types(project):
    project.sql(SETUP[project.type] + ENUMS)
    types, rng = BOTH | OWN[project.type], random.Random(11)
    loaded = project.write({"models/m.sql": "select 1"}).load().projects["shop"]
    with Session(loaded) as session, session.context(loaded.nodes["model.shop.m"]) as context:
        connection = context.connection
        connection.run("set timezone = 'Europe/Berlin'")
        for old, new in product(types, repeat=2):
            related = same_sort(old, new)
            for turn in range(4 if related else 1) if old != new else ():
                plain = related and turn == 0
                stored = rng.sample(types[old], min(len(types[old]), rng.randint(1, 3)))
                incoming = types[new][:1] if plain else [rng.choice(types[new])]
                follow = rng.random() < 0.5
                case = f"{old} {stored} <- {new} {incoming}, follow={follow}"
                connection.begin()
                pair = Pair(context, (old, stored), (new, incoming))
                before, given = pair.read("kept"), pair.read("staged")
                with suppress(*() if plain else (DataError,)):
                    pair.write(follow)
                    data_type, values = pair.read("kept")
                    assert_unchanged(before, (data_type, values[:-1]), case, stored=True)
                    assert_unchanged(given, (data_type, values[-1:]), case)
                    assert data_type == before[0] or not plain, case
                connection.rollback()
