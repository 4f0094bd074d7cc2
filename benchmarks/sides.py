"""One tool's own copy of a project, with its warehouse, its caches and its Dagster instance."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import psycopg
import yaml

from benchmarks.projects import Files

_PEERS = {
    "dbt": ["dbt-core==1.12.*", "dbt-duckdb", "dbt-postgres"],
    "dagster-dbt": ["dbt-core==1.12.*", "dbt-duckdb", "dagster-dbt", "dagster-postgres>=0.29"],
}
# A process's peak memory starts at its parent's, so a small one stands between.
_TIMER = """
import resource, subprocess, sys, time
started = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(code, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest single process


def programs_of(tool: str, peers: Path) -> Path:
    """The folder with a tool's programs. A peer is installed on first use."""
    if tool not in _PEERS:
        return Path(sys.executable).parent
    environment = peers / tool
    if not (environment / "bin/dbt").exists():
        uv = [sys.executable, "-m", "uv"]
        subprocess.run([*uv, "venv", "--quiet", "--clear", environment], check=True)
        # dbt runs without this package, which downloads a program as it installs.
        (environment / "excluded.txt").write_text("dbt-core-experimental-parser\n")
        options = ["--quiet", "--compile-bytecode", "--python", environment, "--excludes", environment / "excluded.txt"]
        subprocess.run([*uv, "pip", "install", *options, *_PEERS[tool]], check=True)
    return environment / "bin"


def fresh_database(dsn: str, name: str) -> dict[str, Any]:
    with psycopg.connect(dsn, autocommit=True) as admin:
        admin.execute(f'drop database if exists "{name}" with (force)')
        admin.execute(f'create database "{name}"')
        info = admin.info
        return {"host": info.host, "port": info.port, "user": info.user, "password": info.password, "dbname": name}


@dataclass
class Side:
    tool: str
    programs: Path
    folder: Path
    dsn: str
    login: dict[str, Any] | None = None  # None on DuckDB

    def set_up(self, files: Files, postgres: bool) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.login = fresh_database(self.dsn, f"ta_benchmark_{self.tool}") if postgres else None
        output = {"type": "postgres", **self.login} if self.login else {"type": "duckdb", "path": str(self._file)}
        profile = {"target": "dev", "outputs": {"dev": {**output, "schema": "bench", "threads": 4}}}
        self.write({"dbt_project.yml": "name: bench\nprofile: bench\n", **files})
        self.write({"profiles.yml": yaml.safe_dump({"bench": profile})})

    def write(self, files: Files) -> None:
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def run(self, command: str) -> Timing:
        """Time a whole process. A command that starts with `dbt` is run with `ta` on our side."""
        program, *arguments = shlex.split(command)
        program = "ta" if program == "dbt" and self.tool == "ta" else program
        env = {key: value for key, value in os.environ.items() if not key.startswith(("DBT_", "DAGSTER_", "PYTHON"))}
        env |= {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "TA_CACHE_DIR": str(self.folder / ".cache")}
        env |= {"PATH": f"{self.programs}{os.pathsep}{env['PATH']}", "DAGSTER_DISABLE_TELEMETRY": "1"}
        if (self.folder / "instance").exists():
            env["DAGSTER_HOME"] = str(self.folder / "instance")
        log = self.folder / "output.log"
        timer = [sys.executable, "-S", "-c", _TIMER, self.programs / program, *arguments]
        with log.open("wb") as output:
            timed = subprocess.run(timer, cwd=self.folder, env=env, stdout=subprocess.PIPE, stderr=output, check=True)
        code, seconds, peak = map(float, timed.stdout.split())
        if code:
            raise SystemExit(f"`{command}` failed for {self.tool}:\n{log.read_text()[-3000:]}")
        return Timing(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))

    @property
    def _file(self) -> Path:
        return self.folder / "warehouse.duckdb"

    @contextmanager
    def connect(self) -> Iterator[Any]:
        with psycopg.connect(autocommit=True, **self.login) if self.login else duckdb.connect(self._file) as connection:
            yield connection

    def sql(self, statements: str) -> None:
        with self.connect() as connection:
            connection.execute(statements)

    def tables(self) -> dict[str, Any]:
        """A digest of every table's rows."""
        row_hash = "hashtext(t::text)" if self.login else "hash(t)"
        with self.connect() as connection:
            listing = "select table_name from information_schema.tables where table_schema = 'bench'"
            return {
                name: connection.execute(f'select count(*), sum({row_hash}) from bench."{name}" as t').fetchall()
                for (name,) in connection.execute(listing).fetchall()
            }

    def statuses(self) -> dict[str, str]:
        results = json.loads((self.folder / "target/run_results.json").read_text())["results"]
        return {result["unique_id"]: result["status"] for result in results}

    def graph(self) -> dict[str, list[str]]:
        nodes = json.loads((self.folder / "target/manifest.json").read_text())["nodes"]
        return {key: sorted(node["depends_on"].get("nodes", [])) for key, node in nodes.items()}

    def compiled_models(self) -> dict[str, str]:
        files = (self.folder / "target/compiled").rglob("m[0-9]*.sql")
        return {file.name: "".join(file.read_text().split()) for file in files}
