"""The parse cache: the results of slow, pure steps, each under a digest of all that went into it.

The graph itself is built afresh at every load, so no result can be stale and nothing needs invalidating.
"""

import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from transform_assets.core.cache import CacheFile, unpickle
from transform_assets.graph.nodes import Macro, Ref, Unquoted
from transform_assets.graph.project import Project
from transform_assets.templating.context import Parsed


class ParseCache:
    def __init__(self, project: Project):
        self._project = project
        self._file = CacheFile("parse", (project.root, project.target.name))
        self._stored: dict[bytes, bytes] = (project.settings.partial_parse and self._file.read()) or {}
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
                result = unpickle(content, Ref, Macro, Unquoted, Parsed)
                if not env_of or all(env.get(name) == value for name, value in (env_of(result) or {}).items()):
                    self._used[key] = content
                    return result
        result = compute()
        if not env_of or env_of(result) is not None:
            self._keep(key, result)
        return result

    def _keep(self, key: bytes, result: object) -> None:
        try:
            content = pickle.dumps(result)
        except Exception:  # A template can put any object, even a macro, into a config.
            return
        secrets = self._project.secrets
        if not (secrets and secrets.occur_in(content.decode(errors="replace"))):
            self._used[key] = content

    def save(self) -> None:
        """Keep what this load used."""
        if self._project.settings.partial_parse and self._used != self._stored:
            self._file.write(self._used)
