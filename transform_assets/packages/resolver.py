"""From the entries of a project to exact packages, those that they need in turn included."""

import os
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

from transform_assets.core.downloads import download
from transform_assets.core.errors import ProjectError, Warn
from transform_assets.graph.project import PROJECT_FILE
from transform_assets.packages import git
from transform_assets.packages.archives import unpack
from transform_assets.packages.contents import Fetched
from transform_assets.packages.hub import Hub
from transform_assets.project.config import package_specs
from transform_assets.project.config.package_specs import Spec, checked_entries, read_spec
from transform_assets.project.files.yaml_files import read_yaml
from transform_assets.templating.values import ValueRenderer


@dataclass
class ResolvedPackage:
    spec: Spec
    name: str  # of the folder that it is installed as
    version: str  # for people to read
    pin: dict[str, Any]  # what package-lock.yml says besides its place and name
    dependencies: Callable[[], list[Spec]]
    files: Callable[[], Fetched]  # fetches them, if that has not happened yet


class Resolver:
    """Downloads go into `scratch`."""

    def __init__(self, root: Path, scratch: Path, renderer: ValueRenderer, hub: Hub, warn: Warn):
        self._root = root
        self._scratch = scratch
        self._renderer = renderer
        self._hub = hub
        self._warn = warn
        self._check_out = cache(self._check_out_once)
        self._download = cache(lambda url: download(url, self._unpacked))

    def read(self, entries: Sequence[dict[str, Any]], file: str, folder: Path | None = None) -> list[Spec]:
        return [read_spec(entry, self._renderer.render(entry, file), file, folder) for entry in entries]

    def resolve(self, specs: Sequence[Spec], *, locked: bool) -> list[ResolvedPackage]:
        """A lock file lists the indirect packages already, so with `locked` none is added."""
        asked: dict[str, list[Spec]] = {}
        pinned: dict[str, ResolvedPackage] = {}
        pending = deque(specs)
        while pending:
            spec = pending.popleft()
            key = self._identity(spec)
            if any(spec.values == earlier.values for earlier in asked.setdefault(key, [])):
                continue
            asked[key].append(spec)
            with errors_of(spec):
                pinned[key] = self._pin(asked[key])
                pending += [] if locked else pinned[key].dependencies()
        return list(pinned.values())

    def _identity(self, spec: Spec) -> str:
        if spec.kind == "local":
            return str(self._local_folder(spec))
        return f"{spec.location.removesuffix('.git')}/{spec.values.get('subdirectory') or ''}"

    def _pin(self, specs: list[Spec]) -> ResolvedPackage:
        kinds = {"package": self._from_hub, "local": self._from_folder, "tarball": self._from_tarball}
        pinned = kinds.get(specs[0].kind, self._from_git)(specs)
        if not re.fullmatch(r"\w[\w.-]*", pinned.name):
            raise ProjectError(f"{pinned.name!r} cannot be a package's name.", hint="Use letters, digits and '_'.")
        return pinned

    def _from_hub(self, specs: list[Spec]) -> ResolvedPackage:
        release = self._hub.choose(specs)
        file = f"{specs[0].location} {release.version}"
        return ResolvedPackage(
            spec=specs[0],
            name=release.name,
            version=release.version,
            pin={"version": release.version},
            dependencies=lambda: [read_spec(entry, entry, file) for entry in checked_entries(release.packages, file)],
            files=lambda: self._download(release.tarball),
        )

    def _from_git(self, specs: list[Spec]) -> ResolvedPackage:
        spec = specs[0]
        revisions = {str(each.values["revision"]): each.file for each in specs if each.values.get("revision")}
        if len(revisions) > 1:
            wanted = " and ".join(f"{revision} ({file})" for revision, file in revisions.items())
            raise ProjectError(f"It is asked for at {wanted}.", hint="Make the revisions agree.")
        revision = next(iter(revisions), "HEAD")
        if revision in ("HEAD", "main", "master") and specs[-1].values.get("warn-unpinned") is not False:
            self._warn("DepsUnpinned", f"{spec.shown} follows {revision}. Give a tag or a commit as its `revision`.")
        url = spec.location if spec.kind == "git" else git.private_url(spec.location, spec.values.get("provider"))
        fetched, commit = self._check_out(url, revision, str(spec.values.get("subdirectory") or "."))
        kept = {key: spec.values[key] for key in ("subdirectory", "provider") if spec.values.get(key)}
        return self._from_files(fetched, spec, commit[:12], {"revision": commit, **kept})

    def _from_tarball(self, specs: list[Spec]) -> ResolvedPackage:
        pinned = self._from_files(self._download(specs[0].location), specs[0], "tarball", {})
        pinned.name = str(specs[0].values["name"])
        return pinned

    def _from_folder(self, specs: list[Spec]) -> ResolvedPackage:
        spec = specs[0]
        folder = self._local_folder(spec)
        from_root = folder == (self._root / _as_path(spec.location)).resolve()
        pin = {} if from_root else {"local": os.path.relpath(folder, self._root)}
        return self._from_files(Fetched(folder, folder), spec, "local", pin)

    def _local_folder(self, spec: Spec) -> Path:
        """dbt starts from the root project even in a package's own list, so that place is tried first."""
        places = [(start / _as_path(spec.location)).resolve() for start in (self._root, spec.folder) if start]
        return next((place for place in places if (place / PROJECT_FILE).is_file()), places[0])

    def _from_files(self, fetched: Fetched, spec: Spec, version: str, pin: dict[str, Any]) -> ResolvedPackage:
        folder = fetched.folder
        if not (folder / PROJECT_FILE).is_file():
            hint = "Set `subdirectory` to its folder." if "revision" in pin else "Point it at a dbt project."
            raise ProjectError(f"There is no {PROJECT_FILE} in it.", hint=hint)
        name = str(self._renderer.render(read_yaml(folder / PROJECT_FILE, PROJECT_FILE).get("name", "")))

        def dependencies() -> list[Spec]:
            entries, file = package_specs.declared_packages(folder), package_specs.packages_file(folder)
            return self.read(entries, f"{name}/{file}", folder if spec.kind == "local" else None)

        return ResolvedPackage(spec, name, version, pin, dependencies, files=lambda: fetched)

    def _check_out_once(self, url: str, revision: str, subdirectory: str) -> tuple[Fetched, str]:
        top = Path(tempfile.mkdtemp(dir=self._scratch)).resolve()
        if not (top / subdirectory).resolve().is_relative_to(top):
            raise ProjectError("Its subdirectory lies outside the repository.")
        commit = git.check_out(url, revision, subdirectory, self._root, top)
        return _checked_for_links(top, top / subdirectory), commit

    def _unpacked(self, archive: IO[bytes]) -> Fetched:
        folder = Path(tempfile.mkdtemp(dir=self._scratch)).resolve()
        unpack(archive, folder)
        projects = [*folder.glob(PROJECT_FILE)] or [*folder.glob(f"*/{PROJECT_FILE}")]
        if len(projects) != 1:
            raise ProjectError(f"The archive must hold one folder with a {PROJECT_FILE}.")
        return _checked_for_links(folder, projects[0].parent)


def _checked_for_links(top: Path, folder: Path) -> Fetched:
    for name in (PROJECT_FILE, "packages.yml", "dependencies.yml"):
        if not (folder / name).resolve().is_relative_to(top):
            raise ProjectError(f"Its {name} lies behind a link that leads outside the package.")
    return Fetched(folder.resolve(), top)


@contextmanager
def errors_of(spec: Spec) -> Iterator[None]:
    try:
        yield
    except ProjectError as error:
        raise spec.error(f"{error.path}: {error.message}" if error.path else error.message, error.hint) from None


def _as_path(location: str) -> Path:
    return Path(location.replace("\\", "/")).expanduser()
