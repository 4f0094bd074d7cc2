"""The parse cache: the results of slow, pure steps, each under a digest of all that went into it.

The graph itself is built afresh at every load, so no result can be stale and nothing needs invalidating.
"""

import io
import pickle
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from transform_assets.core.digests import digest
from transform_assets.core.files import write_atomically
from transform_assets.graph.project import Project
from transform_assets.graph.settings import cache_dir

_SAFE_CLASSES = {
    "datetime": {"date", "datetime", "time", "timedelta", "timezone"},
    "transform_assets.graph.nodes": {"Ref", "Macro", "Unquoted"},
    "transform_assets.templating.context": {"Parsed"},
}


class _Unpickler(pickle.Unpickler):
    """Builds plain data only, so that no cache file can run code."""

    def find_class(self, module: str, name: str) -> Any:
        if name not in _SAFE_CLASSES.get(module, ()):
            raise pickle.UnpicklingError(f"{module}.{name} is not plain data")
        return super().find_class(module, name)


def _loads(content: bytes) -> Any:
    return _Unpickler(io.BytesIO(content)).load()


class ParseCache:
    def __init__(self, project: Project):
        self._project = project
        self._file = cache_dir() / "parse" / digest(project.root, project.target.name).hex()
        self._version = _code_version()
        self._stored = self._read() if project.settings.use_cache else {}
        self._used: dict[bytes, bytes] = {}

    def get[T](
        self, key: bytes, compute: Callable[[], T], env_of: Callable[[T], Mapping[str, Any] | None] | None = None
    ) -> T:
        """The result stored under `key`, or else that of `compute`.

        `env_of` gives the environment variables that a result rests on, or None if it must not be kept at all.
        """
        env = self._project.env
        result: T
        if content := self._stored.get(key):
            with suppress(Exception):  # Bad pickles fail in many ways.
                result = _loads(content)
                if not env_of or all(env.get(name) == value for name, value in (env_of(result) or {}).items()):
                    self._used[key] = content
                    return result
        result = compute()
        if not env_of or env_of(result) is not None:
            self._keep(key, result)
        return result

    def _keep(self, key: bytes, result: object) -> None:
        try:
            content = pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
        except Exception:  # A template can put any object, even a macro, into a config.
            return
        secrets = self._project.secrets
        if not (secrets and secrets.occur_in(content.decode(errors="replace"))):
            self._used[key] = content

    def _read(self) -> dict[bytes, bytes]:
        with suppress(Exception):
            content = self._file.read_bytes()
            header = len(self._version) + 4
            if content[:header] == self._header(content[header:]):
                return dict(_loads(content[header:]))
        return {}

    def _header(self, body: bytes) -> bytes:
        return self._version + zlib.crc32(body).to_bytes(4)

    def save(self) -> None:
        """Keep what this load used. A cache that cannot be written only costs time."""
        if self._project.settings.use_cache and self._used != self._stored:
            body = pickle.dumps(self._used, pickle.HIGHEST_PROTOCOL)
            with suppress(OSError):
                self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_atomically(self._file, self._header(body) + body)


def _code_version() -> bytes:
    """Changes with the code that made the results, in a release or in a checkout."""
    top = Path(__file__).parent.parent
    files = sorted(
        file
        for part in ("artifacts", "graph", "loading", "templating", "warehouse")
        for file in (top / part).rglob("*.py")
    )
    return digest(*((file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files))
