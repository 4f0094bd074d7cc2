"""Runs with `--empty` or `--sample`, and the real runs that follow them."""

import re
from uuid import uuid4

import dagster as dg
import pytest
from dagster_runs import definitions, history, launch
from model_helpers import SOURCE, config, load, model, snapshot, stored, table

SAMPLE = "--sample \"{start: '2024-01-03', end: '2024-01-04'}\""
TRIALS = ["--empty", SAMPLE]
NEWER = " {% if is_incremental() %} where ts > (select max(ts) from {{ this }}) {% endif %}"
HISTORY = {"strategy": "check", "check_cols": "all", "unique_key": "id", "hard_deletes": "invalidate"}
BATCHED = {"incremental_strategy": "microbatch", "event_time": "ts", "batch_size": "day", "begin": "2024-01-01"}
DAYS = "--event-time-start 2024-01-01 --event-time-end 2024-01-05"
APPENDING = """
    {% materialization appending, default %}
      {% call statement('main') %}
        {% if load_relation(this) %} insert into {{ this }} {% else %} create table {{ this }} as {% endif %} {{ sql }}
      {% endcall %}
      {% do adapter.commit() %} {{ return({'relations': [this]}) }}
    {% endmaterialization %}"""


def events(project, *days):
    project.write({"models/_sources.yml": "sources: [{name: raw, tables: [{name: t, config: {event_time: ts}}]}]"})
    load(project, "id, ts", ", ".join(f"({day}, timestamp '2024-01-0{day}')" for day in days))
    return project


def ids(project, name="m"):
    return [each for (each,) in stored(project, name, "id")]


def reading(name):
    return f"select * from {{{{ ref('{name}') }}}}"


def keepers(project):
    own = config(materialized="appending") + SOURCE + NEWER.replace("is_incremental()", "load_relation(this)")
    project.write({"models/m.sql": model(SOURCE + NEWER), "models/batched.sql": model(**BATCHED)})
    project.write({"macros/own.sql": APPENDING, "models/own.sql": own, **snapshot(**HISTORY)})
    return ("m", "batched", "own", "s")


def take_off_mark(project, output):
    project.sql(re.search(r"delete from .*", output)[0])


@pytest.mark.parametrize("trial", TRIALS)
def test_the_next_real_run_fills_what_a_trial_created(project, trial):
    names = keepers(events(project, 1, 3))
    project.ta(f"build {trial}")
    project.ta(f"build {trial}")
    assert ids(project) == ([3] if trial == SAMPLE else [])
    project.ta(f"build {DAYS}")
    assert {name: ids(project, name) for name in names} == {name: [1, 3] for name in names}
    events(project, 4).ta("build -s m own s")
    assert [ids(project, name) for name in ("m", "own", "s")] == [[1, 3, 4]] * 3


def test_a_trial_leaves_complete_history_as_it_is(project):
    names = keepers(events(project, 1))
    project.ta(f"build {DAYS}")
    project.sql("delete from analytics__ta.relations where relation_name = 'm'")  # as if dbt had built it
    before = {name: stored(project, name) for name in names}
    entries = project.sql("select * from analytics__ta.relations order by node")
    events(project, 2, 3)
    for flags in (SAMPLE, f"{SAMPLE} --full-refresh", "--empty --full-refresh"):
        project.ta(f"build {flags}")
        assert {name: stored(project, name) for name in names} == before
    assert project.sql("select * from analytics__ta.relations order by node") == entries
    project.ta("build --event-time-start 2024-01-02 --event-time-end 2024-01-05")
    assert {name: ids(project, name) for name in names} == {name: [1, 2, 3] for name in names}


def test_a_trial_spares_the_history_of_a_model_that_has_become_a_table(duck):
    events(duck, 1).write({"models/m.sql": model()}).ta("run")
    duck.write({"models/m.sql": table(SOURCE)}).ta("run --empty")
    assert ids(duck) == [1]


@pytest.mark.parametrize("parent", ["table", "view", "seed"])
def test_history_is_not_built_on_a_partial_parent(project, parent):
    events(project, 1, 3)
    seed = {"seeds/p.csv": "id,ts\n1,2024-01-01\n3,2024-01-03\n"}
    project.write(seed if parent == "seed" else {"models/p.sql": config(materialized=parent) + SOURCE})
    project.write({"models/v.sql": reading("p"), "models/e.sql": config(materialized="ephemeral") + reading("v")})
    project.write({"models/m.sql": model(reading("e") + NEWER), **snapshot(sql=reading("e"), **HISTORY)}).ta("build")
    project.ta("build --empty -s p")
    refused = project.ta("build -s v m s --full-refresh", exit=1)
    assert refused.statuses == {"v": "success", "m": "error", "s": "error"}
    assert (ids(project), stored(project, "s", "dbt_valid_to")) == ([1, 3], [(None,), (None,)])
    project.ta(re.search(r"Fill it first: ta (.*)", refused.output)[1])
    project.ta("build -s m s")


def test_what_is_first_built_on_a_partial_parent_is_partial_too(project):
    events(project, 1, 3).write({"models/p.sql": table(SOURCE), "models/t.sql": table(reading("p"))})
    project.write({"models/m.sql": model(reading("t") + NEWER), "models/b.sql": model(reading("t"), **BATCHED)})
    project.ta(f"run -s p {SAMPLE}")
    outcome = project.ta(f"run -s t+ {DAYS}", exit=1)
    assert outcome.statuses == {"t": "success", "m": "success", "b": "error"}
    assert outcome.output.count("partial too") == 2
    project.ta("run --exclude b")
    assert ids(project) == [1, 3]


def test_what_a_sample_does_not_narrow_is_complete(duck):
    duck.write({"seeds/p.csv": "id\n1\n", **snapshot(sql=reading("p"), **HISTORY)}).ta(f"build {SAMPLE}")
    duck.write({"seeds/p.csv": "id\n2\n"}).ta("build")
    assert ids(duck, "s") == [1, 2]


def test_rows_from_elsewhere_are_never_thrown_away(project):
    events(project, 1, 3).write({"models/m.sql": model(SOURCE + NEWER), "models/other.sql": model(SOURCE + NEWER)})
    project.ta(f"run {SAMPLE}")
    project.sql("update analytics.m set id = 9; update analytics.other set id = 9")
    project.ta(f"run {SAMPLE} --full-refresh")
    output = project.ta("run -s m", exit=1).output
    assert "ta run --full-refresh -s m" in output
    take_off_mark(project, output)
    events(project, 1, 3, 4).ta("run -s m")
    project.ta("run -s other --full-refresh")
    assert (ids(project), ids(project, "other")) == ([4, 9], [1, 3, 4])


@pytest.mark.parametrize("parent", ["table", "view", "seed"])
def test_a_snapshot_takes_a_parent_that_was_rebuilt_elsewhere_only_if_it_is_complete(project, parent):
    def rebuild(condition):
        kind = "view" if parent == "view" else "table"
        project.sql(f"drop {kind} analytics.p; create {kind} analytics.p as select * from raw.t where {condition}")

    seed = {"seeds/p.csv": "id,ts\n1,2024-01-01\n3,2024-01-03\n"}
    events(project, 1, 3).write(seed if parent == "seed" else {"models/p.sql": config(materialized=parent) + SOURCE})
    project.write(snapshot(sql=reading("p"), **HISTORY)).ta("build --empty")
    rebuild("id = 1")
    project.ta("snapshot", exit=1)
    rebuild("true")
    project.ta("snapshot")
    project.sql("insert into raw.t values (4, '2024-01-04')")
    project.ta("snapshot")
    assert ids(project, "s") == ([1, 3, 4] if parent == "view" else [1, 3])


def test_the_mark_of_a_rebuilt_parent_lapses_once_its_own_parents_are_rebuilt(duck):
    events(duck, 1).write({"models/g.sql": table(SOURCE), "models/p.sql": table(reading("g"))})
    duck.write({"models/m.sql": model(reading("p") + NEWER)}).ta("run")
    events(duck, 1, 3).ta("run --empty")
    duck.sql("create or replace table analytics.p as from raw.t")
    duck.ta("run -s m", exit=1)
    duck.sql("create or replace table analytics.g as from raw.t")
    events(duck, 1, 3, 4).ta("run -s m")
    assert ids(duck) == [1, 3]


def test_a_stale_mark_on_a_parent_can_be_taken_off(duck):
    events(duck, 1).write({"models/p.sql": table(SOURCE), **snapshot(sql=reading("p"), **HISTORY)}).ta("build --empty")
    duck.sql("create or replace table analytics.p as from raw.t")
    take_off_mark(duck, events(duck, 1, 2).ta("snapshot", exit=1).output)
    duck.ta("snapshot")
    assert ids(duck, "s") == [1]


def test_nobody_is_told_to_drop_a_history_that_another_target_wrote(duck):
    events(duck, 1).write(snapshot(**HISTORY, target_schema="history")).ta("snapshot --empty")
    duck.ta("snapshot --target prod")
    output = duck.ta("snapshot", exit=1).output
    assert "another target" in output and "drop" not in output


def test_what_a_trials_own_hook_wrote_is_no_row_from_elsewhere(project):
    hook = {"sql": "update {{ this }} set id = -id", "transaction": False}
    events(project, 1, 3).write({"models/m.sql": model(SOURCE + NEWER, post_hook=hook)}).ta(f"run {SAMPLE}")
    project.ta("run")
    assert ids(project) == [-1, -3]


def test_a_failed_fill_keeps_the_rows_and_the_mark(project):
    events(project, 1, 3).write({"models/m.sql": model(SOURCE + NEWER)}).ta(f"run {SAMPLE}")
    project.write({"models/m.sql": model(SOURCE + NEWER, post_hook="select nope")}).ta("run", exit=1)
    assert ids(project) == [3]
    project.write({"models/m.sql": model(SOURCE + NEWER)}).ta("run")
    assert ids(project) == [1, 3]


@pytest.mark.parametrize("target", ["dev", "prod"])
def test_a_mark_reaches_the_projects_that_are_loaded_with_it(project, target):
    profile = (project.root / "profiles.yml").read_text()
    theirs = profile.replace("shop:", "bank:", 1).replace("target: dev", f"target: {target}")
    events(project, 1).write(
        {
            "profiles.yml": profile + theirs,
            "models/p.sql": table(SOURCE),
            "models/v.sql": config(access="public") + reading("p"),
            "bank/dbt_project.yml": "name: bank\nprofile: bank",
            "bank/dependencies.yml": "projects: [{name: shop}]",
            "bank/models/m.sql": model("select * from {{ ref('shop', 'v') }}"),
        }
    )
    both = "run --project-dir . --project-dir bank"
    project.ta(both)
    project.ta(f"{both} --empty -s p")
    assert "in the project shop" in project.ta(f"{both} -s m --full-refresh", exit=1).output
    project.ta(both)


def test_dagster_fills_a_trial_and_shows_only_stored_partitions(project):
    events(project, 1, 2, 3).write({"models/m.sql": model(**BATCHED)}).ta(f"run {SAMPLE}")
    with history(project) as instance:
        for day in ("2024-01-01", "2024-01-02"):
            assert launch(definitions(project), instance, ["m"], tags={"dagster/partition": day}).success
    project.ta(f"run --full-refresh {SAMPLE}")
    with history(project) as instance:
        assert instance.get_materialized_partitions(dg.AssetKey("m")) == {"2024-01-01", "2024-01-02"}
    assert ids(project) == [1, 2]


def test_without_a_ledger_a_trial_that_would_leave_a_trap_says_what_to_grant(pg):
    role = f"builder_{uuid4().hex[:8]}"
    events(pg, 1).sql(f"create role {role}; create schema analytics authorization {role}")
    pg.sql(f"grant usage on schema raw to {role}; grant select on raw.t to {role}")
    pg.set_profile(role=role)
    pg.write({"models/m.sql": model(), "models/leaf.sql": table(SOURCE), "models/p.sql": table(SOURCE)})
    outcome = pg.write({"models/child.sql": model(reading("p"))}).ta("run --empty", exit=1)
    assert outcome.statuses == {"m": "error", "leaf": "success", "p": "error", "child": "skipped"}
    assert "create the schema analytics__ta" in outcome.output
    pg.ta("run")
    pg.ta(f"run -s m --full-refresh {SAMPLE}")
    assert ids(pg) == [1]


def test_a_model_that_looks_for_its_table_itself_is_filled_under_the_views_on_it(project):
    looks = SOURCE + NEWER.replace("is_incremental()", "load_relation(this)")
    project.write({"macros/own.sql": APPENDING, "models/own.sql": config(materialized="appending") + looks})
    events(project, 1, 3).write({"models/m.sql": model(looks)}).ta(f"run {SAMPLE}")
    project.sql("create view raw.by_hand as select id from analytics.own union all select id from analytics.m")
    project.ta("run")
    assert project.sql("select id from raw.by_hand order by id") == [(1,), (1,), (3,), (3,)]


def test_a_source_that_names_a_partial_seed_is_partial(duck):
    sources = "sources: [{name: raw, schema: analytics, tables: [{name: t}]}]"
    duck.write({"seeds/t.csv": "id\n1\n", "models/_sources.yml": sources, **snapshot(**HISTORY)}).ta("seed --empty")
    assert "ta build -s +t" in duck.ta("snapshot", exit=1).output
