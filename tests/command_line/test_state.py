"""Working from an earlier run: state:, result:, source_status: and --defer."""

import json
import shutil

import pytest

PROJECT = "name: shop\nprofile: shop\nvars: {rate: 1, late: 1, unread: 1}\n"
PROPERTIES = """
    models:
      - {name: documented, description: Old, config: {persist_docs: {relation: true}}}
      - {name: plain, description: Old}
      - name: promised
        config: {materialized: table, contract: {enforced: true}}
        columns: [{name: id, data_type: varchar(10)}]
"""
MACROS = """
    {% macro one() %}1{% endmacro %}
    {% macro outer() %}{{ one() }}{% endmacro %}
    {% macro apply(f) %}{{ f() }}{% endmacro %}
    {% macro pick() %}{{ adapter.dispatch('pick')() }}{% endmacro %}
    {% macro default__pick() %}1{% endmacro %}
    {% macro duckdb__pick() %}2{% endmacro %}
"""
FILES = {
    "dbt_project.yml": PROJECT,
    "macros/m.sql": MACROS,
    "seeds/codes.csv": "id\n1\n",
    "models/properties.yml": PROPERTIES,
    "models/plain.sql": "select 1 as id\n-- the end",
    "models/documented.sql": "select 1 as id",
    "models/promised.sql": "select 'a' as id",
    "models/by_target.sql": "{{ config(materialized='table' if target.name == 'prod' else 'view') }} select 1 as id",
    "models/reads_var.sql": "select {{ var('rate') }} as id",
    "models/reads_late.sql": "select 1 as id {% if execute %} limit {{ var('late') }} {% endif %}",
    "models/reads_env.sql": "select {{ env_var('SHOP_RATE', '1') }} as id",
    "models/calls.sql": "select {{ outer() }} as id",
    "models/passes.sql": "select {{ apply(one) }} as id",
    "models/dispatches.sql": "select {{ pick() }} as id",
}


@pytest.fixture
def shop(duck):
    duck.write(FILES).ta("parse --target prod --target-path before")
    return duck


def chosen(project, terms, **options):
    return project.ta(f"ls --quiet --output name --state before -s {terms}", **options).output.split()


@pytest.mark.parametrize(
    ("file", "text", "aspect", "expected"),
    [
        ("models/plain.sql", "select 2 as id", "body", ["plain"]),
        ("models/plain.sql", "\ufeffselect 1 as id\r\n-- the end\r\n", "body", []),
        ("seeds/codes.csv", "id\n2\n", "body", ["codes"]),
        ("models/added.sql", "select 1", "body", ["added"]),
        ("dbt_project.yml", PROJECT + "seeds: {+quote_columns: true}", "configs", ["codes"]),
        ("dbt_project.yml", PROJECT + "seeds: {+schema: other}", "relation", ["codes"]),
        ("dbt_project.yml", PROJECT + "seeds: {+tags: [other]}", "configs", []),
        ("dbt_project.yml", PROJECT.replace("1", "2"), "vars", ["reads_late", "reads_var"]),
        ("models/properties.yml", PROPERTIES.replace("Old", "New"), "persisted_descriptions", ["documented"]),
        ("models/properties.yml", PROPERTIES.replace("(10)", "(20)"), "contract", ["promised"]),
        ("macros/m.sql", MACROS.replace("one() %}1", "one() %}2"), "macros", ["calls", "passes"]),
        ("macros/m.sql", MACROS.replace("duckdb__pick", "unused"), "macros", ["dispatches"]),
    ],
)
def test_each_kind_of_change_selects_only_what_it_touches(shop, file, text, aspect, expected):
    shop.write({file: text})
    assert chosen(shop, "state:modified") == chosen(shop, f"state:modified.{aspect}") == expected
    assert not set(chosen(shop, "state:unmodified")) & set(expected)


def test_environment_variables_and_the_command_lines_vars_count(shop):
    assert chosen(shop, "state:modified", env={"SHOP_RATE": "2"}) == ["reads_env"]
    assert chosen(shop, "state:modified --vars '{rate: 3}'") == ["reads_var"]


def test_a_manifest_in_dbts_own_spelling_shows_only_real_changes(shop):
    file = shop.root / "before/manifest.json"
    manifest = json.loads(file.read_text())
    manifest["metadata"]["env"] = {}
    manifest["macros"]["macro.dbt.test_unique"] = {"macro_sql": "", "depends_on": {"macros": []}}
    plain = manifest["nodes"]["model.shop.plain"]
    plain["depends_on"]["macros"].append("macro.dbt.test_unique")
    plain["unrendered_config"]["materialized"] = "Const(value='view')"
    manifest["sources"]["source.shop.raw.t"]["freshness"]["later_field"] = None
    file.write_text(json.dumps(manifest))
    assert chosen(shop, "state:modified") == []
    shop.write({"models/added.sql": "select 1", "macros/m.sql": MACROS.replace("%}{{ one", "%} {{ one")})
    assert chosen(shop, "state:modified") == ["added", "calls"]
    assert chosen(shop, "state:new") == ["added"]


def test_a_contract_with_constraints_has_dbts_checksum(duck):
    properties = """
        models:
          - name: m
            config: {materialized: table, contract: {enforced: true}}
            constraints: [{type: primary_key, columns: [id]}]
            columns:
              - {name: s, data_type: string}
              - {name: id, data_type: int, constraints: [{type: not_null}, {type: check, expression: id > 0}]}
    """
    duck.write({"models/m.sql": "select 1", "models/m.yml": properties}).ta("parse")
    contract = json.loads((duck.root / "target/manifest.json").read_text())["nodes"]["model.shop.m"]["contract"]
    assert contract["checksum"] == "8528c03420334eb404ee60c699e27fe6407c28c54ab98b15a57511c2df55e2ee"


def test_breaking_a_contract_warns_and_stops_a_versioned_model(shop):
    shop.write({"models/properties.yml": PROPERTIES.replace("varchar(10)", "int")})
    assert "id changed from varchar(10) to int" in shop.ta("ls -s state:modified --state before").output
    versioned = PROPERTIES + "        versions: [{v: 1}]\n"
    shop.write({"models/properties.yml": versioned}).ta("parse --target-path before")
    shop.write({"models/properties.yml": versioned.replace("name: id", "name: key")})
    assert "id was removed" in shop.ta("ls -s state:modified --state before", exit=2).output


@pytest.mark.parametrize(("content", "says"), [(None, "cannot be read"), ("{", "not JSON"), ("[]", "not a manifest")])
def test_a_wrong_state_folder_is_explained(duck, content, says):
    duck.write({"models/a.sql": "select 1"} | ({"before/manifest.json": content} if content else {}))
    assert says in duck.ta("ls -s state:new --state before", exit=2).output
    assert says in duck.ta("run --defer --state before", exit=2).output


def test_result_selects_by_the_earlier_status(duck):
    duck.write({"models/a.sql": "select nope", "models/b.sql": "from {{ ref('a') }}", "models/c.sql": "select 1"})
    duck.ta("run --target-path before", exit=1)
    assert chosen(duck, "result:error+") == ["a", "b"]
    assert chosen(duck, "result:success") == ["c"]


def test_fresher_sources_select_what_reads_them(duck):
    duck.write(
        {
            "models/_sources.yml": """
                sources:
                  - name: raw
                    config: {loaded_at_field: loaded, freshness: {warn_after: {count: 1, period: day}}}
                    tables: [{name: t}, {name: u}]
            """,
            "models/from_t.sql": "select * from {{ source('raw', 't') }}",
            "models/from_u.sql": "select * from {{ source('raw', 'u') }}",
        }
    )
    duck.sql("create table raw.t as select timestamp '2024-01-01' as loaded; create table raw.u as from raw.t")
    duck.ta("source freshness")
    shutil.copytree(duck.root / "target", duck.root / "before")
    duck.sql("insert into raw.u values ('2024-01-02')")
    duck.ta("source freshness")
    assert chosen(duck, "source_status:fresher+") == ["from_u", "raw.u"]


def test_defer_reads_unbuilt_parents_from_production(project):
    project.write(
        {
            "models/parent.sql": "select '{{ target.name }}'::text as origin",
            "models/child.sql": "{{ config(materialized='table') }} select * from {{ ref('parent') }}",
        }
    )
    project.ta("run --target prod --target-path before")

    def origin(flags):
        project.ta(f"run --defer --state before {flags}")
        return project.sql("select origin from analytics.child")[0][0]

    assert origin("-s child") == "prod"
    assert origin("-s +child") == "dev"
    assert origin("-s child") == "dev"
    assert origin("-s child --favor-state") == "prod"
    assert "--state" in project.ta("run --defer", exit=2).output


def test_a_large_seed_is_compared_and_counts_as_modified_where_the_earlier_manifest_has_only_its_path(duck):
    rows = "id\n" + "1234567\n" * 2**17
    duck.write({"seeds/codes.csv": rows}).ta("parse --target-path before")
    assert chosen(duck.write({"seeds/codes.csv": rows.replace("\n", "\r\n")}), "state:modified") == []
    assert chosen(duck.write({"seeds/codes.csv": rows.replace("1", "2", 1)}), "state:modified") == ["codes"]

    manifest = json.loads((duck.root / "before/manifest.json").read_text())
    manifest["nodes"]["seed.shop.codes"]["checksum"] = {"name": "path", "checksum": "seeds/codes.csv"}
    duck.write({"before/manifest.json": json.dumps(manifest)})
    output = duck.ta("ls --state before -s state:modified").output
    assert "counts as modified" in output
    assert "shop.codes" in output


def test_graph_and_model_tell_the_deferred_relation(duck):
    model = """
        {% set deferred = graph.nodes['model.shop.orders'].defer_relation if execute %}
        select '{{ deferred.schema ~ "." ~ deferred.alias if deferred else deferred }}' as orders,
            '{{ model.get("defer_relation", {}).get("schema") }}' as own
    """
    duck.write({"models/orders.sql": "select 1 as id", "models/m.sql": model})
    duck.ta("parse --target prod --target-path before")
    duck.ta("run -s m --defer --state before")
    assert duck.sql("from analytics.m") == [("prod.orders", "prod")]
    assert "defer_relation" not in json.loads((duck.root / "target/manifest.json").read_text())["nodes"]["model.shop.m"]
    duck.ta("run -s m")
    assert duck.sql("from analytics.m") == [("None", "None")]
