"""The Jinja context and macro lookup, as projects and packages use them."""

import pytest

TOOLS = {
    "packages.yml": "packages: [{local: tools}]",
    "dbt_packages/tools/dbt_project.yml": "name: tools\nvars: {size: 1, colour: red}",
    "dbt_packages/tools/macros/m.sql": """
        {% macro label() %}{{ return(adapter.dispatch('label', 'tools')()) }}{% endmacro %}
        {% macro default__label() %}tools-default{% endmacro %}
        {% macro who() %}tools{% endmacro %}
    """,
}


def value(project, expression, **options):
    """What a macro prints for this expression, at run time."""
    project.write(
        {"macros/probe.sql": f"{{% macro probe() %}}{{{{ print('<' ~ ({expression}) ~ '>') }}}}{{% endmacro %}}"}
    )
    output = project.ta("run-operation probe", **options).output
    return output[output.index("<") + 1 : output.rindex(">")]


def test_dispatch_prefers_the_root_project_then_the_adapter(duck):
    duck.write(TOOLS)
    assert value(duck, "tools.label()") == "tools-default"
    duck.write({"dbt_packages/tools/macros/own.sql": "{% macro duckdb__label() %}tools-duckdb{% endmacro %}"})
    assert value(duck, "tools.label()") == "tools-duckdb"
    duck.write({"macros/own.sql": "{% macro default__label() %}root{% endmacro %}"})
    assert value(duck, "tools.label()") == "root"


def test_a_dispatch_setting_lets_a_package_wrap_a_builtin(duck):
    duck.write(TOOLS).write(
        {
            "dbt_project.yml": "name: shop\nprofile: shop\n"
            "dispatch: [{macro_namespace: dbt, search_order: [tools, dbt]}]",
            "dbt_packages/tools/macros/h.sql": """
                {% macro default__length(renamed) %}1 + {{ dbt.default__length(renamed) }}{% endmacro %}
            """,
            "models/m.sql": """select {{ dbt.length(expression="'abc'") }} as n""",
        }
    )
    duck.ta("run")
    assert duck.sql("select n from analytics.m") == [(4,)]


def test_bare_names_and_vars_resolve_through_the_nodes_package(duck):
    duck.write(TOOLS).write(
        {
            "dbt_project.yml": "name: shop\nprofile: shop\nvars: {tools: {size: 2}}",
            "macros/m.sql": "{% macro who() %}root{% endmacro %}",
            "models/mine.sql": "select '{{ who() }}', {{ var('size', 0) }}",
            "dbt_packages/tools/models/theirs.sql": "select '{{ who() }} {{ var('colour') }}', {{ var('size') }}",
        }
    )
    duck.ta("run")
    assert duck.sql("from analytics.mine") == [("root", 0)]
    assert duck.sql("from analytics.theirs") == [("tools red", 2)]


def test_ref_can_be_overridden_and_vars_hold_jinja(duck):
    duck.write(
        {
            "dbt_project.yml": """{name: shop, profile: shop, vars: {parent: "{{ ref('a') }}"}}""",
            "macros/ref.sql": "{% macro ref() %}{{ return(builtins.ref(*varargs, **kwargs).include(database=false)) }}"
            "{% endmacro %}",
            "models/a.sql": "select 1 as x",
            "models/b.sql": "select x, '{{ var('parent') }}' as name from {{ var('parent') }}",
        }
    )
    duck.ta("run -s +b")
    assert duck.sql("from analytics.b") == [(1, '"analytics"."a"')]


def test_query_results_are_agate_tables(project):
    query = "run_query(\"select 1 as n, 2.5 as d, '' as s, date '2024-01-02' as day, true as b, 2 as n\")"
    assert value(project, f"{query}.column_names") == "('n', 'd', 's', 'day', 'b', 'n_2')"
    assert value(project, f"{query}.rows[0].values()") == "(1, Decimal('2.5'), '', datetime.date(2024, 1, 2), True, 2)"
    assert value(project, f"{query}.columns['d'].values() | sum + {query}[0].n") == "3.5"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("fromjson('{', 'bad') ~ tojson({'a': [1]}) ~ fromyaml('a: 1').a", 'bad{"a": [1]}1'),
        ("zip([1], [2]) | list ~ set([1, 1]) ~ set(1, 'no')", "[(1, 2)]{1}no"),
        ("local_md5('a')[:6] ~ modules.re.sub('a', 'b', 'aa') ~ modules.pytz.utc", "0cc175bbUTC"),
        ("modules.datetime.date(2024, 1, 31) + modules.datetime.timedelta(days=1)", "2024-02-01"),
        ("flags.WHICH ~ target.name ~ project_name ~ execute", "run-operationdevshopTrue"),
        ("source('raw', 't') is mapping ~ source('raw', 't').get('metadata').type", "TrueRelation"),
        ("source('raw', 't').incorporate(path={'identifier': 'u', 'table': 'v'}).name", "u"),
        ("source('raw', 't').relation_max_name_length() ~ adapter.get_binding_char()", "63?"),
        ("api.Relation.scd_args(['a', 'b'], 'at') ~ api.Relation.scd_args('a', 'at')", "['a', 'b', 'at']['a', 'at']"),
        ("graph.sources.values() | map(attribute='name') | list", "['t']"),
        ("context['dbt']['type_int']() ~ ('probe' in context) ~ context.get('nothing')", "integerTrueNone"),
        ("render('{{ 1 + 1 }}') ~ dates_in_range('20240131', '20240201')", "2['20240131', '20240201']"),
    ],
)
def test_context_names(duck, expression, expected):
    assert value(duck, expression) == expected


def test_macros_reach_the_node_and_the_projects_settings_as_objects(duck):
    duck.write(TOOLS).write(
        {
            "dbt_packages/tools/dbt_project.yml": "name: tools\nversion: 1.2.3",
            "models/m.sql": """
                {{ config(alias='shown', meta={'owner': 'me'}) }}
                select '{{ config.model.alias }} {{ config.model.config.meta.owner }} {{ this.get("name") }}'
            """,
        }
    ).ta("run")
    assert duck.sql("from analytics.shown") == [("shown me shown",)]
    assert value(duck, "builtins.ref.config.dependencies['tools'].version") == "1.2.3"
    assert value(duck, "adapter.config.model_paths ~ adapter.config.args.which") == "['models']run-operation"


def test_a_table_of_whole_numbers_can_be_printed(duck):
    duck.write({"macros/m.sql": "{% macro m() %}{{ run_query('select 7 as n').print_table() }}{% endmacro %}"})
    assert "| 7 |" in duck.ta("run-operation m").output


@pytest.mark.parametrize("method", ["print_table", "print_csv", "print_json", "print_html"])
def test_a_printed_table_shows_no_secret(duck, method):
    secret = "a-token-that-is-longer-than-a-column"
    duck.sql(f"create table raw.t as select '{secret}' as token")
    duck.write({"macros/m.sql": f"{{% macro m() %}}{{% do run_query('from raw.t').{method}() %}}{{% endmacro %}}"})
    output = duck.ta("run-operation m", env={"DBT_ENV_SECRET_TOKEN": secret}).output
    assert "*****" in output and "..." not in output
    assert "a-token" not in output


def test_graph_shows_the_sql_of_what_has_run(duck):
    seen = """select '{{ graph.nodes["model.shop.a"].compiled_code if execute }}' from {{ ref('a') }}"""
    duck.write({"models/a.sql": "select {{ 1 + 1 }}", "models/b.sql": seen}).ta("run")
    assert duck.sql("from analytics.b") == [("select 2",)]


def test_a_conversion_filter_acts_only_on_the_whole_value(duck):
    tree = {
        "a": "target.type == 'duckdb' | as_bool",
        "b": "target.type == 'other' | as_bool",
        "c": "env_var('NOTHING', 'true') == 'true' | as_bool",
        "d": "env_var('NOTHING', 'False') | as_bool",
    }
    levels = ", ".join(f'{name}: {{+enabled: "{{{{ {value} }}}}"}}' for name, value in tree.items())
    duck.write({"dbt_project.yml": f"name: shop\nprofile: shop\nmodels: {{shop: {{{levels}}}}}"})
    duck.write({f"models/{name}.sql": "select 1" for name in tree})
    assert duck.ta("ls --quiet --models '*' --output name").output.split() == ["a", "c"]


def test_a_packages_test_may_call_its_own_macros_by_bare_name_while_parsing(duck):
    duck.write(TOOLS).write(
        {
            "dbt_packages/tools/macros/t.sql": """
                {% test fine(model) %}{{ who() if not execute }} from {{ model }} limit 0{% endtest %}
            """,
            "models/m.sql": "select 1 as x",
            "models/m.yml": "models: [{name: m, data_tests: [tools.fine]}]",
        }
    )
    assert duck.ta("build").statuses == {"m": "success", "tools_fine_m_": "pass"}


def test_a_batch_tells_its_bounds_in_model_and_config(duck):
    sql = """
        {{ config(materialized='incremental', incremental_strategy='microbatch', event_time='day',
                  begin='2024-01-01', batch_size='day') }}
        select '{{ model.batch.event_time_start if model.batch }}'[:10]::date as day,
            '{{ model.config.__dbt_internal_microbatch_event_time_start }}'[:10] as first,
            '{{ config.get("__dbt_internal_microbatch_event_time_end") }}'[:10] as after
    """
    duck.write({"models/m.sql": sql}).ta("run --event-time-start 2024-01-01 --event-time-end 2024-01-02")
    assert duck.sql("select first, after from analytics.m") == [("2024-01-01", "2024-01-02")]


def test_while_parsing_a_query_gives_no_rows_and_no_columns(duck):
    rows = "{% set rows = run_query('select 7') %}"
    duck.write({"models/m.sql": rows + "select {{ rows | length }}{% for row in rows %}, {{ row[0] }}{% endfor %}"})
    duck.ta("run")
    assert duck.sql("from analytics.m") == [(1, 7)]
    duck.write({"models/m.sql": rows + "select {{ rows.columns[0] }}"})
    assert "{% if execute %}" in duck.ta("parse", exit=2).output


def test_model_gives_declared_types_as_the_warehouse_spells_them(duck):
    properties = "models: [{name: m, columns: [{name: x, data_type: string}, {name: meta}]}]"
    duck.write({"models/m.yml": properties, "models/m.sql": "{{ model.columns.x.data_type if execute }}"})
    assert "TEXT" in duck.ta("compile -s m").output


def test_a_block_of_text_in_yaml_loses_its_last_line_break(duck):
    properties = """
        models:
          - name: m
            config:
              alias: >
                shown
            columns:
              - name: x
                data_tests:
                  - accepted_values:
                      values:
                        - |
                          a
                      quote: true
    """
    duck.write({"models/m.yml": properties, "models/m.sql": "select 'a' as x"}).ta("build")
    assert duck.relations() == {"shown": "VIEW"}


def test_date_spine_has_a_row_per_period(project):
    spine = """{{ dbt.date_spine('day', "cast('2024-01-30' as date)", "cast('2024-02-02' as date)") }}"""
    project.write({"models/m.sql": spine}).ta("run")
    assert project.sql("select cast(cast(date_day as date) as text) from analytics.m order by 1") == [
        ("2024-01-30",),
        ("2024-01-31",),
        ("2024-02-01",),
    ]


def test_a_custom_materialization_uses_the_builtin_steps(project):
    project.write(
        {
            "macros/m.sql": """
                {% materialization twice, default %}
                  {% set target = this.incorporate(type='table') %}
                  {{ run_hooks(pre_hooks) }}
                  {{ drop_relation_if_exists(load_relation(this)) }}
                  {% call statement('main') %}{{ create_table_as(false, target, sql) }}{% endcall %}
                  {% for _ in range(config.require('copies') - 1) %}
                    {% do run_query('insert into ' ~ target ~ ' ' ~ sql) %}
                  {% endfor %}
                  {{ run_hooks(post_hooks) }}
                  {{ return({'relations': [target]}) }}
                {% endmaterialization %}
            """,
            "models/m.sql": """
                {{ config(materialized='twice', copies=2, post_hook='update {{ this }} set x = x + 1') }} select 1 as x
            """,
        }
    )
    project.ta("run")
    project.ta("run")
    assert project.sql("select x from analytics.m") == [(2,), (2,)]


def test_an_error_in_a_macro_names_both_files_and_lines(duck):
    duck.write(
        {
            "macros/m.sql": "\n{% macro rate() %}\n{% if execute %}\n{{ run_qeury('x') }}{% endif %}{% endmacro %}",
            "models/m.sql": "select\n  {{ rate() }}",
        }
    )
    output = duck.ta("run", exit=1).output
    assert "models/m.sql:2" in output and "macros/m.sql:4" in output and "Did you mean 'run_query'?" in output


def test_a_macro_that_a_package_lacks_is_named(duck):
    duck.write(TOOLS).write({"models/m.sql": "{{ tools.absent() }}"})
    assert "The package has no macro 'absent'" in duck.ta("run", exit=1).output


def test_a_ref_that_parsing_cannot_see_is_refused(duck):
    duck.write({"models/a.sql": "select 1", "models/b.sql": "{% if execute %}from {{ ref('a') }}{% endif %}"})
    assert "-- depends_on: {{ ref('a') }}" in duck.ta("run", exit=1).output


def test_endless_recursion_is_refused(duck):
    duck.write({"macros/m.sql": "{% macro again() %}{{ again() }}{% endmacro %}", "models/m.sql": "{{ again() }}"})
    assert "deep" in duck.ta("parse", exit=2).output


@pytest.mark.parametrize(
    "expression",
    [
        "''.__class__.__mro__",
        "ref._context",
        "ref.__call__.__func__.__globals__",
        "adapter._context.project.env",
        "context._make",
        "'{0._context}'.format(adapter)",
        "run_query('select 1').to_csv('leak.csv')",
        "run_query('select 1').from_csv('profiles.yml')",
        "(adapter | attr('_context')).project",
        "modules.re.sys.modules",
    ],
)
def test_templates_reach_neither_python_nor_files(duck, expression):
    duck.write({"macros/probe.sql": f"{{% macro probe() %}}{{{{ print({expression}) }}}}{{% endmacro %}}"})
    duck.ta("run-operation probe", exit=1)
    assert not (duck.root / "leak.csv").exists()


def test_a_list_from_var_is_each_models_own(duck):
    grow = "{% set items = var('items') %}{% do items.append(1) %} select {{ items | length }} as n"
    duck.write({"models/a.sql": grow, "models/b.sql": grow}).ta("run --vars '{items: [1]}'")
    assert duck.sql("from analytics.a union all from analytics.b") == [(2,), (2,)]


def test_a_packages_macro_without_its_package_is_pointed_to(duck):
    duck.write(
        {
            "dbt_packages/utils/dbt_project.yml": "name: utils",
            "dbt_packages/utils/macros/m.sql": "{% macro cents(x) %}{{ x }}{% endmacro %}",
            "models/m.sql": "select {{ cents(1) }}",
        }
    )
    assert "Did you mean 'utils.cents'?" in duck.ta("run", exit=1).output
