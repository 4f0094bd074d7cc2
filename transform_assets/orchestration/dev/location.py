"""The code location that `ta dev` has Dagster load."""

import json
import os
from functools import partial
from pathlib import Path

import dagster as dg

from transform_assets.graph.settings import Settings
from transform_assets.orchestration.code_location import build_definitions
from transform_assets.orchestration.dev.own_definitions import with_own_definitions
from transform_assets.orchestration.dev.server import REQUEST
from transform_assets.orchestration.runs.project_set import ProjectSet
from transform_assets.project import load


@dg.definitions
def defs() -> dg.Definitions:
    request = json.loads(os.environ[REQUEST])
    os.chdir(request["started_in"])
    paths = {name: Path(path) for name, path in request["paths"].items()}
    settings = Settings(**request["settings"], **paths)  # type: ignore[arg-type]
    project_set = ProjectSet([Path(folder) for folder in request["projects"]], settings)
    graph = load(project_set.project_dirs, settings)
    build_project = partial(build_definitions, project_set, graph, request["select"], request["exclude"])
    return with_own_definitions(build_project, [Path(file) for file in request["definitions"]])
