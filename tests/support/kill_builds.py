"""Kill builds at random moments, and check that nothing is lost.

    python tests/support/kill_builds.py --kills 100 [--seed N] [duckdb] [postgres]

Each round gives every source row and the seed a new generation number, starts `ta build` and kills it while it works.
The killed builds take turns: a plain one, one whose tests hold the new rows back, and a full refresh.
"""

import argparse
import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

from dagster import DagsterInstance
from harness import Project
from model_helpers import model
from postgres_server import running_server
from waiting import PATIENCE, wait_for

ROWS, KEPT, DAYS = 6000, 300, 4
BUILD = f"build --event-time-start 2024-01-01 --event-time-end 2024-01-{1 + DAYS:02}"
PLAIN, HELD_BACK, REFRESH = KINDS = "plain", "held back", "full refresh"
KEYS = ["0", "1", "2", "3"]
AT_WORK = "The work begins."

_ALL = "select * from {{ source('raw', 't') }}"
_KEYED = "{{{{ config(materialized='incremental', unique_key='id', incremental_strategy='{}') }}}}".format
# Each generation has rows for every other key, so that the ledger's record of the slices must change with the rows.
_SLICED = model(
    f"select * from (select gen, cast(id % {len(KEYS)} as text) as k from raw.t where (id + gen) % 2 = 0) as keyed "
    "where k in ({{ var('partition_keys_sql', 'null') }})",
    meta={"dagster": {"partitions": {"column": "k", "keys": KEYS}}},
)
SLICED = ("sliced", "sliced_tested")
TESTED = ("listed", "rebuilt", "merged", "appended", "sliced_tested")
_TESTS = [{"name": name, "data_tests": ["allowed"]} for name in TESTED]
FILES = {
    "dbt_project.yml": f"name: shop\nprofile: shop\non-run-start: \"{{{{ log('{AT_WORK}', execute) }}}}\"\n",
    "models/_sources.yml": "sources: [{name: raw, schema: raw, tables: [{name: t, config: {event_time: ts}}]}]",
    "models/tests.yml": json.dumps({"seeds": _TESTS[:1], "models": _TESTS[1:]}),
    "macros/allowed.sql": "{% test allowed(model) %}"
    + "select * from {{ model }} where gen in (select gen from raw.forbidden) {% endtest %}",
    **{f"models/{name}.sql": _SLICED for name in SLICED},
    "models/rebuilt.sql": "{{ config(materialized='table', indexes=[{'columns': ['id']}]) }}" + _ALL,
    "models/on_top.sql": "select gen from {{ ref('rebuilt') }}",
    "models/merged.sql": _KEYED("merge") + _ALL,
    "models/replaced.sql": _KEYED("delete+insert") + _ALL,
    "models/appended.sql": "{{ config(materialized='incremental', full_refresh=false) }}"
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
RELATIONS = {"listed", "rebuilt", "on_top", "merged", "replaced", "appended", "batched", "versions", *SLICED}
LEDGER_TABLES = {"format", "relations", "slices"}

# A child of this server has its imports behind it, so that a round is mostly work.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["kill_builds", "transform_assets.orchestration.command_run", "transform_assets.cli.main"]
)


def _build_into(log, root, command):
    from transform_assets.cli.main import main

    os.chdir(root)
    with log.open("w") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        sys.exit(main([*command.split(), "--profiles-dir", str(root)]))


class Trial:
    def __init__(self, project):
        self.project = project.write(FILES)
        self.generation = 0
        day = f"timestamp '2024-01-01 12:00' + n % {DAYS} * interval '1 day'"
        project.sql(f"create table raw.t as select n id, 0 gen, {day} ts from generate_series(0, {ROWS - 1}) g(n)")
        project.sql("create table raw.forbidden (gen integer)")
        self._write_seed()
        project.ta(BUILD)
        project.sql("create view raw.handmade as select gen from analytics.on_top")

    def _write_seed(self):
        """Its columns change every other time, so that it is both refilled and replaced."""
        header = f"gen,note_{self.generation // 2}\n"
        self.project.write({"seeds/listed.csv": header + f"{self.generation},x\n" * ROWS})

    def round(self, kind, delay):
        """Kill a build that long into its work, check, build again and check. Gives what the kill met, and when."""
        project, old, new = self.project, self.generation, self.generation + 1
        self.generation = new
        project.sql(f"update raw.t set gen = {new}; insert into raw.forbidden select {new} where {kind == HELD_BACK}")
        self._write_seed()
        versions = self.versions()
        killed, seconds = self._build_and_kill(kind, delay)
        found, leftovers = self.generations(), self.leftovers()
        assert set().union(*found.values()) <= {old, new}, found
        for name in ("sliced_tested", *(("sliced", "batched") if kind == REFRESH else ())):
            assert len(found[name]) == 1, f"Only some batches of {name} are new."
        for name in TESTED if kind == HELD_BACK else ():
            assert found[name] == {old}, f"{name} was published, though it fails its test."
        for name, version in self.versions().items():
            is_new = new in found[name]
            assert name == "on_top" or is_new == (version != versions[name]), f"The ledger is wrong about {name}."
        self.check_slices(may_have_failed=kind == HELD_BACK)
        for artifact in (project.root / "target").glob("*.json"):
            json.loads(artifact.read_text())

        project.sql("delete from raw.forbidden")
        project.ta(BUILD)
        assert set().union(*self.generations().values()) == {new}
        assert not self.leftovers(), f"These were left behind: {self.leftovers()}"
        self.check_slices(may_have_failed=False)
        assert not project.sql("select * from analytics__ta.slices where batch <> ''")
        scratch = "select relname from pg_class where relname like '%__dbt_%'"
        wait_for(lambda: not project.sql(scratch), "temporary relations to go")
        with DagsterInstance.from_config(str(project.root / ".transform_assets/dev")) as instance:
            assert all(run.is_finished for run in instance.get_runs(limit=2))
        met = set().union(*found.values())
        stage = "partly new" if len(met) > 1 else "all new" if new in met else "all old"
        return stage + ", with leftovers" * bool(leftovers) if killed else None, seconds

    def _build_and_kill(self, kind, delay):
        log = self.project.root / "build.log"
        log.write_text("")
        command = BUILD + " --full-refresh" * (kind == REFRESH)
        process = PROCESSES.Process(target=_build_into, args=(log, self.project.root, command))
        process.start()
        try:
            wait_for(lambda: AT_WORK in log.read_text() or not process.is_alive(), "the build to start")
            started = time.monotonic()
            process.join(delay)
        finally:
            process.kill()
            process.join()
        seconds = time.monotonic() - started
        assert process.exitcode in (int(kind == HELD_BACK), -signal.SIGKILL), log.read_text()
        wait_for_other_sessions(self.project)
        return process.exitcode < 0, seconds

    def generations(self):
        """Those that each relation's batches are at. Fails where one is not wholly at one."""
        found = defaultdict(set)
        with self.project.connect() as connection:
            for part, rows in PARTS.items():
                held = connection.execute(f"select gen, count(*) from {part} group by gen").fetchall()
                assert [count for _, count in held] == [rows], f"{part} holds {held}"
                found[part.split()[0].split(".")[1]].add(held[0][0])
            for name, is_current in HISTORIES.items():
                counts = f"gen, count(*), count(*) filter (where {is_current})"
                held = connection.execute(f"select {counts} from analytics.{name} group by gen order by gen").fetchall()
                last = held[-1][0]
                assert held == [(gen, KEPT, KEPT * (gen == last)) for gen in range(last + 1)], f"{name} holds {held}"
                found[name].add(last)
            for name, key in product(SLICED, KEYS):
                query = f"select gen, count(*) from analytics.{name} where k = '{key}' group by gen"
                held = connection.execute(query).fetchall()
                assert [count for _, count in held] in ([], [ROWS // len(KEYS)]), f"{name} holds {held} of {key}"
                without_rows = self.generation - (self.generation + int(key) + 1) % 2
                found[name].add(held[0][0] if held else without_rows)
        return found

    def versions(self):
        entries = self.project.sql("select relation_name, version from analytics__ta.relations")
        assert sorted(name for name, _ in entries) == sorted(RELATIONS)
        return dict(entries)

    def check_slices(self, *, may_have_failed):
        for name in SLICED:
            record = f"select states from analytics__ta.slices where relation_name = '{name}' order by batch"
            letters = {key: letter for (row,) in self.project.sql(record) for key, letter in json.loads(row).items()}
            held = {key for (key,) in self.project.sql(f"select distinct k from analytics.{name}")}
            for key in KEYS:
                right = ("s" if key in held else "e") + "f" * (may_have_failed and name in TESTED)
                assert letters[key] in right, f"The ledger says {letters} of {name}, which holds {held}."

    def leftovers(self):
        """Such as drafts, and the rows that held a node back."""
        relations = self.project.relations
        return (relations().keys() - RELATIONS) | (relations("analytics__ta").keys() - LEDGER_TABLES)


def kill_builds(project, kills, rng):
    """How many kills met each state of the warehouse."""
    trial, met = Trial(project), Counter()
    spans = dict.fromkeys(KINDS, trial.round(PLAIN, PATIENCE)[1])
    while met.total() < kills:
        kind = KINDS[met.total() % len(KINDS)]
        stage, seconds = trial.round(kind, rng.uniform(0, spans[kind]))
        if stage:
            met[f"{kind}: {stage}"] += 1
        # A span follows the machine's speed: it grows until a build gets to its end, and is then that build's.
        spans[kind] = spans[kind] * 1.03 if stage else seconds
    return met


def wait_for_other_sessions(project):
    """The server may still be at the commit that a killed process has sent."""
    others = "select 1 from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
    wait_for(lambda: project.type == "duckdb" or not project.sql(others), "the killed run's sessions to end")


@contextmanager
def new_project(warehouse):
    os.environ.pop("DAGSTER_HOME", None)
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ta-random-")))
        output = {"type": warehouse, "path": str(root / "warehouse.duckdb")}
        if warehouse == "postgres":
            output = stack.enter_context(stack.enter_context(running_server()).database())
        yield Project(root, output)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("warehouses", nargs="*", default=["duckdb", "postgres"])
    parser.add_argument("--kills", type=int, default=100, help="on each warehouse")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    for warehouse in options.warehouses:
        with new_project(warehouse) as project:
            met = kill_builds(project, options.kills, random.Random(options.seed))
        print(f"{warehouse}, seed {options.seed}: no loss in {met.total()} kills. They met:")
        print("".join(f"{count:6}  {stage}\n" for stage, count in sorted(met.items())), flush=True)


if __name__ == "__main__":
    main()
