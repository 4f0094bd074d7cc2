import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, datetime, timedelta

import pytest
from model_helpers import index_count, table
from waiting import wait_for

from transform_assets.build.session import Session
from transform_assets.core.errors import DatabaseError, ProjectError
from transform_assets.graph.results import Listener
from transform_assets.warehouses import warehouse_class
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.state import WarehouseBusy


@contextmanager
def opened(project, listener=None):
    with Session(project.load().projects["shop"], listener) as session:
        yield session.warehouse


@contextmanager
def held_by_another_process(path):
    code = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", code, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield holder


def test_the_cache_agrees_with_the_catalog_after_random_ddl_commits_and_rollbacks(project):
    rng, names = random.Random(5), "abc"
    project.write({f"models/{name}.sql": "select 1" for name in names}).sql("create schema analytics")
    relations = [Relation(None, "analytics", name) for name in names]
    with opened(project) as warehouse, warehouse.connection() as writer, warehouse.connection() as other:
        for _ in range(120):
            relation, elsewhere = rng.sample(relations, 2)
            old, step = writer.find_uncached(relation), rng.random()
            kind = rng.choice(["table", "view"])
            create = f"/* any */ CREATE\n{kind} {relation} as select 1 as x"
            if step < 0.35:
                rng.choice([writer.begin, writer.commit, writer.rollback])()
            elif step < 0.45:
                writer.execute(rng.choice(["begin", "commit;", "select 1; rollback"]))
            elif old is None and step < 0.7:
                with writer.changing(relation, relation.incorporate(type=kind)):
                    writer.execute(create)
            elif old is None:
                writer.execute(create)
            elif step < 0.7 and writer.find_uncached(elsewhere) is None:
                writer.execute(f"alter {old.type} {relation} rename to {elsewhere.identifier}")
            else:
                writer.execute(f"drop {old.type} {relation}")
            for connection in (writer, other):
                for each in relations:
                    cached, real = connection.find(each), connection.find_uncached(each)
                    assert (cached and cached.type) == (real and real.type)


def test_a_source_that_appears_during_the_run_is_found(project):
    with opened(project) as warehouse, warehouse.connection() as connection:
        assert connection.find(Relation(None, "raw", "t")) is None
        project.sql("create table raw.t as select 1 as x")
        assert [column.name for column in connection.columns(Relation(None, "raw", "t"))] == ["x"]


def test_cancelling_stops_the_query_in_flight_and_rolls_back(project):
    endless = {
        "duckdb": "select sum(hash(range)) from range(1e15::bigint) where range > (select nextval('raw.begun'))",
        "postgres": "select pg_sleep(600 * nextval('raw.begun'))",
    }
    project.sql("create sequence raw.begun")  # others see it advance at once, whatever the transaction

    def cancel_once_begun():
        with warehouse.connection() as watcher:
            wait_for(lambda: watcher.execute("select 1 from pg_sequences where last_value > 0", fetch=True).rows)
        warehouse.cancel()

    with opened(project) as warehouse, ThreadPoolExecutor() as pool:
        with pytest.raises(DatabaseError), warehouse.connection() as connection, connection.transaction():
            connection.execute("create table raw.half (x int)")
            cancelled = pool.submit(cancel_once_begun)
            connection.execute(endless[project.type], fetch=True)
        cancelled.result()
        with pytest.raises(DatabaseError, match="cancelled"), warehouse.connection():
            pass
    assert project.relations("raw") == {}


def test_columns_change_type_under_keys_indexes_and_views(project):
    project.sql("""
        create table raw.t (id integer primary key, n integer not null default 7, gone integer);
        create index by_n on raw.t (n);
        create index by_gone on raw.t (gone);
        insert into raw.t values (1, 2, 3);
        create view raw.v as select id, n from raw.t;
    """)
    before = index_count(project, "t")
    macro = """
        {% macro change() %}
          {% do alter_column_type(source('raw', 't'), 'id', 'bigint') %}
          {% do alter_column_type(source('raw', 't'), 'n', 'numeric(6,2)') %}
          {% do alter_relation_add_remove_columns(source('raw', 't'), [], [api.Column('gone', 'integer')]) %}
        {% endmacro %}
    """
    project.write({"macros/m.sql": macro}).ta("run-operation change")
    project.sql("insert into raw.t values (3000000000, 2.5); insert into raw.t (id) values (2)")
    assert project.sql("select * from raw.v order by 1") == [(1, 2), (2, 7), (3000000000, 2.5)]
    assert index_count(project, "t") == before - 1
    with pytest.raises(Exception, match=r"(?i)duplicate key"):
        project.sql("insert into raw.t values (1, 1)")


def test_date_arithmetic_agrees_with_python(project):
    rng, sql = random.Random(3), warehouse_class(project.type).dialect
    checks = {}
    for _ in range(25):
        a = datetime(2023, 12, 1) + timedelta(seconds=rng.randrange(10**7))
        b = a + timedelta(seconds=rng.randrange(10 ** rng.randrange(2, 9)))
        first, second = f"timestamp '{a}'", f"timestamp '{b}'"
        days = (b.date() - a.date()).days
        boundaries = {
            "year": b.year - a.year,
            "quarter": (b.year - a.year) * 4 + (b.month - 1) // 3 - (a.month - 1) // 3,
            "month": (b.year - a.year) * 12 + b.month - a.month,
            "week": b.toordinal() // 7 - a.toordinal() // 7,
            "day": days,
            "hour": days * 24 + b.hour - a.hour,
            "second": (b - a).total_seconds(),
        }
        checks |= {sql.datediff(first, second, part): count for part, count in boundaries.items()}
        checks[sql.dateadd("week", f"{days} - 3", first)] = a + timedelta(weeks=days - 3)
    checks[sql.last_day(sql.date(2024, 2, 3), "month")] = date(2024, 2, 29)
    checks[sql.last_day(sql.date(2024, 2, 3), "quarter")] = date(2024, 3, 31)
    assert project.sql(f"select {', '.join(checks)}") == [tuple(checks.values())]


def test_cross_database_macros_give_the_same_values_on_both(project):
    model = """
        select {{ dbt.listagg('s', "'-'", 'order by n desc', 2) }} as listed,
               {{ dbt.bool_or('n > 2') }} as some_big,
               {{ dbt.any_value(dbt.split_part("'a.b.c'", "'.'", -1)) }} as last_part,
               {{ dbt.hash(dbt.concat(["'a'", dbt.string_literal('b')])) }} as hashed,
               {{ dbt.array_concat(dbt.array_append(dbt.array_construct(), 1), dbt.array_construct([2, 3])) }} as ns,
               {{ dbt.position("'c'", dbt.right(dbt.replace("'abx'", "'x'", "'c'"), 2)) }} as place,
               {{ dbt.safe_cast("'5'", dbt.type_bigint()) }} as five,
               {{ dbt.cast_bool_to_text(dbt.equals(1, 1)) }} as same
        from (values (1, 'a'), (2, 'b'), (3, 'c')) v(n, s)
    """
    project.write({"models/m.sql": model}).ta("run")
    expected = ("c-b", True, "c", "187ef4436122d1cc2f40dc2b92f0eba0", [1, 2, 3], 2, 5, "true")
    assert project.sql("select * from analytics.m") == [expected]


def test_a_held_duckdb_file_is_waited_for_and_let_go_afterwards(duck):
    messages = []

    class Releasing(Listener):
        def message(self, level, text):
            messages.append(text)
            holder.stdin.close()

    with opened(duck, Releasing()) as warehouse, held_by_another_process(duck.output["path"]) as holder:
        warehouse.lock_timeout = 0
        with pytest.raises(WarehouseBusy, match=f"PID {holder.pid}"), warehouse.connection():
            pass
        warehouse.lock_timeout = 60
        with warehouse.connection() as connection:
            connection.execute("create table raw.t as select 1")
    assert f"PID {holder.pid}" in messages[0]
    with held_by_another_process(duck.output["path"]) as holder:
        holder.stdin.close()
    assert holder.returncode == 0


def test_relative_paths_start_at_the_project_whatever_the_process_does(duck, tmp_path_factory, monkeypatch):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "rows.csv").write_text("x\nwrong\n")
    monkeypatch.chdir(elsewhere)
    duck.set_profile(path="db/own.duckdb", attach=[{"path": "warehouse.duckdb", "alias": "old", "read_only": True}])
    duck.write({"rows.csv": "x\nright\n", "only_here.csv": "x\nright\n"})
    with opened(duck) as warehouse, warehouse.connection() as connection:
        for rows in ("'rows.csv'", "read_csv('./rows.csv')", "read_csv(['row*.csv'])", "'only_here.csv'"):
            assert connection.execute(f"select * from {rows}", fetch=True).rows == [("right",)]
        assert connection.execute("select 'rows.csv' is distinct from 'rows.csv'", fetch=True).rows == [(False,)]
        connection.execute("copy (select 1 as x) to 'out.csv'")
        assert "raw" in connection.schemas("old")
    assert [file.name for file in elsewhere.iterdir()] == ["rows.csv"]
    assert (duck.root / "db/own.duckdb").exists()
    assert (duck.root / "out.csv").exists()


def test_duckdb_settings_secrets_extensions_and_file_sources(duck):
    duck.set_profile(
        settings={"TimeZone": "Asia/Tokyo"},
        config_options={"default_order": "desc"},
        extensions=["json"],
        secrets=[{"type": "http", "name": "api", "bearer_token": "t0p-s3cret", "scope": ["https://a", "https://b"]}],
        keep_open=False,
    )
    model = """
        {{ log(target ~ ' t0p-s3cret', true) }}
        select x, current_setting('TimeZone') as zone, (select name from duckdb_secrets()) as secret
        from {{ source('files', 'rows') }} order by x limit 1
    """
    sources = "sources: [{name: files, meta: {external_location: 'data/{name}.csv'}, tables: [{name: rows}]}]"
    duck.write({"data/rows.csv": "x\n1\n2\n", "models/s.yml": sources, "models/m.sql": table(model)})
    assert "t0p-s3cret" not in duck.ta("run").output
    assert duck.sql("select * from analytics.m") == [(2, "Asia/Tokyo", "api")]


@pytest.mark.parametrize(
    ("output", "says"),
    [
        ({"type": "duckdb", "plugins": [{"module": "excel"}]}, "'plugins' is not supported"),
        ({"type": "duckdb", "path": "md:shop"}, "MotherDuck"),
        ({"type": "duckdb", "attach": [{"path": "a.db", "is_ducklake": True}]}, "attach.is_ducklake"),
        ({"type": "duckdb", "pth": "shop.duckdb"}, "Did you mean 'path'"),
        ({"type": "duckdb", "path": "shop.duckdb", "database": "other"}, "set it to shop"),
        ({"type": "duckdb", "settings": ["threads"]}, "'settings' must be a mapping"),
        ({"type": "postgres", "host": "h", "user": "u"}, "no 'database' and no 'schema'"),
        ({"type": "postgres", "port": "five"}, "'port' must be a whole number"),
        ({"type": "snowflake"}, "duckdb or postgres"),
    ],
)
def test_a_profile_that_cannot_work_is_refused_by_name(output, says):
    with pytest.raises(ProjectError, match=says):
        warehouse_class(output["type"]).read_profile(output)
