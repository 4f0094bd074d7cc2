"""A dbt project in a temporary folder, driven as a user drives it."""

import io
import json
import os
import shlex
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from unittest import mock

import duckdb
import psycopg
import yaml

from transform_assets.graph.settings import Settings

REPOSITORY = Path(__file__).parents[2]


@dataclass
class Outcome:
    code: int
    output: str
    results: list[dict]

    @property
    def statuses(self):
        """Each node's status in run_results.json, by its name."""
        return {result["unique_id"].split(".")[2]: result["status"] for result in self.results}


def run_ta(command, folder, exit=0, env=None):
    """Run the command line in this process. `exit=None` accepts any exit code."""
    from transform_assets.cli.main import main

    arguments = shlex.split(command) if isinstance(command, str) else list(command)
    run_results = Path(folder) / "target" / "run_results.json"
    before = run_results.stat().st_mtime_ns if run_results.exists() else None
    output = io.StringIO()
    with chdir(folder), mock.patch.dict(os.environ, env or {}), redirect_stdout(output), redirect_stderr(output):
        try:
            code = main(arguments) or 0
        except SystemExit as stop:
            code = stop.code or 0
    assert exit in (None, code), f"`ta {command}` exited with {code}:\n{output.getvalue()}"
    assert "Traceback (most" not in output.getvalue(), output.getvalue()
    written = run_results.exists() and run_results.stat().st_mtime_ns != before
    return Outcome(code, output.getvalue(), json.loads(run_results.read_text())["results"] if written else [])


class Project:
    """Named `shop`, with the targets `dev` (schema `analytics`) and `prod` (schema `prod`), and the source `raw.t`."""

    def __init__(self, root, output):
        self.root = root
        self.output = output
        self.type = output["type"]
        self.write(
            {
                "dbt_project.yml": "name: shop\nprofile: shop\n",
                "models/_sources.yml": "sources: [{name: raw, schema: raw, tables: [{name: t}]}]\n",
            }
        )
        self.set_profile()
        self.sql("create schema raw")

    def set_profile(self, **options):
        schemas = {"dev": "analytics", "prod": "prod"}
        outputs = {name: {**self.output, "schema": schema, "threads": 4, **options} for name, schema in schemas.items()}
        self.write({"profiles.yml": yaml.safe_dump({"shop": {"target": "dev", "outputs": outputs}})})

    def write(self, files):
        """Text is dedented; bytes are written as they are."""
        for name, content in files.items():
            file = self.root / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return self

    def ta(self, command, exit=0, env=None, folder="."):
        return run_ta(command, self.root / folder, exit, {"DBT_PROFILES_DIR": str(self.root), **(env or {})})

    def load(self, **settings):
        from transform_assets.project import load

        return load([self.root], Settings(profiles_dir=self.root, **settings))

    def connect(self):
        if self.type == "duckdb":
            return duckdb.connect(self.output["path"])
        login = {key: self.output[key] for key in ("host", "port", "user", "password", "dbname")}
        return psycopg.connect(autocommit=True, **login)

    def sql(self, statements):
        """Run SQL on the warehouse, and give its rows as tuples."""
        with self.connect() as connection:
            connection.execute("set timezone = 'UTC'")
            cursor = connection.execute(statements)
            return cursor.fetchall() if cursor.description else []

    def relations(self, schema="analytics"):
        """Each relation's kind, `BASE TABLE` or `VIEW`, by its name."""
        return dict(
            self.sql(f"select table_name, table_type from information_schema.tables where table_schema = '{schema}'")
        )
