"""From files to the graph: profiles, configs, names, and the errors that stop a load."""

import re
from pathlib import Path

import pytest
import yaml

from transform_assets.core.errors import ProjectError
from transform_assets.graph.settings import Settings
from transform_assets.project import load

NAMING = yaml.safe_load((Path(__file__).parent / "naming.yml").read_text())


def profile(schema, name="shop"):
    return f"{name}: {{target: dev, outputs: {{dev: {{type: duckdb, schema: {schema}}}}}}}"


def target_of(duck, **settings):
    return load([duck.root], Settings(**settings)).projects["shop"].target


def errors_of(duck, files, **settings):
    with pytest.raises(ProjectError) as raised:
        duck.write(files).load(**settings)
    return str(raised.value)


def test_profiles_are_searched_in_dbts_order(duck, monkeypatch):
    folders = ("flag", "variable", "here", "home/.dbt")
    duck.write({f"{folder}/profiles.yml": profile(folder.split("/")[0]) for folder in folders})
    monkeypatch.setenv("HOME", str(duck.root / "home"))
    monkeypatch.setenv("DBT_PROFILES_DIR", str(duck.root / "variable"))
    here = {"working_dir": duck.root / "here"}
    assert target_of(duck, profiles_dir=duck.root / "flag", **here).schema == "flag"
    assert target_of(duck, **here).schema == "variable"
    monkeypatch.delenv("DBT_PROFILES_DIR")
    assert target_of(duck, **here).schema == "here"
    (duck.root / "here/profiles.yml").unlink()
    assert target_of(duck, **here).schema == "home"
    duck.write({"home/.dbt/profiles.yml": profile("home", name="other")})
    assert target_of(duck, **here).schema == "analytics"


def test_the_target_comes_from_the_flag_the_environment_or_the_profile(duck, monkeypatch):
    assert target_of(duck).name == "dev"
    monkeypatch.setenv("DBT_TARGET", "prod")
    assert target_of(duck).schema == "prod"
    assert target_of(duck, target="dev").schema == "analytics"
    assert "has no target 'prd'.\nDid you mean 'prod'?" in errors_of(duck, {}, target="prd")


def test_only_the_chosen_target_reads_its_variables(duck, monkeypatch):
    profiles = """\
        shop:
          target: "{{ env_var('WHERE', 'dev') }}"
          outputs:
            dev: {type: duckdb, threads: "{{ env_var('THREADS', 2) | as_number }}"}
            prod:
              type: duckdb
              schema: "{{ env_var('SCHEMA') }}"
        """
    assert target_of(duck.write({"profiles.yml": profiles})).threads == 2
    monkeypatch.setenv("WHERE", "prod")
    assert errors_of(duck, {}).startswith("profiles.yml:7: The environment variable SCHEMA is not set.")
    assert target_of(duck.write({".env": "SCHEMA=from_file"})).schema == "from_file"
    monkeypatch.setenv("SCHEMA", "from_shell")
    assert target_of(duck).schema == "from_shell"


@pytest.mark.parametrize("password", ["0123", "1_000", "12:30", "1.50", "no", "2024-01-31", "a{{b"])
def test_a_password_is_taken_as_it_is_typed(duck, password):
    output = (
        f"type: postgres\n      host: h\n      user: u\n      dbname: d\n      schema: s\n      password: {password}"
    )
    duck.write({"profiles.yml": f"shop:\n  outputs:\n    default:\n      {output}"})
    assert target_of(duck).options["password"] == password


def test_a_project_that_names_no_profile_gets_a_duckdb_file(duck):
    duck.write({"dbt_project.yml": "name: shop", "models/m.sql": "select 1 as id"}).ta("run")
    assert (duck.root / "shop.duckdb").is_file()
    assert "names no profile, so it has no target 'prod'" in errors_of(duck, {}, target="prod")


def test_a_named_profile_that_is_missing_is_an_error(duck):
    errors = errors_of(duck, {"dbt_project.yml": "name: shop\nprofile: shopp"})
    assert errors.startswith("dbt_project.yml:2: The profile 'shopp' was not found") and "mean 'shop'?" in errors


def test_ids_relations_and_test_names_are_dbts(duck):
    nodes = duck.write(NAMING["files"]).load().nodes
    names = {
        key: node.alias if node.kind == "test" else f"{node.database}.{node.schema}.{node.alias}"
        for key, node in nodes.items()
    }
    assert names == NAMING["names"]


def test_configs_outrank_and_merge_as_in_dbt(duck):
    nodes = duck.write(NAMING["files"]).load().nodes
    for key, expected in NAMING["configs"].items():
        config = nodes[key].config | {"post-hook": [hook["sql"] for hook in nodes[key].config["post-hook"]]}
        assert {name: config[name] for name in expected} == expected, key


def test_a_projects_own_macros_name_schemas_and_aliases(duck):
    macros = """
        {% macro generate_schema_name(custom, node) %} {{ custom or node.fqn[1] }} {% endmacro %}
        {% macro generate_alias_name(custom, node) %}{{ target.name }}_{{ custom or node.name }}{% endmacro %}
        """
    files = {"models/one/a.sql": "select 1", "models/two/b.sql": "{{ config(schema='own', alias='c') }}"}
    nodes = duck.write({"macros/names.sql": macros, **files}).load().nodes
    assert nodes["model.shop.a"].relation_name == '"warehouse"."one"."dev_a"'
    assert nodes["model.shop.b"].relation_name == '"warehouse"."own"."dev_c"'


def test_ignored_and_disabled_files_make_no_node(duck):
    broken = dict.fromkeys(["models/drafts/a.sql", "models/.#b.sql", "models/c.sql~"], "{% broken")
    duck.write({".dbtignore": "drafts/", "models/d.sql": "{{ config(enabled=false) }} {{ ref('gone') }}", **broken})
    assert list(duck.load().nodes) == ["source.shop.raw.t"]


UNKNOWN_ARGUMENT = "accepted_values: {column_name: a, values: [], x: 1}"
MISTAKES = [
    (
        {"models/a.sql": "select 1\nfrom {{ ref('b') }}", "models/b.sql": "from {{ ref('a') }}"},
        r"models/(a.sql:2|b.sql:1): These form a cycle, each reading the next: (a -> b -> a|b -> a -> b)",
    ),
    (
        {"models/orders.sql": "select 1", "models/c.sql": "\nselect *\nfrom {{ ref('order') }}"},
        r"models/c.sql:3: ref\('order'\) was not found.\nDid you mean 'orders'\?",
    ),
    (
        {"models/d.sql": "select *\nfrom {{ source('raw', 'tt') }}"},
        r"models/d.sql:2: source\('raw', 'tt'\) was not found.\nDid you mean 'raw.t'\?",
    ),
    (
        {"models/off.sql": "{{ config(enabled=false) }}", "models/e.sql": "from {{ ref('off') }}"},
        r"models/e.sql:1: ref\('off'\) is disabled",
    ),
    (
        {"models/f.sql": "select 1", "models/old/f.sql": "select 2"},
        r"models/old/f.sql:1: The model 'f' is also defined at models/f.sql:1",
    ),
    (
        {"models/g.sql": "select 1", "models/h.sql": "select 1\n{{ config(alias='G') }}"},
        r"models/h.sql:2: The model 'h' would be built as warehouse.analytics.G, like 'g'",
    ),
    ({"models/i.sql": "select\n{% if true %}\n{{ 1 + }}{% endif %}"}, r"models/i.sql:3: The Jinja is not valid"),
    ({"models/j.sql": "\n\n{{ config(enabled='no') }}"}, r"models/j.sql:3: The config `enabled` must be true or false"),
    ({"models/x.sql": "{{ config(merge_update_columns=1) }}"}, r"models/x.sql:1: .* must be text or a list of texts"),
    ({"models/k.sql": "select 1\nfrom {{ ref(orders) }}"}, r"models/k.sql:2: ref\(\) takes a name"),
    ({"models/l.sql": "select 1\n-- café".encode("cp1252")}, r"models/l.sql:2: The file is not UTF-8 text"),
    (
        {"models/m.sql": "select 1", "models/m.yml": "models:\n  - name: m\n    description: \"{{ doc('d') }}\""},
        r"models/m.yml:3: The docs block 'd' was not found",
    ),
    (
        {"models/n.sql": "", "models/n.yml": "models:\n  - name: n\n    columns:\n      - id"},
        r"models/n.yml:4: Each item of `columns` must be a mapping, but one is 'id'.\nWrite `- name: id`",
    ),
    (
        {"models/o.sql": "", "models/o.yml": "models:\n  - name: o\n    data_tests:\n      - " + UNKNOWN_ARGUMENT},
        r"models/o.yml:4: The arguments do not fit: .* 'x'",
    ),
]
# What these files define is unknown, so the load ends before it reports each use of that.
LOST_FILES = [
    ({"models/p.yml": "models:\n  - name: a\n   description: b"}, r"models/p.yml:3: Bad YAML.*\nCheck the indent"),
    ({"models/q.yml": "models:\n\t- name: a"}, r"models/q.yml:2: Bad YAML.*\nIndent with plain spaces"),
    ({"models/r.yml": "models:\n  - name: {{ var('a') }}"}, r"models/r.yml:2: Bad YAML.*\nPut quotes around"),
    ({"models/w.yml": "version:\xa02\nmodels: []"}, r"models/w.yml:2: Bad YAML.*\n.*no-break space"),
    ({"models/s.yml": "- name: a"}, r"models/s.yml:1: The file must hold `key: value` pairs"),
    ({"models/t.yml": "models:\n  - nmae: a"}, r"models/t.yml:2: `name` is missing here.\nDid you mean"),
    ({"macros/u.sql": "\n{% macro u() %}"}, r"macros/u.sql:2: The macro 'u' does not end"),
    (
        {"macros/v.sql": "{% macro v() %}{% endmacro %}\n" * 2},
        r"macros/v.sql:2: The macro 'v' is also defined at macros/v.sql:1",
    ),
]


@pytest.mark.parametrize(("files", "says"), MISTAKES + LOST_FILES)
def test_a_mistake_gives_one_error_with_its_file_and_line(duck, files, says):
    errors = errors_of(duck, files)
    assert re.match(says, errors) and "\n\n" not in errors, errors


@pytest.mark.parametrize("mistakes", [MISTAKES, LOST_FILES])
def test_all_errors_are_reported_at_once_and_nothing_runs(duck, mistakes):
    for files, _ in mistakes:
        duck.write(files)
    output = duck.write({"models/sound.sql": "select 1"}).ta("build", exit=2).output
    assert [says for _, says in mistakes if not re.search(says, output)] == []
    assert duck.relations() == {}


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"models/m.yml": "model: []"}, "models/m.yml:1: `model` means nothing here. Did you mean 'models'?"),
        ({"models/m.yml": "models: []\nmodels: []"}, "models/m.yml:2: `models` is given twice"),
        ({"models/m.yml": "models: [{name: order}]"}, "no file defines it. Did you mean 'orders'?"),
        ({"dbt_project.yml": "name: shop\nmodels:\n  shp: {+tags: a}"}, "dbt_project.yml:3: Nothing matches"),
    ],
)
def test_what_would_silently_do_nothing_is_a_warning(duck, files, says):
    duck.write({"models/orders.sql": "select 1", **files})
    assert says in duck.ta("parse").output
    assert says in duck.ta("parse --warn-error", exit=2).output


def test_a_config_key_that_is_nearly_a_known_one_warns(duck):
    duck.write({"models/m.sql": "\n{{ config(unique_keys='id', materialised='table', cluster_by='id') }} select 1"})
    output = duck.ta("parse").output
    assert "models/m.sql:2: The config `unique_keys` means nothing. Did you mean 'unique_key'?" in output
    assert "Did you mean 'materialized'?" in output
    assert "cluster_by" not in output


def test_a_dagster_setting_that_does_nothing_warns(duck):
    meta = {"dagster": {"partition": {}, "freshness_check": {}, "my_own": 1}}
    output = duck.write({"models/m.sql": f"{{{{ config(meta={meta}) }}}} select 1"}).ta("parse").output
    assert "`meta.dagster.partition` means nothing. Did you mean 'partitions'?" in output
    assert "`meta.dagster.freshness_check` is not supported" in output
    assert "my_own" not in output


def test_a_microbatch_models_errors_name_its_own_settings(duck):
    config = "materialized='incremental', incremental_strategy='microbatch', event_time='ts', begin='2024-01-01'"
    duck.write({"models/m.sql": f"{{{{ config({config}, batch_size='week') }}}} select 1"})
    assert "`batch_size` is one of hour, day, month, year, not 'week'" in duck.ta("parse", exit=2).output


def test_a_config_key_need_not_be_text(duck):
    duck.write({"models/m.sql": "select 1 as id", "models/m.yml": "models: [{name: m, config: {1: [2], own: 3}}]"})
    assert duck.ta("run").statuses == {"m": "success"}
