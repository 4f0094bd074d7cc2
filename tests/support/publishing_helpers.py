"""A model `m` on the source, with tests that may hold it back."""

import re

from model_helpers import SOURCE, config, load

NOT_NULL = "models: [{name: m, columns: [{name: v, data_tests: [not_null]}, {name: id, data_tests: [not_null]}]}]"
GOOD, BETTER, BAD = "(1, 10)", "(1, 10), (2, 20)", "(1, 10), (2, null)"
CONTRACT = """
    models:
      - name: m
        config: {contract: {enforced: true}}
        constraints: [{type: primary_key, columns: [id], name: m_key}]
        columns: [{name: id, data_type: integer}, {name: v, data_type: integer, data_tests: [not_null]}]
"""


def fill(project, rows):
    """The source keeps its views, and a seed named `m` follows it."""
    project.sql(f"delete from raw.t; insert into raw.t values {rows}")
    if (project.root / "seeds" / "m.csv").exists():
        project.write({"seeds/m.csv": _csv(rows)})


def _csv(rows):
    return "id,v\n" + "".join(f"{id},{v.replace('null', '')}\n" for id, v in re.findall(r"(\w+), (\w+)", rows))


def publish(project, files=None, materialized="table", sql=SOURCE, exit=0, **settings):
    """Build `m` from good rows. `files` take the place of its usual tests."""
    load(project, "id, v", GOOD)
    files = files or {"models/m.yml": NOT_NULL}
    if materialized == "seed":
        project.write({"seeds/m.csv": _csv(GOOD)} | {k: v.replace("models:", "seeds:") for k, v in files.items()})
    else:
        project.write({"models/m.sql": config(materialized=materialized, **settings) + sql} | files)
    project.ta("build", exit=exit)


def spoil(project, materialized="table"):
    """Have the next build give a NULL. A published view shows its source at once, so it gets new SQL instead."""
    if materialized == "view":
        project.write({"models/m.sql": f"select * from (values {BAD}) as x(id, v)"})
    else:
        fill(project, BAD)


def message(outcome, name="m"):
    return next(each["message"] for each in outcome.results if each["unique_id"].split(".")[2] == name)


def failing_rows(project, outcome):
    """From where the message says that they are."""
    return project.sql(f"select * from {re.search(r'rows are in (\w+\.\w+)', message(outcome))[1]}")


def counted(project, sequence):
    """How often `nextval` was called since the last look."""
    [(now,)] = project.sql(f"select nextval('raw.{sequence}')")
    project.sql(f"drop sequence raw.{sequence}; create sequence raw.{sequence}")
    return now - 1
