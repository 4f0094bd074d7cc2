"""What a connection's settings, transactions and values mean for a run."""

import json
import threading

import psycopg
import pytest
from model_helpers import table
from postgres_server import running_pooler
from waiting import blocked_sessions, wait_for

from transform_assets.build.session import Session
from transform_assets.build.source_versions import watermark

WRITE = """{% macro write(how) %}{% if execute %}
    {% if how == 'query' %}{% do run_query('delete from raw.t') %}
    {% else %}{% call statement() %}delete from raw.t{% endcall %}{% endif %}
{% endif %}{% endmacro %}"""
FRESHNESS = """
    sources:
      - name: raw
        tables: [{name: t, config: {loaded_at_field: seen, freshness: {error_after: {count: 1, period: day}}}}]
"""


def shown(project, sql):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    output = project.ta(["show", "-q", "--output", "json", "--inline-direct", sql]).output
    return json.loads(output, parse_constant=refuse)["show"]


@pytest.fixture
def filled(project):
    project.sql("create table raw.t as select 1 as id")
    return project.write({"macros/write.sql": WRITE})


@pytest.mark.parametrize(
    "command",
    [
        "show --limit -1 --inline 'delete from raw.t returning *'",
        "show --limit -1 --inline-direct 'delete from raw.t'",
        """compile --inline '{{ write("query") }}'""",
        """compile --inline '{{ write("statement") }}'""",
        *("show -s m", "compile", "docs generate", "lineage m.id"),
    ],
)
def test_looking_at_a_project_changes_nothing(filled, command):
    filled.write({"models/m.sql": "{{ write('query') }} select 1 as id"}).ta(command)
    assert filled.sql("select * from raw.t") == [(1,)]


def test_show_changes_nothing_where_the_profile_commits_each_statement(filled):
    filled.set_profile(**{"autocommit" if filled.type == "postgres" else "disable_transactions": True})
    filled.ta("show --limit -1 --inline 'delete from raw.t returning *'")
    assert filled.sql("select * from raw.t") == [(1,)]


@pytest.mark.parametrize("how", ["query", "statement"])
@pytest.mark.parametrize(
    ("file", "sql", "command", "exit"),
    [
        ("tests/t.sql", "select 1 as x where false", "test", 0),
        ("models/m.sql", table("select nope"), "run", 1),
        ("models/m.sql", table("select nope", materialized="incremental"), "run", 1),
    ],
)
def test_what_a_test_or_a_failed_model_wrote_is_rolled_back_as_in_dbt(filled, how, file, sql, command, exit):
    filled.write({file: f"{{{{ write('{how}') }}}} {sql}"}).ta(command, exit=exit)
    commits_itself = (filled.type, how) == ("duckdb", "query")
    assert filled.sql("select * from raw.t") == ([] if commits_itself else [(1,)])


@pytest.mark.parametrize("how", ["query", "statement"])
def test_what_a_built_model_wrote_while_compiling_is_kept(filled, how):
    filled.write({"models/m.sql": table(f"{{{{ write('{how}') }}}} select 1 as x")}).ta("run")
    assert filled.sql("select * from raw.t") == []


def test_a_test_may_commit_and_freshness_does_not(filled):
    sources = FRESHNESS.replace("loaded_at_field: seen", "loaded_at_query: \"{{ write('statement') }} select now()\"")
    filled.write({"models/_sources.yml": sources}).ta("source freshness")
    assert filled.sql("select * from raw.t") == [(1,)]
    filled.write({"tests/t.sql": "{{ write('statement') }}{% do adapter.commit() %} select 1 where false"}).ta("test")
    assert filled.sql("select * from raw.t") == []


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
@pytest.mark.parametrize("pooled", [False, True])
def test_a_build_that_waited_sees_the_rows_of_the_one_before(pg, postgres, level, pooled):
    model = table("select id from raw.t", materialized="incremental", unique_key="id")
    pg.sql("create table raw.t as select 1 as id")
    pg.write({"models/m.sql": model}).ta("run")
    pg.sql(
        f"update raw.t set id = 2; alter database {pg.output['dbname']} set default_transaction_isolation = '{level}'"
    )
    with running_pooler(postgres) as port, pg.connect() as other:
        pg.set_profile(**{"port": port} if pooled else {})
        other.execute("begin; select pg_advisory_xact_lock(hashtextextended('analytics.m', 0))")
        build = threading.Thread(target=pg.ta, args=["run"])
        build.start()
        wait_for(lambda: blocked_sessions(pg) or not build.is_alive(), "the build to wait")
        other.execute("insert into analytics.m values (2); commit")
        build.join()
    assert pg.sql("select id from analytics.m order by 1") == [(1,), (2,)]
    assert json.loads((pg.root / "target/run_results.json").read_text())["results"][0]["status"] == "success"


def test_through_a_pooler_our_settings_hold_for_us_and_for_no_other_client(pg, postgres, roles):
    role, database = roles[0], pg.output["dbname"]
    pg.sql(f"""
        grant create on database {database} to {role}; grant all on schema raw to {role};
        alter database {database} set datestyle = 'German'; create table raw.t as select now() as seen;
        grant select on raw.t to {role}
    """)
    state = """select current_user::text as who, current_setting('search_path') as path,
        current_setting('work_mem') as memory, current_setting('datestyle') as style"""
    hooks = {
        "pre_hook": ["set work_mem = '7MB'; create temp table ours as select 1", "select from ours; commit"],
        "post_hook": [
            {"sql": "vacuum {{ this }}", "transaction": False},
            {"sql": "begin; commit and chain", "transaction": False},
            {"sql": "commit; create table if not exists late as select 1", "transaction": False},
        ],
    }
    pg.write(
        {
            "models/_sources.yml": FRESHNESS,
            "models/hooked.sql": table(f"{state} from t", **hooks),
            "models/grows.sql": table(state, materialized="incremental", unique_key="who"),
            "models/fails.sql": table("select nope", pre_hook="set work_mem = '9MB'; commit"),
            "seeds/s.csv": "a\n1\n",
        }
    )
    with running_pooler(postgres) as port:
        clients = [
            psycopg.connect(autocommit=True, dbname=database, **postgres.login | {"port": port}) for _ in range(3)
        ]

        def seen_by_others(sql):
            # While all are in a transaction, each has another of the pool's three sessions.
            found = [client.execute(f"begin; {sql}").set_result(-1).fetchall() for client in clients]
            for client in clients:
                client.execute("commit")
            return found

        seen_by_others("create temp table theirs (); set statement_timeout = '1h'; select")
        probe = f"""{state}, current_setting('statement_timeout'), current_setting('client_connection_check_interval'),
            array(select relname::text from pg_class where relnamespace = pg_my_temp_schema())"""
        before = seen_by_others(probe)
        pg.set_profile(port=port, role=role, search_path="raw,$user", threads=2)
        for _ in range(2):
            statuses = pg.ta("build", exit=1).statuses
            assert statuses == {"hooked": "success", "grows": "success", "s": "success", "fails": "error"}
        pg.ta("source freshness")
        assert seen_by_others(probe) == before
        for client in clients:
            client.close()
    assert pg.sql("select * from analytics.hooked") == [(role, 'raw, "$user"', "7MB", "ISO, DMY")]
    assert pg.sql("select * from analytics.grows") == [(role, 'raw, "$user"', "4MB", "ISO, DMY")]
    owners = "select distinct tableowner from pg_tables where schemaname = 'analytics' or tablename = 'late'"
    assert pg.sql(owners) == [(role,)]


def test_dates_become_text_as_under_dbt_whatever_the_databases_style(pg):
    alter = f"alter database {pg.output['dbname']} set"
    pg.sql(f"{alter} datestyle = 'SQL, DMY'; {alter} intervalstyle = iso_8601; create table raw.t as select now() seen")
    models = {f"models/{name}.sql": table("select '04/03/2024'::date::text as day") for name in "ab"}
    pg.write({"models/_sources.yml": FRESHNESS, **models}).ta("run --threads 1")
    assert pg.sql("table analytics.a union table analytics.b") == [("2024-03-04",)]
    pg.ta("source freshness")
    assert shown(pg, "select interval '1 day' as span") == [{"span": "P1D"}]


ON_BOTH = {
    "'NaN'::float8": "NaN",
    "array['-infinity'::float8]": ["-Infinity"],
    "'20000-01-01'::date": "20000-01-01",
    "'24:00'::time": "24:00:00",
    "'178000000 years'::interval": "178000000 years",
}
VALUES = {
    "postgres": ON_BOTH
    | {
        "'infinity'::date": "infinity",
        "'-infinity'::timestamptz": "-infinity",
        "array['infinity'::timestamp, '2024-01-02']": ["infinity", "2024-01-02T00:00:00"],
        "'0044-03-15 BC'::timestamp": "0044-03-15 00:00:00 BC",
        "'24:00+02'::timetz": "24:00:00+02",
        "'[0044-03-15 BC,infinity)'::daterange": "[0044-03-15 BC, infinity)",
        "'{[20000-01-01,)}'::datemultirange": "{[20000-01-01, None)}",
        "'NaN'::numeric": "NaN",
        "1e400::numeric": "1" + "0" * 400,
        "'[1e999]'::json": "[1e999]",
        r"""'"\ud800"'::json""": r'"\ud800"',
        "repeat('9', 5000)::jsonb": "9" * 5000,
        r"'\xff00'::bytea": r"\xff00",
        "'10.0.0.1/8'::inet": "10.0.0.1/8",
    },
    "duckdb": ON_BOTH
    | {
        "'0044-03-15 (BC)'::date": "0044-03-15 (BC)",
        "[interval '2000000000 days']": "[2000000000 days]",
        "map {date '2024-01-02': 1}": {"2024-01-02": 1},
        r"'\xff\x00'::blob": r"\xff00",
    },
}


def test_any_value_gets_through_a_run_a_query_and_show(project):
    values = VALUES[project.type]
    printed = "{% set t = run_query('select * from ' ~ this) %}{% if execute %}{% do t.print_table() %}{% endif %}"
    sql = "select " + ", ".join(f"{value} as c{number}" for number, value in enumerate(values))
    model = table(sql, materialized="incremental", post_hook="{{ printed() }}")
    project.write({"models/m.sql": model, "macros/p.sql": f"{{% macro printed() %}}{printed}{{% endmacro %}}"})
    project.ta("run")
    assert "24:00:00" in project.ta("run").output
    assert "178000000 years" in project.ta("show -s m").output
    assert list(shown(project, "select * from analytics.m")[0].values()) == list(values.values())


def test_a_column_of_dates_with_an_odd_one_can_be_printed(project):
    query = "select * from (values (date '2024-01-02'), (date 'infinity'), (date '20000-01-01')) v(day)"
    template = f'{{% if execute %}}{{% do run_query("{query}").print_csv() %}}{{% endif %}}'
    assert "20000-01-01" in project.ta(["compile", "--inline", template]).output


def test_show_keeps_both_columns_of_one_name(project):
    assert project.ta("show -q --limit -1 --output json --inline 'select 1 as a, 2 as a'").output.count('"a') == 2


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_freshness_and_sensors_take_any_moment(project, kind):
    project.write({"models/_sources.yml": FRESHNESS})
    project.sql(f"create table raw.t (seen {kind})")
    ancient = "0044-03-15 BC" if project.type == "postgres" else "0044-03-15 (BC)"
    steps = [("-infinity", "error"), (ancient, "error"), ("20000-01-01", "pass"), ("infinity", "pass")]
    marks = []
    for moment, status in [*steps, ("2024-01-02", "pass")]:
        project.sql(f"insert into raw.t values ('{moment}')")
        project.ta("source freshness", exit=int(status == "error"))
        assert json.loads((project.root / "target/sources.json").read_text())["results"][0]["status"] == status
        graph = project.load()
        with Session(graph.projects["shop"]) as session, session.context(graph.nodes["source.shop.raw.t"]) as context:
            marks.append(watermark(context))
    assert len(set(marks[1:])) == 4


@pytest.mark.parametrize("moment", ["infinity", "20000-01-01"])
def test_a_row_beyond_every_batch_is_named(project, moment):
    config = {"incremental_strategy": "microbatch", "event_time": "seen", "batch_size": "year", "begin": "2024-01-01"}
    project.write({"models/m.sql": table(f"select timestamp '{moment}' as seen", materialized="incremental", **config)})
    assert "which no batch will ever store" in project.ta("run", exit=1).output


def test_an_unread_result_blocks_nothing_on_duckdb(duck):
    code = """
        def model(dbt, session):
            dbt.config(pre_hook="select 1")
            session.sql("select 1")
            session.execute("select 1").fetchone()
            base = dbt.ref("base")
            session.execute("select 1").fetchone()
            return base
    """
    duck.write({"models/base.sql": "select 1 as a", "models/m.py": code}).ta("run")
    assert duck.sql("from analytics.m") == [(1,)]


def test_a_query_in_a_hook_runs_to_its_end_on_duckdb(duck):
    guard = "select case when range = 2999999 then error('the last row is bad') end from range(3000000)"
    duck.write({"dbt_project.yml": f'name: shop\nprofile: shop\non-run-end: "{guard}"', "models/m.sql": "select 1"})
    assert "the last row is bad" in duck.ta("run", exit=1).output


def test_a_write_that_returns_an_unreadable_interval_is_not_run_twice(duck):
    write = "insert into raw.t values (1) returning interval 170000000 years"
    duck.sql("create table raw.t (id integer)")
    duck.write({"macros/m.sql": f"{{% macro write() %}}{{% do run_query('{write}') %}}{{% endmacro %}}"})
    assert "an interval too long to read" in duck.ta("run-operation write", exit=1).output
