import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from model_helpers import index_count, readers, table
from waiting import blocked_sessions, wait_for


@pytest.mark.parametrize("new_value", ["2", "2.5"], ids=["same type", "another type"])
def test_views_on_a_rebuilt_table_keep_owner_grants_comments_and_options(pg, roles, new_value):
    ana, bo, cy = roles
    pg.write({"models/base.sql": table("select 1 as x"), "models/mid.sql": "select x from {{ ref('base') }}"}).ta("run")
    pg.sql(f"""
        create view raw."Hand made" with (security_barrier) as select x from analytics.mid;
        create materialized view raw.stored as select x from raw."Hand made" with no data;
        create index on raw.stored (x);
        grant select on analytics.mid to {ana};
        alter view raw."Hand made" owner to {ana};
        grant select on raw."Hand made" to {bo};
        comment on view raw."Hand made" is 'it''s mine';
        comment on column raw."Hand made".x is 'a number';
        alter default privileges grant select on tables to {cy};
    """)
    pg.write({"models/base.sql": table(f"select {new_value} as x, 0 as added")}).ta("run -s base")
    assert pg.sql('select x::text from raw."Hand made"') == [(new_value,)]
    assert pg.sql(
        "select relowner::regrole::text, reloptions, obj_description(oid), col_description(oid, 1)"
        " from pg_class where relname = 'Hand made'"
    ) == [(ana, ["security_barrier=true"], "it's mine", "a number")]
    assert readers(pg, roles, 'raw."Hand made"') == [ana, bo]
    assert index_count(pg, "stored") == 1
    assert pg.relations() == {"base": "BASE TABLE", "mid": "VIEW"}


def test_a_handmade_view_that_no_longer_fits_stops_the_build(pg):
    pg.write({"models/base.sql": table("select 1 as x")}).ta("run")
    pg.sql("create view raw.handmade as select x from analytics.base")
    output = pg.write({"models/base.sql": table("select 2 as y")}).ta("run", exit=1).output
    assert "raw.handmade" in output
    assert pg.sql("select x from raw.handmade") == [(1,)]
    assert pg.relations() == {"base": "BASE TABLE"}


def test_a_projects_view_that_no_longer_fits_is_rebuilt_or_reported(pg):
    def models(column):
        mid = f"select {column} as value from {{{{ ref('base') }}}}"
        return {"models/base.sql": table(f"select '{column}' as {column}"), "models/mid.sql": mid}

    pg.write(models("x")).ta("run")
    pg.sql("create view raw.handmade as select value from analytics.mid")
    pg.write(models("y")).ta("run")
    assert pg.sql("select * from raw.handmade") == [("y",)]

    assert "raw.handmade" in pg.write(models("z")).ta("run -s base", exit=1).output
    pg.sql("drop view raw.handmade")
    assert "analytics.mid" in pg.ta("run -s base").output
    assert pg.relations() == {"base": "BASE TABLE"}


def test_what_our_role_may_not_touch_is_kept_while_the_columns_stay(pg, roles):
    builder = roles[0]
    pg.sql(f"grant create on database {pg.output['dbname']} to {builder}")
    pg.set_profile(role=builder)
    pg.write({"models/t.sql": table("select 1 as x"), "models/v.sql": "select 1 as y"}).ta("run")
    pg.sql("create view raw.theirs as select x, y from analytics.t, analytics.v")
    pg.write({"models/t.sql": table("select 2 as x"), "models/v.sql": "select 3 as y"}).ta("run")
    assert pg.sql("select * from raw.theirs") == [(2, 3)]
    assert "raw.theirs" in pg.write({"models/t.sql": table("select 4 as x, 5 as z")}).ta("run", exit=1).output
    assert pg.relations() == {"t": "BASE TABLE", "v": "VIEW"}


def test_tables_under_shared_views_are_rebuilt_in_parallel_while_others_read(pg):
    names = "abcdef"
    model = "select {{ var('n') }}::{{ var('type') }} as x from pg_advisory_xact_lock_shared(1)"
    pg.write({f"models/{name}.sql": table(model) for name in names}).ta("run --vars '{n: 0, type: int}'")
    pg.sql(f"""
        create view raw.every as {" union all ".join(f"select x from analytics.{name}" for name in names)};
        create view raw.above as select x from analytics.f union all select x from raw.every;
    """)
    done, counts = threading.Event(), []

    def read():
        with pg.connect() as connection:
            while not done.wait(0.002):
                try:
                    counts.append(connection.execute("select count(*) from raw.above").fetchone()[0])
                except Exception as error:
                    counts.append(error)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for n, dtype in enumerate(("int", "bigint", "bigint"), 1):
            with ThreadPoolExecutor() as pool, pg.connect() as gate:
                gate.execute("select pg_advisory_lock(1)")  # until all six models are under way
                run = pool.submit(pg.ta, f"run --threads 6 --vars '{{n: {n}, type: {dtype}}}'")
                wait_for(lambda: blocked_sessions(pg) == 6, "the models")
            run.result()
    finally:
        done.set()
        reader.join()
    assert set(counts) == {7}
    assert pg.sql("select distinct x from raw.above") == [(3,)]


def test_a_reader_that_never_lets_go_ends_the_wait_with_a_message(pg):
    pg.write({"models/base.sql": table("select 1 as x"), "models/v.sql": "select * from {{ ref('base') }}"}).ta("run")
    with pg.connect() as reader:
        reader.execute("begin; select * from analytics.v")
        assert "TA_LOCK_TIMEOUT" in pg.ta("run -s base", exit=1, env={"TA_LOCK_TIMEOUT": "0"}).output


@pytest.mark.parametrize("materialized", ["table", "incremental", "materialized_view"])
def test_grants_follow_the_config(pg, roles, materialized):
    for wanted in (roles[:2], roles[1:], []):
        pg.write({"models/m.sql": table("select 1 as x", materialized=materialized, grants={"select": wanted})}).ta(
            "run"
        )
        assert readers(pg, roles, "analytics.m") == wanted


def test_a_materialized_view_is_refreshed_and_follows_its_query_and_indexes(pg):
    def run(column="n", exit=0, **config):
        model = table(f"select {column} as x from raw.t", materialized="materialized_view", **config)
        pg.write({"models/m.sql": model}).ta("run", exit=exit)
        return pg.sql("select x, 'analytics.m'::regclass::oid from analytics.m")[0]

    pg.sql("create table raw.t as select 1 as n")
    _, oid = run(indexes=[{"columns": ["x"]}])
    pg.sql("update raw.t set n = 2")
    assert run(indexes=[{"columns": ["x"]}], on_configuration_change="fail") == (2, oid)
    run(exit=1, on_configuration_change="fail")
    assert run(indexes=[{"columns": ["x"], "unique": True}, {"columns": ["x"], "type": "hash"}]) == (2, oid)
    assert index_count(pg, "m") == 2
    assert run("n * 10")[0] == 20


def test_unlogged_tables_and_the_limit_on_names(pg):
    longest = "n" * 63
    pg.write({f"models/{longest}.sql": table("select 1 as x", unlogged=True)}).ta("run")
    output = pg.write({f"models/{longest}2.sql": table("select 2 as x")}).ta("run", exit=1).output
    assert "longer than 63" in output
    assert pg.sql(f"select x, relpersistence from analytics.{longest}, pg_class where relname = '{longest}'") == [
        (1, "u")
    ]


def test_a_seeds_long_column_name_is_cut_as_postgres_cuts_it_in_queries(pg):
    name = "c" * 70
    pg.write({"seeds/s.csv": f"{name}\n1\n"}).ta("seed")
    pg.ta("seed")
    assert pg.sql(f"select {name} from analytics.s") == [(1,)]


def test_profile_keys_shape_the_session(pg):
    pg.set_profile(search_path="raw, public", application_name="nightly", port=str(pg.output["port"]), autocommit=True)
    settings = "select current_setting('search_path') as path, current_setting('application_name') as name"
    pg.write({"models/m.sql": table(settings, post_hook="vacuum {{ this }}")}).ta("run")
    assert pg.sql("select * from analytics.m") == [("raw, public", "nightly")]


def test_another_database_is_refused(pg):
    output = pg.write({"models/m.sql": table("select 1 as x", database="other")}).ta("run", exit=1).output
    assert "cannot reach the database 'other'" in output


def test_backslashes_stay_text_where_the_server_reads_them_as_escapes(pg):
    text = "a\\n\\' b"
    pg.sql(f"alter database {pg.output['dbname']} set standard_conforming_strings = off")
    properties = {
        "models": [{"name": "m", "description": text, "columns": [{"name": "v", "description": text}]}],
        "unit_tests": [
            {
                "name": "u",
                "model": "n",
                "given": [{"input": "ref('m')", "rows": [{"v": text}]}],
                "expect": {"rows": [{"size": len(text)}]},
            }
        ],
    }
    files = {
        "models/m.sql": table(r"select 'x\ny' as v", persist_docs={"relation": True, "columns": True}),
        "models/n.sql": "select length(v) as size from {{ ref('m') }}",
        "models/m.yml": json.dumps(properties),
    }
    assert [result["status"] for result in pg.write(files).ta("build").results] == ["success", "pass", "success"]
    comments = "select obj_description(oid), col_description(oid, 1) from pg_class where relname = 'm'"
    assert pg.sql(comments) == [(text, text)]
    assert pg.sql("select v from analytics.m") == [("x\ny",)]  # the model's own SQL is read as dbt's would be
