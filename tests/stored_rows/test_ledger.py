"""The ledger's entries, and builds where it is missing, foreign or out of reach."""

import json
import shutil
from uuid import uuid4

TABLE = "{{ config(materialized='table') }} "
FILES = {
    "seeds/plans.csv": "id\n1\n",
    "models/inlined.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('plans') }}",
    "models/t.sql": TABLE + "select * from {{ ref('inlined') }}",
}


def entries(project, columns="version"):
    rows = project.sql(f"select relation_name, {columns} from analytics__ta.relations")
    assert len(rows) == len({row[0] for row in rows})
    return {name: values[0] if len(values) == 1 else tuple(values) for name, *values in rows}


def test_a_build_is_entered_with_its_owner_logic_and_inputs(project):
    project.write(FILES).ta("build")
    assert entries(project, "project, node, materialized, partial") == {
        "plans": ("shop", "seed.shop.plans", "seed", None),
        "t": ("shop", "model.shop.t", "table", None),
    }
    versions, logic = entries(project), json.loads(entries(project, "logic")["t"])
    project.write({"models/t.sql": FILES["models/t.sql"] + " where true"}).ta("run")
    assert entries(project)["t"] != versions["t"]
    assert json.loads(entries(project, "inputs")["t"]) == {"seed.shop.plans": versions["plans"]}
    assert {part for part, _ in logic.items() ^ json.loads(entries(project, "logic")["t"]).items()} == {"code"}
    project.ta("docs generate")
    assert "__ta" not in (project.root / "target/catalog.json").read_text()


def test_an_entry_stands_or_falls_with_the_rows(project):
    project.write({"models/t.sql": TABLE + "select 1 as id"}).ta("run")
    before = entries(project)
    project.write({"models/t.sql": "{{ config(materialized='table', post_hook='select nope') }} select 2 as id"})
    project.ta("run", exit=1)
    assert entries(project) == before
    hook = "post_hook='drop table analytics__ta.relations'"
    project.write({"models/t.sql": f"{{{{ config(materialized='table', {hook}) }}}} select 2 as id"})
    project.ta("run", exit=1)
    assert project.sql("select id from analytics.t") == [(1,)]


def test_a_projects_own_materialization_is_entered_too(project):
    own = """{% materialization own, default %}
        {% call statement('main') %} create table {{ this }} as {{ sql }} {% endcall %}
        {{ adapter.commit() }} {{ return({'relations': [this]}) }} {% endmaterialization %}"""
    project.write({"macros/own.sql": own, "models/t.sql": "{{ config(materialized='own') }} select 1 as id"}).ta("run")
    assert entries(project, "materialized") == {"t": "own"}


def test_a_ledger_that_was_deleted_whole_or_in_part_is_made_again(project):
    project.write(FILES).ta("build")
    for statement in ("drop table analytics__ta.relations", "drop schema analytics__ta cascade"):
        project.sql(statement)
        project.ta("run")
        assert list(entries(project)) == ["t"]
        assert project.sql("select * from analytics__ta.format") == [(1,)]


def test_a_newer_format_is_refused_before_anything_is_built(project):
    project.write(FILES).ta("build")
    project.sql("update analytics__ta.format set version = 2; drop table analytics.t")
    assert project.ta("build", exit=2).output.count("has format 2") == 1
    assert "t" not in project.relations()


def test_a_role_that_may_not_keep_a_ledger_still_builds(pg):
    role = f"builder_{uuid4().hex[:8]}"
    pg.sql(f"create role {role}; create schema analytics authorization {role}")
    pg.set_profile(role=role)
    assert "ledger" not in pg.write(FILES).ta("build").output
    pg.sql(f"create schema analytics__ta authorization {role}")
    pg.ta("build")
    before = entries(pg)
    pg.sql(f"alter table analytics__ta.relations owner to postgres; grant select on analytics__ta.relations to {role}")
    assert "grant the role all on it" in pg.ta("build").output
    assert entries(pg) == before


def test_a_database_that_publishes_all_tables_keeps_a_ledger(pg):
    pg.sql("create publication everything for all tables")
    for _ in range(2):
        pg.write({"models/t.sql": "select 1 as id"}).ta("run")
    assert list(entries(pg)) == ["t"]


def test_a_model_in_an_attached_database_is_entered(duck):
    duck.set_profile(attach=[{"path": str(duck.root / "other.duckdb")}])
    duck.write({"models/t.sql": "{{ config(materialized='table', database='other') }} select 1 as id"}).ta("run")
    assert entries(duck, "database_name") == {"t": "other"}


def test_a_copy_of_the_database_keeps_its_entries(duck):
    duck.write(FILES).ta("build")
    versions = entries(duck)
    duck.output["path"] = shutil.copy(duck.output["path"], str(duck.root / "copy.duckdb"))
    duck.set_profile()
    duck.ta("run")
    assert json.loads(entries(duck, "inputs")["t"]) == {"seed.shop.plans": versions["plans"]}
