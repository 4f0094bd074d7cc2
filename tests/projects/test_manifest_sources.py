"""Where dbt_loom.config.yml may fetch a manifest from, and what it says when that fails."""

import gzip
import json
import sys

import pytest
from manifest_stores import CLOUD_TOKEN, client_environment, running_store
from postgres_server import free_port

from transform_assets.core import downloads
from transform_assets.project.mesh import fetch


def manifest(model="orders"):
    """As little as dbt-loom needs of a manifest."""
    node = {"name": model, "package_name": "sales", "schema": "s", "access": "public", "relation_name": "s.t"}
    return json.dumps({"metadata": {"project_name": "sales"}, "nodes": {f"model.sales.{model}": node}}).encode()


SOURCES = {
    "http": "type: file, config: {path: '$STORE/BUCKET/prod/manifest.json'}",
    "s3": "type: s3, config: {bucket_name: BUCKET, object_name: prod/manifest.json}",
    "gcs": "type: gcs, config: {project_id: p, bucket_name: BUCKET, object_name: prod/manifest.json}",
    "azure": "type: azure, config: {account_name: a, container_name: BUCKET, object_name: prod/manifest.json}",
}
CLOUD = "type: dbt_cloud, config: {account_id: 7, job_id: 3, api_endpoint: '${STORE}/api/v2'%s}"


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(downloads, "PAUSES", [0] * len(downloads.PAUSES))
    with running_store() as server:
        yield server


@pytest.fixture
def ls(duck, store, tmp_path):
    """Lists the models that a project sees with this entry in its dbt_loom.config.yml."""

    def run(entry, exit=0, **env):
        duck.write({"dbt_loom.config.yml": f"manifests:\n  - {{name: label, {entry}}}\n"})
        env = {**client_environment(store.url, tmp_path), "STORE": store.url, **env}
        return duck.ta("ls --resource-type model", exit=exit, env=env).output

    return run


@pytest.mark.parametrize("source", SOURCES)
def test_a_remote_manifest_plain_or_gzipped(ls, store, source):
    entry = SOURCES[source].replace("BUCKET", "artifacts")
    store.objects["artifacts/prod/manifest.json"] = manifest("first")
    assert "sales.first" in ls(entry)
    store.objects["artifacts/prod/manifest.json"] = gzip.compress(manifest("second"))
    assert "sales.second" in ls(entry)


@pytest.mark.parametrize("source", SOURCES)
def test_a_missing_or_forbidden_manifest_stops_unless_it_is_optional(ls, source):
    missing, forbidden = (SOURCES[source].replace("BUCKET", bucket) for bucket in ("artifacts", "locked"))
    assert "dbt_loom.config.yml:2: The manifest 'label' cannot be read" in ls(missing, exit=2)
    assert "locked/prod/manifest.json" in ls(forbidden, exit=2)
    assert "label" not in ls(f"optional: true, {missing}")
    assert "The manifest 'label' cannot be read" in ls(f"optional: true, {forbidden}")


def test_dbt_cloud_gives_the_latest_successful_run_of_the_job(ls, store):
    assert "no successful run" in ls(CLOUD % "", exit=2)
    runs = [(1, 3, 10, "01-01"), (2, 3, 10, "01-03"), (3, 3, 10, "01-02"), (4, 3, 20, "01-04"), (5, 9, 10, "01-05")]
    for run, job, status, day in runs:
        store.runs.append({"id": run, "job_definition_id": job, "status": status, "finished_at": f"2024-{day}"})
        store.objects[f"runs/{run}/artifacts/manifest.json"] = manifest(f"run_{run}")
    store.objects["runs/2/artifacts/manifest.json?step=4"] = manifest("step_4")

    assert "sales.run_2" in ls(CLOUD % "")
    assert "sales.step_4" in ls(CLOUD % ", step: 4")
    assert "DBT_CLOUD_API_TOKEN is not set" in ls(CLOUD % "", exit=2, DBT_CLOUD_API_TOKEN="")
    refused = ls(CLOUD % "", exit=2, DBT_CLOUD_API_TOKEN=f"{CLOUD_TOKEN}-expired")
    assert "401" in refused
    assert CLOUD_TOKEN not in refused


@pytest.mark.parametrize(
    "mishap",
    [(503, b""), (429, b""), (200, b"null"), (200, b"{", {"Content-Length": 99}), (200, gzip.compress(b"{}")[:-9])],
    ids=["unavailable", "too many requests", "null", "cut", "cut gzip"],
)
def test_a_passing_failure_is_tried_again(ls, store, mishap):
    store.objects["BUCKET/prod/manifest.json"] = store.objects["runs/1/artifacts/manifest.json"] = manifest()
    store.runs.append({"id": 1, "job_definition_id": 3, "status": 10, "finished_at": "2024-01-01"})
    store.mishaps = [mishap] * 5
    assert "sales.orders" in ls(SOURCES["http"])
    store.mishaps = [mishap, None, mishap]
    assert "sales.orders" in ls(CLOUD % "")
    store.mishaps = [mishap] * 6
    assert "cannot be read" in ls(SOURCES["http"], exit=2)


@pytest.mark.parametrize(
    ("entry", "variable"),
    [(CLOUD % "", "DBT_CLOUD_API_TOKEN"), (SOURCES["azure"].replace("BUCKET", "a"), "AZURE_STORAGE_CONNECTION_STRING")],
    ids=["dbt Cloud", "azure"],
)
def test_a_credential_that_was_used_is_a_secret_from_then_on(ls, duck, store, tmp_path, entry, variable):
    credential = client_environment(store.url, tmp_path)[variable]
    store.objects["a/prod/manifest.json"] = store.objects["runs/1/artifacts/manifest.json"] = manifest()
    store.runs.append({"id": 1, "job_definition_id": 3, "status": 10, "finished_at": "2024-01-01"})
    duck.write({"models/m.sql": f"select '{credential}'"})
    ls(entry)
    assert "select '*****'" in (duck.root / "target/manifest.json").read_text()


def test_credentials_in_a_url_stay_out_of_errors(ls, store):
    for port in (store.server_port, free_port()):
        output = ls(f"type: file, config: {{path: 'http://me:hunter2@127.0.0.1:{port}/m.json?sig=abc123'}}", exit=2)
        assert f"http://127.0.0.1:{port}/m.json" in output
        assert "hunter2" not in output
        assert "abc123" not in output


@pytest.mark.parametrize("content", [manifest(), b"\xef\xbb\xbf" + manifest(), gzip.compress(manifest())])
def test_a_local_file(ls, duck, content):
    duck.write({"from sales/m.json": content})
    for path in ("from sales/m.json", r"from sales\m.json", (duck.root / "from sales/m.json").as_uri()):
        assert "sales.orders" in ls(f"type: file, config: {{path: '{path}'}}")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<html>Sign in</html>", "not valid JSON"),
        (gzip.compress(manifest())[:-12], "gzip data is damaged"),
        (b'{"metadata": {}, "results": []}', "not a dbt manifest"),
        (b'{"metadata": {}, "nodes": {"model.a.b": {"name": "b"}}}', "damaged"),
        (gzip.compress(b" " * 2**22), "larger than the limit of 1 MiB"),
    ],
    ids=["html", "cut short", "run results", "node without fields", "too large"],
)
def test_a_bad_manifest(ls, duck, monkeypatch, content, cause):
    monkeypatch.setattr(fetch, "MAX_MANIFEST_BYTES", 2**20)
    duck.write({"m.json": content})
    assert cause in ls("type: file, config: {path: m.json}", exit=2)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("type: snowflake, config: {stage: s, stage_path: p}", "type 'snowflake' are not supported"),
        ("type: paradime, optional: true, config: {schedule_name: s}", "type 'paradime' are not supported"),
        ("type: databricks, config: {path: p}", "type 'databricks' are not supported"),
        ("type: fille, config: {path: p}", "Did you mean 'file'?"),
        ("type: file, config: {path: '$NOT_SET'}", "needs `path`"),
        ("type: file, config: {path: 's3://bucket/m.json'}", "use the type s3"),
        ("type: file, config: {path: p}, included_packages: [a], excluded_packages: [b]", "not both"),
        ("type: dbt_cloud, config: {account_id: seven, job_id: 3}", "`account_id` must be a whole number"),
        ("type: gcs, config: {project_id: p, bucket_name: b, object_name: o, credentials: k.json}", "k.json does not"),
    ],
)
def test_a_bad_entry(ls, entry, cause):
    output = ls(entry, exit=2)
    assert "dbt_loom.config.yml:2" in output
    assert cause in output


def test_a_missing_client_is_named(ls, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    assert "pip install s3fs" in ls(SOURCES["s3"], exit=2)
