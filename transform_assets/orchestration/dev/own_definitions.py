"""The user's Python definitions, which `ta dev --definitions` loads beside the project's."""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import dagster as dg

from transform_assets.core.errors import ProjectError
from transform_assets.orchestration.runs.executors import thread_executor
from transform_assets.orchestration.runs.project_set import RESOURCE_KEY
from transform_assets.orchestration.translation.io_managers import io_manager_key_of


def import_place(file: Path) -> tuple[Path, str]:
    """The folder from which Python imports the file, and under which name. Its relative imports need that name."""
    folder, names = file.parent, [] if file.name == "__init__.py" else [file.stem]
    while (folder / "__init__.py").exists() and folder != folder.parent:
        folder, names = folder.parent, [folder.name, *names]
    return folder, ".".join(names)


def with_own_definitions(build_project: Callable[..., dg.Definitions], files: Sequence[Path]) -> dg.Definitions:
    """An asset of the user's takes the place of the source that it feeds, and their executor that of ours."""
    own = dg.Definitions.merge(dg.Definitions(), *map(_load, files))
    taken = {spec.key for spec in _specs(own)}
    project = build_project(executor=None if own.executor else thread_executor, taken=taken)
    missing = {key for spec in _specs(project) if (key := io_manager_key_of(spec))} - {*(own.resources or ())}
    return dg.Definitions.merge(project, own, dg.Definitions(resources={key: _Missing(key) for key in missing}))


def _load(file: Path) -> dg.Definitions:
    try:
        return _definitions_in(_import(file))
    except ProjectError as error:
        raise error.at(str(file)) from None
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        line = lines[-1] if lines else None
        raise ProjectError(f"{type(error).__name__}: {error}", path=str(file), line=line) from None


def _definitions_in(module: ModuleType) -> dg.Definitions:
    named = getattr(module, "defs", None)
    candidates = (
        [named()] if callable(named) else [named] if isinstance(named, dg.Definitions) else vars(module).values()
    )
    found = [each for each in candidates if isinstance(each, dg.Definitions)]
    if len(found) > 1:
        raise ProjectError("It has several `Definitions`.", hint="Name the one to load `defs`.")
    own = found[0] if found else dg.load_definitions_from_module(module)
    if not any((own.assets, own.asset_checks, own.jobs, own.schedules, own.sensors, own.resources, own.executor)):
        raise ProjectError("It defines nothing for Dagster.", hint="Write defs = Definitions(...).")
    if any(RESOURCE_KEY in getattr(each, "resource_defs", ()) for each in own.assets or ()):
        raise ProjectError(
            "It loads a dbt project itself, with a target and settings of its own.",
            hint="Name a file that has only your own definitions, or start this one with `dagster dev -f`.",
        )
    return own


def _import(file: Path) -> ModuleType:
    folder, name = import_place(file)
    sys.path.insert(0, str(folder))
    module = import_module(name)
    if getattr(module, "__file__", None) != str(file):
        raise ProjectError(f"Python has another module named {name}.", hint="Rename this one.")
    return module


def _specs(definitions: dg.Definitions) -> Iterator[Any]:
    """Without resolving the definitions, whose jobs may select assets of the other side."""
    for asset in definitions.assets or ():
        yield from asset.specs if isinstance(asset, dg.AssetsDefinition) else [asset]


class _Missing(dg.IOManager):
    """Stands in for an IO manager that the project names, so that its models can be built without it."""

    def __init__(self, key: str):
        self._key = key

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        raise dg.Failure(f"No file given to `ta dev --definitions` has the resource {self._key}.")

    def load_input(self, context: dg.InputContext) -> None:
        raise dg.Failure(f"No file given to `ta dev --definitions` has the resource {self._key}.")
