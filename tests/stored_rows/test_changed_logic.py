"""Stored rows whose model has changed, and histories whose snapshot has moved."""

import re
import shutil

import pytest
from model_helpers import SOURCE, config, load, model, snapshot, stored

NOTICE = "To rebuild them, run: ta run --full-refresh -s m"
QUERY = "select id, {{ doubled('v') }} * {{ var('rate') }} as v, 'a b' as label from {{ ref('e') }}"
FILES = {
    "dbt_project.yml": "name: shop\nprofile: shop\nvars: {rate: 1, other: 1}",
    "macros/doubled.sql": "{% macro doubled(x) %} 2 * {{ x }} {% endmacro %}",
    "models/e.sql": config(materialized="ephemeral") + SOURCE,
    "models/m.sql": model(QUERY, unique_key="id"),
}
HISTORY = {"strategy": "check", "check_cols": "all", "unique_key": "id"}


def test_changed_logic_is_told_once(project):
    load(project, "id, v", "(1, 1)")
    assert NOTICE not in project.write(FILES).ta("run").output
    for name, old, new in (
        ("models/m.sql", "'a b'", "'a  b'"),
        ("models/m.sql", "unique_key='id'", "unique_key='v'"),
        ("macros/doubled.sql", "2", "3"),
        ("models/e.sql", "*", "id, v"),
        ("dbt_project.yml", "rate: 1", "rate: 2"),
    ):
        project.write({name: (project.root / name).read_text().replace(old, new)})
        assert project.ta("run --warn-error").output.count(NOTICE) == 1, new
    assert NOTICE not in project.ta("run").output
    project.write(FILES).ta("run --empty")
    assert NOTICE in project.ta("run").output, "a trial does not use up the notice"
    assert NOTICE not in project.write({"models/m.sql": model(QUERY)}).ta("run --full-refresh").output


def test_what_cannot_change_rows_or_differs_by_design_is_not_told(duck):
    load(duck, "id, v", "(1, 1)")
    duck.write(FILES).ta("run")
    layout = QUERY.replace("select", "-- it's a note\n{# another #} SELECT\n /* more */").replace("{{ v", "{{- v")
    duck.write({"models/m.sql": model(layout, unique_key=["id"], tags=["x"], post_hook="select 1")})
    duck.write({"dbt_project.yml": FILES["dbt_project.yml"].replace("other: 1", "other: 2")})
    duck.output["path"] = shutil.copy(duck.output["path"], str(duck.root / "copy.duckdb"))
    duck.set_profile()
    assert "has changed" not in duck.ta("run --vars 'rate: 5'").output


def test_a_python_models_logic_is_its_code_without_notes(duck):
    code = "def model(dbt, session):\n  dbt.config(materialized='incremental')\n  return session.sql('select 1')\n"
    duck.write({"models/m.py": code}).ta("run")
    assert NOTICE not in duck.write({"models/m.py": f'"""Why."""\n{code}# a note'}).ta("run").output
    assert NOTICE in duck.write({"models/m.py": code.replace("1'", "1 order by 1'")}).ta("run").output


def with_history(project):
    for value in (1, 2):
        load(project, "id, v", f"(1, {value})")
        project.write(snapshot(**HISTORY)).ta("snapshot")
    return project


def remedy(output, start):
    return re.search(f"{start}.*?, run: (.*)", output)[1]


@pytest.mark.parametrize(
    ("name", "settings", "table"),
    [
        ("s", {"alias": "it's"}, 'analytics."it\'s"'),
        ("s", {"schema": "moved"}, "analytics_moved.s"),
        ("renamed", {"sql": SOURCE + " where true"}, "analytics.renamed"),
    ],
)
def test_a_moved_snapshot_stops_and_says_how_to_carry_its_history_over(project, name, settings, table):
    (with_history(project).root / "snapshots/s.sql").unlink()
    output = project.write(snapshot(name, **HISTORY, **settings)).ta("snapshot", exit=1).output
    project.sql(remedy(output, "To carry"))
    project.ta("snapshot")
    assert project.sql(f"select v from {table} order by v") == [(1,), (2,)]


@pytest.mark.parametrize("place", [{"schema": "moved"}, {"alias": "Other"}, {"schema": "moved", "alias": "Other"}])
def test_a_history_that_is_carried_over_keeps_its_indexes(project, place):
    with_history(project).sql("create unique index by_hand on analytics.s (id, v)")
    project.sql(remedy(project.write(snapshot(**HISTORY, **place)).ta("snapshot", exit=1).output, "To carry"))
    table = f'{"analytics_moved" if "schema" in place else "analytics"}."{place.get("alias", "s")}"'
    with pytest.raises(Exception, match=r"(?i)duplicate key"):
        project.sql(f"insert into {table} (id, v) values (1, 2)")


def test_a_snapshot_that_moved_to_a_package_can_start_anew(duck):
    (with_history(duck).root / "snapshots/s.sql").unlink()
    duck.write({f"dbt_packages/kit/{path}": text for path, text in snapshot("kept", **HISTORY).items()})
    output = duck.write({"dbt_packages/kit/dbt_project.yml": "name: kit"}).ta("snapshot", exit=1).output
    duck.sql(remedy(output, "To start anew"))
    duck.ta("snapshot")
    assert (stored(duck, "kept", "v"), stored(duck, "s", "v")) == ([(2,)], [(1,), (2,)])


def test_a_new_snapshot_is_not_taken_for_a_moved_one(duck):
    with_history(duck).write(snapshot("second", **HISTORY)).ta("snapshot -s second")
    duck.write(snapshot(**HISTORY, enabled=False) | snapshot("third", **HISTORY)).ta("snapshot")
    duck.write({"dbt_project.yml": "name: other\nprofile: shop"})
    shutil.rmtree(duck.root / "snapshots")
    duck.write(snapshot("of_another_project", **HISTORY)).ta("snapshot")
    shutil.rmtree(duck.root / "snapshots")
    duck.write(snapshot("unrelated", "select 1 as id", **HISTORY)).ta("snapshot")
    assert len(duck.relations()) == 5
