"""Copying a fetched package into its place, so that it is whole there and leads to nothing outside itself."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_READ_SUFFIXES = (".csv", ".sql", ".py", ".yml", ".yaml", ".md")


class Fetched(NamedTuple):
    folder: Path  # the package
    top: Path  # the repository or archive that it came in


class MissingFile(NamedTuple):
    """A file of the package whose content could not be had."""

    path: Path
    cause: str
    remedy: str


def copy_package(fetched: Fetched, to: Path) -> list[MissingFile]:
    """A link within the package stays a link. One to the rest of its repository or archive becomes a copy."""
    package, top = fetched.folder.resolve(), fetched.top.resolve()

    def copy(source: Path, path: Path, above: tuple[Path, ...]) -> Iterator[MissingFile]:
        real, place = source.resolve(), to / path
        if not real.is_relative_to(top):
            yield MissingFile(path, "is a link that leads out of the package", "Have the package hold the file itself.")
        elif source.is_symlink() and real.is_relative_to(package):
            link = os.path.relpath(to / real.relative_to(package), place.parent)
            place.symlink_to(link, target_is_directory=real.is_dir())
        elif real.is_file():
            shutil.copy(real, place)
            if _is_lfs_pointer(real):
                remedy = "Take the package from git, with git-lfs installed and `git lfs install` run once."
                yield MissingFile(path, "is kept in Git LFS, and only its pointer came", remedy)
        elif real.is_dir() and not any(folder.is_relative_to(real) for folder in above):  # or it would hold itself
            place.mkdir()
            for entry in sorted(real.iterdir()):
                yield from copy(entry, path / entry.name, (*above, real))

    return list(copy(package, Path(), ()))


def _is_lfs_pointer(file: Path) -> bool:
    if file.suffix.lower() not in _READ_SUFFIXES:
        return False
    with file.open("rb") as content:
        return content.read(len(_LFS_POINTER)) == _LFS_POINTER
