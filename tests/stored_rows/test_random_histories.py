"""Random inserts, updates, deletes, returns and NULLs, against plain Python models of each strategy."""

import random
from collections import Counter
from datetime import datetime, timedelta
from itertools import pairwise, product
from typing import NamedTuple

import pytest
from model_helpers import model, snapshot

from transform_assets.build.session import Session
from transform_assets.graph.results import Status

NO_KEY, *KEYS = product([None, 1, 2], [None, "", "x"])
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


KEYLESS = [Row(*NO_KEY, v, START + timedelta(days=days)) for v, days in ((None, 0), (1, 0), (1, 3))]


def sources(seed):
    """The source at each step. A time mostly moves on, but may stand still, go back or lie in the future.

    Keyless rows are drawn from a few, so that they repeat within a step and between steps.
    """
    generator, known = random.Random(seed), {}
    for step in range(STEPS):
        for key in KEYS:
            if key not in known or generator.random() < 0.4:
                days = generator.choice([step, step, step, step - 1, step - 3, step + 2])
                known[key] = Row(*key, generator.choice([None, 1, 2]), START + timedelta(days=days))
        share = generator.choice([0.3, 0.8, 0.8])
        with_nulls = generator.random() < 0.7
        rows = [row for row in known.values() if generator.random() < share and (with_nulls or None not in row.key)]
        yield rows + generator.choices(KEYLESS, k=generator.randint(2, 6) if with_nulls or step == 0 else 0)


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


def replaced(stored, incoming, key):
    """A row with a key replaces all that have it. A keyless row replaces one that is equal."""
    arriving = {key(row) for row in incoming if set(key(row)) != {None}}
    kept = Counter(row for row in stored if key(row) not in arriving) - Counter(incoming)
    return [*kept.elements(), *incoming]


def by_key(stored, incoming):
    return replaced(stored, incoming, lambda row: row.key)


def keeping_v(stored, incoming):
    old = {row.key: row.v for row in stored if row.key != NO_KEY}
    return by_key(stored, [row._replace(v=old.get(row.key, row.v)) for row in incoming])


def by_a(stored, incoming):
    return replaced(stored, incoming, lambda row: (row.a,))


def by_a_and_then_b(stored, incoming):
    return replaced(stored, incoming, lambda row: NO_KEY if row.a is None else row.key)


def by_both_or_nothing(stored, incoming):
    return replaced(stored, incoming, lambda row: NO_KEY if None in row.key else row.key)


@pytest.mark.parametrize("seed", range(2))
def test_incremental_strategies(project, seed):
    merge = {"incremental_strategy": "merge", "unique_key": ["a", "b"]}
    batched = {"incremental_strategy": "microbatch", "event_time": "ts", "batch_size": "day", "begin": "2023-12-01"}
    same_b, window = "DBT_INTERNAL_DEST.b is not distinct from DBT_INTERNAL_SOURCE.b", []

    def inside(rows):
        return [row for row in rows if window[0] <= row.ts < window[1]]

    def outside(rows):
        return [row for row in rows if row not in inside(rows)]

    strategies = {
        "appended": ({"incremental_strategy": "append"}, lambda stored, incoming: stored + incoming),
        "replaced": ({"unique_key": ["a", "b"]}, by_key),
        "replaced_in_groups": ({"unique_key": "a"}, by_a),
        "replaced_by_expression": ({"unique_key": "a || '-' || b"}, by_both_or_nothing),
        "merged": (merge, by_key),
        "merged_by_expression": (merge | {"unique_key": "a || '-' || b"}, by_both_or_nothing),
        "merged_by_predicate": (merge | {"unique_key": "a", "predicates": [same_b]}, by_a_and_then_b),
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


def keyless_versions(project, name, settings):
    """The keyless rows that are current, and all that were ever added."""
    deleted = "dbt_is_deleted = 'True'" if settings["hard_deletes"] == "new_record" else "false"
    end = "coalesce(dbt_valid_to, timestamp '9999-12-31')"
    columns = f"a, b, v, ts, {deleted}, {end} = timestamp '9999-12-31', dbt_valid_from < {end}, dbt_scd_id"
    found = project.sql(f"select {columns} from analytics.{name} where a is null and b is null")
    assert len({row[7] for row in found}) == len(found)
    assert all(row[6] for row in found)
    added = [row for row in found if not row[4]]
    live = Counter(row[:4] for row in added if row[5])
    if settings["hard_deletes"] == "new_record":  # each version that ended is followed by the record of its deletion
        assert Counter(row[:4] for row in found if row[4]) == Counter(row[:4] for row in added) - live
    return live, Counter(row[:4] for row in added)


@pytest.mark.parametrize("seed", range(2))
def test_snapshot_strategies(project, seed):
    check = {"strategy": "check", "check_cols": ["v"]}
    strategies = [
        {"strategy": "timestamp", "updated_at": "ts"},
        check,
        check | {"updated_at": "ts", "check_cols": ["-v"]},
    ]
    variants = product(strategies, ("ignore", "invalidate", "new_record"))
    snapshots = {f"s{number}": each | {"hard_deletes": deletions} for number, (each, deletions) in enumerate(variants)}
    far = {"dbt_valid_to_current": "date '9999-12-31'"} if seed % 2 else {}
    stamped = {} if seed % 2 else {"post_hook": "update {{ this }} set dbt_updated_at = timestamp '2999-01-01'"}
    for name, settings in snapshots.items():
        project.write(snapshot(name, unique_key=["a", "b"], **settings, **far, **stamped))
    project.write({"macros/clock.sql": "{% macro current_timestamp() %} timestamp '{{ var('now') }}' {% endmacro %}"})
    expected = {name: {key: [] for key in KEYS} for name in snapshots}
    live, added = ({name: Counter() for name in snapshots} for _ in range(2))  # of the keyless rows
    for step, rows in enumerate(sources(seed)):
        now, present = START + timedelta(days=step, hours=6), {row.key: row for row in rows}
        run(project, rows, vars={"now": str(now)})
        for name, settings in snapshots.items():
            history = expected[name]
            history |= {key: next_versions(history[key], present.get(key), now, settings) for key in KEYS}
            keyless = Counter(row for row in rows if row.key == NO_KEY)
            added[name] += keyless - live[name]
            live[name] = keyless | live[name] if settings["hard_deletes"] == "ignore" else keyless
            assert keyless_versions(project, name, settings) == (live[name], added[name]), (settings, step)
    for name, settings in snapshots.items():
        deleted = "dbt_is_deleted = 'True'" if settings["hard_deletes"] == "new_record" else "false"
        columns = f"a, b, v, ts, dbt_valid_from, nullif(dbt_valid_to, timestamp '9999-12-31'), {deleted}, dbt_scd_id"
        found = project.sql(f"select {columns} from analytics.{name} order by dbt_valid_from")
        for key in KEYS:
            versions = [Version(Row(*row[:4]), *row[4:7]) for row in found if row[:2] == key]
            assert versions == expected[name][key], (settings, key)
            assert all(first.start < first.end <= second.start for first, second in pairwise(versions))
            assert len({row[7] for row in found if row[:2] == key}) == len(versions)
