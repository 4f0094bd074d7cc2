"""Each place that masks secrets by itself, since its text does not pass another one on every way out."""

import json

import dagster as dg
import pytest
from dagster_runs import definitions
from model_helpers import model, table

from transform_assets import load_definitions
from transform_assets.build.session import Session
from transform_assets.core.errors import ProjectError
from transform_assets.core.secrets import Secrets
from transform_assets.graph.results import Listener

WORD, PIN = "persimmon4711", "48151623"
PASSED = f"--vars 'word: {WORD}'"


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    monkeypatch.setenv("DBT_ENV_SECRET_WORD", WORD)
    monkeypatch.setenv("DBT_ENV_SECRET_PIN", PIN)


def is_masked(text):
    return "*****" in text and WORD not in text and PIN not in text


def test_show_masks_values_of_every_type(duck):
    cells = f"{PIN} as number, '{WORD}'::blob as bytes, map {{'{WORD}': 1}} as keys"
    duck.sql(f"create table raw.t as select {cells}, '{PIN}-0000-0000-0000-000000000000'::uuid as id")
    (shown,) = json.loads(duck.ta("show -q --inline 'from raw.t' --output json").output)["show"]
    assert is_masked(shown.pop("id"))
    assert shown == {"number": "*****", "bytes": "*****", "keys": {"*****": 1}}


def test_an_error_about_a_flag(duck):
    assert is_masked(duck.ta(f"run --threads {WORD}", exit=2).output)


def test_the_recorded_command_hides_a_secret_that_the_shell_would_quote(duck):
    duck.write({"models/m.sql": "select 1"})
    duck.ta(["run", "--exclude", "tag:it's4711"], env={"DBT_ENV_SECRET_WORD": "it's4711"})
    command = json.loads((duck.root / "target/run_results.json").read_text())["args"]["invocation_command"]
    assert command == "ta run --exclude 'tag:*****'"


def test_a_key_under_meta_in_the_manifest(duck):
    duck.write({"models/m.sql": table("select 1", meta={WORD: 1})}).ta("parse")
    assert is_masked((duck.root / "target/manifest.json").read_text())


def test_a_macro_that_holds_a_secret_is_not_modified_by_its_mask(duck):
    duck.write({"macros/m.sql": f"{{% macro key() %}}'{WORD}'{{% endmacro %}}", "models/m.sql": "select {{ key() }}"})
    duck.ta("parse --target-path old")
    assert "shop.m" not in duck.ta("ls -s state:modified --state old").output


def test_the_sql_of_tests_that_share_a_scan(duck):
    tests = "[not_null, {accepted_values: {arguments: {values: [\"{{ var('word') }}\"]}}}]"
    duck.write({"models/m.yml": f"models: [{{name: m, columns: [{{name: v, data_tests: {tests}}}]}}]"})
    results = duck.write({"models/m.sql": table("select '{{ var('word') }}' as v")}).ta(f"build {PASSED}").results
    assert is_masked(next(each["compiled_code"] for each in results if "accepted_values" in each["unique_id"]))
    assert WORD not in "".join(file.read_text() for file in (duck.root / "target").rglob("*.sql"))


def test_the_error_of_a_batch(duck):
    batches = {"incremental_strategy": "microbatch", "event_time": "ts", "batch_size": "day", "begin": "2024-01-01"}
    duck.write({"models/m.sql": model("select date '2024-01-01' as ts, '{{ var('word') }}'::int as n", **batches)})
    project = duck.load(vars={"word": WORD}, command="run").projects["shop"]
    with Session(project) as session:
        result = session.run(project.nodes["model.shop.m"])
    assert is_masked(result.batches[0].error)


def test_what_a_template_or_the_warehouse_tells_a_listener(duck):
    heard = []

    class Hearing(Listener):
        def message(self, level, text):
            heard.append(text)

    duck.write({"models/m.sql": f"{{{{ log('{WORD}', true) }}}} select 1"})
    project = duck.load().projects["shop"]
    with Session(project, Hearing()) as session:
        session.show(project.nodes["model.shop.m"], 1)
        session.warehouse.warn(f"about {WORD}")
    assert "*****" in heard and "about *****" in heard and is_masked(str(heard))


def test_the_error_of_a_connection(duck):
    duck.set_profile(settings={"threads": "{{ env_var('DBT_ENV_SECRET_WORD') }}"})
    with Session(duck.load().projects["shop"]) as session, pytest.raises(ProjectError) as raised:
        session.connect()
    assert is_masked(str(raised.value))


@pytest.mark.parametrize(
    "files",
    [
        {"dbt_project.yml": f"name: shop\nprofile: {WORD}"},
        {"models/m.sql": f"select * from {{{{ ref('{WORD}') }}}}"},
        {"dbt_loom.config.yml": f"manifests: [{{name: up, type: {WORD}, config: {{}}}}]"},
        {"dbt_loom.config.yml": f"manifests: [{{name: up, type: file, config: {{path: {WORD}.json}}}}]"},
        {"transform_assets.yml": f"jobs: [{{name: j, {WORD}: 1}}]"},
    ],
    ids=["project file", "model", "manifest's type", "manifest's path", "automation"],
)
def test_an_error_of_loading_that_dagster_shows(duck, files):
    with pytest.raises(ProjectError) as raised:
        load_definitions(duck.write(files).root)
    assert is_masked(str(raised.value))


def test_the_warning_about_an_optional_manifest(duck):
    loom = f"manifests: [{{name: {WORD}, type: file, optional: true, config: {{path: m.json}}}}]"
    project = duck.write({"dbt_loom.config.yml": loom, "m.json": "no JSON"}).load().projects["shop"]
    assert is_masked(project.warnings[0].message)


def test_the_names_of_a_table_and_a_column_and_an_address_in_the_ui(duck):
    properties = f"""
        models: [{{name: m, config: {{alias: {WORD}}}, columns: [{{name: {WORD}}}]}}]
        exposures: [{{name: e, type: ml, owner: {{name: ana}}, url: intranet/{WORD}}}]
    """
    defs = definitions(duck.write({"models/m.sql": "select 1", "models/m.yml": properties}))
    assert is_masked(repr([list(each.specs) for each in defs.resolve_asset_graph().assets_defs]))


def test_the_vars_of_a_job(duck):
    duck.write({"models/m.sql": "select 1", "transform_assets.yml": f"jobs: [{{name: j, vars: {{word: {WORD}}}}}]"})
    assert is_masked(str(definitions(duck).resolve_job_def("j").run_config))


def test_the_descriptions_and_tags_of_automation(duck):
    described = "description: \"Uses {{ var('word') }}\""
    duck.write(
        {
            "models/_sources.yml": "sources: [{name: raw, tables: [{name: t, config: {loaded_at_field: at}}]}]",
            "models/m.sql": "select * from {{ source('raw', 't') }}",
            "transform_assets.yml": f"jobs: [{{name: j, {described}, tags: {{pin: {PIN}, team: data}}}}]\n"
            f"schedules: [{{name: daily, {described}, job: j, cron: '0 6 * * *'}}]\n"
            f"sensors: [{{name: news, {described}, sources: raw.t}}]",
        }
    )
    defs = definitions(duck, vars={"word": WORD})
    job = defs.resolve_job_def("j")
    found = (job, defs.resolve_schedule_def("daily"), defs.resolve_sensor_def("news"))
    assert [each.description for each in found] == ["Uses *****"] * 3
    assert job.tags == job.run_tags == {"pin": "*****", "team": "data"}


def test_a_secret_in_the_name_of_a_jobs_tag_is_refused(duck):
    duck.write({"models/m.sql": "select 1", "transform_assets.yml": f"jobs: [{{name: j, tags: {{{WORD}: x}}}}]"})
    with pytest.raises(ProjectError, match="A tag's name holds a secret") as raised:
        definitions(duck)
    assert WORD not in str(raised.value)


def test_the_error_of_a_sensor(duck):
    source = f"{{name: t, config: {{loaded_at_query: \"select '{WORD}'::timestamp\"}}}}"
    duck.write(
        {
            "models/_sources.yml": f"sources: [{{name: raw, tables: [{source}]}}]",
            "models/m.sql": "select * from {{ source('raw', 't') }}",
            "transform_assets.yml": "sensors: [{name: news, sources: raw.t}]",
        }
    )
    defs = definitions(duck)
    with dg.DagsterInstance.ephemeral() as instance, pytest.raises(ProjectError) as raised:
        defs.resolve_sensor_def("news").evaluate_tick(dg.build_sensor_context(instance=instance, definitions=defs))
    assert is_masked(str(raised.value))


def test_one_line_of_a_secret_of_several_lines():
    key = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\n-----END KEY-----"
    assert Secrets([key]).mask("near MIIEvQIBADANBgkqhkiG9w0B: bad padding") == "near *****: bad padding"


def test_a_secret_inside_another_leaves_no_part_of_it():
    assert Secrets([WORD, f"ana:{WORD}:{PIN}"]).mask(f"as ana:{WORD}:{PIN}") == "as *****"


def test_a_secret_variable_that_a_model_only_mentions_is_not_noted_for_the_parse_cache(duck):
    mentions = "{% if execute %}{{ env_var('DBT_ENV_SECRET_WORD') }}{{ env_var('PLAIN') }}{% endif %} select 1"
    node = duck.write({"models/m.sql": mentions}).load().nodes["model.shop.m"]
    assert list(node.uses.env_read) == ["PLAIN"]
