"""Resolve, lock and install. The installed packages change only once all new ones are at hand."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transform_assets.core.errors import ProjectError, Warn
from transform_assets.core.files import write_atomically
from transform_assets.core.secrets import Secrets
from transform_assets.graph.project import PROJECT_FILE
from transform_assets.packages import editing, lock
from transform_assets.packages.contents import copy_package
from transform_assets.packages.hub import Hub
from transform_assets.packages.resolver import ResolvedPackage, Resolver, errors_of
from transform_assets.project.config.folders import Folders
from transform_assets.project.config.package_specs import declared_packages, packages_file


def install_packages(
    folders: Folders,
    secrets: Secrets,
    warn: Warn,
    *,
    added: dict[str, Any] | None,
    upgrade: bool,
    lock_only: bool,
    version_check: bool,
) -> list[ResolvedPackage]:
    """`added` is an entry to put into the project's list, which happens only if it can be resolved."""
    root, file = folders.root, packages_file(folders.root)
    entries = editing.with_entry(declared_packages(root), added) if added else declared_packages(root)
    if not entries:
        return []
    with tempfile.TemporaryDirectory(prefix="ta-deps-") as scratch:
        hub = Hub(folders.env, warn, version_check=version_check)
        resolver = Resolver(root, Path(scratch), folders.renderer, hub, warn)
        specs = resolver.read(entries, file)
        locked = None if upgrade else lock.locked_entries(root, specs)
        packages = resolver.resolve(resolver.read(locked, lock.FILE) if locked else specs, locked=bool(locked))
        _check_names(packages, folders.name)
        if not lock_only:
            _install(packages, folders, warn)
    if added:
        write_atomically(root / file, editing.edited_text(root / file, entries).encode())
    if not locked:
        lock.write_lock(root, specs, packages, secrets)
    return packages


def _check_names(packages: Sequence[ResolvedPackage], project: str) -> None:
    owners = {project: "this project"}
    for package in packages:
        if package.name in owners:
            message = f"its name, {package.name}, is also that of {owners[package.name]}."
            raise package.spec.error(message, "Take each package from one place only.")
        owners[package.name] = package.spec.shown


def _install(packages: Sequence[ResolvedPackage], folders: Folders, warn: Warn) -> None:
    home = folders.packages.resolve()
    if folders.holds_sources(home):
        hint = "Give packages a folder of their own, such as dbt_packages."
        raise ProjectError("packages-install-path holds the project's own files.", path=PROJECT_FILE, hint=hint)
    if folders.packages.is_symlink():
        hint = "Remove the link, or name the folder itself as packages-install-path."
        raise ProjectError(f"{folders.packages} is a link, and the projects behind it would be deleted.", hint=hint)
    fetched = {}
    for package in packages:
        with errors_of(package.spec):
            fetched[package.name] = package.files().folder
    local = {package.name: fetched[package.name] for package in packages if package.spec.kind == "local"}
    home.mkdir(parents=True, exist_ok=True)
    # A local package that was put into this folder by hand is the only copy of it.
    kept = {entry.name for entry in home.iterdir() for folder in local.values() if folder.is_relative_to(entry)}
    for name in kept & fetched.keys():
        if fetched[name] != home / name:
            raise ProjectError(f"{home / name} holds a local package, and cannot be replaced.", hint="Move it out.")
    with tempfile.TemporaryDirectory(prefix=".", dir=home) as staging:
        new, old = Path(staging, "new"), Path(staging, "old")
        new.mkdir()
        old.mkdir()
        for package in packages:
            if package.name not in local:
                with errors_of(package.spec):
                    _copy(package, new / package.name, folders, warn)
            elif package.name not in kept:
                _link(local[package.name], new / package.name, home)
        for entry in list(home.iterdir()):
            is_package = entry.name in fetched or entry.is_symlink() or (entry / PROJECT_FILE).is_file()
            if is_package and entry.name not in kept:
                entry.rename(old / entry.name)
        for entry in list(new.iterdir()):
            entry.rename(home / entry.name)


def _copy(package: ResolvedPackage, to: Path, folders: Folders, warn: Warn) -> None:
    """A missing file stops the installation if nodes or macros could rest on it. Any other only warns."""
    for missing in copy_package(package.files(), to):
        own, path = Folders(to, folders.settings), to / missing.path
        message = f"{missing.path.as_posix()} {missing.cause}."
        if own.is_source(path) or own.holds_sources(path):
            raise ProjectError(message, hint=missing.remedy)
        warn("PackageFileLeftOut", f"{package.name}: {message}")


def _link(folder: Path, link: Path, home: Path) -> None:
    """Edits to a local package show at once, unless the system allows no links."""
    try:
        link.symlink_to(folder, target_is_directory=True)
    except OSError:
        shutil.copytree(folder, link, ignore=shutil.ignore_patterns(home.name))
