"""Writing models and snapshots, filling their source, and reading what was stored."""

SOURCE = "select * from {{ source('raw', 't') }}"
OWN_INCREMENTAL = """
    {% materialization incremental, adapter='duckdb' %}
      {% set old, target = load_cached_relation(this), this.incorporate(type='table') %}
      {{ run_hooks(pre_hooks) }}
      {% if old and not should_full_refresh() %}
        {% set rows = make_temp_relation(target) %}
        {% do run_query(create_table_as(true, rows, sql)) %}
        {% set write = adapter.get_incremental_strategy_macro(context, config.get('incremental_strategy')) %}
        {% set build = write({'target_relation': target, 'temp_relation': rows, 'unique_key': config.get('unique_key'),
                              'dest_columns': adapter.get_columns_in_relation(old)}) %}
      {% else %}
        {% do drop_relation_if_exists(old) %}
        {% set build = create_table_as(false, target, sql) %}
      {% endif %}
      {% call statement('main') %}{{ build }}{% endcall %}
      {% do run_query("insert into raw.log values ('own')") %}
      {{ run_hooks(post_hooks) }}
      {% do adapter.commit() %}
    {% endmaterialization %}
"""
OWN_TABLE = """
    {% materialization table, default %}
      {% set old, target = load_cached_relation(this), this.incorporate(type='table') %}
      {% set draft, backup = make_intermediate_relation(target), make_backup_relation(target, 'table') %}
      {% call statement('main') %}{{ create_table_as(false, draft, sql) }}{% endcall %}
      {% if old %}{% do adapter.rename_relation(old, backup) %}{% endif %}
      {% do adapter.rename_relation(draft, target) %}
      {% do adapter.commit() %}
      {% do drop_relation_if_exists(backup) %}
    {% endmaterialization %}
"""


def config(**settings):
    return "{{ config(" + ", ".join(f"{key}={value!r}" for key, value in settings.items()) + ") }}\n"


def table(sql, **config):
    return f"{{{{ config({ ({'materialized': 'table'} | config) }) }}}}\n{sql}"


def index_count(project, name):
    if project.type == "duckdb":
        return project.sql(f"select count(*) from duckdb_indexes() where table_name = '{name}'")[0][0]
    return project.sql(f"select count(*) from pg_indexes where tablename = '{name}'")[0][0]


def model(sql=SOURCE, **settings):
    return config(materialized="incremental", **settings) + sql


def python_model(name, *parents):
    """It calls `attend(name)` of the `meeting` fixture while it runs."""
    return f"""
        def model(dbt, session):
            import meeting
            {"; ".join(f"dbt.ref('{parent}')" for parent in parents)}
            meeting.attend("{name}")
            return session.sql("select 1 as id")
    """


def snapshot(name="s", sql=SOURCE, **settings):
    return {f"snapshots/{name}.sql": f"{{% snapshot {name} %}}\n{config(**settings)}{sql}\n{{% endsnapshot %}}"}


def load(project, columns, rows):
    """Put these rows, given as SQL, in the place of the source."""
    project.sql(f"drop table if exists raw.t; create table raw.t as select * from (values {rows}) x({columns})")


def stored(project, name="m", columns="*"):
    return sorted(project.sql(f"select {columns} from analytics.{name}"), key=repr)


def readers(pg, roles, relation):
    return [role for role in roles if pg.sql(f"select has_table_privilege('{role}', '{relation}', 'select')")[0][0]]
