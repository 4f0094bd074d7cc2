"""Rebuilding a relation beside what other people, and the model's own hooks, have put on it."""

import pytest
from model_helpers import OWN_TABLE, index_count, readers, table

ROWS = "select id, 'eu' as region from generate_series(1, {{ var('n', 3) }}) id"
WIDER = ROWS.replace(" from", ", 0 as added from")
FUNCTION = """
    create table raw.log (entry text);
    create function raw.note() returns trigger language plpgsql
        as $$ begin insert into raw.log values (tg_op); return null; end $$;
    create publication pub with (publish = 'insert');
"""
ATTACH = [
    "alter table analytics.m enable row level security, force row level security",
    "create policy first on analytics.m as restrictive for select using (id = 1)",
    "create policy everyone on analytics.m using (true) with check (id > 0)",
    "create trigger noted after insert or delete or truncate on analytics.m execute function raw.note()",
    "create rule kept as on delete to analytics.m do instead nothing",
    "alter table analytics.m add primary key (id)",
    "alter table analytics.m add constraint positive check (id > 0)",
    "create index on analytics.m (region)",
    "create index named on analytics.m (region, id)",
    "alter table analytics.m alter id add generated always as identity (start 10)",
    "alter table analytics.m alter region set default 'us'",
    "alter table analytics.m replica identity full",
    "alter publication pub add table analytics.m (id, region) where (id > 0)",
    "grant select (id) on analytics.m to public",
]
STATE = """
    with t as (select * from pg_class where oid = 'analytics.m'::regclass)
    select unnest(array(
        select 'security ' || relrowsecurity || relforcerowsecurity from t where relrowsecurity
        union all select 'replica identity' from t where relreplident = 'f'
        union all select concat_ws(' ', policyname, permissive, cmd, qual, with_check) from pg_policies
        union all select pg_get_triggerdef(g.oid) || tgenabled::text from pg_trigger g where not tgisinternal
        union all select definition from pg_rules where tablename = 'm'
        union all select pg_get_constraintdef(k.oid) from pg_constraint k, t where conrelid = t.oid and contype <> 'n'
        union all select substring(indexdef from 'USING.*') from pg_indexes where tablename = 'm'
        union all select concat(attname, attidentity, atthasdef, attacl) from pg_attribute, t
            where attrelid = t.oid and (attidentity <> '' or atthasdef or attacl is not null)
        union all select concat(pubname, attnames, rowfilter) from pg_publication_tables
    )) order by 1
"""
ABOVE = {
    "nothing": "select",
    "a view": "create view raw.above as select id from analytics.m",
    "a materialized view": "create materialized view raw.above as select id from analytics.m",
}


def count(project, relation):
    return project.sql(f"select count(*) from {relation}")[0][0]


@pytest.mark.parametrize("above", ABOVE)
def test_what_others_attached_outlives_rebuilds_and_is_not_set_off(pg, above):
    pg.write({"models/m.sql": table(ROWS)}).ta("run")
    pg.sql(FUNCTION + ";".join([*ATTACH, ABOVE[above], "alter table analytics.m enable always trigger noted"]))
    pg.sql("select nextval(pg_get_serial_sequence('analytics.m', 'id'))")
    before = pg.sql(STATE)
    for rows in (4, 5):
        pg.ta(f"run --vars 'n: {rows}'")
        assert (pg.sql(STATE), count(pg, "analytics.m"), count(pg, "raw.log")) == (before, rows, 0)
    assert pg.sql("insert into analytics.m default values returning id, region") == [(11, "us")]
    assert pg.relations() == {"m": "BASE TABLE"}


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"seeds/m.csv": "id,region\n1,eu\n"}, "seed --full-refresh"),
        ({"models/m.sql": table(ROWS, materialized="incremental")}, "run --full-refresh"),
        ({"models/m.sql": table(ROWS), "macros/m.sql": OWN_TABLE}, "run"),
    ],
    ids=["seed", "incremental", "own materialization"],
)
def test_every_kind_of_rebuild_carries_them_over(pg, files, command):
    pg.write(files).ta(command)
    pg.sql(FUNCTION + ";".join(ATTACH))
    before = pg.sql(STATE)
    pg.ta(command)
    assert pg.sql(STATE) == before


@pytest.mark.parametrize("above", ["nothing", "a materialized view"])
@pytest.mark.parametrize("in_transaction", [True, False])
def test_what_hooks_attach_is_made_once_and_goes_with_the_hook(pg, above, in_transaction):
    pg.sql(FUNCTION)
    hooks = [{"sql": sql, "transaction": in_transaction} for sql in ATTACH]
    pg.write({"models/m.sql": table(ROWS, post_hook=hooks)}).ta("run")
    pg.sql(ABOVE[above])
    before = pg.sql(STATE)
    pg.ta("run")
    assert pg.sql(STATE) == before
    pg.write({"models/m.sql": table(ROWS)}).ta("run")
    assert pg.sql(STATE) == []


@pytest.mark.parametrize("in_transaction", [True, False])
def test_hooks_run_on_a_table_that_dbt_built_with_them(pg, in_transaction):
    named = [sql for sql in ATTACH if "index on" not in sql]
    pg.sql(f"create schema analytics; create table analytics.m (id int, region text); {FUNCTION} {';'.join(named)}")
    before = pg.sql(STATE)
    hooks = [{"sql": sql, "transaction": in_transaction} for sql in named]
    pg.write({"models/m.sql": table(ROWS, post_hook=hooks)}).ta("run")
    assert pg.sql(STATE) == before


@pytest.mark.parametrize("autocommit", [False, True])
def test_a_hook_that_commits_does_not_make_a_policy_the_models_own(pg, autocommit):
    pg.set_profile(autocommit=autocommit)
    hooks = ["create index on {{ this }} (id)", "analyze {{ this }}; commit"]
    pg.write({"models/m.sql": table(ROWS, post_hook=hooks)}).ta("run")
    pg.sql("create policy theirs on analytics.m using (true)")
    for _ in range(2):
        pg.ta("run")
        assert (count(pg, "pg_policy"), index_count(pg, "m")) == (1, 1)


@pytest.mark.parametrize("in_transaction", [True, False])
def test_hooks_make_their_view_and_sequence_again_after_dbt(pg, in_transaction):
    made = ["create view raw.shown as table analytics.m", "create sequence analytics.q owned by analytics.m.id"]
    pg.sql(f"create schema analytics; create table analytics.m (id int, region text); {';'.join(made)}")
    pg.write({"models/m.sql": table(ROWS, post_hook=[{"sql": sql, "transaction": in_transaction} for sql in made])})
    for rows in (3, 4, 5):
        pg.ta(f"run --vars 'n: {rows}'")
        assert count(pg, "raw.shown") == rows


def test_a_table_becomes_a_view_unless_that_would_lift_its_row_security(pg):
    pg.write({"models/m.sql": table(ROWS)}).ta("run")
    pg.sql("alter table analytics.m add primary key (id), set (fillfactor = 50), enable row level security")
    assert "row security" in pg.write({"models/m.sql": ROWS}).ta("run", exit=1).output
    pg.sql("alter table analytics.m disable row level security")
    assert "m_pkey" in pg.ta("run").output
    assert pg.relations() == {"m": "VIEW"}


def test_a_full_refresh_drops_a_constraint_that_the_contract_gained_and_lost(pg):
    def run(constraints, flag=""):
        columns = f"[{{name: id, data_type: int, constraints: [{constraints}]}}]"
        model = table(
            "select 1 as id",
            materialized="incremental",
            unique_key="id",
            contract={"enforced": True},
            on_schema_change="fail",
        )
        pg.write({"models/m.yml": f"models: [{{name: m, columns: {columns}}}]", "models/m.sql": model})
        pg.ta(f"run {flag}")

    run("")
    pg.sql("alter table analytics.m add check (id < 9)")
    run("{type: unique}")
    run("", "--full-refresh")
    assert pg.sql(STATE) == [("CHECK ((id < 9))",)]


def test_a_policy_from_on_run_end_and_a_view_and_function_from_hooks_are_made_again(pg):
    hooks = [
        "create view raw.shown as select * from {{ this }}",
        "create function raw.rows() returns setof {{ this }} language sql as 'select * from analytics.m'",
    ]
    pg.write({"dbt_project.yml": "name: shop\nprofile: shop\non-run-end: create policy p on analytics.m using (true)"})
    for query in (ROWS, WIDER):
        pg.write({"models/m.sql": table(query, post_hook=hooks)}).ta("run")
    assert pg.sql("select sum(a.added + b.added) from raw.shown a, raw.rows() b, pg_policy") == [(0,)]


def test_a_policy_that_no_longer_fits_stops_the_build_but_an_index_goes_with_its_column(pg):
    pg.write({"models/m.sql": table(ROWS)}).ta("run")
    pg.sql("create policy eu on analytics.m using (region = 'eu'); create index by_region on analytics.m (region)")
    assert "policy eu" in pg.write({"models/m.sql": table("select 1 as id")}).ta("run", exit=1).output
    assert (count(pg, "analytics.m"), index_count(pg, "m")) == (3, 1)
    pg.sql("drop policy eu on analytics.m")
    assert "by_region" in pg.ta("run").output


def test_a_published_table_is_refilled_so_that_subscribers_get_its_rows(pg):
    pg.write({"models/m.sql": table(ROWS)}).ta("run")
    pg.sql("create publication pub for table analytics.m")
    entry = pg.sql("select oid, prrelid from pg_publication_rel")
    assert "subscribers" not in pg.ta("run --vars 'n: 4'").output
    assert (pg.sql("select oid, prrelid from pg_publication_rel"), count(pg, "analytics.m")) == (entry, 4)
    assert "subscribers" in pg.write({"models/m.sql": table(WIDER)}).ta("run").output
    assert pg.sql("select tablename from pg_publication_tables") == [("m",)]


def test_a_kept_view_shows_its_owner_what_it_did(pg, roles):
    pg.write({"models/m.sql": table(ROWS), "models/v.sql": "select 1 as x"}).ta("run")
    pg.sql(f"""
        alter table analytics.m enable row level security; create policy one on analytics.m using (id = 1);
        grant select on analytics.m to {roles[0]}, {roles[1]}; alter view analytics.v set (security_invoker);
        create view raw.theirs as select id from analytics.m; alter view raw.theirs owner to {roles[0]}
    """)
    pg.write({"models/m.sql": table(WIDER)}).ta("run")
    assert (pg.sql("select * from raw.theirs"), readers(pg, roles, "analytics.m")) == ([(1,)], roles[:1])
    assert pg.sql("select reloptions from pg_class where relname = 'v'") == [(["security_invoker=true"],)]


@pytest.mark.parametrize("action", ["no action", "restrict", "cascade", "set null", "set default"])
@pytest.mark.parametrize("may_alter", [True, False])
def test_a_foreign_key_and_its_rows_outlive_a_rebuild(pg, roles, action, may_alter):
    if not may_alter:
        pg.sql(f"grant create on database {pg.output['dbname']} to {roles[0]}")
        pg.set_profile(role=roles[0])
    pg.write({"models/m.sql": table(ROWS, post_hook="create unique index on {{ this }} (id)")}).ta("run")
    pg.sql(f"create table raw.notes (id int references analytics.m (id) on delete {action} on update cascade)")
    pg.sql("insert into raw.notes values (3)")
    builds = may_alter or action == "no action"
    pg.ta("run --vars 'n: 4'", exit=0 if builds else 1)
    assert "notes" in pg.ta("run --vars 'n: 2'", exit=1).output
    assert (pg.sql("table raw.notes"), count(pg, "analytics.m")) == ([(3,)], 4 if builds else 3)
    assert (count(pg, "pg_constraint where conrelid = 'raw.notes'::regclass"), index_count(pg, "m")) == (1, 1)


def test_a_handmade_foreign_key_on_a_model_is_not_given_up_as_a_contracts_is(pg):
    parent = table(ROWS, post_hook="create unique index on {{ this }} (id)")
    pg.write({"models/m.sql": parent, "models/child.sql": table("select 3 as id")}).ta("run")
    pg.sql("alter table analytics.child add foreign key (id) references analytics.m (id)")
    assert "child" in pg.ta("run -s m --vars 'n: 2'", exit=1).output
    assert (count(pg, "pg_constraint where conrelid = 'analytics.child'::regclass"), count(pg, "analytics.m")) == (1, 3)


def test_a_handmade_materialized_view_keeps_its_rows(pg):
    pg.write({"models/m.sql": table(ROWS), "models/v.sql": "select id from {{ ref('m') }}"}).ta("run")
    pg.sql("create materialized view raw.a as table analytics.m; create materialized view raw.b as table analytics.v")
    pg.ta("run --vars 'n: 5'")
    assert "raw.a" in pg.write({"models/m.sql": table(WIDER)}).ta("run", exit=1).output
    assert [count(pg, name) for name in ("raw.a", "raw.b", "analytics.v")] == [3, 3, 5]
    pg.sql("drop materialized view raw.a")
    assert "raw.b" in pg.write({"models/m.sql": table("select 1.5 as id")}).ta("run", exit=1).output


def test_a_projects_materialized_view_is_computed_once_and_keeps_others_indexes(pg):
    view = "select nextval('raw.runs') as n, a, b from {{ ref('a') }}, {{ ref('b') }}"
    pg.sql("create sequence raw.runs")
    pg.write({f"models/{name}.sql": table(f"select 1::{{{{ var('type') }}}} as {name}") for name in "ab"})
    pg.write({"models/m.sql": table(view, materialized="materialized_view")}).ta("run --vars 'type: int'")
    pg.sql("create index mine on analytics.m (n)")
    for run, dtype in ((2, "int"), (3, "bigint")):
        pg.ta(f"run --vars 'type: {dtype}'")
        assert (pg.sql("select n from analytics.m"), index_count(pg, "m")) == ([(run,)], 1)


def test_another_sessions_temporary_view_stops_no_build(pg):
    pg.write({"models/m.sql": table(ROWS), "models/v.sql": "select id from {{ ref('m') }}"}).ta("run")
    with pg.connect() as analyst:
        analyst.execute("create temp view mine as table analytics.m; create temp view other as table analytics.v")
        pg.ta("run --vars 'n: 4'")
        assert analyst.execute("select count(*) from mine, other").fetchall() == [(16,)]
        assert "mine" in pg.write({"models/m.sql": table("select 1.5 as id")}).ta("run").output
    assert pg.sql("table analytics.v") == [(1.5,)]


def test_tables_that_inherit_keep_their_rows_and_a_partition_stays_one(pg):
    pg.write({"models/m.sql": table(ROWS), "models/part.sql": table(ROWS), "seeds/s.csv": "id\n1\n"}).ta("build")
    pg.sql("""
        create table raw.a () inherits (analytics.m); insert into raw.a values (9, 'us');
        create table raw.b () inherits (analytics.s); insert into raw.b values (9);
        create table raw.whole (like analytics.part) partition by list (region);
        alter table raw.whole attach partition analytics.part for values in ('eu')
    """)
    pg.ta("build --vars 'n: 4'")
    assert [count(pg, name) for name in ("raw.a", "raw.b", "raw.whole")] == [1, 1, 4]


def test_partitions_are_not_dropped_with_their_table(pg):
    pg.sql("create schema analytics; create table analytics.m (id int, region text) partition by list (region)")
    pg.sql("create table raw.us partition of analytics.m default; insert into raw.us values (1, 'us')")
    assert "raw.us" in pg.write({"models/m.sql": table(ROWS)}).ta("run", exit=1).output
    assert count(pg, "raw.us") == 1


@pytest.mark.parametrize("above", ["nothing", "a materialized view"])
def test_constraints_follow_the_contract(pg, above):
    def run(constraints):
        columns = f"[{{name: id, data_type: int, constraints: [{constraints}]}}]"
        contract = f"models: [{{name: m, config: {{contract: {{enforced: true}}}}, columns: {columns}}}]"
        pg.write({"models/m.yml": contract, "models/m.sql": table("select 1 as id")}).ta("run")
        return [line for (line,) in pg.sql(STATE) if "USING" not in line]

    run("{type: primary_key}")
    pg.sql(f"{ABOVE[above]}; alter table analytics.m add check (id < 9)")
    assert run("{type: unique}") == ["CHECK ((id < 9))", "UNIQUE (id)"]
    assert run("") == ["CHECK ((id < 9))"]


def test_grants_stay_where_dbt_would_keep_the_relation_and_go_where_it_would_not(pg, roles):
    def build(value):
        view = table(f"select x + {value} as x from {{{{ ref('t') }}}}", materialized="materialized_view")
        pg.write({"seeds/s.csv": f"x\n{value}\n", "models/t.sql": table("select 1 as x"), "models/m.sql": view})
        pg.ta("build")

    build(1)
    pg.sql(f"grant select on all tables in schema analytics to {roles[0]}")
    build(1.5)
    assert [readers(pg, roles, f"analytics.{name}") for name in "smt"] == [roles[:1], roles[:1], []]


def test_a_grantee_may_have_any_name(pg, roles):
    name = f"{roles[0]}-Read; only"
    pg.sql(f'create role "{name}"')
    for wanted in ([name], [name], []):
        model = table("select 1 as x", materialized="incremental", grants={"select": wanted})
        pg.write({"models/m.sql": model}).ta("run")
        assert readers(pg, [name], "analytics.m") == wanted
    pg.sql(f'drop role "{name}"')


def test_tables_with_a_foreign_key_to_one_parent_build_together(duck):
    key = "{name: id, data_type: int, constraints: [{type: foreign_key, to: ref('m'), to_columns: [id]}]}"
    models = ["{name: m, columns: [{name: id, data_type: int, constraints: [{type: primary_key}]}]}"]
    models += [f"{{name: {name}, columns: [{key}]}}" for name in "abc"]
    enforced = {"contract": {"enforced": True}}
    # Each keeps its transaction open until two other models have run in turn, so the three meet unless they queue.
    linger = """
        {% for _ in range(100000 if execute else 0) %}
          {% if run_query("from glob('witnessed')") | length %}{% break %}{% endif %}
        {% endfor %}"""
    child = table("select id from {{ ref('m') }}", post_hook=linger, **enforced)
    duck.write({f"models/{name}.sql": child for name in "abc"} | {"models/early.sql": "from {{ ref('m') }}"})
    duck.write({"models/witness.sql": table("from {{ ref('early') }}", post_hook="copy (select 1) to 'witnessed'")})
    duck.write({"models/m.sql": table("select 1 as id", **enforced), "models/m.yml": f"models: [{', '.join(models)}]"})
    for _ in range(2):
        assert set(duck.ta("run").statuses.values()) == {"success"}
        (duck.root / "witnessed").unlink()


def test_duckdb_keeps_all_of_a_table_whose_foreign_key_points_at_a_rebuilt_one(duck):
    key = "{name: id, data_type: int, constraints: [{type: primary_key}]}"
    model = table("select 1 as id", contract={"enforced": True})
    duck.write({"models/m.sql": model, "models/m.yml": f"models: [{{name: m, columns: [{key}]}}]"}).ta("run")
    duck.sql("""
        create table raw.log (n int);
        create table analytics.notes (
            id int references analytics.m (id), "a b" varchar collate nocase, twice int as (id * 2));
        insert into analytics.notes values (1, 'A'); create index "x ON (y" on analytics.notes (id);
        create trigger noted after insert on analytics.notes for each statement insert into raw.log values (1)
    """)
    duck.ta("run")
    duck.sql("insert into analytics.notes values (1, 'a')")
    assert duck.sql("""select twice from analytics.notes where "a b" = 'a'""") == [(2,), (2,)]
    assert (count(duck, "raw.log"), index_count(duck, "notes")) == (1, 1)
