"""The project of `random_histories.py`, and in plain Python what a real run may make of each relation's rows."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from model_helpers import SOURCE, config, model, snapshot

YEARS = range(datetime.now().year - 5, datetime.now().year + 1)
LOOKBACK = YEARS[-2:]
REGIONS = ["eu", "us", "za"]


class Row(NamedTuple):
    id: int  # below zero if it was inserted by hand
    v: int
    ts: datetime
    region: str
    gen: int  # the step that last changed it
    is_current: bool = True  # of a snapshot's version


def _failing_at(name):
    """SQL that fails where the environment names this model, window or key."""
    return f" {{% if {name} in env_var('BROKEN', '').split() %}} and no_such_column {{% endif %}}"


def _from(parent):
    return (SOURCE if parent == "t" else f"select * from {{{{ ref('{parent}') }}}}") + " where true"


PARENTS = {  # parents come first
    "listed": "t",  # a seed, whose file follows the source
    "staged": "t",
    "rebuilt": "staged",
    "appended": "t",
    "keyed": "rebuilt",
    "newer": "staged",
    "batched": "staged",
    "yearly": "batched",
    "regional": "t",
    "versions": "rebuilt",
}
PARTITIONED = ["batched", "yearly", "regional"]
KEEPERS = ["appended", "keyed", "newer", *PARTITIONED, "versions"]

_SQL = {name: _from(parent) + _failing_at(repr(name)) for name, parent in PARENTS.items()}
_BEGIN = f"{YEARS[0]}-01-01"
_TESTED = "[" + ", ".join(f"{{name: {name}, data_tests: [allowed]}}" for name in list(PARENTS)[2:-1]) + "]"
FILES = {
    "dbt_project.yml": "name: shop\nprofile: shop\nmodels: {+event_time: ts}\n",
    "models/_sources.yml": "sources: [{name: raw, schema: raw, tables: [{name: t, config: {event_time: ts}}]}]",
    "models/tests.yml": f"models: {_TESTED}\nseeds: [{{name: listed, data_tests: [allowed]}}]",
    "macros/allowed.sql": "{% test allowed(model) %}"
    "select * from {{ model }} where v in (select v from raw.forbidden) {% endtest %}",
    "models/staged.sql": _SQL["staged"],
    "models/rebuilt.sql": config(materialized="table") + _SQL["rebuilt"],
    "models/appended.sql": model(_SQL["appended"], post_hook="update {{ this }} set v = v"),
    "models/keyed.sql": model(_SQL["keyed"], unique_key="id", incremental_strategy="merge"),
    "models/newer.sql": model(
        _SQL["newer"] + "{% if is_incremental() %} and gen > (select max(gen) from {{ this }}) {% endif %}",
        unique_key="id",
    ),
    "models/batched.sql": model(
        _SQL["batched"] + _failing_at("model.batch and model.batch.id"),
        incremental_strategy="microbatch",
        batch_size="year",
        begin=_BEGIN,
    ),
    "models/yearly.sql": model(
        _SQL["yearly"]
        + " and ts >= '{{ var('partition_start', '1970-01-01') }}' and ts < '{{ var('partition_end', '9999-01-01') }}'"
        + _failing_at("'y' ~ var('partition_start', '')[:4]"),
        unique_key="id",
        meta={"dagster": {"partitions": {"column": "ts", "grain": "year", "begin": _BEGIN}}},
    ),
    "models/regional.sql": model(
        _SQL["regional"]
        + " and region in ({{ var('partition_keys_sql', 'null') }})"
        + _failing_at("var('partition_keys', [''])[0]"),
        meta={"dagster": {"partitions": {"column": "region", "keys": REGIONS}}},
    ),
    **snapshot(
        "versions", _SQL["versions"], unique_key="id", strategy="check", check_cols="all", hard_deletes="invalidate"
    ),
}
BREAKABLE = [*list(PARENTS)[1:], *REGIONS, *map(str, YEARS), *(f"y{year}" for year in YEARS)]


def ancestors(name):
    return [] if PARENTS[name] == "t" else [PARENTS[name], *ancestors(PARENTS[name])]


def built(name, stored, given):
    """The rows of a model without partitions. `stored` is None where it starts anew."""
    if stored is None or name not in KEEPERS:
        return given
    if name == "appended":
        return stored + given
    if name == "versions":
        ended = Counter(row._replace(is_current=False) for row in stored.elements() if row not in given)
        return ended + given
    if name == "newer":
        newest = max((row.gen for row in stored), default=float("inf"))  # nothing is greater than NULL
        given = Counter(row for row in given if row.gen > newest)
    arriving = {row.id for row in given}
    return Counter(row for row in stored if row.id not in arriving) + given


def slice_of(name, row):
    return row.region if name == "regional" else row.ts.year


def slices(name, rows):
    parts = {part: Counter() for part in (REGIONS if name == "regional" else YEARS)}
    for row in rows.elements() if rows else ():
        parts[slice_of(name, row)][row] += 1
    return parts


def slices_fit(name, stored, given, found, *, asked, catches_up, finished, released):
    """Whether each slice is as a run may leave it. It may replace those `asked`, and the rows that were `released`."""
    old, new, now = (slices(name, rows) for rows in (stored, given, found))

    def fits(part):
        if part in asked:
            return now[part] == new[part] or (not finished and now[part] == old[part])
        if not catches_up:
            return now[part] == old[part]
        loses_none = set(old[part]) - released <= set(now[part]) and now[part] <= old[part] | new[part]
        # A row from elsewhere may make a window count as stored, and a parent's may come too late for its child.
        due = [row for row in new[part] if row.id > 0] if finished and all(row.id > 0 for row in old[part]) else []
        return loses_none and all(row in now[part] for row in due)

    return all(map(fits, old))
