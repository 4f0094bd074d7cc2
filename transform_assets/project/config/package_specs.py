"""The packages that a project asks for, in packages.yml or dependencies.yml, and those that are installed."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transform_assets.core.errors import ProjectError, did_you_mean
from transform_assets.core.secrets import MASK
from transform_assets.graph.project import PROJECT_FILE, Project
from transform_assets.project.files.entries import read_entry
from transform_assets.project.files.source_files import read_text
from transform_assets.project.files.yaml_files import as_written, read_yaml

_GIT_KEYS = ("revision", "warn-unpinned", "subdirectory")
# By the key that says where a package comes from, its other keys.
KEYS: dict[str, tuple[str, ...]] = {
    "package": ("version", "install_prerelease"),
    "git": _GIT_KEYS,
    "private": (*_GIT_KEYS, "provider"),
    "local": (),
    "tarball": (),
}
_REQUIRED = {"package": "version", "tarball": "name"}
_ALSO_WRITTEN = ("name", "install-prerelease", "unrendered")


@dataclass(frozen=True)
class Spec:
    """One entry of `packages`."""

    kind: str
    values: dict[str, Any]  # rendered, so they may hold secrets
    written: dict[str, Any]
    file: str  # as messages name it
    folder: Path | None = None  # of the local package that asks for it

    @property
    def location(self) -> str:
        return str(self.values[self.kind])

    @property
    def shown(self) -> str:
        return without_credentials(self.location)

    def error(self, message: str, hint: str | None = None) -> ProjectError:
        return ProjectError(f"{self.shown}: {without_credentials(message)}", path=self.file, hint=hint)


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]+@", f"{MASK}@", text)


def packages_file(folder: Path) -> str:
    if "packages" not in read_yaml(folder / "dependencies.yml", "dependencies.yml"):
        return "packages.yml"
    if "packages" in read_yaml(folder / "packages.yml", "packages.yml"):
        raise ProjectError("Both packages.yml and dependencies.yml list packages.", hint="Keep them in one of the two.")
    return "dependencies.yml"


def declared_packages(folder: Path) -> list[dict[str, Any]]:
    """The entries as they are written."""
    file = packages_file(folder)
    content = read_yaml(folder / file, file)
    if content and "packages" not in content:
        raise ProjectError("The file has no `packages` key.", path=file, hint="List the packages under `packages:`.")
    entries = checked_entries(content.get("packages"), file)
    for index, entry in enumerate(entries):
        if isinstance(entry.get("revision"), int | float):  # YAML reads the tag 1.10 as the number 1.1
            text = as_written(read_text(folder / file, file), ("packages", index, "revision"))
            if text not in (None, str(entry["revision"])):
                entry["revision"] = text
    return entries


def checked_entries(entries: Any, file: str) -> list[dict[str, Any]]:
    if not isinstance(entries, list | None) or not all(isinstance(entry, dict) for entry in entries or ()):
        hint = "Start each entry with `- package:`, `- git:`, `- local:`, `- tarball:` or `- private:`."
        raise ProjectError("`packages` must be a list of mappings.", path=file, hint=hint)
    return entries or []


def read_spec(written: dict[str, Any], values: dict[str, Any], file: str, folder: Path | None = None) -> Spec:
    kinds = [kind for kind in KEYS if kind in values]
    if len(kinds) != 1 or not isinstance(values[kinds[0]], str) or not values[kinds[0]].strip():
        raise ProjectError(f"Each entry needs a value for exactly one of {', '.join(KEYS)}.", path=file)
    spec = Spec(kinds[0], values, written, file, folder)
    known = KEYS[spec.kind]
    for key in values.keys() - {spec.kind, *known, *_ALSO_WRITTEN}:
        others = f"It takes {', '.join(known)}." if known else "Remove it."
        raise spec.error(f"a `{spec.kind}` entry has no key '{key}'.", did_you_mean(str(key), known) or others)
    if (required := _REQUIRED.get(spec.kind)) and not values.get(required):
        raise spec.error(f"a `{spec.kind}` entry needs a `{required}`.")
    return spec


def installed_folders(project: Project) -> list[Path]:
    """Raises ProjectError unless all packages that the project asks for are among them."""
    install_path = project.packages[project.name].config["packages-install-path"]
    folders = sorted(file.parent for file in (project.root / install_path).glob(f"*/{PROJECT_FILE}"))
    folders = [folder for folder in folders if not folder.name.startswith(("__", "."))]
    count = len(declared_packages(project.root))
    locked = read_entry(project.root / "package-lock.yml", "package-lock.yml").children("packages") if count else []
    needed = len(locked) or count
    if len(folders) < needed:
        missing = sorted({entry.text("name") for entry in locked} - {"", *(folder.name for folder in folders)})
        message = f"The project needs {needed} package(s), but {install_path} holds {len(folders)}"
        message += f": it lacks {', '.join(missing)}." if missing else "."
        raise ProjectError(message, path=packages_file(project.root), hint="Run `ta deps`.")
    return folders
