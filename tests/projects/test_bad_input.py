"""Whatever is given, there is a result or a clear error; and a file as people save it reads like a clean one."""

import os
import random
import re
import resource
import subprocess
import sys

import every_key
import pytest
from harness import run_ta

from transform_assets.artifacts import write_manifest
from transform_assets.cli.options import PROJECT_FLAGS
from transform_assets.core.errors import ProjectError
from transform_assets.graph.settings import Settings
from transform_assets.project import load
from transform_assets.project.config.automation import read_automation
from transform_assets.project.files.source_files import MAX_FILE_BYTES

PROGRAM = [sys.executable, "-m", "transform_assets"]


def test_any_wrong_value_gives_a_graph_or_an_error_with_its_file(tmp_path):
    rng, refused = random.Random(1), 0
    every_key.lay_out(tmp_path)
    for place in every_key.places():
        value = rng.choice(every_key.WRONG_VALUES)
        every_key.lay_out(tmp_path, every_key.changed(place, value))
        try:
            graph = load([tmp_path], Settings())
            write_manifest(*graph.projects.values())
            read_automation(graph, print)
        except ProjectError as error:
            refused += 1
            assert all(each.path for each in getattr(error, "errors", [error])), (place, value)
            assert not re.search(r"[a-z]Error\b", str(error)), (place, value)
        every_key.lay_out(tmp_path, {place[0]: every_key.FILES[place[0]]})
    assert 150 < refused < 450


def compiled_files(root):
    run_ta("compile", root)
    return {file.relative_to(root): file.read_bytes() for file in (root / "target/compiled").rglob("*.sql")}


def test_a_project_saved_on_windows_compiles_to_the_same_sql(tmp_path):
    files = {name: every_key.text_of(content) for name, content in every_key.FILES.items()}
    files["models/lines.sql"] = "-- a comment\nselect 'one\ntwo' as text\n"
    files["dbt_project.yml"] += "analysis-paths: [reports/sql]\n"
    files["reports/sql/report.sql"] = files.pop("analyses/totals.sql")
    every_key.lay_out(tmp_path / "clean", files)
    files["dbt_project.yml"] = files["dbt_project.yml"].replace("reports/sql", "reports\\sql")
    every_key.lay_out(
        tmp_path / "windows", {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()}
    )
    clean = compiled_files(tmp_path / "clean")
    assert len(clean) > 15 and compiled_files(tmp_path / "windows") == clean


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("file", ["dbt_project.yml", "profiles.yml", "packages.yml", "models/m.yml", "models/m.sql"])
def test_a_file_in_another_encoding_is_refused_by_name(duck, file, encoding):
    text = "# plain" if encoding == "utf-16-le" else "# café"
    assert f"{file}:1: The file is not UTF-8" in duck.write({file: text.encode(encoding)}).ta("parse", exit=2).output


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("dbt_project.yml", r'{name: shop, model-paths: ["src\new"]}'),
        ("dbt_project.yml", r'{name: shop, model-paths: ["src\models"]}'),
        ("profiles.yml", r'shop: {outputs: {default: {type: duckdb, path: "C:\temp\a.duckdb"}}}'),
        ("packages.yml", r'packages: [{local: "..\01_kit"}]'),
    ],
)
def test_a_windows_path_that_yaml_reads_as_escapes_is_refused(duck, file, text):
    output = duck.write({file: text}).ta("parse", exit=2).output
    assert f"{file}:1:" in output and "Use single quotes" in output


def test_a_console_that_knows_few_characters_gets_escapes(duck):
    duck.write({"models/m.sql": "select '表'"})
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*PROGRAM, "compile", "-s", "m"], cwd=duck.root, capture_output=True, env=env, check=True)
    assert rb"select '\u8868'" in done.stdout


def test_spaces_accents_reserved_words_and_capitals_work_as_names(project, tmp_path):
    project.root = tmp_path / "Zoë's café [new] 100%"
    project.write(
        {
            "dbt_project.yml": "name: shop\nprofile: shop\nmodel-paths: [mes modèles]",
            "seeds/Group.csv": "from,Größe in m\n1,2\n",
            "mes modèles/été 2024/select.sql": "{{ config(materialized='table') }} select * from {{ ref('Group') }}",
            "mes modèles/table.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('select') }}",
            "mes modèles/Größe.sql": "{{ config(schema='User') }} select * from {{ ref('table') }}",
            "mes modèles/Order.sql": """
                {{ config(materialized='incremental', unique_key='"from"', on_schema_change='sync_all_columns') }}
                select * from {{ ref('Größe') }}""",
            "mes modèles/mes tests.yml": """
                seeds: [{name: Group, config: {quote_columns: true}}]
                snapshots:
                  - name: When
                    relation: ref('Order')
                    config: {strategy: check, check_cols: all, unique_key: '"from"'}
                models:
                  - name: Größe
                    config: {persist_docs: {relation: true, columns: true}}
                    columns: [{name: Größe in m, quote: true, description: In m, data_tests: [not_null]}]
                  - name: Order
                    columns: [{name: from, quote: true, data_tests: [{unique: {config: {store_failures: true}}}]}]
                """,
        }
    ).set_profile(schema="Where")
    for _ in range(2):
        assert len(project.ta("build").results) == 7
    assert project.sql('select "from", "Größe in m" from "Where"."When"') == [(1, 2)]
    assert project.ta(["ls", "-s", "path:mes*/été*", "--output", "name"]).output == "select\n"


def test_descriptions_seed_cells_and_partition_keys_stay_text(project):
    text = "x'); drop table raw.kept; -- $$ \\' */ %s {0} \"q\""
    project.sql("create table raw.kept (id int)")
    config = {"materialized": "incremental", "meta": {"dagster": {"partitions": {"column": "cell", "keys": [text]}}}}
    config["persist_docs"] = {"relation": True, "columns": True}
    described = {"description": text, "columns": [{"name": "cell", "description": text}]}
    project.write(
        {
            "seeds/cells.csv": 'cell\n"' + text.replace('"', '""') + '"\n{{ 1 + 1 }}\n',
            "models/m.sql": "select * from {{ ref('cells') }} where cell like 'x%'",
            "models/m.yml": every_key.text_of({"models": [{"name": "m", "config": config, **described}]}),
        }
    ).ta("build")
    assert project.sql("select * from analytics.cells") == [(text,), ("{{ 1 + 1 }}",)]
    assert project.sql("select * from analytics.m") == [(text,)]
    comments = {
        "duckdb": "select comment from duckdb_tables() union all select comment from duckdb_columns()",
        "postgres": "select description from pg_description",
    }
    assert project.sql(comments[project.type]).count((text,)) == 2
    assert project.relations("raw") == {"kept": "BASE TABLE"}


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("run --selct m", "--select"),
        ("run --select", "--select"),
        ("run --threads 0", "--threads"),
        ("run --vars a", "Write a YAML mapping"),
        ("run --vars '{a: ['", "Bad YAML"),
        ("run --vars '{1: a}' --target nope", "no target 'nope'"),
        ("run --project-dir nowhere", "There is no dbt_project.yml"),
        ("run --profiles-dir dbt_project.yml", "is a file"),
        ("parse --target-path dbt_project.yml/target", "Not a directory"),
        ("parse --log-path dbt_project.yml/logs", "Not a directory"),
        ("ls -s state:modified --state nowhere", "manifest.json"),
        ("run --event-time-start soon --event-time-end 2024-01-01", "'soon' is not a time"),
        ("run --warn-error-options '{error: some}'", "takes a list"),
    ],
)
def test_a_bad_flag_is_named(duck, command, says):
    output = duck.write({"models/m.sql": "select 1"}).ta(command, exit=2).output
    assert says in output and "fault in" not in output


@pytest.mark.parametrize("flag", sorted(PROJECT_FLAGS))
def test_a_wrong_flag_in_the_project_file_is_named(duck, flag):
    duck.write({"dbt_project.yml": f"name: shop\nflags: {{{flag}: [1]}}"})
    assert f"dbt_project.yml: flags.{flag}:" in duck.ta("parse", exit=2).output


@pytest.mark.parametrize("flag", ["warn_error", "warn_error_options", "fail_fast", "partial_parse", "version_check"])
def test_a_wrong_setting_among_the_project_flags_is_named(duck, flag):
    duck.write({"dbt_project.yml": f"name: shop\nflags: {{{flag}: [1]}}"})
    assert f"dbt_project.yml:2: `{flag}` must be" in duck.ta("parse", exit=2).output


def doubling_aliases():
    return "anchors:\n- &a0 [x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


def capped():
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))


def test_input_past_a_limit_is_refused_within_a_cap_on_time_and_memory(duck):
    recursion = "{% macro again() %}{{ again() }}{{ again() }}{% endmacro %}"
    cases = {
        "models/huge.sql": ("", "larger than the limit of 50 MiB"),
        "models/deep.yml": ("anchors: " + "[" * 10**6, "deeper than the limit of 100 levels"),
        "models/nested.yml": ("anchors: " + "[" * 101 + "]" * 101, "deeper than the limit of 100 levels"),
        "models/stacked.yml": (f"anchors: [&a {'[' * 60}{']' * 60}, {'[' * 60}*a{']' * 60}]", "limit of 100 levels"),
        "models/aliases.yml": (doubling_aliases(), "more than the limit of 1,000,000 values"),
        "models/texts.yml": (f"anchors: [&a {'x' * 10**6}, {'*a, ' * 10**4}]", "more than the limit of 1,000,000"),
        "models/recursion.sql": ("{{ again() }}", "Macros call each other more than 120 deep"),
        "models/own_var.sql": ("{{ var('me') }}", "nests too deeply"),
        "models/brackets.sql": ("{{ f(" + "(" * 10**4 + ")" * 10**4 + ") }}", "nests too deeply"),
        "models/blocks.sql": ("{% for a in [1] %}" * 30 + "{% endfor %}" * 30, "nests too deeply"),
        "models/range.sql": ("{% for n in range(10**9) %}{% endfor %}", "limit of 100,000"),
        "models/unclosed.sql": ("}}" * 10**5 + "{{" * 10**5, "nests too deeply"),
    }
    duck.write({name: text for name, (text, _) in cases.items()} | {"macros/again.sql": recursion})
    duck.write({"dbt_project.yml": "name: shop\nvars: {me: \"{{ var('me') }}\"}"})
    with (duck.root / "models/huge.sql").open("wb") as file:
        file.truncate(MAX_FILE_BYTES * 100)
    done = subprocess.run([*PROGRAM, "parse"], cwd=duck.root, capture_output=True, text=True, preexec_fn=capped)
    assert done.returncode == 2
    for name, (_, says) in cases.items():
        assert re.search(f"{name}.*{says}", done.stderr), done.stderr


def test_a_write_that_stops_halfway_leaves_the_old_artifact(duck):
    duck.write({"models/m.sql": "select 1"}).ta("parse")
    before = {file: file.read_bytes() for file in (duck.root / "target").iterdir()}
    done = subprocess.run(
        [*PROGRAM, "parse"],
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        cwd=duck.root,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert done.returncode == 2 and "manifest.json: File too large" in done.stderr
    assert {file: file.read_bytes() for file in (duck.root / "target").iterdir()} == before
