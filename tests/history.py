"""Helpers for the tests of models that keep rows between runs."""

SOURCE = "select * from {{ source('raw', 't') }}"


def config(**settings):
    return "{{ config(" + ", ".join(f"{key}={value!r}" for key, value in settings.items()) + ") }}\n"


def model(sql=SOURCE, **settings):
    return config(materialized="incremental", **settings) + sql


def snapshot(name="s", sql=SOURCE, **settings):
    return {f"snapshots/{name}.sql": f"{{% snapshot {name} %}}\n{config(**settings)}{sql}\n{{% endsnapshot %}}"}


def load(project, columns, rows):
    """Put these rows, given as SQL, in the place of the source."""
    project.sql(f"drop table if exists raw.t; create table raw.t as select * from (values {rows}) x({columns})")


def stored(project, name="m", columns="*"):
    return sorted(project.sql(f"select {columns} from analytics.{name}"), key=repr)
