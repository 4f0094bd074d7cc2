"""Noticing that a file was saved which definitions may be made of."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from transform_assets.core.errors import TaError
from transform_assets.graph.graph import Graph
from transform_assets.graph.project import PROJECT_FILE, Project
from transform_assets.orchestration.dev.own_definitions import import_place
from transform_assets.orchestration.runs import history
from transform_assets.project.config.project_file import read_project

_WATCHED = (".sql", ".py", ".yml", ".yaml", ".md", ".j2", ".jinja", ".jinja2", ".dbtignore")


class SavedFiles:
    """A CSV file counts only as a seed or a unit test's fixture. Any other is data, which only runs read."""

    def __init__(self, graph: Graph, definitions: Sequence[Path] = ()):
        self._python_folders = {import_place(file)[0] for file in definitions}
        self._projects = list(graph.projects.values())
        self._times = self._saved_times()

    def have_changed(self) -> bool:
        """Since the last question."""
        before, self._times = self._times, self._saved_times()
        if any(file.name == PROJECT_FILE for file, _ in before.items() ^ self._times.items()):
            with suppress(TaError):  # the reload reports it
                self._projects = [
                    read_project(each.root, each.settings, with_packages=True)[0] for each in self._projects
                ]
            self._times = self._saved_times()
        return before != self._times

    def _saved_times(self) -> dict[Path, int]:
        saved = {}
        for file in chain(*map(_files, self._projects), *map(_modules, self._python_folders)):
            with suppress(OSError):  # no such .env, or an editor's draft that is gone already
                saved[file] = file.stat().st_mtime_ns
        return saved


def _files(project: Project) -> list[Path]:
    files = [folder / ".env" for folder in (project.working_dir, *project.working_dir.parents)]
    unwatched = (project.target_path, project.root / "logs", history.shared_home())
    for folder, folders, names in os.walk(project.root):
        visible = (Path(folder, name) for name in folders if not name.startswith("."))
        folders[:] = [path.name for path in visible if path not in unwatched and not (path / "pyvenv.cfg").exists()]
        files += [Path(folder, name) for name in names if name.endswith(_WATCHED)]
    for package in project.packages.values():
        for path in (*package.config["seed-paths"], *(f"{each}/fixtures" for each in package.config["test-paths"])):
            files += (package.root / path).rglob("*.csv", case_sensitive=False)
    return files


def _modules(folder: Path) -> Iterator[Path]:
    """What the user's own definitions can import from their folder."""
    yield from folder.glob("*.py")
    for package in folder.glob("*/__init__.py"):
        yield from package.parent.rglob("*.py")
