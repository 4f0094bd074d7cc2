"""Commands, flags, exit codes and what the console shows."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

TA = str(Path(sys.executable).with_name("ta"))
CHAIN = {
    "models/a.sql": "select {{ var('n', 1) }} as n",
    "models/b.sql": "select n from {{ ref('a') }}",
    "models/c.sql": "select 3 as n",
}


@pytest.mark.parametrize(
    "command",
    [
        "ls -q --select a b",
        "ls -q -s a -s b",
        "ls -q --select=a b",
        "ls -q -sa b",
        "ls -q -s 'a b'",
        "list -m a b --quiet",
        "--quiet --target prod --project-dir . ls --exclude c source:raw",
        "-q --no-populate-cache --printer-width 99 --no-send-anonymous-usage-stats ls -s +b",
    ],
)
def test_flags_are_read_as_dbt_reads_them(duck, command):
    assert duck.write(CHAIN).ta(command).output == "shop.a\nshop.b\n"


def test_a_flag_outranks_the_shell_which_outranks_dotenv(duck):
    def target(flags="", **env):
        return duck.ta(f"compile -q --inline '{{{{ target.name }}}}' {flags}", env=env).output.strip()

    assert target(DBT_TARGET="prod") == "prod"
    assert target(DBT_TARGET="dev", DBT_ENGINE_TARGET="prod") == "prod"
    assert target("-t dev", DBT_TARGET="prod") == "dev"
    duck.write({".env": "DBT_TARGET=prod\nDBT_RESOURCE_TYPES=seed source\n", **CHAIN})
    assert (target(), target(DBT_TARGET="dev")) == ("prod", "dev")
    assert duck.ta("ls -q").output == "source:shop.raw.t\n"


def test_the_projects_flags_hold_unless_the_command_says_otherwise(duck):
    duck.write({"dbt_project.yml": "name: shop\nprofile: shop\nflags: {warn_error: true}", **CHAIN})
    duck.ta("ls -s absent", exit=2)
    duck.ta("ls -s absent --no-warn-error")
    duck.write({"models/wary.sql": "{{ exceptions.warn('Mind the gap.') }} select 1"}).ta("ls", exit=2)
    duck.ta("ls --no-warn-error")
    duck.write({".env": "DBT_WARN_ERROR=false"}).ta("ls")


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("biuld", "build"),
        ("run --selct a", "--select"),
        ("run --select --full-refresh", "--select needs a value"),
        ("run --threads 0", "--threads"),
        ("run --vars {n:2}", "with a space"),
        ("run --vars n=2", "YAML mapping"),
        ("run --sample 'three days'", "'3 days'"),
        ("run --event-time-start 2024-01-01", "go together"),
        ("run --event-time-start 2024-01-02 --event-time-end 2024-01-01", "must lie before"),
        ("run --event-time-start 01/02/2024 --event-time-end 2025-01-01", "2024-01-31"),
        ("run --use-v2-parser", "--use-v2-parser is not supported"),
        ("clean --no-clean-project-files-only", "--no-clean-project-files-only is not supported"),
        ("run --project-dir nowhere", "no dbt_project.yml"),
        ("retry", "run_results.json"),
        ("show", "--select or --inline"),
        ("run-operation absent", "no macro 'absent'"),
    ],
)
def test_a_wrong_command_is_explained_and_runs_nothing(duck, command, says):
    assert says in duck.write(CHAIN).ta(command, exit=2).output
    assert duck.relations() == {}


def test_each_command_builds_its_own_kinds(duck):
    duck.write(
        {
            "seeds/s.csv": "id\n7\n",
            "models/m.sql": "select * from {{ ref('s') }}",
            "models/blank.sql": "\n",
            "tests/t.sql": "select * from {{ ref('m') }} where id < 0",
            "snapshots/h.yml": "snapshots: [{name: h, relation: ref('m'), "
            "config: {strategy: check, check_cols: all, unique_key: id}}]",
        }
    )
    seeded = duck.ta("seed --show")
    assert "| 7  |" in seeded.output
    ran = [seeded, *map(duck.ta, ("run", "snapshot", "test", "build --exclude-resource-type seed test", "test -s s"))]
    assert [sorted(outcome.statuses) for outcome in ran] == [["s"], ["m"], ["h"], ["t"], ["h", "m"], []]
    assert "Nothing to do" in ran[-1].output


def test_a_failure_is_shown_with_file_sql_and_cause_above_the_tally(duck):
    duck.write(CHAIN | {"models/a.sql": "select no_such_column from (select 1) s"})
    output = duck.ta("run", exit=1).output
    report = output[output.index("ERROR in view analytics.a (models/a.sql)") :]
    assert '"no_such_column" not found' in report
    assert "| select no_such_column from" in report
    assert report.endswith("Done. PASS=1 WARN=0 ERROR=1 SKIP=1 NO-OP=0 REUSED=0 TOTAL=3\n")
    assert "\x1b" not in output
    assert "dagster" not in output.lower()
    quiet = duck.ta("run --quiet", exit=1).output
    assert "no_such_column" in quiet
    assert "analytics.c" not in quiet


def test_json_logs_have_one_event_a_line(duck):
    lines = duck.write(CHAIN).ta("--log-format json run -s a --log-path logs").output.splitlines()
    events = {event["info"]["name"]: event["data"] for event in map(json.loads, lines)}
    assert events["LogModelResult"]["node_info"]["unique_id"] == "model.shop.a"
    assert events["StatsLine"]["stats"]["pass"] == 1
    assert "Done. PASS=1" in (duck.root / "logs/dbt.log").read_text()


def test_a_terminal_gets_a_bar_that_is_gone_at_the_end(duck):
    reader, terminal = pty.openpty()
    env = {key: value for key, value in os.environ.items() if key != "NO_COLOR"} | {"TERM": "xterm"}
    subprocess.run([TA, "run"], cwd=duck.write(CHAIN).root, stdout=terminal, stderr=terminal, env=env, check=True)
    shown = b""
    while b"TOTAL=3" not in shown:
        shown += os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)
    assert b"[########----------------] 1/3" in shown
    left = [line.rpartition("\r\x1b[K")[2] for line in shown.decode().split("\r\n")]
    assert [line for line in left if "#" in line or "Warning" in line] == []
    assert sum("\x1b[32mOK" in line for line in left) == 3


def test_retry_repeats_the_flags_for_what_did_not_succeed(duck):
    duck.write(CHAIN | {"models/a.sql": "select {{ var('n') }} as n from raw.t"})
    duck.ta("run --target prod --vars '{n: 5}' -s a+ c", exit=1)
    assert duck.ta("retry", exit=1).statuses == {"a": "error", "b": "skipped"}
    duck.sql("create table raw.t as select 1")
    assert duck.ta("retry").statuses == {"a": "success", "b": "success"}
    assert duck.sql("select n from prod.b") == [(5,)]
    assert "Nothing to retry" in duck.ta("retry").output


def test_retry_redoes_only_the_failed_batches_however_often_they_fail(duck):
    duck.write(
        {
            "models/_sources.yml": "sources: [{name: raw, tables: [{name: t, config: {event_time: seen}}]}]",
            "models/m.sql": """
                {{ config(materialized='incremental', incremental_strategy='microbatch', event_time='seen',
                          batch_size='day', begin='2024-01-01') }}
                select seen, cast(v as int) as v from {{ source('raw', 't') }}
            """,
        }
    )
    duck.sql("create table raw.t (seen timestamp, v text)")
    duck.sql("insert into raw.t values ('2024-01-01', '1'), ('2024-01-02', 'oops'), ('2024-01-03', '1')")
    duck.ta("run --full-refresh --event-time-start 2024-01-01 --event-time-end 2024-01-04", exit=1)
    duck.ta("retry", exit=1)
    duck.sql("update raw.t set v = '2'")
    duck.ta("retry")
    assert duck.sql("select v from analytics.m order by seen") == [(1,), (2,), (1,)]


def test_compile_and_show_print_what_was_asked_for(duck):
    duck.write(CHAIN | {"models/rows.sql": "select range as n, 1.50 as price, 'a\nb' as note from range(9)"})
    assert duck.ta("compile -q -s a --vars 'n: 4'").output == "select 4 as n\n"
    assert duck.ta("show -q -s rows --limit 1").output.splitlines() == [
        "| n | price | note |",
        "| - | ----- | ---- |",
        "| 0 | 1.5   | a\\nb |",
    ]
    assert len(json.loads(duck.ta("show -q -s rows --limit -1 --output json").output)["show"]) == 9
    assert "{{ n }}" in duck.ta(["show", "--inline-direct", "select '{{ n }}' as n"]).output
    assert duck.relations() == {}
    duck.ta("run -s a")
    inline = ["show", "-q", "--output", "json", "--inline", "select * from {{ ref('a') }}"]
    assert json.loads(duck.ta(inline).output) == {"show": [{"n": 1}]}
    assert "absent" in duck.ta(["show", "--inline", "select absent"], exit=2).output


def test_ls_prints_paths_and_json(duck):
    assert duck.write(CHAIN).ta("ls -q -s a --output path").output == "models/a.sql\n"
    line = duck.ta("ls -q -s b --output json --output-keys name config.materialized depends_on.nodes").output
    assert json.loads(line) == {"name": "b", "config.materialized": "view", "depends_on.nodes": ["model.shop.a"]}


def test_run_operation_calls_a_macro_and_can_be_retried(duck):
    macro = (
        "{% macro add(n) %}{% do run_query('insert into raw.t values (' ~ n ~ ')') %}{{ print('hi') }}{% endmacro %}"
    )
    duck.write({"macros/m.sql": macro}).ta("run-operation add --args '{n: 4}'", exit=1)
    duck.sql("create table raw.t (n int)")
    assert duck.ta("retry --quiet").output == "hi\n"
    assert duck.ta("run-operation --args 'n: 5' add --no-print").output == ""
    duck.ta("run-operation --sql 'insert into raw.t values ({{ 3 + 3 }})'")
    assert duck.sql("select n from raw.t order by n") == [(4,), (5,), (6,)]


def test_a_project_is_found_from_a_folder_inside_it(duck):
    assert duck.write(CHAIN).ta("ls -q -s models/a.sql", folder="models").output == "shop.a\n"


def test_several_projects_run_and_retry_as_one(duck):
    duck.write(
        {
            "up/dbt_project.yml": "name: up\nprofile: shop",
            "up/models/a.sql": "{{ config(access='public') }} select * from raw.t",
            "down/dbt_project.yml": "name: down\nprofile: shop",
            "down/dependencies.yml": "projects: [{name: up}]",
            "down/models/b.sql": "select * from {{ ref('up', 'a') }}",
        }
    )
    both = "--project-dir up --project-dir down"
    assert "ERROR=1 SKIP=1" in duck.ta(f"build {both}", exit=1).output
    duck.sql("create table raw.t as select 7 as n")
    duck.ta(f"retry {both}")
    assert duck.sql("select n from analytics.b") == [(7,)]
    results = json.loads((duck.root / "down/target/run_results.json").read_text())["results"]
    assert [result["unique_id"] for result in results] == ["model.down.b"]


def test_init_makes_a_project_that_builds_and_overwrites_nothing(duck):
    duck.ta("init bakery")
    assert "PASS=7" in duck.ta("build", folder="bakery").output
    assert "exists already" in duck.ta("init bakery", exit=2).output
    assert "letters" in duck.ta("init ../up", exit=2).output


def test_debug_tries_the_connection_and_hides_the_password(pg):
    output = pg.ta("debug").output
    assert "All checks passed" in output
    assert "password" not in output
    pg.set_profile(password="plum-4711", user="nobody")
    output = pg.ta("debug", exit=1).output
    assert "nobody" in output
    assert "plum-4711" not in output


def test_the_shell_completes_commands_flags_and_names(duck):
    def completed(line):
        env = {"_TA_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        done = subprocess.run([TA], cwd=duck.root, env=os.environ | env, capture_output=True, text=True)
        return [each.partition(",")[2] for each in done.stdout.split()]

    duck.write({"models/orders.sql": "select 1"}).ta("parse")
    assert completed("ta sn") == ["snapshot"]
    assert completed("ta run --full") == ["--full-refresh"]
    assert completed("ta run -s +ord") == ["+orders"]


def test_listing_imports_nothing_slow(duck):
    code = "import sys; from transform_assets.cli.main import main; main(['ls', '-q']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=duck.write(CHAIN).root, text=True).split()
    assert "shop.a" in printed
    assert not {"dagster", "duckdb", "psycopg", "sqlglot", "agate", "rich", "pydantic", "requests"} & set(printed)


def test_files_that_are_not_read_are_named(duck):
    duck.write({"catalogs.yml": "catalogs: []", "osi/sales.json": "{}"})
    output = duck.ta("parse").output
    assert "catalogs.yml is not read" in output and "OSI documents are not supported" in output


def test_the_project_flags_hold_for_its_packages_and_for_the_command_itself(duck):
    flags = "flags: {version_check: false, warn_error_options: {error: [NothingToDo]}}"
    duck.write({"dbt_project.yml": f"name: shop\nprofile: shop\n{flags}", "models/m.sql": "select 1"})
    duck.write({"dbt_packages/kit/dbt_project.yml": "name: kit\nrequire-dbt-version: '<1.0.0'"})
    assert "kit" in duck.load().first_project.packages
    assert "'kit' needs dbt <1.0.0" in duck.ta("parse --version-check", exit=2).output
    assert "NothingToDo, is set to be an error" in duck.ta("seed", exit=2).output
    duck.ta("seed --warn-error-options '{}'")
