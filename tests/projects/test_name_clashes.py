"""Ephemeral models and tests that dbt would give one name, and tests that are wrong by themselves."""

import dagster as dg
from dagster_runs import definitions, launch

from transform_assets import load_definitions

EPHEMERAL = "{{{{ config(materialized='ephemeral', alias='{}') }}}} select {} as id"


def test_ephemeral_models_of_one_name_stay_apart(project):
    aliases = ["orders", "orders", "ORDERS", "é" * 26 + "a", "é" * 26 + "b"]
    refs = [f"ref('e{n}')" for n in range(5)] + ["ref('kit', 'e0')", "ref('v', v=1)", "ref('v', v=2)"]
    columns = ", ".join(f"(select id from {{{{ {ref} }}}}) as c{n}" for n, ref in enumerate(refs))
    given = ", ".join(f'{{input: "{ref}", rows: [{{id: 1{n}}}]}}' for n, ref in enumerate(refs))
    project.write({f"models/e{n}.sql": EPHEMERAL.format(alias, n) for n, alias in enumerate(aliases)}).write(
        {
            "dbt_packages/kit/dbt_project.yml": "name: kit",
            "dbt_packages/kit/models/e0.sql": EPHEMERAL.format("orders", 5),
            "models/v_v1.sql": EPHEMERAL.format("v", 6),
            "models/v_v2.sql": EPHEMERAL.format("v", 7),
            "models/m.sql": f"select {columns}",
            "models/m.yml": f"""
                models: [{{name: v, versions: [{{v: 1}}, {{v: 2}}]}}]
                unit_tests: [{{name: u, model: m, given: [{given}], expect: {{rows: [{{c1: 11, c4: 14, c7: 17}}]}}}}]
            """,
        }
    )
    run = launch(definitions(project), dg.DagsterInstance.ephemeral())
    assert run.success and run.checks == {"u": True}
    assert project.sql("select * from analytics.m") == [tuple(range(8))]
    traced = project.ta("lineage m.c1").output
    assert "e1.id" in traced and "e0" not in traced


def test_a_repeated_test_gets_a_name_and_a_table_of_its_own(project):
    def with_tests(*kinds):
        tests = ", ".join(f"{{unique: {{config: {{store_failures: true, where: kind = '{k}'}}}}}}" for k in kinds)
        return project.write({"models/m.yml": f"models: [{{name: m, columns: [{{name: id, tests: [{tests}]}}]}}]"})

    project.write({"models/m.sql": "select * from (values (1, 'a'), (1, 'b'), (1, 'b')) as v(id, kind)"})
    alone = set(with_tests("a").load().nodes)
    assert alone < set(with_tests("a", "b", "c").load().nodes)
    checks = launch(definitions(project), dg.DagsterInstance.ephemeral()).checks
    assert checks.pop("unique_m_id") and sorted(checks.values()) == [False, True]
    assert len(project.relations("analytics_dbt_test__audit")) == 3
    assert "also defined" in with_tests("a", "a").ta("parse", exit=2).output


def test_stored_failures_overwrite_neither_each_other_nor_a_model(project):
    project.write(
        {
            "dbt_project.yml": "name: shop\nprofile: shop\ndata_tests: {+store_failures: true}",
            "macros/schemas.sql": "{% macro generate_schema_name(name, node) %}{{ target.schema }}{% endmacro %}",
            "models/sale.sql": "select cast(null as integer) as line_id",
            "models/sale_line.sql": "select 1 as id",
            "models/m.yml": """
                models:
                  - {name: sale, columns: [{name: LINE_ID, tests: [not_null: {severity: warn}]}]}
                  - {name: sale_line, columns: [{name: ID, tests: [not_null]}, {name: id, tests: [not_null]}]}
            """,
            "tests/sale_line.sql": "select 7 as id where false",
            f"tests/{'long' * 16}a.sql": "select 7 as id where false",
            f"tests/{'long' * 16}b.sql": "select 7 as id where false",
        }
    )
    for _ in range(2):
        assert launch(definitions(project), dg.DagsterInstance.ephemeral()).success
        assert len(project.relations()) == 2 + 6
        assert project.sql("select * from analytics.sale_line") == [(1,)]
        assert project.sql('select * from analytics."not_null_sale_LINE_ID"') == [(None,)]
    project.write({"tests/other.sql": "{{ config(alias='sale') }} select 1"})
    assert "would be built as" in project.ta("test", exit=2).output


def test_a_source_with_a_space_is_tested_and_a_test_without_its_argument_fails_alone(project):
    project.sql("create table raw.t as select 1 as id")
    project.write(
        {
            "models/_sources.yml": """
                sources:
                  - name: web shop
                    schema: raw
                    tables:
                      - name: t
                        tests: [not_null]
                        columns: [{name: id, tests: [unique, accepted_values, relationships: {to: ref('m')}]}]
            """,
            "models/m.sql": "select 1 as id",
        }
    )
    outcome = project.ta("build --store-failures", exit=1)
    assert sorted(outcome.statuses.values()) == ["error", "error", "error", "pass", "success"]
    assert all(f"needs `{name}`" in outcome.output for name in ("field", "values", "column_name"))
    assert launch(definitions(project), dg.DagsterInstance.ephemeral()).checks["source_unique_web shop_t_id"]


def test_two_projects_keep_their_stored_failures_apart(duck):
    test = "{{ config(store_failures=true, severity='warn') }} select '{{ project_name }}' as owner"
    duck.write({"tests/low.sql": test, "b/tests/low.sql": test, "b/dbt_project.yml": "name: b\nprofile: shop"})
    defs = load_definitions(duck.root, duck.root / "b", profiles_dir=duck.root)
    assert launch(defs, dg.DagsterInstance.ephemeral()).success
    audit = "analytics_dbt_test__audit"
    assert sorted(duck.sql(f"from {audit}.{name}") for name in duck.relations(audit)) == [[("b",)], [("shop",)]]
