"""Rebuilding on PostgreSQL where hooks change the table, have changed themselves, or are not the model's."""

import re

import pytest
from model_helpers import OWN_TABLE, index_count, readers, table

ROWS = "select generate_series(1, {{ var('n', 3) }}) as id"
BY_DBT = "create schema analytics; create table analytics.m as select 1 as id;"
SECURE = "alter table analytics.m enable row level security"
OLD_POLICY = "create policy old on analytics.m using (true)"
NEW_POLICY = "create policy new on analytics.m using (id = 1)"
TRIGGER = "create trigger {} before update on analytics.m execute function suppress_redundant_updates_trigger()"
RULE = "create rule {} as on delete to analytics.m do instead nothing"
FROZEN = "create materialized view raw.frozen as table analytics.m"
GUARDS = """
    select polname from pg_policy union select tgname from pg_trigger where not tgisinternal
    union select rulename from pg_rules where tablename = 'm' order by 1
"""


def on_run_end(*hooks):
    return {"dbt_project.yml": f"name: shop\nprofile: shop\non-run-end: {list(hooks)}"}


def remedies(run):
    return re.findall(r"run `(.*?)`", " ".join(run.output.split()))


@pytest.mark.parametrize(
    ("stored", "hooks", "stays", "left"),
    [
        (OLD_POLICY, NEW_POLICY, False, ["new"]),
        (f"{OLD_POLICY}; {FROZEN}", NEW_POLICY, True, ["new", "old"]),
        (OLD_POLICY, SECURE, False, []),
        (OLD_POLICY, {"sql": NEW_POLICY, "transaction": False}, False, ["new"]),
        (TRIGGER.format("old"), TRIGGER.format("new"), False, ["new"]),
        (RULE.format("old"), RULE.format("new"), True, ["new", "old"]),
    ],
    ids=["policy", "refill", "no policy now", "after the commit", "trigger", "rule"],
)
def test_a_guard_that_an_old_hook_may_have_made_is_refused_until_settled(pg, stored, hooks, stays, left):
    pg.sql(BY_DBT + stored)
    drop, keep = remedies(pg.write({"models/m.sql": table(ROWS, post_hook=hooks)}).ta("run", exit=1))[:2]
    pg.sql(keep if stays else drop)
    pg.ta("run")
    assert pg.sql(GUARDS) == [(name,) for name in left]


def test_a_guard_of_unknown_origin_is_kept_with_a_warning_until_a_hook_makes_its_kind(pg):
    pg.sql(BY_DBT + OLD_POLICY)
    assert "drop policy old on analytics.m" in remedies(pg.write({"models/m.sql": table(ROWS)}).ta("run"))
    assert pg.sql(GUARDS) == [("old",)]
    pg.write(on_run_end(NEW_POLICY)).ta("run", exit=1)
    assert not remedies(pg.write(on_run_end(NEW_POLICY, OLD_POLICY)).ta("run"))
    pg.write(on_run_end(NEW_POLICY)).ta("run")
    assert pg.sql(GUARDS) == [("new",)]


@pytest.mark.parametrize("above", ["select", FROZEN])
def test_an_old_hooks_index_that_does_not_fit_is_left_off(pg, above):
    pg.sql(f"{BY_DBT} create unique index old on analytics.m (id); {above}")
    model = table("select 1 as id union all select 1", post_hook="create index on {{ this }} (id)")
    assert "index old" in pg.write({"models/m.sql": model}).ta("run").output
    assert index_count(pg, "m") == 1


def test_what_run_hooks_make_is_made_anew_also_after_dbt(pg):
    hooks = [
        "create materialized view if not exists raw.total as select sum(id) from analytics.m",
        "create index on analytics.m (id)",
        "create or replace view raw.shown as table analytics.m",
    ]
    pg.sql(BY_DBT + ";".join(hooks))
    pg.write(on_run_end(*hooks))
    for query, total in ((ROWS, 6), ("select 7 as id, 0 as v", 7), ("select 1.5 as id", 1.5)):
        pg.write({"models/m.sql": table(query)}).ta("run")
        assert (pg.sql("table raw.total"), index_count(pg, "m")) == ([(total,)], 1)


def test_a_run_hooks_view_on_a_view_blocks_nothing_but_its_namesake_is_kept(pg):
    pg.write(on_run_end("create materialized view if not exists raw.shown as table analytics.v"))
    pg.write({"models/v.sql": "select * from {{ ref('m') }}"})
    for query in ("select 1 as gone", "select 2 as id"):
        pg.write({"models/m.sql": table(query)}).ta("run")
    pg.sql("create materialized view public.shown as table analytics.v")
    pg.write({"models/m.sql": table("select 3 as id")}).ta("run")
    assert pg.sql("select a.id, b.id from raw.shown a, public.shown b") == [(3, 2)]


def test_an_operations_view_and_index_go_with_the_table_but_its_policy_stays(pg):
    sql = f"{FROZEN}; create index on analytics.m (id); {SECURE}; {NEW_POLICY}"
    macro = f'{{% macro extras() %}}{{% do run_query("{sql}") %}}{{% endmacro %}}'
    pg.write({"models/m.sql": table(ROWS), "macros/m.sql": macro}).ta("run")
    pg.ta("run-operation extras")
    assert "raw.frozen" in pg.ta("run").output
    assert (pg.sql("table pg_matviews"), index_count(pg, "m"), pg.sql(GUARDS)) == ([], 0, [("new",)])


@pytest.mark.parametrize(
    "macros",
    ["", OWN_TABLE.replace("{% do adapter.commit", "{{ run_hooks(post_hooks) }}{% do adapter.commit")],
    ids=["built in", "own materialization"],
)
def test_views_are_put_back_on_the_columns_that_hooks_leave(pg, macros):
    macros += """{% macro reshape() %}
        alter table {{ this }} rename id to was; alter table {{ this }} alter was type bigint, add id int default 9
    {% endmacro %}"""
    pg.write({"macros/m.sql": macros, "models/m.sql": table("select 1 as id", post_hook="{{ reshape() }}")})
    pg.write({"models/v.sql": "select was, id from {{ ref('m') }}"}).ta("run")
    pg.sql("create view raw.theirs as table analytics.m; create index theirs on analytics.m (was)")
    pg.ta("run -s m")
    assert pg.sql("table analytics.v union all table raw.theirs") == [(1, 9)] * 2
    assert (pg.relations(), index_count(pg, "m")) == ({"m": "BASE TABLE", "v": "VIEW"}, 1)


def test_a_table_is_refilled_with_the_columns_that_hooks_add(pg, roles):
    hooks = [
        "alter table {{ this }} add sk serial primary key, add twice int generated always as (id * 2) stored",
        "create view raw.shown as table {{ this }}",
    ]
    pg.write({"models/m.sql": table(ROWS, post_hook=hooks)}).ta("run")
    pg.sql(f"{FROZEN}; create index theirs on analytics.m (sk); {OLD_POLICY}")
    pg.write({"models/m.sql": table(ROWS, post_hook=[*hooks, f"grant select on analytics.m to {roles[0]}"])})
    for rows in (4, 5):
        pg.ta(f"run --vars 'n: {rows}'")
    assert pg.sql("insert into raw.shown (id) values (7) returning sk, twice") == [(6, 14)]
    assert pg.sql("select (select count(*) from raw.frozen), count(*) from pg_sequences") == [(3, 1)]
    assert (index_count(pg, "m"), pg.sql(GUARDS), readers(pg, roles, "analytics.m")) == (2, [("old",)], roles[:1])


def test_a_hook_that_refreshes_a_view_after_adding_a_column_gives_it_the_new_rows(pg):
    add = "alter table {{ this }} add sk serial"
    pg.sql(f"{BY_DBT} {add.replace('{{ this }}', 'analytics.m')}; {FROZEN}")
    pg.write({"models/m.sql": table(ROWS, post_hook=[add, "refresh materialized view raw.frozen"])}).ta("run")
    assert pg.sql("select count(*) from raw.frozen") == [(3,)]
    assert pg.sql("insert into analytics.m (id) values (0) returning sk") == [(4,)]


def test_the_view_of_a_model_that_is_gone_is_refused_with_the_statement_that_drops_it(pg):
    pg.sql(f"{BY_DBT} create view analytics.v as table analytics.m; create view analytics.w as table analytics.v")
    [drop] = remedies(pg.write({"models/m.sql": table("select 1 as other")}).ta("run", exit=1))
    pg.sql(drop)
    pg.ta("run")
    assert pg.relations() == {"m": "BASE TABLE"}


@pytest.mark.parametrize("autocommit", [False, True])
def test_a_hook_retypes_a_column_under_a_view_after_the_commit(pg, autocommit):
    pg.set_profile(autocommit=autocommit)
    hook = {"sql": "alter table {{ this }} alter id type bigint", "transaction": autocommit}
    pg.write({"models/m.sql": table("select 1 as id", post_hook=hook), "models/v.sql": "table {{ ref('m') }}"})
    pg.ta("run")
    pg.ta("run -s m")
    assert pg.sql("select pg_typeof(id)::text from analytics.v") == [("bigint",)]
