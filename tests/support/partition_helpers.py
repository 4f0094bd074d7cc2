"""Models with declared partitions of each kind, over one table of events."""

from datetime import UTC, datetime, timedelta

from model_helpers import model


def day(ago):
    return str(datetime.now(UTC).date() - timedelta(days=ago))


REGIONS = ["eu", "us"]
DAILY = {"column": "ts", "grain": "day", "begin": day(4)}
WEEKLY = {"column": "ts", "grain": "week", "begin": day(28)}
BY_KEY = {"column": "region", "keys": REGIONS}
DYNAMIC = {"column": "region", "dynamic": "regions"}
TIME_AND_KEY = DAILY | {"key_column": "region", "keys": REGIONS}

ALL_ROWS = "select id, ts, region, cast(v as integer) as v from {{ source('raw', 't') }}"
IN_WINDOW = """ts >= '{{ var("partition_start", "1970-01-01") }}' and ts < '{{ var("partition_end", "9999-01-01") }}'"""
OF_KEYS = """region in ({{ var("partition_keys_sql", "region") }})"""
ROWS = f"{ALL_ROWS} where {IN_WINDOW} and {OF_KEYS}"


def partitioned(partitions, sql=ROWS, **settings):
    return model(sql, meta={"dagster": {"partitions": partitions}}, **settings)


def add(project, *rows):
    """Events of (id, age in days, region)."""
    project.sql("create table if not exists raw.t (id int, ts timestamp, region text, v text)")
    for id, age, region in rows:
        text = region.replace("'", "''")
        project.sql(f"insert into raw.t values ({id}, timestamp '{day(age)} 00:{id:02}:00', '{text}', '1')")
    return project.write({"models/_sources.yml": "sources: [{name: raw, schema: raw, tables: [{name: t}]}]"})


def ids(project, name="m"):
    return [row[0] for row in project.sql(f"select id from analytics.{name} order by id")]
