"""A project's own version of a built-in materialization, made of the macros that dbt's are made of."""

from model_helpers import OWN_INCREMENTAL, OWN_TABLE

SNAPSHOT = """
    {% materialization snapshot, default %}
      {% set exists, target = get_or_create_relation(model.database, model.schema, model.alias, 'table') %}
      {% set strategy = strategy_dispatch('check')(model, 'snapshotted_data', 'source_data', config, exists) %}
      {% call statement('main') %}
        {% if exists %}
          {% set columns = adapter.get_columns_in_relation(target) | map(attribute='quoted') | list %}
          {{ snapshot_merge_sql(target, build_snapshot_staging_table(strategy, sql, target), columns) }}
        {% else %}
          {{ create_table_as(false, target, build_snapshot_table(strategy, sql)) }}
        {% endif %}
      {% endcall %}
    {% endmaterialization %}
"""
BATCHES = {
    "models/events.sql": "{{ config(event_time='day') }} select * from raw.t",
    "models/m.sql": """
        {{ config(materialized='incremental', incremental_strategy='microbatch', event_time='day', batch_size='day',
                  begin='2024-01-01', pre_hook="insert into raw.log values ('pre')",
                  post_hook="insert into raw.log values ('post')") }}
        select * from {{ ref('events') }}
    """,
}
EVENTS = """
    create table raw.log (entry text); create table raw.t (id integer, day timestamp);
    insert into raw.t values (1, '2024-01-01'), (2, '2024-01-02'), (3, '2024-01-02')
"""
TWO_DAYS = "--event-time-start 2024-01-01 --event-time-end 2024-01-03"


def test_views_outlive_the_backup_of_their_table(pg):
    pg.write(
        {"macros/m.sql": OWN_TABLE, "models/m.sql": "{{ config(materialized='table') }} select {{ var('x') }} as x"}
    )
    pg.ta("run --vars 'x: 1'")
    pg.sql("create view raw.report as select x from analytics.m")
    pg.ta("run --vars 'x: 2'")
    assert (pg.sql("select x from raw.report"), pg.relations()) == ([(2,)], {"m": "BASE TABLE"})


def test_a_default_override_gives_way_to_duckdbs_own_materialization(project):
    project.write(
        {"macros/m.sql": OWN_TABLE.replace("table, default", "view, default"), "models/m.sql": "select 1 as x"}
    )
    project.ta("run")
    assert project.relations() == {"m": "VIEW" if project.type == "duckdb" else "BASE TABLE"}


def test_foreign_keys_and_their_rows_outlive_a_rebuild_in_place(duck):
    materialization = """
        {% materialization table, adapter='duckdb' %}
          {% set old = load_cached_relation(this) %}
          {% set lifted = drop_relation_for_rebuild(old) if may_be_foreign_key_target(old) else [] %}
          {% call statement('main', auto_begin=adapter.catalog_supports_transactions(this)) %}
            create table {{ this }} (id integer primary key); insert into {{ this }} {{ sql }}
          {% endcall %}
          {% do restore_foreign_key_dependents(lifted) %}
        {% endmaterialization %}
    """
    model = "{{ config(materialized='table') }} select {{ var('id') }}"
    duck.write({"macros/m.sql": materialization, "models/m.sql": model}).ta("run --vars 'id: 1'")
    duck.sql(
        "create table analytics.child (id integer references analytics.m (id)); insert into analytics.child select 1"
    )
    duck.ta("run --vars 'id: 1'")
    assert "does not hold" in duck.ta("run --vars 'id: 2'", exit=1).output
    assert duck.sql("select * from analytics.m, analytics.child") == [(1, 1)]


def test_each_batch_is_one_call_and_only_the_first_refreshes(project):
    project.sql(EVENTS)
    project.write({"macros/m.sql": OWN_INCREMENTAL.replace("duckdb", project.type), **BATCHES}).ta(f"run {TWO_DAYS}")
    assert project.sql("select entry from raw.log") == [("pre",), ("own",), ("own",), ("post",)]
    project.sql("delete from raw.t where id = 3")
    for flag in ("", "--full-refresh", "--full-refresh --empty"):
        project.ta(f"run -s m {TWO_DAYS} {flag}")
        assert project.sql("select id from analytics.m order by 1") == [(1,), (2,)]


def test_batches_are_refused_where_no_strategy_would_write_them(duck):
    duck.sql(EVENTS)
    duck.write({"macros/m.sql": OWN_TABLE.replace("table, default", "incremental, adapter='duckdb'"), **BATCHES})
    assert "cannot write batches" in duck.ta(f"run {TWO_DAYS}", exit=1).output
    assert "m" not in duck.relations()


def test_a_merge_refuses_a_repeated_key(duck):
    duck.sql(EVENTS)
    model = "{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }} from raw.t"
    duck.write({"macros/m.sql": OWN_INCREMENTAL, "models/m.sql": model}).ta("run")
    duck.sql("insert into raw.t values (1, '2024-01-05')")
    assert "same unique_key: id = 1" in duck.ta("run", exit=1).output


def test_a_snapshot_keeps_its_history_from_dry_runs_and_repeated_keys(project):
    project.sql("create table raw.t as select 1 as id, 1 as v")
    snapshot = """
        {% snapshot s %}
          {{ config(strategy='check', check_cols='all', unique_key='id', hard_deletes='invalidate') }}
          select * from {{ source('raw', 't') }}
        {% endsnapshot %}
    """
    project.write({"macros/m.sql": SNAPSHOT, "snapshots/s.sql": snapshot}).ta("snapshot")
    project.sql("update raw.t set v = 2")
    project.ta("snapshot")
    project.ta("snapshot --empty")
    project.sql("insert into raw.t values (1, 3)")
    assert "same unique_key" in project.ta("snapshot", exit=1).output
    assert project.sql("select v, dbt_valid_to is null from analytics.s order by 1") == [(1, False), (2, True)]


def test_a_seed_follows_the_types_of_its_file(project):
    materialization = """
        {% materialization seed, default %}
          {% set old, rows = load_relation(this), load_agate_table() %}
          {% do reset_csv_table(model, false, old, rows) if old else create_csv_table(model, rows) %}
          {% do load_csv_rows(model, rows) %}
        {% endmaterialization %}
    """
    project.write({"macros/m.sql": materialization, "seeds/s.csv": "x\n1\n"}).ta("seed")
    project.write({"seeds/s.csv": "x\n1.5\n"}).ta("seed")
    assert project.sql("select x from analytics.s") == [(1.5,)]


def test_a_materialized_view_from_its_steps(pg):
    materialization = """
        {% materialization materialized_view, default %}
          {% set old, target = load_relation(this), this.incorporate(type='materialized_view') %}
          {% set spares = [make_backup_relation(target, target.type), make_intermediate_relation(target)] %}
          {% do materialized_view_setup(spares[0], spares[1], pre_hooks) %}
          {% set build = materialized_view_get_build_sql(old, target, *spares) %}
          {% do materialized_view_execute_build_sql(build, old, target, post_hooks) %}
          {% do materialized_view_teardown(spares[0], spares[1], post_hooks) %}
        {% endmaterialization %}
    """
    model = "{{ config(materialized='materialized_view') }} select x * {{ var('times') }} as x from raw.t"
    pg.sql("create table raw.t as select 0 as x")
    pg.write({"macros/m.sql": materialization, "models/m.sql": model})
    for times, expected in ((1, 1), (1, 2), (10, 30)):
        pg.sql("update raw.t set x = x + 1")
        pg.ta(f"run --vars 'times: {times}'")
        assert pg.sql("select x from analytics.m") == [(expected,)]


def test_the_catalog_macros(project):
    project.sql("create table raw.t (a integer); create table raw.u (b integer)")
    macro = """
        {% macro look() %}
          {% set t = api.Relation.create(target.database, 'raw', 't') %}
          {{ print(get_catalog(t.information_schema(), ['raw']).columns['column_name'].values() | list) }}
          {{ print(get_catalog_relations(t.information_schema(), [t]).columns['table_name'].values() | list) }}
        {% endmacro %}
    """
    assert "['a', 'b']\n['t']" in project.write({"macros/m.sql": macro}).ta("run-operation look").output
