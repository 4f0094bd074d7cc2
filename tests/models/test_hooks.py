import pytest

HEAD = "name: shop\nprofile: shop\n"


@pytest.fixture
def logged(project):
    project.sql("create table raw.log (position integer, entry text)")
    return project.write(
        {
            "macros/note.sql": """
                {% macro note(entry) %}insert into raw.log select count(*), '{{ entry }}' from raw.log{% endmacro %}
            """
        }
    )


def log(project):
    return [entry for (entry,) in project.sql("select entry from raw.log order by position")]


def test_hooks_run_in_order_and_the_last_sees_the_results(logged):
    logged.write(
        {
            "dbt_project.yml": HEAD
            + """on-run-start: ["{{ note('start') }}", "{% if false %}x{% endif %}", "-- nothing"]\n"""
            + """on-run-end: "{{ note(results[0].node.name ~ results[0].to_dict().status ~ schemas | join) }}"\n"""
            + """models: {+pre-hook: "{{ note('project') }}"}""",
            "models/m.sql": """
                {{ config(pre_hook="{{ note('own') }}",
                          post_hook=[after_commit("{{ note('late') }}"), "{{ note(this.name) }}"]) }}
                select 1 as x
            """,
        }
    )
    logged.ta("run")
    assert log(logged) == ["start", "project", "own", "m", "late", "msuccessanalytics"]


def test_a_setting_that_a_results_node_lacks_is_none(duck):
    seen = "{{ print([results[0].node.config.full_refresh, results[0].node.resource_type.value]) if execute }}"
    duck.write({"dbt_project.yml": HEAD + f'on-run-end: "{seen}"', "tests/t.sql": "select 1 where false"})
    assert "[None, 'test']" in duck.ta("test").output


def test_results_include_exposures(duck):
    hook = 'on-run-end: "{% for r in results %}{{ print(r.node.unique_id ~ r.status) }}{% endfor %}"'
    exposure = """exposures: [{name: e, type: dashboard, owner: {name: x}, depends_on: ["ref('m')"]}]"""
    duck.write({"dbt_project.yml": HEAD + hook, "models/m.sql": "select 1", "models/e.yml": exposure})
    assert "exposure.shop.eno-op" in duck.ta("build").output


def test_schemas_include_where_tests_store_their_failures(duck):
    hook = 'on-run-end: "{{ print(schemas | sort) if execute }}"'
    duck.write({"dbt_project.yml": HEAD + hook, "models/m.sql": "select 1", "tests/t.sql": "select 1 where false"})
    assert "['analytics', 'analytics_dbt_test__audit']" in duck.ta("build --store-failures").output


def test_a_failing_post_hook_undoes_the_model(logged):
    logged.write({"models/m.sql": "{{ config(materialized='table') }} select 1 as x"}).ta("run")
    hooks = """pre_hook="{{ note('undone') }}", post_hook='select nothing'"""
    logged.write({"models/m.sql": f"{{{{ config(materialized='table', {hooks}) }}}} select 2 as x"}).ta("run", exit=1)
    assert (logged.sql("select x from analytics.m"), log(logged)) == ([(1,)], [])


def test_a_failing_start_hook_skips_the_nodes(duck):
    duck.write({"dbt_project.yml": HEAD + "on-run-start: [select nothing, select 1]", "models/m.sql": "select 1"})
    assert duck.ta("run", exit=1).statuses == {
        "shop-on-run-start-0": "error",
        "shop-on-run-start-1": "skipped",
        "m": "skipped",
    }


def test_an_operation_keeps_what_it_wrote_without_a_commit(logged):
    logged.write(
        {"macros/op.sql": "{% macro op(what) %}{% call statement() %}{{ note(what) }}{% endcall %}{% endmacro %}"}
    )
    logged.ta("run-operation op --args '{what: kept}'")
    assert log(logged) == ["kept"]


def test_the_query_comment_reaches_the_warehouse(pg):
    pg.write(
        {
            "dbt_project.yml": HEAD + """query-comment: "for {{ node.name }} */ by {{ target.name }}"\n""",
            "models/m.sql": "{{ config(materialized='table') }} select current_query() as q",
        }
    )
    pg.ta("run")
    assert pg.sql("select q from analytics.m")[0][0].startswith("/* for m * / by dev */")


def test_a_query_comment_may_read_what_a_source_lacks(duck):
    comment = "{{ tojson([node.config.materialized, local_md5(node.raw_code)]) }}"
    duck.sql("create table raw.t (x integer)")
    duck.write(
        {"dbt_project.yml": HEAD + f'query-comment: "{comment}"', "models/m.sql": "from {{ source('raw', 't') }}"}
    )
    assert duck.ta("run").statuses == {"m": "success"}


def test_an_sql_header_runs_before_the_query(duck):
    duck.write(
        {
            "models/m.sql": """
                {{ config(materialized='table') }}
                {% call set_sql_header(config) %}create temp macro twice(x) as 2 * x;{% endcall %}
                select twice(4) as n
            """
        }
    )
    duck.ta("run")
    assert duck.sql("from analytics.m") == [(8,)]
