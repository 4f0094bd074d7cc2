"""The rows that a test failed on: who gets to see them, and that they are the right ones."""

import dagster as dg
import pytest
from dagster_runs import history, recorded

ROWS = "select * from (values (1, 'Ana', 10), (2, reverse('dehsuh'), null)) as t(id, name, v)"
FILES = {"models/m.sql": ROWS, "models/m.yml": "models: [{name: m, columns: [{name: v, data_tests: [not_null]}]}]"}
UNIT_TEST = "unit_tests: [{name: u, model: m, given: [], expect: {rows: [{name: Ana}, {name: 'Bo '}]}}]"


def shown(run):
    """The rows in the metadata of each check that has some."""
    tables = {each.check_name: each.metadata.get("failing_rows") for each in run.evaluations}
    return {name: [row.data for row in table.records] for name, table in tables.items() if hasattr(table, "records")}


def own_run(project):
    with history(project) as instance:
        return recorded(instance)


@pytest.mark.parametrize("materialized", ["table", "incremental", "view"])
@pytest.mark.parametrize("held_back", [False, True])
def test_whole_rows_are_shown_in_the_terminal_and_the_history(project, materialized, held_back):
    config = f"{{{{ config(materialized='{materialized}') }}}} "
    if held_back:
        project.write(FILES | {"models/m.sql": config + ROWS.replace("null", "20")}).ta("build")
    outcome = project.write(FILES | {"models/m.sql": config + ROWS}).ta("build", exit=1)
    assert ("not published" in outcome.output) == held_back
    assert "| id | name   | v    |" in outcome.output and "| 2  | hushed | NULL |" in outcome.output
    assert shown(own_run(project)) == {"not_null_m_v": [{"id": "2", "name": "hushed", "v": "NULL"}]}


def test_no_log_or_artifact_has_them(duck):
    assert "hushed" in duck.write(FILES).ta("build --log-path logs", exit=1).output
    assert "hushed" not in duck.ta("build --log-format json", exit=1).output
    assert "not_null_m_v" in (duck.root / "logs/dbt.log").read_text()
    files = [file for folder in ("logs", "target") for file in (duck.root / folder).rglob("*") if file.is_file()]
    assert not [file for file in files if b"hushed" in file.read_bytes()]


@pytest.mark.parametrize(("files", "name"), [({}, "not_null_m_v"), ({"models/unit.yml": UNIT_TEST}, "u")])
def test_a_shared_instance_gets_the_query_unless_the_project_allows_rows(duck, tmp_path_factory, files, name):
    home = str(tmp_path_factory.mktemp("home"))

    def run(flags=""):
        assert "hushed" in duck.ta(f"build {flags}", exit=1, env={"DAGSTER_HOME": home}).output
        with dg.DagsterInstance.from_config(home) as instance:
            return recorded(instance)

    duck.write(FILES | files)
    (check,) = (by_default := run()).evaluations
    assert "hushed" not in by_default.text and "select" in check.metadata["compiled_code"].value
    duck.write({"transform_assets.yml": "share_failing_rows: true"})
    assert any(row["name"] == "hushed" for row in shown(run())[name])
    duck.write({"transform_assets.yml": "share_failing_rows: maybe"})
    assert "hushed" not in run().text and "transform_assets.yml:1" in duck.ta("parse", exit=2).output


def test_a_unit_tests_difference_is_a_table(duck):
    duck.write(FILES | {"models/unit.yml": UNIT_TEST}).ta("build", exit=1)
    assert shown(own_run(duck)) == {
        "u": [{"only in": "expected", "name": "'Bo '"}, {"only in": "actual", "name": "hushed"}]
    }


def test_a_models_sql_error_is_the_failure_of_its_step(duck):
    duck.write({"models/m.sql": "select nope as name", "models/unit.yml": UNIT_TEST}).ta("build", exit=1)
    (failure,) = own_run(duck).events(dg.DagsterEventType.STEP_FAILURE)
    assert "models/m.sql: Binder Error" in failure.step_failure_data.error.message


def test_a_few_rows_are_shown_as_text_and_without_secrets(project):
    secret = "s3cr3t-" + "x" * 70
    project.sql(f"create table raw.t as select n, '{secret}' as a, chr(27) as b from generate_series(1, 50) as g(n)")
    test = "{{ config(severity='warn') }} select a, b, cast(a as bytea) as c from {{ source('raw', 't') }}"
    outcome = project.write({"tests/t.sql": test}).ta("test", env={"DBT_ENV_SECRET_X": secret})
    run = own_run(project)
    assert shown(run) == {"t": [{"a": "*****", "b": r"\x1b", "c": "*****"}] * 5}
    assert "s3cr3t" not in outcome.output + run.text and "\x1b" not in outcome.output


def test_only_a_failing_test_that_stores_nothing_runs_its_query_again(pg):
    pg.sql("create sequence raw.s")
    calls = "select * from (select nextval('raw.s') as n) as t"
    pg.write({"tests/t.sql": f"{calls} where n < 0"}).ta("test")
    pg.write({"tests/t.sql": calls}).ta("test --store-failures", exit=1)
    assert shown(own_run(pg)) == {"t": [{"n": "2"}]} and pg.sql("select last_value from raw.s") == [(2,)]


def test_the_verdict_stands_where_the_rows_cannot_be_read(project):
    project.sql("create table raw.t as select 'x' as a")
    outcome = project.write({"tests/t.sql": "select cast(a as integer) from raw.t"}).ta("test", exit=1)
    assert outcome.statuses == {"t": "fail"}
