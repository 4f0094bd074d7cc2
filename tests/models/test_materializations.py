from decimal import Decimal

import pytest
from model_helpers import index_count, table


def test_a_model_changes_its_type_and_a_failed_rebuild_leaves_the_old_one(project):
    project.sql("create table raw.t as select cast('oops' as varchar) as v")
    project.write({"models/m.sql": "select 1 as x"}).ta("run")
    project.write({"models/m.sql": table("select cast(v as integer) as x from raw.t")}).ta("run", exit=1)
    assert (project.relations(), project.sql("select x from analytics.m")) == ({"m": "VIEW"}, [(1,)])

    project.sql("update raw.t set v = '2'")
    project.ta("run")
    project.write({"models/m.sql": table("select 3 as x", post_hook="select no_such_column")}).ta("run", exit=1)
    assert (project.relations(), project.sql("select x from analytics.m")) == ({"m": "BASE TABLE"}, [(2,)])

    project.write({"models/m.sql": table("select x + 5 as x from {{ this }}")}).ta("run")
    assert project.sql("select x from analytics.m") == [(7,)]
    project.write({"models/m.sql": "select 4 as x"}).ta("run")
    assert project.relations() == {"m": "VIEW"}


def test_hooks_run_in_order_and_only_those_outside_the_transaction_survive_a_failure(project):
    def note(text, transaction=True):
        return {"sql": f"insert into raw.log select count(*), '{text}' from raw.log", "transaction": transaction}

    project.sql("create table raw.log (n integer, what varchar)")
    hooks = {"pre_hook": [note("pre"), note("before", False)], "post_hook": [note("after", False), note("post")]}
    project.write({"models/m.sql": table("select 1 as x", **hooks)}).ta("run")
    project.write({"models/m.sql": table("select broken", **hooks)}).ta("run", exit=1)
    log = [what for (what,) in project.sql("select what from raw.log order by n")]
    assert log == ["before", "pre", "post", "after", "before"]


def test_hooks_may_drop_the_relation_and_commit(project):
    hooks = {
        "pre_hook": "drop table if exists {{ this }}; commit",
        "post_hook": "begin; delete from {{ this }}; commit;",
    }
    project.write({"models/m.sql": table("select 1 as x", **hooks)}).ta("run")
    project.ta("run")
    assert project.sql("select count(*) from analytics.m") == [(0,)]


def test_a_header_applies_to_its_own_model_only(project):
    zone = "select current_setting('TimeZone') as zone"
    project.write(
        {
            "models/a.sql": table(zone, sql_header="set timezone = 'Asia/Tokyo';"),
            "models/b.sql": table(f"{zone} from {{{{ ref('a') }}}}"),
        }
    ).ta("run --threads 1")
    assert project.sql("select a.zone, b.zone = a.zone from analytics.a, analytics.b") == [("Asia/Tokyo", False)]


def test_indexes_and_comments_are_there_after_each_rebuild(project):
    indexes = [{"columns": ["id"], "unique": True}, {"columns": ["id", "name"]}]
    project.write(
        {
            "models/m.sql": table(
                "select 1 as id, 'a' as name", indexes=indexes, persist_docs={"relation": True, "columns": True}
            ),
            "models/m.yml": """
                models:
                  - name: m
                    description: it's $$ all
                    columns: [{name: ID, description: the key}, {name: gone, description: missing}]
            """,
        }
    ).ta("run")
    assert "gone" in project.ta("run").output
    assert index_count(project, "m") == 2
    comments = {
        "duckdb": "select t.comment, c.comment from duckdb_tables() t join duckdb_columns() c using (table_oid)"
        " where column_name = 'id'",
        "postgres": "select obj_description('analytics.m'::regclass), col_description('analytics.m'::regclass, 1)",
    }
    assert project.sql(comments[project.type]) == [("it's $$ all", "the key")]


CONTRACTS = """
    models:
      - name: parent
        config: {materialized: table, contract: {enforced: true}}
        constraints: [{type: primary_key, name: parent_key, columns: [id]}]
        columns:
          - {name: id, data_type: int}
          - name: price
            data_type: numeric(6,2)
            constraints: [{type: not_null}, {type: check, expression: price > 0}]
      - name: child
        config: {materialized: table, contract: {enforced: true}}
        columns:
          - {name: parent_id, data_type: int, constraints: [{type: foreign_key, to: ref('parent'), to_columns: [id]}]}
"""


def parent(id=1, price=2.5):
    return f"select cast({price} as numeric(6,2)) as price, {id} as id"


def test_a_contract_orders_the_columns_and_refuses_other_shapes_and_rows(project):
    files = {"models/c.yml": CONTRACTS, "models/parent.sql": parent(), "models/child.sql": "select 1 as parent_id"}
    project.write(files).ta("run")
    assert project.sql("select * from analytics.parent") == [(1, Decimal("2.5"))]

    output = project.write({"models/parent.sql": "select 'a' as id, 1 as extra"}).ta("run", exit=1).output
    for fault in ("id: data type mismatch", "extra", "missing in contract", "price", "missing in definition"):
        assert fault in output
    project.write({"models/parent.sql": parent(price=-1)}).ta("run", exit=1)
    assert project.sql("select * from analytics.parent") == [(1, Decimal("2.5"))]


def test_foreign_keys_outlive_rebuilds_of_either_table(project):
    child = "select id as parent_id from {{ ref('parent') }}"
    project.write({"models/c.yml": CONTRACTS, "models/parent.sql": parent(), "models/child.sql": child}).ta("run")
    project.ta("run -s parent")
    with pytest.raises(Exception, match=r"(?i)foreign key"):
        project.sql("insert into analytics.child values (9)")

    project.write({"models/parent.sql": parent(id=2)}).ta("run")
    assert project.sql("select * from analytics.child") == [(2,)]

    project.sql("create table analytics.notes (id int references analytics.parent (id))")
    project.sql("insert into analytics.notes values (2)")
    assert "notes" in project.write({"models/parent.sql": parent(id=3)}).ta("run", exit=1).output
    assert project.sql("select id from analytics.parent join analytics.notes using (id)") == [(2,)]


def test_a_projects_own_macros_are_used_by_the_built_in_materializations(project):
    macros = """
        {% macro default__create_table_as(temporary, relation, sql, language='sql') %}
          create table {{ relation }} as select *, 'mine' as made_by from ({{ sql }}) q
        {% endmacro %}
        {% macro apply_grants(relation, grant_config, should_revoke) %}
          {% do run_query("insert into raw.log values ('" ~ relation.identifier ~ "')") %}
        {% endmacro %}
    """
    project.sql("create table raw.log (name varchar)")
    files = {"macros/m.sql": macros, "models/t.sql": table("select 1 as x"), "models/v.sql": "select 1 as x"}
    project.write(files | {"seeds/s.csv": "x\n1\n"}).ta("build")
    assert project.sql("select made_by from analytics.t") == [("mine",)]
    assert project.sql("select name from raw.log order by 1") == [("s",), ("t",), ("v",)]


def test_a_custom_materialization_is_made_of_the_built_in_macros(project):
    materialization = """
        {% materialization swapped, default %}
          {% set target, old = this.incorporate(type='table'), load_cached_relation(this) %}
          {% set staged, draft = make_temp_relation(target), make_intermediate_relation(target) %}
          {{ run_hooks(pre_hooks) }}
          {% do run_query(create_table_as(true, staged, sql)) %}
          {% call statement('main') %}{{ get_create_table_as_sql(false, draft, 'table ' ~ staged) }}{% endcall %}
          {% do alter_relation_add_remove_columns(draft, [api.Column('had', 'boolean')], []) %}
          {% do alter_column_type(draft, 'x', 'numeric(6,2)') %}
          {% do run_query('update ' ~ draft ~ ' set had = ' ~ (old is not none)) %}
          {{ drop_relation_if_exists(old) }}
          {{ adapter.rename_relation(draft, target) }}
          {{ log('has ' ~ get_list_of_column_names(adapter.get_columns_in_relation(load_relation(this))), true) }}
          {{ log('asks ' ~ get_columns_in_query(sql) ~ adapter.get_missing_columns(target, staged)[0].name, true) }}
          {{ adapter.commit() }}
          {{ return({'relations': [target]}) }}
        {% endmaterialization %}
    """
    project.write({"macros/m.sql": materialization, "models/m.sql": table("select 1 as x", materialized="swapped")})
    project.ta("run")
    output = project.ta("run").output
    assert "has ['x', 'had']" in output
    assert "asks ['x']had" in output
    assert (project.relations(), project.sql("select * from analytics.m")) == ({"m": "BASE TABLE"}, [(1, True)])


def test_a_function_with_a_default_and_an_overload(project):
    project.write(
        {
            "functions/scaled.sql": "select n * factor",
            "functions/scaled_text.sql": "select n || '!'",
            "functions/f.yml": """
                functions:
                  - name: scaled
                    config: {volatility: deterministic}
                    arguments: [{name: n, data_type: integer}, {name: factor, data_type: integer, default_value: 2}]
                    returns: {data_type: integer}
                    overloads:
                      - {defined_in: scaled_text, arguments: [{name: n, data_type: text}], returns: {data_type: text}}
            """,
            "models/m.sql": "select {{ function('scaled') }}(4) as a, {{ function('scaled') }}(cast('b' as text)) as b",
        }
    ).ta("build")
    project.ta("build")
    assert project.sql("select * from analytics.m") == [(8, "b!")]


def test_a_clone_reads_the_other_environment_and_never_replaces_its_own_origin(project):
    project.write({"models/m.sql": table("select 1 as x")}).ta("run --target prod --target-path state")
    project.ta("clone --state state")
    assert (project.relations(), project.sql("select x from analytics.m")) == ({"m": "VIEW"}, [(1,)])
    project.ta("clone --state state --target prod --full-refresh")
    assert project.relations("prod") == {"m": "BASE TABLE"}


def test_what_a_warehouse_lacks_is_refused_by_name(project):
    lacking = {"duckdb": "materialized_view", "postgres": "external"}[project.type]
    output = project.write({"models/m.sql": table("select 1 as x", materialized=lacking)}).ta("run", exit=1).output
    assert lacking.replace("_", " ") in output.lower()


@pytest.mark.parametrize(
    ("config", "file"),
    [
        ({}, "m.parquet"),
        ({"location": "out/m.csv.gz", "delimiter": "|"}, "out/m.csv.gz"),
        ({"location": "m.csv", "options": {"header": False}}, "m.csv"),
        ({"format": "json"}, "m.json"),
        ({"location": "parts", "options": {"partition_by": "kind", "overwrite": True}}, "parts/kind=b"),
    ],
)
def test_an_external_model_is_a_file_and_a_view_on_it(duck, monkeypatch, config, file):
    monkeypatch.chdir(duck.root)
    rows = "select * from (values (1, 'a'), (2, 'b')) v(id, kind)"
    duck.write({"models/m.sql": table(rows, materialized="external", **config)}).ta("run")
    assert (duck.root / file).exists()
    assert duck.sql("select id, kind from analytics.m order by 1") == [(1, "a"), (2, "b")]
    duck.write({"models/m.sql": table(f"{rows} where false", materialized="external", **config)}).ta("run")
    assert duck.sql("select id, kind from analytics.m") == []


def test_a_database_in_memory_finds_external_models_of_earlier_runs(duck):
    duck.set_profile(path=":memory:")
    duck.write(
        {
            "dbt_project.yml": """
                name: shop
                profile: shop
                on-run-start: "{{ register_upstream_external_models() }}"
                models: {+materialized: external, +format: csv}
            """,
            "models/a.sql": "select 20 as x",
            "models/b.sql": "select x + 1 as x from {{ ref('a') }}",
        }
    ).ta("run -s a")
    duck.ta("run -s b")
    assert (duck.root / "b.csv").read_text() == "x\n21\n"


def test_a_table_function_takes_parameters(duck):
    duck.write(
        {
            "models/upto.sql": table("select * from range(n)", materialized="table_function", parameters=["n"]),
            "models/m.sql": "select count(*) from {{ ref('upto') }}(3)",
        }
    ).ta("run")
    assert duck.sql("select * from analytics.m") == [(3,)]


PYTHON_MODEL = """
    from helpers import FACTOR

    def model(dbt, session):
        dbt.config(materialized="incremental", offset=1)
        rows = dbt.ref("base").project(f"x * {FACTOR} + {dbt.config.get('offset')} as x")
        if dbt.is_incremental:
            rows = session.sql(f"select max(x) + 100 as x from {dbt.this}")
        return rows
"""


def test_a_python_model_gets_live_relations_its_config_and_its_own_table(duck):
    duck.set_profile(module_paths=["lib"])
    files = {"lib/helpers.py": "FACTOR = 10", "models/base.sql": table("select 2 as x", materialized="ephemeral")}
    duck.write(files | {"models/m.py": PYTHON_MODEL}).ta("run")
    duck.ta("run")
    assert duck.sql("select x from analytics.m order by 1") == [(21,), (121,)]

    output = (
        duck.write({"models/m.py": "def model(dbt, session):\n    x = 1 / 0\n    return x\n"}).ta("run", exit=1).output
    )
    assert "models/m.py:2" in output
    assert "ZeroDivisionError" in output
    assert duck.sql("select count(*) from analytics.m") == [(2,)]
