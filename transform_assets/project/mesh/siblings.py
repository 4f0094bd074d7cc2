"""Projects on this disk that a manifest's path leads into."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from transform_assets.core.errors import ProjectError
from transform_assets.core.lists import listed
from transform_assets.graph.project import PROJECT_FILE, Project
from transform_assets.graph.settings import Settings
from transform_assets.project.config.project_file import SOURCE_PATHS
from transform_assets.project.files.yaml_files import read_yaml
from transform_assets.project.mesh.config import ManifestReference, references

Parse = Callable[[Path, Settings], Project]

_NODE_FOLDERS = ("model-paths", "seed-paths", "snapshot-paths", "macro-paths")


def projects_on_disk(project: Project) -> list[Path]:
    """The folders of the projects whose manifests this one lists."""
    return [folder for reference in references(project) if (folder := project_folder(reference, project))]


def project_folder(reference: ManifestReference, consumer: Project) -> Path | None:
    """The project that writes this manifest, if it is on disk."""
    file = reference.file
    if file is None or not file.name.startswith("manifest.json"):
        return None
    folder = next((folder for folder in file.parents if (folder / PROJECT_FILE).is_file()), None)
    # The consumer's folder, or one around it, may just as well hold copies of other projects' manifests.
    if folder and consumer.root.resolve().is_relative_to(folder) and file.parent != folder / "target":
        return None
    return folder


def newer_file(folder: Path, manifest: Path) -> Path | None:
    """A file of the project that was changed after its manifest was written."""
    written = manifest.stat().st_mtime
    try:
        config = read_yaml(folder / PROJECT_FILE, PROJECT_FILE)
    except ProjectError:
        config = {}
    files = [folder / PROJECT_FILE]
    for key in _NODE_FOLDERS:
        for top in listed(config.get(key, SOURCE_PATHS[key])):
            for directory, _, names in os.walk(folder / str(top)):
                files += [Path(directory, name) for name in names if not name.startswith(".")]
    return next((file for file in files if file.lstat().st_mtime > written), None)


def parse_sibling(folder: Path, consumer: Project, parse: Parse) -> Project:
    """Read a project as if from its own folder, for the target and vars that the consumer was given."""
    settings = replace(consumer.settings, working_dir=None, profile=None, target_path=None)
    # Its profile may be in the consumer's profiles.yml, or in the one that it would find by itself.
    beside_consumer = consumer.working_dir if (consumer.working_dir / "profiles.yml").is_file() else None
    places = [settings.profiles_dir, None] if settings.profiles_dir else [None, beside_consumer]
    errors = []
    for place in dict.fromkeys(places):
        try:
            return parse(folder, replace(settings, profiles_dir=place))
        except ProjectError as error:
            errors.append(error)
    raise next((error for error in errors if "profile" not in error.message.lower()), errors[0])
