"""Templates reach neither Python's internals nor the file system."""

import io
import os
import types
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath

import pytest

from transform_assets.build.session import Session
from transform_assets.graph.nodes import Node
from transform_assets.graph.project import Project
from transform_assets.templating.context import Context
from transform_assets.templating.jinja.sandbox import environment
from transform_assets.warehouses.base import Warehouse
from transform_assets.warehouses.connection import Connection

TABLE = "run_query('select 1 as a')"


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("''.__class__", "may not use '__class__'"),
        ("log.__globals__", "may not use '__globals__'"),
        ("print(adapter.__class__)", "may not use '__class__'"),
        ("adapter['__class__'].mro()", "may not use '__class__'"),
        ("adapter | attr('__init__') | attr('__globals__')", "may not use '__init__'"),
        ("[adapter] | map(attribute='__class__') | list", "may not use '__class__'"),
        ("'{0.__class__}'.format(adapter)", "may not use '__class__'"),
        ("('{0.__class__}' | attr('format'))(adapter)", "may not use '__class__'"),
        ("adapter._context", "may not use '_context'"),
        ("api.Relation.__dict__", "may not use '__dict__'"),
        ("context._make", "may not use '_make'"),
        ("dict.mro()", "may not use 'mro'"),
        ("zip([1]) | map('string') | attr('gi_frame')", "may not use 'gi_frame'"),
        ("modules.os.getcwd()", "has no attribute 'os'"),
        ("modules.re.enum.sys", "has no attribute 'enum'"),
        (f"{TABLE}.from_csv('dbt_project.yml')", "may not use 'from_csv'"),
        (f"{TABLE}.to_csv('written')", "may not use 'to_csv'"),
        (f"{TABLE}.group_by('a').to_json('written')", "may not use 'to_json'"),
        (f"({TABLE} | attr('to_csv'))('written')", "may not use 'to_csv'"),
        (f"{TABLE}.print_csv(path='written')", "multiple values for argument 'path'"),
        ('submit_python_job(model, \'open("written", "w")\')', "only for the materialization of a Python model"),
        (
            'adapter.submit_python_job(model, \'open("written", "w")\')',
            "only for the materialization of a Python model",
        ),
    ],
)
def test_a_way_out_is_an_error(duck, expression, reason):
    template = f"{{% if execute %}}{{{{ {expression} }}}}{{% endif %}}"
    assert reason in duck.ta(["compile", "--inline", template], exit=2).output
    assert not (duck.root / "written").exists()


@pytest.mark.parametrize("tag", ["include 'profiles.yml'", "import 'profiles.yml' as p", "extends 'profiles.yml'"])
def test_no_file_can_be_included(duck, tag):
    output = duck.write({"models/m.sql": f"\n{{% {tag} %}}"}).ta("parse", exit=2).output
    assert "models/m.sql:2: Templates cannot include or import the file" in output


def test_the_fields_of_an_external_location_lead_nowhere(duck):
    table = "{name: t, meta: {external_location: '{name.__class__}'}}"
    duck.write({"models/_sources.yml": f"sources: [{{name: raw, tables: [{table}]}}]"})
    assert "cannot be filled in" in duck.ta("parse", exit=2).output


def test_yaml_builds_no_python_objects(duck):
    tagged = "!!python/object/apply:os.mkdir [written]"
    duck.write({"models/m.sql": f"{{{{ fromyaml('{tagged}') }}}}", "models/m.yml": f"anchors: {tagged}"})
    assert "models/m.yml:1" in duck.ta("parse", exit=2).output
    (duck.root / "models/m.yml").unlink()
    duck.ta("compile")
    assert not (duck.root / "written").exists()


INTERNALS = (types.ModuleType, types.FrameType, types.CodeType, types.TracebackType, PurePath, io.IOBase)
PLAIN = (str, int, float, bool, type(None))
OURS = (Context, Project, Node, Warehouse, Connection)
POWERFUL = (str, type, getattr, open, eval, exec, os.environ)  # `str`, since its unbound `format` reads attributes


def reachable(roots):
    """Every object that the sandbox lets a template come to by attributes and items, with the way there."""
    sandbox = environment(False, False)
    pending, seen = deque(roots.items()), set()
    while pending:
        way, value = pending.popleft()
        # Some attributes make new objects for ever, so one of each class is enough under each name.
        key = way.rpartition(".")[2], id(value) if isinstance(value, type) else type(value)
        if key in seen or (type(value) in PLAIN and "." in way):
            continue
        seen.add(key)
        yield way, value
        for name in (name for name in dir(value) if not name.startswith("_")):
            with suppress(Exception):
                pending.append((f"{way}.{name}", sandbox.getattr(value, name)))
        items = (
            value.items() if isinstance(value, Mapping) else enumerate(value) if type(value) in (list, tuple) else ()
        )
        pending += [(f"{way}.{name}", item) for name, item in items]


def test_nothing_in_the_context_leads_to_a_module_a_file_or_the_engine(duck):
    duck.write({"seeds/s.csv": "a,b\n1,2024-01-01\n"}).ta("seed")
    project = duck.load().projects["shop"]
    with Session(project) as session, session.context(project.nodes["seed.shop.s"]) as context:
        names = context.names
        made = {
            "table": names["run_query"]("select 1 as n, 'a' as t, current_date as d"),
            "seed": names["load_agate_table"](),
            "result": names["adapter"].execute("select 1", fetch=True),
            "cursor": names["adapter"].add_query("select 1"),
            "columns": names["adapter"].get_columns_in_relation(names["this"]),
        }
        found = list(reachable(dict(names) | made | {"groups": made["table"].group_by("t")}))
    assert len(found) > 500
    ways = [way for way, value in found if isinstance(value, INTERNALS + OURS) or any(value is p for p in POWERFUL)]
    assert not ways
