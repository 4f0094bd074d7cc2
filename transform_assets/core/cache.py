"""The cache on disk: of parsed files, compiled templates and column lineage.

An entry is used only if this very code made it from the same inputs, so nothing needs invalidating.
A read-only, full or damaged cache only costs time.
"""

import io
import os
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from functools import cache
from pathlib import Path
from typing import Any

from transform_assets.core.digests import digest
from transform_assets.core.files import write_atomically


class CacheFile:
    """Holds one value. A value for other inputs replaces it, so that changing inputs do not fill the disk."""

    def __init__(self, folder: str, name: object, *inputs: object):
        self._path = _cache_dir().joinpath(folder, digest(name).hex())
        self._version = digest(_code_version(), *inputs)

    def get[T](self, compute: Callable[[], T], *classes: type) -> T:
        """The stored value, which may hold these classes, or else that of `compute`, which is then stored."""
        value: T | None = self.read(*classes)
        if value is None:
            self.write(value := compute())
        return value

    def read(self, *classes: type) -> Any:
        with suppress(Exception):  # Bad pickles fail in many ways.
            content = self._path.read_bytes()
            body = content[len(self._header(b"")) :]
            if content.startswith(self._header(body)):
                return unpickle(body, *classes)
        return None

    def write(self, value: object) -> None:
        body = pickle.dumps(value)
        with suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._path, self._header(body) + body)

    def _header(self, body: bytes) -> bytes:
        return self._version + zlib.crc32(body).to_bytes(4)


def unpickle(content: bytes, *classes: type) -> Any:
    """Builds only plain data, dates and these classes, so that a pickle cannot run code."""
    unpickler = _Unpickler(io.BytesIO(content))
    unpickler.classes = (*classes, date, datetime, time, timedelta, timezone)
    return unpickler.load()


class _Unpickler(pickle.Unpickler):
    classes: tuple[type, ...]

    def find_class(self, module: str, name: str) -> type:
        for allowed in self.classes:
            if allowed.__name__ == name and allowed.__module__ == module:
                return allowed
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")


def _cache_dir() -> Path:
    """The user's own cache folder. It lies outside every project, so no cache arrives with a clone."""
    if chosen := os.environ.get("TA_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "transform-assets"


@cache
def _code_version() -> bytes:
    """Changes with Python, and with any module of this package, in a release or in a checkout."""
    return digest(sys.version, *sorted(_modules(Path(__file__).parent.parent)))


def _modules(folder: str | Path) -> Iterator[tuple[str, int, int]]:
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            yield entry.name, entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _modules(entry.path)
