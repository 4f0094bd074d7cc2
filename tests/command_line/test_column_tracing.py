"""Column lineage of single queries, against the expected edges in lineage.yml."""

import random
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import duckdb
import psycopg
import pytest
import yaml

from transform_assets.analysis.lineage.cache import cached_trace
from transform_assets.analysis.lineage.model import Input, Origin, Query
from transform_assets.analysis.lineage.tracer import trace

DATA = yaml.safe_load((Path(__file__).parent / "lineage.yml").read_text())
CASES = [
    pytest.param(dialect, case, id=f"{name} [{dialect}]")
    for name, case in DATA["cases"].items()
    for dialect in ("duckdb", "postgres")
    if case.get("only", dialect) == dialect
]
TABLE = Input("t", "raw.t", ("a", "b"))


@pytest.fixture(scope="module")
def connections(request):
    """Opens each warehouse on first use, with the tables of the data file in it."""
    with ExitStack() as stack:

        @cache
        def connect(dialect):
            if dialect == "duckdb":
                connection = stack.enter_context(duckdb.connect())
            else:
                output = stack.enter_context(request.getfixturevalue("postgres").database())
                login = {key: output[key] for key in ("host", "port", "user", "password", "dbname")}
                connection = stack.enter_context(psycopg.connect(autocommit=True, **login))
            connection.execute("create schema raw")
            for table, columns in DATA["tables"].items():
                connection.execute(f"create table raw.{table} ({columns})")
            return connection

        yield connect


def columns_of(connection, sql):
    return tuple(column[0] for column in connection.execute(sql).description)


def edges(lineage):
    return {name: " ".join(f"{o.node}.{o.column}" for o in origins) for name, origins in lineage.columns.items()}


@pytest.mark.parametrize(("dialect", "case"), CASES)
def test_sql_shape(connections, dialect, case):
    connection = connections(dialect)
    known = {t: columns_of(connection, f"select * from raw.{t}") for t in DATA["tables"]}
    inputs = tuple(Input(t, f'"db"."raw"."{t}"', None if t in case.get("unknown", ()) else known[t]) for t in known)
    outputs = columns_of(connection, f"select * from ({case['sql'].strip().rstrip(';')}) q")

    lineage = trace(Query(case["sql"], dialect, inputs, outputs))

    assert edges(lineage) == case["columns"]
    assert lineage.untraced.keys() == case.get("untraced", {}).keys()
    for column, words in case.get("untraced", {}).items():
        assert words in lineage.untraced[column]


def test_random_queries_have_the_edges_that_their_values_show():
    """Each input column is a list of its own name and queries only concatenate, so a value spells its origins."""
    connection = duckdb.connect()
    tables = {f"t{i}": ("a", "b", "c") for i in range(3)}
    for table, columns in tables.items():
        cells = ", ".join(f"['{table}.{column}'] as {column}" for column in columns)
        connection.execute(f"create table {table} as select {cells}")
    inputs = tuple(Input(table, table, columns) for table, columns in tables.items())
    rng = random.Random(6)

    def query(depth, names):
        if depth == 0:
            return f"select * from {rng.choice(names)}"
        form = rng.choice(["cte", "union", "by name", "join", "star"])
        inner = query(depth - 1, names)
        if form == "cte":
            name = rng.choice(["x", "y", *tables])
            return f"with {name} as ({inner}) select * from ({query(depth - 1, [*names, name])})"
        if form in ("union", "by name"):
            return f"({inner}) union all {form.replace('union', '')} ({query(depth - 1, names)})"
        if form == "star":
            return f"select * replace ({rng.choice('abc')} || b as a) from ({inner})"
        items = [" || ".join(f"{rng.choice('lr')}.{rng.choice('abc')}" for _ in range(2)) for _ in range(3)]
        select = ", ".join(f"{item} as {name}" for item, name in zip(items, rng.sample("abc", 3), strict=True))
        return f"select {select} from ({inner}) l, ({query(depth - 1, names)}) r"

    for _ in range(100):
        sql = query(3, list(tables))
        rows = connection.execute(f"select a, b, c from ({sql})").fetchall()
        seen = {name: " ".join(sorted({o for row in rows for o in row[i]})) for i, name in enumerate("abc")}
        assert edges(trace(Query(sql, "duckdb", inputs))) == seen, sql


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("select a,\n (( from raw.t", "could not be parsed at line 2"),
        ("select 'a", "could not be analysed"),
        ("select 1; select 2", "not a single query"),
        ("", "not a single query"),
        ("describe raw.t", "describe statement"),
        ("select missing as a from raw.t", "no input has a column missing"),
    ],
)
def test_what_cannot_be_traced_is_said_and_has_no_edge(sql, reason):
    lineage = trace(Query(sql, "duckdb", (TABLE,), ("a",)))
    assert lineage.columns == {"a": ()}
    assert reason in lineage.problem


def test_a_star_over_unknown_columns_says_that_there_are_more():
    lineage = trace(Query("select *, a as c from raw.t", "duckdb", (TABLE._replace(columns=None),)))
    assert edges(lineage) == {"c": "t.a"}
    assert lineage.problem == "the columns of t are unknown"


def test_stored_columns_in_another_order_are_matched_by_name():
    assert edges(trace(Query("select a, b from raw.t", "duckdb", (TABLE,), ("b", "a")))) == {"b": "t.b", "a": "t.a"}


@pytest.mark.parametrize("written", ["'data/t.csv'", "read_csv('data/t.csv', header = true)", "(select 1 as a)"])
def test_a_source_that_is_a_file(written):
    lineage = trace(Query(f"select f.* from {written} as f", "duckdb", (Input("t", written, ("a",)),)))
    assert edges(lineage) == {"a": "t.a"}


def test_a_union_of_thousands_of_parts():
    sql = " union all ".join(["select a from raw.t"] * 3000 + ["select b from raw.t"])
    assert edges(trace(Query(sql, "postgres", (TABLE,)))) == {"a": "t.a t.b"}


def test_the_cache_follows_the_sql_and_the_input_columns_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("TA_CACHE_DIR", str(tmp_path))
    star = Query("select * from raw.t", "duckdb", (TABLE,))
    assert list(cached_trace(star, "m").columns) == ["a", "b"]
    assert list(cached_trace(star._replace(inputs=(TABLE._replace(columns=("c",)),)), "m").columns) == ["c"]
    assert cached_trace(star._replace(sql="select b as a from raw.t"), "m").columns == {"a": (Origin("t", "b"),)}
    [file] = (tmp_path / "lineage").iterdir()
    file.write_text("not a trace, " * 100)
    assert cached_trace(star, "m") == cached_trace(star, "m") == trace(star)
    assert b"not a trace" not in file.read_bytes()


def test_an_unchanged_query_does_not_import_sqlglot(tmp_path, monkeypatch):
    monkeypatch.setenv("TA_CACHE_DIR", str(tmp_path))
    script = (
        "import sys; from transform_assets.analysis.lineage.cache import Query, cached_trace;"
        "print(*cached_trace(Query('select 1 as a', 'duckdb', ()), 'm').columns, 'sqlglot' in sys.modules)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert runs == ["a True\n", "a False\n"]
