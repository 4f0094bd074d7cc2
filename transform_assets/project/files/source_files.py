"""Finding and reading the files of a package."""

import io
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from transform_assets.core.digests import hash_of
from transform_assets.core.errors import ProjectError
from transform_assets.core.files import shown_path
from transform_assets.graph.project import Package, Project

MAX_FILE_BYTES = 50 * 2**20
JINJA_SUFFIXES = (".j2", ".jinja", ".jinja2")


def read_text(path: str | Path, shown: str) -> str:
    """A file's text, with the same line ends whichever system saved it."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path per file is a tenth of a warm load
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                message = f"The file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB."
                raise ProjectError(message, path=shown, hint="Split it, or list it in .dbtignore.")
            text = file.readall().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(shown, error.object.count(b"\n", 0, error.start) + 1) from None
    except OSError as error:
        raise ProjectError(f"The file cannot be read: {error.strerror}.", path=shown) from None
    if "\0" in text:  # UTF-16 without a byte order mark decodes as UTF-8
        raise _not_utf8(shown, text.count("\n", 0, text.index("\0")) + 1)
    return io.StringIO(text, newline=None).read() if "\r" in text else text


def _not_utf8(shown: str, line: int) -> ProjectError:
    return ProjectError("The file is not UTF-8 text.", path=shown, line=line, hint="Save it as UTF-8.")


def checksum(text: str) -> str:
    """dbt's checksum of a code file, which changes of white space leave alone."""
    return hash_of("sha256", " ".join(text.split()))


@dataclass(slots=True, frozen=True)
class SourceFile:
    package: Package
    path: str  # below the resource folder
    original_file_path: str  # below the package's root
    shown: str  # as messages name it
    name: str
    suffix: str  # in lower case

    @property
    def location(self) -> str:
        return f"{self.package.root}/{self.original_file_path}"

    @property
    def fqn_prefix(self) -> list[str]:
        return [self.package.name, *self.path.split("/")[:-1]]

    @property
    def fqn_prefix_below_top(self) -> list[str]:
        """Generic and unit tests count folders from the project's top, which differs under a path like `a/models`."""
        return [self.package.name, *posixpath.normpath(self.original_file_path).split("/")[1:-1]]

    def read(self) -> str:
        return read_text(self.location, self.shown)


class Files:
    """The files of a project and its packages, each folder walked once."""

    def __init__(self, project: Project):
        self._project = project
        self._walked: dict[tuple[str, str], list[SourceFile]] = {}

    def find(self, settings: Iterable[str], *suffixes: str) -> Iterator[SourceFile]:
        """The files in the folders that these keys of dbt_project.yml list, the root project's first."""
        for package in self._project.packages.values():
            seen: set[str] = set()
            for folder in (folder for key in settings for folder in package.config[key]):
                if (package.name, folder) not in self._walked:
                    self._walked[package.name, folder] = list(self._walk(package, folder))
                for file in self._walked[package.name, folder]:
                    if file.suffix in suffixes and file.original_file_path not in seen:
                        seen.add(file.original_file_path)
                        yield file

    def _walk(self, package: Package, folder: str) -> Iterator[SourceFile]:
        shown = shown_folder(self._project.root, package.root)
        is_ignored = _ignore_rule(package.root, shown)
        allow_jinja = self._project.flags.get("allow_jinja_file_extensions")
        top = os.path.normpath(package.root / folder)
        for directory, subfolders, names in os.walk(top, onerror=_raise_unless_absent):
            subfolders.sort()
            below = directory[len(top) + 1 :].replace(os.sep, "/")
            relative, original = posixpath.join(below, ""), posixpath.join(folder, below, "")
            for name in sorted(names):
                if name[0] in ".#~" or (is_ignored and is_ignored(posixpath.normpath(original + name))):
                    continue
                stem, _, suffix = name.rpartition(".")
                if allow_jinja and name.endswith(JINJA_SUFFIXES) and stem.lower().endswith((".sql", ".md")):
                    stem, _, suffix = stem.rpartition(".")
                if stem:
                    path = original + name
                    yield SourceFile(package, relative + name, path, shown + path, stem, "." + suffix.lower())


def _raise_unless_absent(error: OSError) -> None:
    """A folder that cannot be listed must not pass for an empty one."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise ProjectError(f"The folder cannot be read: {error.strerror}.", path=error.filename)


def shown_folder(project_root: Path, package_root: Path) -> str:
    """What messages put before the name of a package's file."""
    return "" if package_root == project_root else f"{shown_path(package_root, project_root)}/"


def _ignore_rule(root: Path, shown: str) -> Callable[[str], bool] | None:
    file = root / ".dbtignore"
    if not file.is_file():
        return None
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(read_text(file, shown + file.name).splitlines()).match_file
    except ValueError as error:
        raise ProjectError(f"{error}.", path=shown + file.name, hint="Write patterns as in .gitignore.") from None
