"""What is timed. Each run starts from a fresh copy of its project; `prepare` is not timed."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import yaml

from benchmarks import projects
from benchmarks.projects import FIRST_DAY, Files
from benchmarks.sides import Side, fresh_database

_DEFINITIONS = {
    "ta": """
import dagster
import transform_assets

defs = dagster.Definitions.merge(
    transform_assets.load_definitions("."), dagster.Definitions(jobs=[dagster.define_asset_job("everything")])
)
""",
    "dagster-dbt": """
import dagster
from dagster_dbt import DbtCliResource, dbt_assets

@dbt_assets(manifest="target/manifest.json")
def everything_in_dbt(context: dagster.AssetExecutionContext, dbt: DbtCliResource):
    yield from dbt.cli(["build"], context=context).stream()

defs = dagster.Definitions(
    assets=[everything_in_dbt], resources={"dbt": DbtCliResource(".")}, jobs=[dagster.define_asset_job("everything")]
)
""",
}
_LOAD = """python -c 'from definitions import defs; print(len(defs.resolve_asset_graph().asset_check_keys))'"""
_JOB = "dagster job execute -f definitions.py -j everything"
_OUR_EVENT_LOG = {"module": "transform_assets", "class": "GroupedEventLog"}


@dataclass(frozen=True, kw_only=True)
class Case:
    key: str
    title: str
    files: Callable[[random.Random], Files]
    command: str
    target: float | None = None
    peer: str | None = "dbt"
    peer_needs: str | None = None  # a command that the peer must run first, timed with the other
    postgres: bool = False
    postgres_history: bool = False  # Dagster's storage is PostgreSQL
    prepare: Callable[[Side], object] = lambda side: None
    outcome: Callable[[Side], Any] = lambda side: (side.statuses(), side.tables())


def _models(count: int, shape: str = "mixed") -> Callable[[random.Random], Files]:
    return partial(projects.models, count, shape)


def _define(side: Side) -> None:
    side.write({"definitions.py": _DEFINITIONS[side.tool]})


def _job_on(storage: str) -> Callable[[Side], None]:
    def prepare(side: Side) -> None:
        instance: dict[str, Any] = {"telemetry": {"enabled": False}}
        if storage == "postgres":
            login = fresh_database(side.dsn, f"ta_benchmark_history_{side.tool}")
            url = "postgresql+psycopg2://{user}:{password}@{host}:{port}/{dbname}".format(**login)
            instance["storage"] = {"postgres": {"postgres_url": url}}
        elif storage == "own" and side.tool == "ta":
            instance["event_log_storage"] = _OUR_EVENT_LOG | {"config": {"base_dir": str(side.folder / "instance")}}
        side.write({"instance/dagster.yaml": yaml.safe_dump(instance)})
        _define(side)
        side.run("dbt parse")

    return prepare


def _edit_one(side: Side) -> None:
    side.run("dbt parse")
    if side.tool == "ta":  # dbt is given the easier task, with nothing edited
        file = side.folder / "models/part_0/m7.sql"
        file.write_text(file.read_text() + "-- edited\n")


def _raw(columns: str, rows: int) -> Callable[[Side], None]:
    return lambda side: side.sql(f"create schema raw; create table raw.t as select {columns} from range({rows}) r(n)")


def _change_one_percent(side: Side) -> None:
    _raw("n as id, md5(n::text) as name, n % 1000 as amount, timestamp '2024-01-01' as updated_at", 5_000_000)(side)
    side.run("dbt build")
    side.sql("update raw.t set amount = amount + 1, updated_at = timestamp '2024-02-01' where id % 100 = 0")


def _printed(side: Side) -> str:
    return (side.folder / "output.log").read_text().split()[-1]


_EVENTS = _raw(f"timestamp '{FIRST_DAY}' + to_minutes(n) as ts, n % 20 as kind", 365 * 24 * 60)
_WIDE_ROWS = _raw(", ".join(["n as id", *(f"(hash(n + {c}) % 7)::integer as c{c}" for c in range(14))]), 20_000_000)
_build = partial(Case, command="dbt build")
_job = partial(Case, files=_models(1000), command=_JOB, peer="dagster-dbt", outcome=Side.tables)
_parse = partial(Case, command="dbt parse", outcome=Side.graph)
_load = partial(Case, command=_LOAD, prepare=_define, outcome=_printed)

CASES = (
    _build(key="build", title="`build`, 1,000 models", files=_models(1000), target=4),
    _build(key="wide", title="`build`, 1,000 models, wide, one YAML file", files=_models(1000, "wide"), target=4),
    _build(key="deep", title="`build`, 1,000 models, deep", files=_models(1000, "deep"), target=4),
    _job(key="job", title="1,000 models as a Dagster job", prepare=_job_on("own"), target=9),
    _job(key="job-sqlite", title="the same on Dagster's stock SQLite storage", prepare=_job_on("stock"), target=1),
    _job(
        key="job-postgres",
        title="the same on PostgreSQL storage",
        prepare=_job_on("postgres"),
        postgres_history=True,
        target=1,
    ),
    _build(key="postgres", title="`build`, 200 models, PostgreSQL", files=_models(200), postgres=True, target=3),
    _build(key="small", title="`build`, 5 models", files=_models(5), target=2),
    Case(
        key="one",
        title="`run` of one model out of 1,000",
        files=_models(1000),
        prepare=lambda side: side.run("dbt run -s m1"),
        command="dbt run -s m0",
        target=3,
    ),
    _parse(key="parse", title="`parse`, 1,000 models, cold", files=_models(1000), target=10),
    Case(
        key="ls",
        title="`ls`, 1,000 models, after editing one",
        files=_models(1000),
        prepare=_edit_one,
        command="dbt ls",
        outcome=Side.graph,
        target=10,
    ),
    Case(
        key="compile",
        title="`compile`, 1,000 models heavy in macros",
        files=_models(1000, "macros"),
        command="dbt compile",
        outcome=Side.compiled_models,
        target=8,
    ),
    _load(
        key="load",
        title="loading definitions, 1,000 models, from files",
        files=_models(1000),
        peer="dagster-dbt",
        peer_needs="dbt parse",
        target=4,
    ),
    Case(
        key="seed",
        title="seed of 200,000 rows, PostgreSQL",
        files=partial(projects.seed, 200_000),
        command="dbt seed",
        postgres=True,
        target=20,
    ),
    Case(
        key="backfill",
        title="backfill of 365 days",
        files=lambda rng: projects.microbatch(),
        prepare=_EVENTS,
        command=f"dbt run --event-time-start {FIRST_DAY} --event-time-end {FIRST_DAY.replace(year=FIRST_DAY.year + 1)}",
        target=5,
    ),
    Case(
        key="tests",
        title="30 generic tests on 20 million rows",
        files=lambda rng: projects.many_tests(),
        prepare=_WIDE_ROWS,
        command="dbt test",
        target=2,
    ),
    _build(
        key="history",
        title="snapshot and merge of 5 million rows, 1% changed",
        files=lambda rng: projects.history(),
        prepare=_change_one_percent,
        target=1,
    ),
    _parse(key="parse-10000", title="`parse`, 10,000 models, cold", files=_models(10_000), peer=None),
    _load(key="load-10000", title="loading definitions, 10,000 models", files=_models(10_000), peer=None),
    _build(key="build-10000", title="`build`, 10,000 models", files=_models(10_000), peer=None),
)
