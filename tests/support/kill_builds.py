"""Kill builds at random moments, and check that nothing is lost.

    python tests/support/kill_builds.py --kills 100 [--seed N] [duckdb] [postgres]

Each round gives every source row and the seed a new generation number, starts `ta build` and kills it while it works.
"""

import argparse
import json
import multiprocessing
import os
import random
import signal
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from dagster import DagsterInstance
from harness import Project
from postgres_server import running_server
from waiting import PATIENCE, wait_for

ROWS, KEPT, DAYS = 6000, 300, 4
BUILD = f"build --event-time-start 2024-01-01 --event-time-end 2024-01-{1 + DAYS:02}"
AT_WORK = "The work begins."

_ALL = "select * from {{ source('raw', 't') }}"
_KEYED = "{{{{ config(materialized='incremental', unique_key='id', incremental_strategy='{}') }}}}".format
FILES = {
    "dbt_project.yml": f"name: shop\nprofile: shop\non-run-start: \"{{{{ log('{AT_WORK}', execute) }}}}\"\n",
    "models/_sources.yml": "sources: [{name: raw, schema: raw, tables: [{name: t, config: {event_time: ts}}]}]",
    "models/rebuilt.sql": "{{ config(materialized='table', indexes=[{'columns': ['id']}]) }}" + _ALL,
    "models/on_top.sql": "select gen from {{ ref('rebuilt') }}",
    "models/merged.sql": _KEYED("merge") + _ALL,
    "models/replaced.sql": _KEYED("delete+insert") + _ALL,
    "models/appended.sql": "{{ config(materialized='incremental') }}"
    + f"{_ALL} where id < {KEPT}"
    + "{% if is_incremental() %} and gen > (select max(gen) from {{ this }}) {% endif %}",
    "models/batched.sql": "{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='ts',"
    + "batch_size='day', begin='2024-01-01') }}"
    + _ALL,
    "snapshots/versions.sql": "{% snapshot versions %}{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    + f"{_ALL} where id < {KEPT}"
    + "{% endsnapshot %}",
}
# What must be all of one generation, and how many rows it has.
PARTS = {
    **{f"analytics.{name}": ROWS for name in ("listed", "rebuilt", "on_top", "merged", "replaced")},
    **{f"analytics.batched where id % {DAYS} = {day}": ROWS // DAYS for day in range(DAYS)},
    "raw.handmade": ROWS,
}
# What must hold every generation once, and which of its rows are the latest.
HISTORIES = {"appended": "gen = (select max(gen) from analytics.appended)", "versions": "dbt_valid_to is null"}
RELATIONS = {"listed", "rebuilt", "on_top", "merged", "replaced", "appended", "batched", "versions"}

# A child of this server has its imports behind it, so that a round is mostly work.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    ["kill_builds", "transform_assets.orchestration.command_run", "transform_assets.cli.main"]
)


def _build_into(log, root):
    from transform_assets.cli.main import main

    os.chdir(root)
    with log.open("w") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        main([*BUILD.split(), "--profiles-dir", str(root)])


class Trial:
    def __init__(self, project):
        self.project = project.write(FILES)
        self.generation = 0
        day = f"timestamp '2024-01-01 12:00' + n % {DAYS} * interval '1 day'"
        project.sql(f"create table raw.t as select n id, 0 gen, {day} ts from generate_series(0, {ROWS - 1}) g(n)")
        self._write_seed()
        project.ta(BUILD)
        project.sql("create view raw.handmade as select gen from analytics.on_top")

    def _write_seed(self):
        """Its columns change every other time, so that it is both refilled and replaced."""
        header = f"gen,note_{self.generation // 2}\n"
        self.project.write({"seeds/listed.csv": header + f"{self.generation},x\n" * ROWS})

    def round(self, delay):
        """Kill a build that long into its work, check, build again and check. Gives what the kill met, and when."""
        self.generation += 1
        self.project.sql(f"update raw.t set gen = {self.generation}")
        self._write_seed()
        killed, seconds = self._build_and_kill(delay)
        found = self.generations()
        assert found <= {self.generation - 1, self.generation}
        for artifact in (self.project.root / "target").glob("*.json"):
            json.loads(artifact.read_text())

        self.project.ta(BUILD)
        assert self.generations() == {self.generation}
        assert set(self.project.relations()) == RELATIONS
        scratch = "select relname from pg_class where relname like '%__dbt_%'"
        wait_for(lambda: not self.project.sql(scratch), "temporary relations to go")
        with DagsterInstance.from_config(str(self.project.root / ".transform_assets/dev")) as instance:
            assert all(run.is_finished for run in instance.get_runs(limit=2))
        stage = "partly new" if len(found) > 1 else "all new" if self.generation in found else "all old"
        return stage if killed else None, seconds

    def _build_and_kill(self, delay):
        log = self.project.root / "build.log"
        log.write_text("")
        process = _processes.Process(target=_build_into, args=(log, self.project.root))
        process.start()
        try:
            wait_for(lambda: AT_WORK in log.read_text() or not process.is_alive(), "the build to start")
            started = time.monotonic()
            process.join(delay)
        finally:
            process.kill()
            process.join()
        assert process.exitcode in (0, -signal.SIGKILL), log.read_text()
        return process.exitcode != 0, time.monotonic() - started

    def generations(self):
        """Those that the relations and batches are at. Fails where one is not wholly at one."""
        found = set()
        with self.project.connect() as connection:
            for part, rows in PARTS.items():
                held = connection.execute(f"select gen, count(*) from {part} group by gen").fetchall()
                assert [count for _, count in held] == [rows], f"{part} holds {held}"
                found.add(held[0][0])
            for name, is_current in HISTORIES.items():
                counts = f"gen, count(*), count(*) filter (where {is_current})"
                held = connection.execute(f"select {counts} from analytics.{name} group by gen order by gen").fetchall()
                last = held[-1][0]
                assert held == [(gen, KEPT, KEPT * (gen == last)) for gen in range(last + 1)], f"{name} holds {held}"
                found.add(last)
        return found


def kill_builds(project, kills, rng):
    """How many kills met each state of the warehouse."""
    trial, met = Trial(project), Counter()
    _, span = trial.round(PATIENCE)
    while met.total() < kills:
        stage, seconds = trial.round(rng.uniform(0, span))
        if stage:
            met[stage] += 1
        # The span follows the machine's speed: a build that got to its end was faster, one that wrote nothing slower.
        span = {None: seconds, "all old": span * 1.1}.get(stage, span)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("warehouses", nargs="*", default=["duckdb", "postgres"])
    parser.add_argument("--kills", type=int, default=100, help="on each warehouse")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    os.environ.pop("DAGSTER_HOME", None)
    for warehouse in options.warehouses:
        with ExitStack() as stack:
            root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ta-kill-")))
            output = {"type": warehouse, "path": str(root / "warehouse.duckdb")}
            if warehouse == "postgres":
                output = stack.enter_context(stack.enter_context(running_server()).database())
            met = kill_builds(Project(root, output), options.kills, random.Random(options.seed))
        print(f"{warehouse}, seed {options.seed}: no loss in {met.total()} kills. They met: {dict(met)}", flush=True)


if __name__ == "__main__":
    main()
