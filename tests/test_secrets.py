"""Passwords and DBT_ENV_SECRET_* values reach no console, log, event, cache or artifact."""

import pytest
from every_key import text_of
from postgres_server import PASSWORD

from transform_assets import load_definitions

WORD = "persimmon4711"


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
            *("run-operation shout", "docs generate -s works", "lineage works", "debug"),
        )
    ]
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
    for command in ("build --debug", "docs generate", "ls --output json --output-keys schema", "debug", "lineage m"):
        assert WORD not in pg.ta(command, exit=None, env={"DBT_ENV_SECRET_WORD": WORD}).output
        assert files_with(WORD, pg.root, elsewhere) == set(), command
    assert pg.relations(WORD) == {"m": "VIEW"}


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
    login = "{type: postgres, host: localhost, user: ana, password: ana, dbname: shop, schema: analytics}"
    duck.write({"profiles.yml": f"shop: {{outputs: {{default: {login}}}}}", "models/m.sql": "select '{{ this }}'"})
    assert '"shop"."analytics"."m"' in duck.ta("compile -s m").output
