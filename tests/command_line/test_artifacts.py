"""manifest.json, run_results.json, sources.json and compiled SQL."""

import json

from dbt_artifacts_parser import parser

FILES = {
    "dbt_project.yml": "name: shop\nprofile: shop\non-run-end: ['select 1']\n",
    "seeds/codes.csv": "id\n1\n",
    "macros/one.sql": "{% macro one() %}1{% endmacro %}{% macro two() %}{{ one() }} + 1{% endmacro %}",
    "models/docs.md": "{% docs orders %}Every order.{% enddocs %}",
    "models/inner.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('codes') }}",
    "models/marts/orders.sql": "select id, {{ two() }} as two from {{ ref('inner') }}",
    "models/totals_v1.sql": "select 1 as id",
    "models/retired.sql": "{{ config(enabled=false) }} select 1",
    "models/events.sql": """
        {{ config(materialized='incremental', incremental_strategy='microbatch', event_time='seen',
                  batch_size='day', begin='2024-01-01') }}
        select timestamp '2024-01-01 08:00' as seen
    """,
    "analyses/idea.sql": "select * from {{ ref('orders') }}",
    "tests/never.sql": "select * from {{ ref('orders') }}",
    "snapshots/history.yml": """
        snapshots:
          - {name: history, relation: "ref('codes')", config: {strategy: check, check_cols: all, unique_key: id}}
    """,
    "selectors.yml": "selectors: [{name: marts, definition: marts}]",
    "models/_sources.yml": """
        sources:
          - name: raw
            config: {loaded_at_field: loaded, freshness: {error_after: {count: 1, period: day}}}
            tables: [{name: t}, {name: absent}]
    """,
    "models/properties.yml": """
        groups: [{name: finance, owner: {name: Finance}}]
        exposures: [{name: board, type: dashboard, owner: {name: Finance}, depends_on: ["ref('totals')"]}]
        unit_tests: [{name: is_one, model: totals, given: [], expect: {rows: [{id: 1}]}}]
        models:
          - name: orders
            description: "{{ doc('orders') }}"
            config: {group: finance, meta: {since: 2024-01-01, 7: seven, huge: 99999999999999999999999}}
            columns: [{name: id, data_tests: [unique]}]
          - name: totals
            config: {materialized: table, contract: {enforced: true}}
            columns: [{name: id, data_type: int, constraints: [{type: not_null}]}]
            versions: [{v: 1, deprecation_date: 2999-01-01}]
        semantic_models:
          - name: sales
            model: ref('orders')
            defaults: {agg_time_dimension: sold}
            entities: [{name: id, type: primary}]
            dimensions: [{name: sold, type: time, type_params: {time_granularity: day}}]
            measures: [{name: amount, agg: sum}]
        metrics: [{name: revenue, label: Revenue, type: simple, type_params: {measure: amount}}]
        saved_queries: [{name: report, query_params: {metrics: [revenue]}}]
    """,
}


def read(project, name):
    return json.loads((project.root / "target" / name).read_text())


def test_a_build_leaves_artifacts_that_dbts_ecosystem_reads(duck):
    duck.write(FILES).ta("build --event-time-start 2024-01-01 --event-time-end 2024-01-02", exit=1)
    manifest, run = read(duck, "manifest.json"), read(duck, "run_results.json")
    parser.parse_manifest_v12(manifest)
    parser.parse_run_results_v6(run)

    orders = manifest["nodes"]["model.shop.orders"]
    assert (orders["description"], orders["depends_on"]["nodes"]) == ("Every order.", ["model.shop.inner"])
    assert orders["compiled_path"] == "target/compiled/shop/models/marts/orders.sql"
    assert "1 + 1 as two" in orders["compiled_code"] == (duck.root / orders["compiled_path"]).read_text()
    assert (duck.root / "target/compiled/shop/models/properties.yml/unique_orders_id.sql").exists()
    assert manifest["macros"]["macro.shop.two"]["depends_on"] == {"macros": ["macro.shop.one"]}
    assert manifest["child_map"]["seed.shop.codes"] == ["model.shop.inner", "snapshot.shop.history"]
    assert list(manifest["disabled"]) == ["model.shop.retired"]
    assert all(manifest[section] for section in manifest.keys() - {"functions"})

    results = {result["unique_id"]: result for result in run["results"]}
    assert "model.shop.inner" not in results
    assert (results["test.shop.never"]["status"], results["test.shop.never"]["failures"]) == ("fail", 1)
    assert results["model.shop.events"]["batch_results"] == {
        "successful": [["2024-01-01T00:00:00+00:00", "2024-01-02T00:00:00+00:00"]],
        "failed": [],
    }
    assert run["args"]["which"] == "build"
    assert run["metadata"]["invocation_id"] == manifest["metadata"]["invocation_id"]


def test_source_freshness_writes_sources_json(duck):
    duck.write(FILES).sql("create table raw.t as select timestamptz '2024-01-01 00:00Z' as loaded")
    duck.ta("source freshness", exit=1)
    document = read(duck, "sources.json")
    parser.parse_sources_v3(document)
    absent, stale = document["results"]
    assert (absent["status"], stale["status"]) == ("runtime error", "error")
    assert stale["max_loaded_at"] == "2024-01-01T00:00:00+00:00"
    duck.ta("source freshness -s source:raw.t -o elsewhere.json", exit=1)
    assert len(json.loads((duck.root / "elsewhere.json").read_text())["results"]) == 1


def test_no_secret_reaches_the_console_the_log_or_an_artifact(duck):
    secret = 'plum"kumquat'
    duck.write(
        {
            "models/a.sql": "{{ config(meta={'name': var('key')}) }} {{ print(var('key')) }}"
            "select cast('{{ var('key') }}' as int)",
            "tests/b.sql": "select * from {{ ref('a') }}",
        }
    )
    flags = ["--vars", json.dumps({"key": secret}), "--log-path", "logs", "--debug"]
    env = {"DBT_ENV_SECRET_KEY": secret}
    output = duck.ta(["build", *flags], env=env, exit=1).output
    output += duck.ta(["ls", "--output", "json", *flags], env=env).output
    written = [file.read_text() for name in ("target", "logs") for file in (duck.root / name).rglob("*.*")]
    assert "*****" in output
    assert not [text for text in (output, *written) if "kumquat" in text or "plum" in text]
    assert "Pass --vars again" in duck.ta("retry", exit=2).output


def test_a_secret_that_is_a_common_word_spoils_no_name(duck):
    duck.write(FILES).ta("parse", env={"DBT_ENV_SECRET_A": "duckdb", "DBT_ENV_SECRET_B": "model"})
    manifest = parser.parse_manifest_v12(read(duck, "manifest.json"))
    assert manifest.metadata.adapter_type == "duckdb"
    assert manifest.nodes["model.shop.orders"].depends_on.nodes == ["model.shop.inner"]


def test_where_and_whether_artifacts_are_written(duck):
    duck.write({"models/a.sql": "select 1"}).ta("compile --no-write-json --target-path elsewhere")
    assert [file.name for file in (duck.root / "elsewhere").rglob("*.*")] == ["a.sql"]
    assert not (duck.root / "target").exists()
