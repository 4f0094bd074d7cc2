"""Constraints that a contract gains after its incremental model was first built."""

import json

import pytest
from model_helpers import load, model, stored

PARENT = {"type": "foreign_key", "to": "ref('parent')", "to_columns": ["id"]}
CONSTRAINTS = {  # where it is declared, what it says, and a row that breaks it beside (1, 'a')
    "not_null": ("id", {"type": "not_null"}, "(cast(null as int), 'b')"),
    "unique": ("id", {"type": "unique"}, "(1, 'b')"),
    "primary_key": ("id", {"type": "primary_key"}, "(1, 'b')"),
    "check": ("v", {"type": "check", "expression": "v in ('a', 'b')"}, "(2, 'c')"),
    "foreign_key": ("id", PARENT, "(9, 'b')"),
    "custom": ("id", {"type": "custom", "expression": "not null check (id < 5)"}, "(9, 'b')"),
    "custom_key": ("id", {"type": "custom", "expression": "not null references analytics.parent (id)"}, "(9, 'b')"),
    "custom_name": ("m", {"type": "custom", "expression": "constraint small check (id < 5)"}, "(9, 'b')"),
    "model_not_null": ("m", {"type": "not_null", "columns": ["id", "v"]}, "(cast(null as int), 'b')"),
    "model_key": ("m", {"type": "primary_key", "columns": ["id", "v"], "name": "m_key"}, "(1, 'a')"),
    "model_foreign_key": ("m", {**PARENT, "columns": ["id"]}, "(9, 'b')"),
    "model_custom": ("m", {"type": "custom", "expression": "unique (v)"}, "(2, 'a')"),
}


def declare(project, unique_key=None, **constraints):
    def described(name, **more):
        return {"name": name, "constraints": constraints.get(name, []), **more}

    enforced = {"config": {"contract": {"enforced": True}}}
    key = {"name": "id", "data_type": "int", "constraints": [{"type": "primary_key"}]}
    columns = [described("id", data_type="int"), described("v", data_type="varchar(5)")]
    models = [described("m", columns=columns, **enforced), {"name": "parent", "columns": [key], **enforced}]
    return project.write(
        {
            "models/m.yml": json.dumps({"models": models}),
            "models/m.sql": model(on_schema_change="fail", unique_key=unique_key) + " -- {{ ref('parent') }}",
            "models/parent.sql": "{{ config(materialized='table') }} select 1 as id union all select 2",
        }
    )


def run(project, rows, exit=0):
    load(project, "id, v", rows)
    return project.ta("run", exit=exit).output


def constraints(project):
    if project.type == "duckdb":
        return sorted(project.sql("select constraint_text from duckdb_constraints() where table_name = 'm'"))
    return sorted(project.sql("select oid from pg_constraint where conrelid = 'analytics.m'::regclass"))


@pytest.mark.parametrize("kind", CONSTRAINTS)
def test_an_added_constraint_holds_and_is_added_once(project, kind):
    place, constraint, bad = CONSTRAINTS[kind]
    run(declare(project), "(1, 'a')")
    assert "its contract has gained" in run(declare(project, **{place: [constraint]}), bad, exit=1)
    run(project, "(2, 'b')")
    added = constraints(project)
    project.sql("delete from raw.t")
    project.ta("run -s m")
    assert constraints(project) == added
    run(project, bad, exit=1)
    assert stored(project) == [(1, "a"), (2, "b")]


def test_the_run_that_adds_a_constraint_may_mend_the_rows_that_break_it(project):
    run(declare(project, "id"), "(1, cast(null as text)), (2, null)")
    declare(project, "id", v=[{"type": "not_null"}])
    assert "v not null" in run(project, "(1, 'a')", exit=1)
    run(project, "(1, 'a'), (2, 'b')")
    assert stored(project) == [(1, "a"), (2, "b")]


def test_a_new_primary_key_takes_the_place_of_the_old_one(project):
    run(declare(project, id=[{"type": "primary_key"}]), "(1, 'a')")
    run(declare(project, m=[{"type": "primary_key", "columns": ["id", "v"]}]), "(1, 'b')")
    run(project, "(1, 'b')", exit=1)
    assert stored(project) == [(1, "a"), (1, "b")]


def test_a_named_constraint_follows_its_definition(pg):
    def below(limit):
        return declare(pg, m=[{"type": "check", "name": "small", "expression": f"id < {limit}"}])

    run(below(2), "(1, 'a')")
    run(below(9), "(5, 'a')")
    run(below(3), "(2, 'a')", exit=1)
    assert stored(pg) == [(1, "a"), (5, "a")]


def test_a_constraint_that_the_contract_does_not_name_stays(project):
    run(declare(project, id=[{"type": "unique"}]), "(1, 'a')")
    run(declare(project, v=[{"type": "not_null"}]), "(2, 'a')")
    assert "If the contract no longer has that constraint" in run(project, "(1, 'b')", exit=1)
    project.ta("run --full-refresh")
    run(project, "(1, 'c')")
    assert stored(project) == [(1, "b"), (1, "c")]


def test_a_table_with_an_index_and_a_child_gains_a_constraint(project):
    key = [{"type": "primary_key"}]
    run(declare(project, id=key), "(1, 'a')")
    project.sql("create index by_v on analytics.m (v)")
    project.sql("create table analytics.notes (id int references analytics.m (id))")
    project.sql("insert into analytics.notes values (1)")
    run(declare(project, id=key, v=[{"type": "not_null"}]), "(2, 'a')")
    run(project, "(3, cast(null as text))", exit=1)
    project.sql("drop index analytics.by_v")
    with pytest.raises(Exception, match=r"(?i)foreign key"):
        project.sql("insert into analytics.notes values (9)")


def test_a_projects_own_materialization_gains_constraints_too(project):
    run(declare(project), "(1, 'a')")
    own = """
        {% materialization incremental, adapter='TYPE' %}
          {% set staged = make_temp_relation(this) %}
          {% do run_query(get_create_table_as_sql(true, staged, sql)) %}
          {% set args = {'target_relation': this, 'temp_relation': staged, 'unique_key': none,
                         'dest_columns': adapter.get_columns_in_relation(this), 'incremental_predicates': none} %}
          {% set write = adapter.get_incremental_strategy_macro(context, 'default') %}
          {% call statement('main') %}{{ write(args) }}{% endcall %}
          {% do adapter.commit() %}{{ return({'relations': [this]}) }}
        {% endmaterialization %}"""
    declare(project, id=[{"type": "unique"}]).write({"macros/own.sql": own.replace("TYPE", project.type)})
    run(project, "(1, 'b')", exit=1)
    run(project, "(2, 'b')")
    assert stored(project) == [(1, "a"), (2, "b")]
