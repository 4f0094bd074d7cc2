"""Generated dbt projects. Each function gives the files of one, by path."""

import random
from datetime import date, timedelta

import yaml

Files = dict[str, str]
FIRST_DAY = date(2023, 1, 1)

_MACROS = """
{% macro clean(column, default=0) %}{{ return(adapter.dispatch('clean', 'bench')(column, default)) }}{% endmacro %}
{% macro default__clean(column, default) %}coalesce({{ column }}, {{ default }}){% endmacro %}
{% macro row_key(columns) %}
  {%- set parts = [] -%}
  {%- for column in columns %}{% do parts.append(dbt.safe_cast(clean(column), dbt.type_string())) %}{% endfor -%}
  {{ dbt.hash(dbt.concat(parts)) }}
{%- endmacro %}
{% macro buckets(column, count) %}
  {%- for n in range(count) %}
    case when {{ clean(column) }} % {{ count }} = {{ n }} then 1 else 0 end as bucket_{{ n }}{{ ',' if not loop.last }}
  {%- endfor %}
{%- endmacro %}
"""


def _parents(shape: str, number: int, rng: random.Random) -> list[int]:
    if shape == "wide":
        return [] if number < 5 else [rng.randrange(5)]
    if shape == "deep":
        return [] if number < 4 else [number - 4]
    return [] if number < 2 or rng.random() < 0.1 else rng.sample(range(max(0, number - 100), number), 2)


def _model(shape: str, parents: list[int], rng: random.Random) -> str:
    factor = rng.randrange(2, 1000)
    if not parents:
        return f"select n as id, n * {factor} % 997 as amount from generate_series(1, 100) as series(n)"
    joins = "".join(f"\njoin {{{{ ref('m{parent}') }}}} as b using (id)" for parent in parents[1:])
    columns = f"id, (a.amount * {factor} + {'b.amount' if joins else 1}) % 997 as amount"
    if shape == "macros":
        columns += (
            f",\n{{{{ row_key(['id', 'a.amount']) }}}} as row_key,{{{{ buckets('a.amount', {rng.randrange(3, 9)}) }}}}"
            "\n{% for step in var('steps', [1, 2, 3]) %}, {{ clean('a.amount') }} + {{ step }} as plus_{{ step }}"
            "{% endfor %}"
        )
    return f"select {columns}\nfrom {{{{ ref('m{parents[0]}') }}}} as a{joins}"


def models(count: int, shape: str, rng: random.Random) -> Files:
    """Tables of 100 rows with two tests each. `wide` has one large YAML file; the other shapes have one per model."""
    files = {"dbt_project.yml": "name: bench\nprofile: bench\nmodels: {+materialized: table}\n"}
    if shape == "macros":
        files["macros/columns.sql"] = _MACROS
    entries = []
    for number in range(count):
        stem = f"models/part_{number // 50}/m{number}"
        files[f"{stem}.sql"] = _model(shape, _parents(shape, number, rng), rng) + "\n"
        columns = [{"name": "id", "description": "The key.", "data_tests": ["unique", "not_null"]}]
        entries.append({"name": f"m{number}", "description": f"Model number {number}.", "columns": columns})
        if shape != "wide":
            files[f"{stem}.yml"] = yaml.safe_dump({"models": entries[-1:]})
    if shape == "wide":
        files["models/models.yml"] = yaml.safe_dump({"models": entries})
    return files


def seed(rows: int, rng: random.Random) -> Files:
    lines = (
        f"{n},item {rng.randrange(10**6)},{rng.randrange(10**5) / 100},{FIRST_DAY + timedelta(rng.randrange(700))}\n"
        for n in range(rows)
    )
    return {"seeds/items.csv": "id,name,price,day\n" + "".join(lines)}


def _source(**table: object) -> Files:
    return {"models/sources.yml": yaml.safe_dump({"sources": [{"name": "raw", "tables": [{"name": "t", **table}]}]})}


def microbatch() -> Files:
    return _source(config={"event_time": "ts"}) | {
        "models/daily.sql": "{{ config(materialized='incremental', incremental_strategy='microbatch', "
        f"event_time='day', batch_size='day', begin='{FIRST_DAY}') }}}}\n"
        "select cast(ts as date) as day, kind, count(*) as events from {{ source('raw', 't') }} group by 1, 2"
    }


def many_tests() -> Files:
    """Thirty tests on a source with the columns `id` and `c0` to `c13`."""
    accepted = {"accepted_values": {"arguments": {"values": list(range(7)), "quote": False}}}
    columns = [{"name": f"c{n}", "data_tests": ["not_null", accepted]} for n in range(14)]
    return _source(columns=[{"name": "id", "data_tests": ["unique", "not_null"]}, *columns])


def history() -> Files:
    config = {"unique_key": "id", "strategy": "timestamp", "updated_at": "updated_at"}
    snapshot = {"name": "versions", "relation": "source('raw', 't')", "config": config}
    return _source() | {
        "snapshots/versions.yml": yaml.safe_dump({"snapshots": [snapshot]}),
        "models/merged.sql": "{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}\n"
        "select * from {{ source('raw', 't') }}\n"
        "{% if is_incremental() %} where updated_at > (select max(updated_at) from {{ this }}) {% endif %}",
    }
