import dagster as dg
import pytest
import yaml
from dagster_runs import definitions, launch
from model_helpers import model

MODELS = {
    "models/prices.sql": "select 1 as id, cast(1.5 as numeric(6, 2)) as price, date '2024-01-01' as day, 'x' as note",
    "models/m.sql": """
        {{ config(materialized='incremental') }}
        select id, price * {{ var('factor', 1) }} as price, day + 1 as next_day, note, '{{ env_var("WHO", "") }}' as who
        from {{ ref('prices') }}
        {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
    """,
}


def test_a_failing_unit_test_shows_the_rows_and_keeps_the_model_from_building(project):
    project.write(MODELS).write(
        {
            "models/unit.yml": """
                unit_tests:
                  - name: wrong
                    model: m
                    overrides: {macros: {is_incremental: false}}
                    given: [{input: "ref('prices')", rows: [{id: 1, price: 2}, {id: 1, price: 2}]}]
                    expect: {rows: [{id: 1, price: 2}, {id: 7, price: 2}]}
            """
        }
    )
    outcome = project.ta("build", exit=1)
    assert sorted(result["status"] for result in outcome.results) == ["fail", "skipped", "success"]
    table = ["| only in  | id | price |", "| -------- | -- | ----- |", "| expected | 7  | 2", "| actual   | 1  | 2"]
    assert all(line in outcome.output for line in table)
    assert project.relations() == {"prices": "VIEW"}


def test_fixture_formats_and_overrides(project):
    project.write(MODELS).ta("run")
    project.write(
        {
            "tests/fixtures/two.csv": "id,price,day,note\n1,1,2024-02-28,\n2,2.5,2024-02-29,it's\n",
            "models/unit.yml": """
                unit_tests:
                  - name: from_a_file
                    model: m
                    overrides: {macros: {is_incremental: false}, vars: {factor: 2}, env_vars: {WHO: me}}
                    given: [{input: "ref('prices')", format: csv, fixture: two}]
                    expect:
                      rows:
                        - {price: 5, next_day: 2024-03-01, note: it's, who: me}
                        - {price: 2, next_day: 2024-02-29, note: null, who: me}
                  - name: incrementally
                    model: m
                    overrides: {macros: {is_incremental: true}}
                    given:
                      - {input: "ref('prices')", format: csv, fixture: two}
                      - {input: this, format: sql, rows: select 1 as id}
                    expect: {format: sql, rows: select 2 as id}
                  - name: nothing
                    model: m
                    overrides: {macros: {is_incremental: false}}
                    given: [{input: "ref('prices')", rows: []}]
                    expect: {rows: []}
            """,
        }
    )
    assert [result["status"] for result in project.ta("test").results] == ["pass"] * 3


def test_a_misspelt_column_and_a_missing_input_are_named(duck):
    duck.write(MODELS).ta("run")
    duck.write(
        {
            "models/unit.yml": """
                unit_tests:
                  - &a
                    name: a
                    model: m
                    overrides: {macros: {is_incremental: false}}
                    given: [{input: "ref('prices')", rows: [{prise: 1}]}]
                    expect: {rows: []}
                  - {<<: *a, name: b, given: []}
            """
        }
    )
    output = duck.ta("test", exit=1).output
    assert "Did you mean 'price'?" in output and "gives no rows for prices" in output


def test_an_input_without_rows_is_the_seed_with_its_nulls(project):
    test = "{name: counts, model: m, given: [{input: ref('s')}], expect: {rows: [{n: 1}]}}"
    project.write(
        {
            "seeds/s.csv": "id,x\n1,5\n2,null\n3,\n",
            "models/m.sql": "select count(x) as n from {{ ref('s') }}",
            "models/unit.yml": f"unit_tests: [{test}]",
        }
    )
    assert [result["status"] for result in project.ta("build").results] == ["success", "pass", "success"]


def test_a_model_may_name_and_inspect_its_inputs(project):
    project.sql("create table raw.t as select 1 as id")
    t = "source('raw', 't')"
    models = {
        "bare": "select t.id from {{ T }} where t.id > 0",
        "with_schema": "select raw.t.id from {{ T }} join {{ T }} as other on other.id = t.id",
        "whole": "select {{ T }}.id from {{ T }} where t.id > 0",
        "columns": "select {% for c in adapter.get_columns_in_relation(T) %}{{ c.name }}{% endfor %} from {{ T }}",
        "by_macro": "select {{ get_columns_in_relation(T) | map(attribute='name') | join }} from {{ T }}",
        "of_query": "select {{ get_columns_in_query('select * from ' ~ T) | join }} from {{ T }}",
        "queried": "{% set rows = run_query('select t.id from ' ~ T) %} select {{ rows[0][0] if execute }} as id",
        "looked_up": "-- {{ T }}\nselect id from {{ adapter.get_relation(target.database, 'raw', 't') }}",
        "loaded": "select id from {{ load_relation(T) if not T.is_cte }}",
        "of_this": "select id from {{ T }} where '{{ this.name }}{{ this.schema }}{{ this.database }}' = ''",
    }
    for name, sql in models.items():
        given = f'[{{input: "{t}", rows: [{{id: 5}}]}}]'
        test = f"{{name: {name}, model: {name}, given: {given}, expect: {{rows: [{{id: 5}}]}}}}"
        project.write({f"models/{name}.sql": sql.replace("T", t), f"models/{name}.yml": f"unit_tests: [{test}]"})
    assert launch(definitions(project), dg.DagsterInstance.ephemeral()).checks == dict.fromkeys(models, True)


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ("rows: [{id: 1, ID: 2}]", "names a column twice"),
        ('format: csv, rows: "id,id\\n1,2"', "The header names a column twice"),
        ("rows: [{id: 1}]", "gives no rows for `this`"),
    ],
)
def test_a_fixture_that_is_ambiguous_or_missing_is_refused(duck, given, says):
    query = "select id from {{ ref('a') }} {% if var('again', 0) %} except select id from {{ this }} {% endif %}"
    duck.write({"models/a.sql": "select 1 as id", "models/m.sql": model(query)}).ta("run")
    unit_test = f"""
        unit_tests:
          - name: u
            model: m
            overrides: {{vars: {{again: 1}}}}
            given: [{{input: ref('a'), {given}}}]
            expect: {{rows: [{{id: 1}}]}}
    """
    outcome = duck.write({"models/m.yml": unit_test}).ta("test", exit=None)
    assert outcome.code and says in outcome.output


@pytest.mark.parametrize(
    ("model", "given", "expected", "blamed"),
    [
        ("nope", "select 'x' as a", "select 1 as n", "models/m.sql: "),
        ("from from", "select 'x' as a", "select 1 as n", "models/m.sql: "),
        ("cast(a as integer)", "select cast('x' as text) as a", "select 1 as n", "models/m.sql: "),
        ("1", "select nope as a", "select 1 as n", "models/unit.yml: In the rows given for ref('p'): "),
        ("1", "select 'x' as a", "select nope as n", "models/unit.yml: In the expected rows: "),
    ],
)
def test_a_sql_error_is_blamed_on_the_file_that_has_it(project, model, given, expected, blamed):
    fixtures = {
        "given": [{"input": "ref('p')", "format": "sql", "rows": given}],
        "expect": {"format": "sql", "rows": expected},
    }
    project.write(
        {
            "models/p.sql": "select '1' as a",
            "models/m.sql": f"select {model} as n from {{{{ ref('p') }}}}",
            "models/unit.yml": yaml.safe_dump({"unit_tests": [{"name": "u", "model": "m", **fixtures}]}),
        }
    )
    assert f"ERROR in unit test u ({blamed.split(':')[0]})\n  {blamed}" in project.ta("build", exit=1).output


def test_an_error_in_an_ephemeral_input_names_that_model(duck):
    unit_test = "{name: u, model: m, given: [{input: ref('p'), rows: []}], expect: {rows: []}}"
    duck.write({"models/m.sql": "select * from {{ ref('p') }}", "models/unit.yml": f"unit_tests: [{unit_test}]"})
    duck.write({"models/p.sql": "{{ config(materialized='ephemeral') }} select nope"})
    assert "models/p.sql: Binder Error" in duck.ta("test", exit=1).output
