"""The digest of the logic that builds a node, and what `state:modified` makes of it."""

import json
import os
import shutil
import subprocess
import sys
from hashlib import sha256

import pytest

from transform_assets.artifacts.logic import ProjectLogic
from transform_assets.graph.nodes import BUILDABLE, Kind
from transform_assets.templating.calls import MacroCalls

PROJECT = "name: shop\nprofile: shop\nvars: {fill: 1}\n"
PROPERTIES = """
    sources:
      - name: raw
        schema: landing
        tables: [{name: events, identifier: events_1}, {name: files, meta: {external_location: one.csv}}]
    models:
      - {name: a_view, description: Old, columns: [{name: id, data_type: int, data_tests: [unique, not_null]}]}
      - name: a_table
        config: {contract: {enforced: true}}
        columns: [{name: id, data_type: integer}]
"""
FILES = {
    "dbt_project.yml": PROJECT,
    "models/properties.yml": PROPERTIES,
    "seeds/a_seed.csv": "id\n1\n",
    "models/a_view.sql": "select id from {{ source('raw', 'events') }} as target where target.id > 0",
    "models/a_table.sql": "{{ config(materialized='table') }} select id from {{ ref('a_view') }}",
    "models/merged.sql": "{{ config(materialized='incremental', incremental_strategy='merge') }} select 1 as id",
    "models/custom.sql": "{{ config(materialized='incremental', incremental_strategy='mine') }} select 1 as id",
    "models/inlined.sql": "{{ config(materialized='ephemeral') }} select * from {{ source('raw', 'files') }}",
    "models/inlines.sql": "select * from {{ ref('inlined') }}",
    "models/by_target.sql": "select 1 as id {% if execute and is_prod() %} limit 5 {% endif %}",
    "models/spine.sql": "{% if execute %} {{ dbt.date_spine('day', 'a', 'b') }} {% endif %}",
    "macros/is_prod.sql": "{% macro is_prod() %}{{ return(target.name == 'prod') }}{% endmacro %}",
    "snapshots/history.sql": """
        {% snapshot history %}{{ config(unique_key='id', strategy='mine') }} select 1 as id {% endsnapshot %}
    """,
}
TABLES = {"a_table", "merged", "custom", "history"}
TESTS = {"unique_a_view_id", "not_null_a_view_id"}
BUILT = TABLES | {"a_seed", "a_view", "inlines", "by_target", "spine"}


def logic_of(project, **settings):
    loaded = project.load(**settings).projects["shop"]
    logic = ProjectLogic(loaded)
    return {node.name: logic.of(node) for node in loaded.nodes.values() if node.kind in {*BUILDABLE, Kind.TEST}}


def changed(before, after):
    return {name for name in before if before[name].digest != after[name].digest}


def modified(project, selector="state:modified"):
    return set(
        project.ta(f"ls -q --output name --indirect-selection empty --state before -s {selector}").output.split()
    )


def macro(name, body):
    return {"macros/own.sql": f"{{% macro {name}(model, column_name) %}}{body}{{% endmacro %}}"}


@pytest.mark.parametrize(
    ("file", "old", "new", "part", "expected"),
    [
        ("models/properties.yml", "events_1", "events_2", "parents", {"a_view"}),
        ("models/properties.yml", "landing", "other", "parents", {"a_view"}),
        ("models/properties.yml", "one.csv", "two.csv", "parents", {"inlined", "inlines"}),
        ("models/properties.yml", "integer", "bigint", "columns", {"a_table"}),
        ("models/properties.yml", "data_type: int,", "data_type: bigint,", "columns", set()),
        ("models/properties.yml", "Old", "New", "columns", set()),
        ("seeds/a_seed.csv", "1", "2", "code", {"a_seed"}),
    ],
)
def test_an_edit_changes_one_part_of_the_nodes_that_it_shapes(duck, file, old, new, part, expected):
    before = logic_of(duck.write(FILES))
    after = logic_of(duck.write({file: FILES[file].replace(old, new)}))
    assert changed(before, after) - TESTS == expected
    for name in expected:
        assert before[name]._replace(**{part: getattr(after[name], part)}) == after[name] != before[name]


def test_a_parent_that_moves_changes_its_readers(duck):
    before = logic_of(duck.write(FILES))
    after = logic_of(duck.write({"dbt_project.yml": PROJECT + "models: {shop: {a_view: {+alias: moved}}}"}))
    assert changed(before, after) == {"a_view", "a_table", *TESTS}


def test_the_target_counts_where_it_is_read_or_moves_the_relation(duck):
    dev, prod = logic_of(duck.write(FILES)), logic_of(duck, target="prod")
    assert changed(dev, prod) == BUILT | TESTS
    duck.set_profile(schema="analytics", threads=1)
    assert changed(dev, logic_of(duck, target="prod")) == {"by_target"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("create_table_as", TABLES),
        ("duckdb__create_view_as", {"a_view", "inlines", "by_target", "spine"}),
        ("duckdb__get_merge_sql", {"merged", "custom"}),
        ("postgres__get_merge_sql", set()),
        ("default__snapshot_hash_arguments", {"history"}),
        ("duckdb__load_csv_rows", {"a_seed"}),
        ("test_unique", {"unique_a_view_id"}),
        ("default__test_unique", {"unique_a_view_id"}),
        ("default__get_test_sql", TESTS),
        ("duckdb__dateadd", {"spine"}),
        ("get_incremental_mine_sql", {"custom"}),
        ("snapshot_mine_strategy", {"history"}),
        ("duckdb__drop_relation", BUILT | TESTS),
        ("default__collect_freshness", set()),
    ],
)
def test_adding_editing_or_removing_an_override_changes_the_nodes_that_reach_it(duck, name, expected):
    steps = [macro("idle", ""), macro(name, "1"), macro(name, "2"), macro("idle", "")]
    duck.write(FILES | steps[0])
    for files in steps[1:]:
        before = logic_of(duck)
        duck.ta("parse --target prod --target-path before")
        assert changed(before, logic_of(duck.write(files))) == expected
        assert modified(duck) == modified(duck, "state:modified.macros") == expected


def test_what_an_override_calls_and_reads_counts_too(duck):
    helper = "{% macro helper() %}{{ var('fill') }}{% endmacro %}"
    duck.write(FILES | macro("duckdb__get_merge_sql", "{{ helper() }}") | {"macros/helper.sql": helper})
    before = logic_of(duck)
    duck.ta("parse --target prod --target-path before")
    assert modified(duck) == set()
    duck.write({"dbt_project.yml": PROJECT.replace("1", "2")})
    assert changed(before, logic_of(duck)) == modified(duck, "state:modified.vars") == {"merged", "custom"}
    duck.write({"dbt_project.yml": PROJECT, "macros/helper.sql": helper.replace("{{", "1 + {{")})
    assert changed(before, logic_of(duck)) == modified(duck) == {"merged", "custom"}


def test_removing_an_overriding_materialization_changes_its_models(duck):
    duck.write(FILES | {"macros/own.sql": "{% materialization table, adapter='duckdb' %}{% endmaterialization %}"})
    before = logic_of(duck)
    duck.ta("parse --target prod --target-path before")
    duck.write(macro("idle", ""))
    assert changed(before, logic_of(duck)) == modified(duck) == {"a_table"}


def test_a_packages_override_counts_once_dispatch_searches_it(duck):
    package = {
        "packages.yml": "packages: [{local: tools}]",
        "tools/dbt_project.yml": "name: tools",
        "tools/macros/m.sql": "{% macro default__get_merge_sql() %}{% endmacro %}",
    }
    duck.write(FILES | package).ta("deps")
    before = logic_of(duck)
    duck.write({"dbt_project.yml": PROJECT + "dispatch: [{macro_namespace: dbt, search_order: [tools, dbt]}]"})
    assert changed(before, logic_of(duck)) == {"merged", "custom"}


def test_the_digest_is_the_same_in_another_process_and_checkout(duck, tmp_path_factory):
    stamped = """
        {{ config(begin=modules.datetime.datetime.now().isoformat(), post_hook="select '" ~ invocation_id ~ "'") }}
        select 1 as id
    """
    here = logic_of(duck.write(FILES | macro("create_table_as", "{{ target }}") | {"models/stamped.sql": stamped}))
    copy = shutil.copytree(duck.root, tmp_path_factory.mktemp("other") / "copy", ignore=lambda *_: ["target"])
    for file in copy.glob("m*/*.sql"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    script = (
        "import json, pathlib; from transform_assets.artifacts.logic import ProjectLogic;"
        "from transform_assets.graph.settings import Settings; from transform_assets.project import load;"
        "graph = load([pathlib.Path.cwd()], Settings(profiles_dir=pathlib.Path.cwd()));"
        "logic = ProjectLogic(graph.projects['shop']);"
        "print(json.dumps({node.name: logic.of(node).digest for node in graph.nodes.values()}))"
    )
    there = subprocess.check_output([sys.executable, "-c", script], cwd=copy, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert json.loads(there).items() >= {name: logic.digest for name, logic in here.items()}.items()


def test_a_secret_does_not_go_into_the_digest(duck, monkeypatch):
    duck.write({"models/m.sql": "{{ config(post_hook='select ' ~ var('key')) }} select 1"})

    def with_secret(value):
        monkeypatch.setenv("DBT_ENV_SECRET_KEY", value)
        return logic_of(duck, vars={"key": value})

    assert with_secret("first-s3cret") == with_secret("second-s3cret") != logic_of(duck, vars={"key": "plain"})


def test_a_manifest_keeps_the_digest_of_vars_that_earlier_releases_stored(duck):
    duck.write({"dbt_project.yml": PROJECT, "models/m.sql": "select {{ var('fill') }}"}).ta("parse")
    stored = json.loads((duck.root / "target/manifest.json").read_text())["metadata"]["env"]["TRANSFORM_ASSETS_INPUTS"]
    assert json.loads(stored) == {"model.shop.m": sha256(b'[[["fill",1]],[]]').hexdigest()[:16]}


def test_each_built_in_macro_that_a_build_calls_is_one_that_the_node_may_reach(project, monkeypatch):
    """Guards the table that sorts built-in macros by topic."""
    called, invoke = set(), MacroCalls.invoke

    def recording(self, macro, /, *args, **kwargs):
        if self._context.run is not None:
            called.add((self._context.node.unique_id, macro.name))
        return invoke(self, macro, *args, **kwargs)

    def model(**config):
        return f"{{{{ config(**{config}) }}}} select 1 as id, date '2024-01-01' as day {{{{ var('more', '') }}}}"

    incremental = {"materialized": "incremental", "unique_key": "id", "on_schema_change": "sync_all_columns"}
    snapshot = "{% snapshot history %}" + model(unique_key="id", strategy="check", check_cols="all")
    project.write(
        {
            "seeds/a_seed.csv": "id\n1\n",
            "models/a_view.sql": model(persist_docs={"relation": True}),
            "models/a_table.sql": model(materialized="table", indexes=[{"columns": ["id"]}]),
            "models/promised.sql": "{{ config(contract={'enforced': true}) }} select 1 as id",
            "models/merged.sql": model(**incremental, incremental_strategy="merge"),
            "models/replaced.sql": model(**incremental),
            "snapshots/history.sql": snapshot + "{% endsnapshot %}",
            "models/properties.yml": """
                models:
                  - {name: promised, columns: [{name: id, data_type: integer}]}
                  - name: a_view
                    description: Text
                    columns: [{name: id, data_tests: [{unique: {config: {store_failures: true, limit: 1}}}]}]
            """,
        }
    )
    monkeypatch.setattr(MacroCalls, "invoke", recording)
    for command in ("build", "build --vars '{more: \", 2 as added\"}'", "build --full-refresh"):
        project.ta(command)
    loaded = project.load().projects["shop"]
    macros = ProjectLogic(loaded).used_macros
    nodes = [(loaded.nodes[key], name) for key, name in called if key in loaded.nodes]
    assert len({node.name for node, _ in nodes}) == 8
    assert {
        (node.name, name)
        for node, name in nodes
        if not name.startswith("materialization_") and not macros.would_use(node, macros.of(node), "shop", name)
    } == set()
