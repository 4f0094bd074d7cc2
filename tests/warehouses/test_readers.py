"""Builds on PostgreSQL beside other sessions that read, or build, the same relations."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
from model_helpers import table
from waiting import blocked_sessions, wait_for

# Each run of it takes a number from a sequence, which no rollback gives back.
COUNTED = "select nextval('raw.runs')::int as x"
OWN = """
    {% materialization own, default %}
      {% set target, old = this.incorporate(type='table'), load_relation(this) %}
      {% set draft, backup = make_intermediate_relation(target), make_backup_relation(target, 'table') %}
      {% call statement('main') %}{{ get_create_table_as_sql(False, draft, sql) }}{% endcall %}
      {% if old %}{% do adapter.rename_relation(old, backup) %}{% endif %}
      {% do adapter.rename_relation(draft, target) %}
      {% do adapter.commit() %}
      {% do drop_relation_if_exists(load_relation(backup)) %}
      {{ return({'relations': [target]}) }}
    {% endmaterialization %}
    {% materialization in_one, default %}
      {% set target, old = this.incorporate(type='table'), load_relation(this) %}
      {% call statement('main') %}
        {{ get_replace_sql(old, target, sql) if old else get_create_table_as_sql(False, target, sql) }}
      {% endcall %}
      {% do adapter.commit() %}
      {{ return({'relations': [target]}) }}
    {% endmaterialization %}
"""
KEY = "alter table {{ this }} add foreign key (x) references raw.t"
SYNCED = {"materialized": "incremental", "on_schema_change": "sync_all_columns"}
CHANGES = {
    "table": (table(COUNTED), table(COUNTED)),
    "view": ("select 1 as x", "select 2 as x"),
    "materialized view": (table(COUNTED, materialized="materialized_view"),) * 2,
    "columns": (table(f"{COUNTED}, 1 as gone", **SYNCED), table(f"{COUNTED}, 1 as added", **SYNCED)),
    "own": (table(COUNTED, materialized="own"),) * 2,
    "own in one statement": (table(COUNTED, materialized="in_one"),) * 2,
}


@contextmanager
def open_transaction(pg, sql):
    with pg.connect() as reader:
        reader.execute(f"set application_name = 'reports'; begin; {sql}")
        yield reader


def is_watching(pg):
    """Whether a build has left the queue, and looks at who is in its way."""
    others = "datname = current_database() and pid <> pg_backend_pid()"
    return pg.sql(f"select pid from pg_stat_activity where {others} and query like '%pg_stat_clear_snapshot%'")


@pytest.mark.parametrize("kind", CHANGES)
def test_others_read_on_while_a_build_waits_for_a_reader(pg, kind):
    before, after = CHANGES[kind]
    pg.sql("create sequence raw.runs")
    pg.write({"models/m.sql": before, "macros/own.sql": OWN}).ta("run")
    pg.write({"models/m.sql": after})
    with ThreadPoolExecutor() as pool, open_transaction(pg, "select * from analytics.m"):
        build = pool.submit(pg.ta, "run")
        wait_for(lambda: is_watching(pg) or (build.done() and build.result()), "the build to leave the queue")
        assert pg.sql("select x from analytics.m") == [(1,)]
    build.result()
    assert pg.sql("select max(x) from analytics.m") == [(2,)]  # so the query ran once


def test_a_build_names_the_reader_and_gives_up_with_nothing_changed(pg):
    pg.write({"models/m.sql": table("select 1 as x")}).ta("run")
    pg.write({"models/m.sql": table("select 2 as x")})
    with open_transaction(pg, "select x as private_words from analytics.m") as reader:
        output = pg.ta("run", exit=1, env={"TA_LOCK_TIMEOUT": "1.5"}).output
        whom = (
            rf"analytics.m, which is in use by pid {reader.info.backend_pid} \(user \w+, application 'reports', .* s\)"
        )
    assert re.search(f"Gave up after 1.5 s of waiting for {whom}", output)
    assert "private_words" not in output
    assert pg.sql("select x from analytics.m") == [(1,)]
    assert pg.relations() == {"m": "BASE TABLE"}


def test_waiting_for_another_build_names_it_and_has_the_same_limit(pg):
    pg.write({"models/m.sql": table("select 1 as x")})
    with open_transaction(pg, "select pg_advisory_xact_lock(hashtextextended('analytics.m', 0))") as other:
        output = pg.ta("run", exit=1, env={"TA_LOCK_TIMEOUT": "0"}).output
        assert f"analytics.m, which is in use by pid {other.info.backend_pid}" in output


def test_the_limit_is_not_for_turns_that_a_run_takes_with_itself(pg):
    pg.sql("create table raw.t (x int primary key); insert into raw.t values (1)")
    model = table("select 1 as x from pg_advisory_xact_lock_shared(1)", post_hook=KEY)
    pg.write({"models/a.sql": model, "models/b.sql": model}).ta("run")
    with ThreadPoolExecutor() as pool, pg.connect() as gate:
        gate.execute("select pg_advisory_lock(1)")
        build = pool.submit(pg.ta, "run", env={"TA_LOCK_TIMEOUT": "0"})
        tries = set()
        waits = "select waitstart from pg_locks where locktype = 'advisory' and not granted and waitstart is not null"
        wait_for(lambda: tries.update(pg.sql(waits)) or len(tries) > 2 or build.done(), "a second try")
        assert blocked_sessions(pg)
    build.result()


def test_readers_that_always_overlap_neither_starve_a_build_nor_fail(pg):
    pg.sql("create sequence raw.runs")
    files = {"models/m.sql": CHANGES["columns"][0], "models/o.sql": CHANGES["own"][0], "macros/own.sql": OWN}
    pg.write(files).ta("run")
    pg.sql("create view raw.low as select m.x from analytics.m m, analytics.o; create view raw.top as table raw.low")
    done = threading.Event()

    def read(delay):
        done.wait(delay)
        with pg.connect() as connection:
            while not done.is_set():
                assert connection.execute("select count(*), pg_sleep(0.6) from raw.top").fetchone()[0]

    pg.write({"models/m.sql": table("select 5000000000 as x, 1 as added", **SYNCED)})
    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(read, delay) for delay in (0, 0.2, 0.4)]
        try:
            pg.ta("run", env={"TA_LOCK_TIMEOUT": "120"})
        finally:
            done.set()
    for reader in readers:
        reader.result()
    assert pg.sql("select max(x) from raw.top") == [(5000000000,)]


def test_a_reader_with_an_older_snapshot_keeps_the_rows_of_a_seed_or_refilled_table(pg):
    pg.write({"seeds/s.csv": "x\n1\n", "models/m.sql": table("select 1 as x")}).ta("build")
    pg.sql("create materialized view raw.kept as select x from analytics.m")
    with pg.connect() as reader:
        reader.execute("begin isolation level repeatable read; select 1")
        pg.write({"seeds/s.csv": "x\n2\n", "models/m.sql": table("select 2 as x")}).ta("build")
        assert reader.execute("select s.x, m.x from analytics.s s, analytics.m m").fetchall() == [(1, 1)]
    assert pg.sql("select s.x, m.x from analytics.s s, analytics.m m") == [(2, 2)]


def test_statements_that_are_sent_together_still_fail_together(pg):
    hook = "create table raw.made (x int); drop table raw.absent"
    pg.write({"models/m.sql": table("select 1 as x", post_hook={"sql": hook, "transaction": False})}).ta("run", exit=1)
    with pytest.raises(psycopg.errors.UndefinedTable):
        pg.sql("table raw.made")
