"""A project's .env reaches the libraries that read the process's environment, and no other project."""

import os
import threading

import dagster as dg
import pytest
from dagster_runs import definitions, launch
from dev_ui import dev_server
from waiting import wait_for

from transform_assets.project.files.dotenv import environment

MODEL = """
    import os

    def model(dbt, session):
        return session.sql("select %r as key" % os.environ.get("SHOP_KEY", "unset"))
"""
ASSETS = "{ assetNodes { description } }"
PLACES = "{ repositoriesOrError { ... on RepositoryConnection { nodes { name location { name } } } } }"
LAUNCH = """mutation($job: JobOrPipelineSelector!) {
    launchRun(executionParams: {selector: $job}) { ... on LaunchRunSuccess { run { id } } } }"""
STATUS = "query($run: ID!) { runOrError(runId: $run) { ... on Run { status } } }"


def test_libpq_sees_it_and_the_shell_outranks_it(pg):
    day = "{{ config(materialized='table') }} select (timestamptz '2024-03-05 02:00+00')::date::text as day"
    pg.write({".env": "PGTZ=America/New_York", "models/m.sql": day}).ta("run")
    assert pg.sql("table analytics.m") == [("2024-03-04",)]
    pg.ta("run", env={"PGTZ": "Asia/Tokyo"})
    assert pg.sql("table analytics.m") == [("2024-03-05",)]


def test_each_run_of_the_definitions_reads_it_afresh_and_leaves_nothing_behind(duck):
    defs = definitions(duck.write({"models/m.py": MODEL}))
    before = dict(os.environ)
    for text, key in (("SHOP_KEY=one", "one"), ("A=t\nSHOP_KEY=${A}wo", "two"), ("", "unset")):
        duck.write({".env": text})
        with dg.instance_for_test() as instance:
            assert launch(defs, instance).success
        assert duck.sql("from analytics.m") == [(key,)]
    assert dict(os.environ) == before


def test_projects_that_run_together_each_see_their_own(duck):
    keys = {"a": "SHOP_KEY=a", "b": "SHOP_KEY=b", "c": ""}
    for name, text in keys.items():
        duck.write({f"{name}/dbt_project.yml": f"name: {name}\nprofile: shop", f"{name}/.env": text})
        duck.write({f"{name}/models/{name}{number}.py": MODEL for number in range(4)})
    duck.write({".env": "SHOP_KEY=outer"}).ta("run --project-dir a --project-dir b --project-dir c")
    for name, key in (("a", "a"), ("b", "b"), ("c", "unset")):
        assert duck.sql(" union ".join(f"from analytics.{name}{number}" for number in range(4))) == [(key,)]


def test_a_project_that_loads_while_another_works_sees_nothing_of_it(duck):
    duck.write({"a/.env": "SHOP_KEY=a", "b/.env": "COPY=${SHOP_KEY:-unset}"})
    loaded = {}
    with environment(duck.root / "a").exported():
        loader = threading.Thread(target=lambda: loaded.update(environment(duck.root / "b")))
        loader.start()
        loader.join()
    assert (loaded.get("SHOP_KEY"), loaded["COPY"]) == (None, "unset")


def test_the_ui_sees_a_changed_file_and_the_shell_outranks_it(duck, monkeypatch):
    monkeypatch.setenv("SHOP_SHELL", "shell")
    described = "models: [{name: m, description: \"{{ env_var('SHOP_KEY') }} {{ env_var('SHOP_SHELL') }}\"}]"
    duck.write({".env": "SHOP_KEY=one\nSHOP_SHELL=file", "models/m.py": MODEL, "models/m.yml": described})
    with dev_server(duck.root) as server:

        def descriptions():
            return " ".join(str(node["description"]) for node in server.query(ASSETS)["assetNodes"])

        assert "one shell" in wait_for(descriptions)
        duck.write({".env": "SHOP_KEY=two\nSHOP_SHELL=file"})
        assert any("Reloaded" in line for line in server.console)
        assert "two shell" in descriptions()
        places = server.query(PLACES)["repositoriesOrError"]["nodes"]  # the other one shows load errors
        (place,) = [each for each in places if each["location"]["name"] == "transform_assets"]
        job = {"repositoryName": place["name"], "repositoryLocationName": place["location"]["name"]}
        run = server.query(LAUNCH, job=job | {"jobName": "__ASSET_JOB"})["launchRun"]["run"]["id"]
        wait_for(lambda: server.query(STATUS, run=run)["runOrError"]["status"] in ("SUCCESS", "FAILURE"))
    assert duck.sql("from analytics.m") == [("two",)]


@pytest.mark.parametrize(
    ("file", "command"),
    [
        (".env", "run --threads k3y-of-the-shop"),
        (".env", "run --vars '{key:k3y-of-the-shop}'"),
        (".env", "k3y-of-the-shop"),
        ("b/.env", "run --project-dir a --project-dir=b k3y-of-the-shop"),
    ],
)
def test_its_secrets_are_masked_in_usage_errors(duck, file, command):
    output = duck.write({file: "DBT_ENV_SECRET_KEY=k3y-of-the-shop"}).ta(command, exit=2).output
    assert "*****" in output and "k3y" not in output
