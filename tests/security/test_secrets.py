"""Passwords and DBT_ENV_SECRET_* values reach no console, log, event, cache or artifact."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest
from every_key import text_of
from postgres_server import PASSWORD

from transform_assets import load_definitions

WORD = "persimmon4711"
PIN = "48151623"


@pytest.fixture
def elsewhere(tmp_path_factory, monkeypatch):
    """Where the cache and the log go."""
    folder = tmp_path_factory.mktemp("elsewhere")
    monkeypatch.setenv("TA_CACHE_DIR", str(folder / "cache"))
    monkeypatch.setenv("DBT_LOG_PATH", str(folder / "logs"))
    return folder


def files_with(word, *folders):
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    return {file.name for file in files if word.encode() in file.read_bytes()}


def test_a_password_that_gets_into_sql_and_errors_is_in_nothing_that_is_written(pg, elsewhere):
    pg.write(
        {
            "dbt_project.yml": "name: shop\nprofile: shop\non-run-end: \"select '{{ env_var('COPY') }}'::int\"",
            "macros/shout.sql": "{% macro shout() %}{{ log('WORD', true) ~ print('WORD') }}{% endmacro %}".replace(
                "WORD", PASSWORD
            ),
            "models/fails.sql": "{{ config(materialized='table') }} select '{{ env_var('COPY') }}'::int as id",
            "models/raises.sql": "{% if execute %}{{ exceptions.raise_compiler_error(env_var('COPY')) }}{% endif %}",
            "models/works.sql": "{% if true %}{{ shout() }} select 'WORD' as id{% endif %}".replace("WORD", PASSWORD),
            "models/m.yml": """
                models:
                  - name: works
                    description: "{{ env_var('COPY') }}"
                    config: {meta: {key: "{{ env_var('COPY') }}"}}
                    columns:
                      - name: id
                        description: "{{ env_var('COPY') }}"
                        data_tests: [{unique: {config: {where: "'{{ env_var('COPY') }}'::int > 0"}}}]
                """,
        }
    )
    outputs = [
        pg.ta(command, exit=None, env={"COPY": PASSWORD}).output
        for command in (
            *("build --debug --log-format json", "retry", "compile -s works", "show -s works", "ls --output json"),
            *("run-operation shout", "docs generate -s works", "lineage works.id", "debug"),
        )
    ]
    assert "works.id" in outputs[-2]
    assert 'invalid input syntax for type integer: \\"*****\\"' in outputs[0]
    assert [output for output in outputs if PASSWORD in output] == []
    assert files_with(PASSWORD, pg.root, elsewhere) == {"profiles.yml", "shout.sql", "works.sql"}
    assert files_with(PASSWORD, pg.root / "target", elsewhere) == set()


def test_the_definitions_that_dagster_shows_hold_no_secret(duck, monkeypatch):
    monkeypatch.setenv("DBT_ENV_SECRET_WORD", WORD)
    told = {"description": WORD, "config": {"meta": {"note": WORD}}}
    column = {"name": "id", **told, "data_tests": [{"unique": {"description": WORD, "config": {"where": WORD}}}]}
    properties = {
        "models": [{"name": "m", **told, "columns": [column]}],
        "sources": [{"name": "s", **told, "tables": [{"name": "t", "columns": [column]}]}],
        "exposures": [{"name": "e", **told, "type": "ml", "owner": {"name": WORD}, "url": f"https://a/{WORD}"}],
    }
    duck.write(
        {"models/m.sql": f"select '{WORD}' from {{{{ source('s', 't') }}}}", "models/m.yml": text_of(properties)}
    )
    assets = load_definitions(duck.root).resolve_asset_graph().assets_defs
    shown = repr([(list(each.specs), list(each.check_specs)) for each in assets])
    assert "*****" in shown and WORD not in shown


def test_a_schema_from_a_secret_variable_is_in_nothing_that_is_written(pg, elsewhere):
    pg.write({"models/m.sql": "select 1 as id", "models/fails.sql": "select nope from {{ ref('m') }}"})
    pg.write({"models/m.yml": "models: [{name: m, data_tests: [{not_null: {column_name: id, store_failures: true}}]}]"})
    pg.set_profile(schema="{{ env_var('DBT_ENV_SECRET_WORD') }}")
    for command in ("build --debug", "docs generate", "ls --output json --output-keys schema", "debug"):
        assert WORD not in pg.ta(command, exit=None, env={"DBT_ENV_SECRET_WORD": WORD}).output
        assert files_with(WORD, pg.root, elsewhere) == set(), command
    assert pg.relations(WORD) == {"m": "VIEW"}


def test_lineage_shows_and_caches_no_secret_and_is_whole_all_the_same(project, elsewhere):
    env = {"DBT_ENV_SECRET_WORD": WORD, "DBT_ENV_SECRET_PIN": PIN}
    project.sql(f"create table raw.t as select 1 as {WORD}")
    project.set_profile(schema="{{ env_var('DBT_ENV_SECRET_WORD') }}")
    project.write(
        {
            "models/a.sql": "select {{ var('word') }} + {{ var('pin') }} as id from {{ source('raw', 't') }}",
            "models/b.sql": "select id from {{ ref('a') }}",
        }
    )
    output = project.ta(f"lineage b.id --vars '{{word: {WORD}, pin: {PIN}}}'", env=env).output
    assert "a.id" in output and "raw.t._secret_" in output and WORD not in output
    assert files_with(WORD, elsewhere) == set()
    assert WORD not in project.ta(f"lineage raw.t.{WORD} --downstream --vars '{{word: x, pin: 1}}'", env=env).output


@pytest.mark.parametrize(
    "options",
    [
        {"secrets": [{"type": "http", "bearer_token": f"{WORD}'s", "nonsense": 1}]},
        {"secrets": [{"type": "http", "bearer_token": f"{'x' * 200}{WORD}", "not a key": 1}]},
        {"attach": [{"path": f"nowhere password={'x' * 200}{WORD}", "alias": "a", "options": {"a b c": 1}}]},
        {"attach": [{"path": f"./no/where password={WORD} x.db", "alias": "a", "read_only": True}]},
        {"settings": {"threads": "{{ env_var('DBT_ENV_SECRET_WORD') }}"}},
        {"config_options": {"memory_limit": "{{ env_var('DBT_ENV_SECRET_WORD') }}"}},
        {"threads": "{{ env_var('DBT_ENV_SECRET_WORD') }}"},
        {"threads": "{{ env_var('DBT_ENV_SECRET_WORD') | as_number }}"},
    ],
)
def test_a_profile_that_duckdb_refuses_shows_no_secret(duck, elsewhere, options):
    duck.write({"models/m.sql": "select 1 as id"}).set_profile(**options)
    outcome = duck.ta(
        "show -s m --debug", exit=2, env={"DBT_ENV_SECRET_WORD": f"{WORD}'s"} if "env_var" in str(options) else {}
    )
    assert WORD not in outcome.output
    assert files_with(WORD, duck.root, elsewhere) <= {"profiles.yml"}


@pytest.mark.parametrize(
    "lines",
    [
        "- type: postgres\n- password: WORD",
        "type:postgres\npassword:WORD",
        "type: postgres\npassword: *WORD",
        "type: postgres\npassword: !WORD",
        "type: postgres\npassword: @WORD",
        "type: postgres\npassword: [WORD]",
        "type: postgres\npassword: 'WORD",
    ],
)
def test_a_mistyped_profile_does_not_show_its_password(duck, lines):
    indented = "".join(f"      {line}\n" for line in lines.replace("WORD", WORD).split("\n"))
    duck.write({"profiles.yml": f"shop:\n  target: dev\n  outputs:\n    dev:\n{indented}"})
    output = duck.ta("parse --debug", exit=2).output
    assert "profiles.yml:" in output and WORD not in output


@pytest.mark.parametrize(
    "files",
    [
        {"models/m.sql": "select '{{ env_var('DBT_ENV_SECRET_WORD') }}'"},
        {"models/m.yml": "sources: [{name: s, schema: \"{{ env_var('DBT_ENV_SECRET_WORD') }}\"}]"},
        {"dbt_project.yml": "name: shop\nmodels: {+schema: \"{{ env_var('DBT_ENV_SECRET_WORD') }}\"}"},
    ],
)
def test_only_profiles_and_packages_can_read_a_secret_variable(duck, files):
    output = duck.write(files).ta("parse", exit=2, env={"DBT_ENV_SECRET_WORD": WORD}).output
    assert "DBT_ENV_SECRET_WORD cannot be read here" in output


def test_a_password_that_is_the_users_name_spoils_no_sql(duck):
    model = "select '{{ this }}', '{{ target.user }}'"
    login = "{type: postgres, host: localhost, user: ana, password: ana, dbname: shop, schema: analytics}"
    duck.write({"profiles.yml": f"shop: {{outputs: {{default: {login}}}}}", "models/m.sql": model})
    assert """'"shop"."analytics"."m"', 'ana'""" in duck.ta("compile -s m").output


@pytest.mark.parametrize("word", ["dbt", "id", "1", "select", "analytics"])
def test_a_short_secret_spoils_no_sql_row_or_lineage(duck, word):
    env = {"DBT_ENV_SECRET_WORD": word}
    first = "select 1 as id, 'dbt_valid 2011 selected' as dbt_note"
    duck.write({"models/a.sql": first, "models/b.sql": "select id, dbt_note from {{ ref('a') }}"}).ta("run", env=env)
    results = duck.ta("compile", env=env).results
    expected = [first, 'select id, dbt_note from "warehouse"."analytics"."a"']
    assert [result["compiled_code"] for result in results] == expected
    assert (duck.root / "target/compiled/shop/models/b.sql").read_text() == expected[1]
    rows = json.loads(duck.ta("show -q -s b --output json", env=env).output)["show"]
    assert rows == [{"id": 1, "dbt_note": "dbt_valid 2011 selected"}]
    assert "a.id" in duck.ta("lineage b.id", env=env).output


@pytest.mark.parametrize("secret", [WORD, PIN, "quince", "it's \\ é4711quux"])
def test_a_secret_passed_as_a_var_is_written_nowhere_and_retry_has_it_again(duck, elsewhere, secret):
    env = {"DBT_ENV_SECRET_WORD": secret}
    quoted = "'{{ var('keys')[0].name | replace(\"'\", \"''\") }}'"
    model = "{{ config(materialized='table', meta={'key': var('keys')}) }} select " + quoted + " as x from raw.t"
    duck.write({"models/m.sql": model + " where {{ var('keys')[0].name is number }} is not null"})
    value = int(secret) if secret == PIN else secret
    variables = json.dumps({"keys": [{"name": value}], secret: 1})
    outputs = [duck.ta(["build", "--debug", "--vars", variables], exit=1, env=env).output]
    assert "Pass --vars again" in duck.ta("retry", exit=2).output
    outputs.append(duck.ta("retry", exit=1, env=env).output)
    duck.sql("create table raw.t as select 1 as id")
    retried = duck.ta("retry", env=env)
    assert duck.sql("from analytics.m") == [(secret,)]
    assert f"where {secret == PIN} is" in retried.results[0]["compiled_code"]
    outputs += [retried.output, duck.ta(["docs", "generate", "--vars", variables], env=env).output]
    telling = secret.split()[-1][1:]
    assert [output for output in outputs if telling in output] == []
    assert files_with(telling, duck.root, elsewhere) <= {"warehouse.duckdb"}


def test_a_secret_var_is_masked_where_the_warehouse_cuts_it_or_makes_a_name_of_it(project, elsewhere):
    secret = "Zq8persimmonAndQuince4711AndMedlarXy"
    key, filler = "{{ var('key') }}", "x" * 40
    project.write(
        {
            "models/named.sql": f"{{{{ config(alias='t_' ~ var('key')) }}}} select 1 as {key}",
            "models/fails.sql": f"select '{key}' as {filler}, nope, 1 as b, '{key * 3}' as {filler}2",
        }
    )
    for command, exit in (("build --log-format json", 1), ("docs generate", 0), ("show -s named", 0)):
        output = project.ta(f"{command} --vars 'key: {secret}'", exit, env={"DBT_ENV_SECRET_WORD": secret}).output
        for part in (secret[:6], secret[-6:], secret.lower()):
            assert part not in output, command
            assert files_with(part, project.root, elsewhere) <= {"warehouse.duckdb"}, command


TALKATIVE = """
    import logging, os, sys, warnings
    from dagster import get_dagster_logger

    def model(dbt, session):
        word = os.environ["DBT_ENV_SECRET_WORD"]
        print("printed", word)
        for letter in "spelled " + word + "\\n":
            print(letter, end="", file=sys.stderr, flush=True)
        sys.stdout.buffer.write(f"bytes {word}\\n".encode())
        get_dagster_logger().warning("logged %s", word)
        warnings.warn("warned " + word)
        try:
            raise KeyError(word)
        except KeyError:
            logging.getLogger("own").exception("caught")
        print("unfinished", word, end="")
        return int("raised " + word)
"""


def test_what_a_python_model_says_is_masked_on_the_command_line(duck, elsewhere):
    duck.write({"models/a.py": TALKATIVE, "models/b.py": TALKATIVE})
    handler = logging.FileHandler(elsewhere / "own.log")
    logging.getLogger("own").addHandler(handler)
    try:
        output = duck.ta("run", exit=1, env={"DBT_ENV_SECRET_WORD": WORD}).output
    finally:
        logging.getLogger("own").removeHandler(handler)
        handler.close()
    for verb in ("printed", "spelled", "bytes", "unfinished", "raised"):
        assert f"{verb} *****" in output
    assert "KeyError: '*****'" in (elsewhere / "own.log").read_text()
    assert WORD not in output and files_with(WORD, duck.root, elsewhere) == set()


def test_what_a_python_model_says_is_masked_in_dagsters_logs(duck, elsewhere):
    duck.write({"models/m.py": TALKATIVE})
    script = """if True:
        import dagster, transform_assets
        job = transform_assets.load_definitions(".").resolve_implicit_global_asset_job_def()
        job.execute_in_process(instance=dagster.DagsterInstance.get(), raise_on_error=False)
    """
    env = os.environ | {"DBT_ENV_SECRET_WORD": WORD, "DAGSTER_HOME": str(elsewhere)}
    subprocess.run([sys.executable, "-c", script], cwd=duck.root, env=env, check=True, capture_output=True)
    for verb in ("printed", "spelled", "logged", "warned"):
        assert {Path(name).suffix for name in files_with(f"{verb} *****", elsewhere)} & {".out", ".err"}, verb
    assert files_with(WORD, duck.root, elsewhere) == set()
