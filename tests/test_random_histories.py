"""Random inserts, updates, deletes, returns and NULLs, against plain Python models of each strategy."""

import random
from collections import Counter
from datetime import datetime, timedelta
from itertools import pairwise, product
from typing import NamedTuple

import pytest
from history import model, snapshot

from transform_assets.execution.session import Session
from transform_assets.graph.results import Status

KEYS = list(product([None, 1, 2], [None, "", "x"]))
START = datetime(2024, 1, 1)
STEPS = 7


class Row(NamedTuple):
    a: int | None
    b: str | None
    v: int | None
    ts: datetime

    @property
    def key(self):
        return self.a, self.b


def sources(seed):
    """The source at each step. A time mostly moves on, but may stand still, go back or lie in the future."""
    generator, known = random.Random(seed), {}
    for step in range(STEPS):
        for key in KEYS:
            if key not in known or generator.random() < 0.4:
                days = generator.choice([step, step, step, step - 1, step - 3, step + 2])
                known[key] = Row(*key, generator.choice([None, 1, 2]), START + timedelta(days=days))
        share = generator.choice([0.3, 0.8, 0.8])
        with_nulls = generator.random() < 0.7
        yield [row for row in known.values() if generator.random() < share and (with_nulls or None not in row.key)]


def run(project, rows, **settings):
    with project.connect() as connection:
        connection.execute(
            "create table if not exists raw.t (a integer, b text, v integer, ts timestamp); delete from raw.t"
        )
        marks = ", ".join("?" * 4 if project.type == "duckdb" else ["%s"] * 4)
        for row in rows:
            connection.execute(f"insert into raw.t values ({marks})", row)
    (loaded,) = project.load(**settings).projects.values()
    with Session(loaded) as session:
        for node in loaded.nodes.values():
            result = session.run(node)
            assert result.status in (Status.SUCCESS, Status.NO_OP), f"{node.name}: {result.message}"


def by_key(stored, incoming):
    return list({row.key: row for row in stored + incoming}.values())


def keeping_v(stored, incoming):
    old = {row.key: row.v for row in stored}
    return by_key(stored, [row._replace(v=old.get(row.key, row.v)) for row in incoming])


def by_a(stored, incoming):
    return [row for row in stored if row.a not in {new.a for new in incoming}] + incoming


@pytest.mark.parametrize("seed", range(2))
def test_incremental_strategies(project, seed):
    merge = {"incremental_strategy": "merge", "unique_key": ["a", "b"]}
    batched = {"incremental_strategy": "microbatch", "event_time": "ts", "batch_size": "day", "begin": "2023-12-01"}
    window = []

    def inside(rows):
        return [row for row in rows if window[0] <= row.ts < window[1]]

    def outside(rows):
        return [row for row in rows if row not in inside(rows)]

    strategies = {
        "appended": ({"incremental_strategy": "append"}, lambda stored, incoming: stored + incoming),
        "replaced": ({"unique_key": ["a", "b"]}, by_key),
        "replaced_in_groups": ({"unique_key": "a"}, by_a),
        "merged": (merge, by_key),
        "partly_merged": (merge | {"merge_exclude_columns": ["v"]}, keeping_v),
        "batched": (batched, lambda stored, incoming: outside(stored) + inside(incoming)),
        "keyed_batches": (batched | {"unique_key": ["a", "b"]}, lambda old, new: by_key(outside(old), inside(new))),
    }
    project.write({f"models/{name}.sql": model(**settings) for name, (settings, _) in strategies.items()})
    expected = {name: [] for name in strategies}
    for step, rows in enumerate(sources(seed)):
        window[:] = START + timedelta(days=step - 2), START + timedelta(days=step + 1)
        run(project, rows, event_time_start=window[0], event_time_end=window[1])
        for name, (_, apply) in strategies.items():
            expected[name] = apply(expected[name], rows)
            assert Counter(project.sql(f"select * from analytics.{name}")) == Counter(expected[name]), (name, step)


class Version(NamedTuple):
    row: Row
    start: datetime
    end: datetime | None = None
    deleted: bool = False


def next_versions(versions, row, now, settings):
    """One key's versions after a run. `row` is None if the source lacks the key."""
    last = versions[-1] if versions else None
    is_live = last is not None and last.end is None and not last.deleted
    deletions = settings["hard_deletes"]
    if row is None and (not is_live or deletions == "ignore"):
        return versions
    if row and is_live and not (row.ts > last.row.ts if settings["strategy"] == "timestamp" else row.v != last.row.v):
        return versions
    start = row.ts if row and "updated_at" in settings else now
    if last:
        earliest = last.end or last.start + timedelta(microseconds=1)
        start = start if start >= earliest else max(now, earliest)
        versions = [*versions[:-1], last._replace(end=last.end or start)]
    if row is None:
        return [*versions, Version(last.row, start, deleted=True)] if deletions == "new_record" else versions
    return [*versions, Version(row, start)]


@pytest.mark.parametrize("seed", range(2))
def test_snapshot_strategies(project, seed):
    check = {"strategy": "check", "check_cols": ["v"]}
    strategies = [{"strategy": "timestamp", "updated_at": "ts"}, check, check | {"updated_at": "ts"}]
    variants = product(strategies, ("ignore", "invalidate", "new_record"))
    snapshots = {f"s{number}": each | {"hard_deletes": deletions} for number, (each, deletions) in enumerate(variants)}
    far = {"dbt_valid_to_current": "date '9999-12-31'"} if seed % 2 else {}
    for name, settings in snapshots.items():
        project.write(snapshot(name, unique_key=["a", "b"], **settings, **far))
    project.write({"macros/clock.sql": "{% macro current_timestamp() %} timestamp '{{ var('now') }}' {% endmacro %}"})
    expected = {name: {key: [] for key in KEYS} for name in snapshots}
    for step, rows in enumerate(sources(seed)):
        now, present = START + timedelta(days=step, hours=6), {row.key: row for row in rows}
        run(project, rows, vars={"now": str(now)})
        for name, settings in snapshots.items():
            history = expected[name]
            history |= {key: next_versions(history[key], present.get(key), now, settings) for key in KEYS}
    for name, settings in snapshots.items():
        deleted = "dbt_is_deleted = 'True'" if settings["hard_deletes"] == "new_record" else "false"
        columns = f"a, b, v, ts, dbt_valid_from, nullif(dbt_valid_to, timestamp '9999-12-31'), {deleted}, dbt_scd_id"
        found = project.sql(f"select {columns} from analytics.{name} order by dbt_valid_from")
        for key in KEYS:
            versions = [Version(Row(*row[:4]), *row[4:7]) for row in found if row[:2] == key]
            assert versions == expected[name][key], (settings, key)
            assert all(first.start < first.end <= second.start for first, second in pairwise(versions))
            assert len({row[7] for row in found if row[:2] == key}) == len(versions)
