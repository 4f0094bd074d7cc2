"""Jinja inside YAML files: profiles, projects, packages and properties."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from transform_assets.graph.errors import TemplateError
from transform_assets.graph.settings import Settings
from transform_assets.templating import standard
from transform_assets.templating.compiler import render, render_native
from transform_assets.templating.literal import has_jinja
from transform_assets.templating.standard import UNSET, Return
from transform_assets.templating.tracing import explain

KeyPath = tuple[Any, ...]


class _Names(dict[str, Any]):
    """Jinja's own globals are fetched on use, so that a file without Jinja never imports it."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in standard.JINJA_GLOBALS

    def __missing__(self, name: str) -> Any:
        return standard.jinja_global(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


class ValueRenderer:
    """Renders the strings of loaded YAML, and notes what they read.

    `names` adds to the standard ones: `target`, `project_name`, `doc`.
    """

    def __init__(
        self,
        settings: Settings,
        env: Mapping[str, str],
        variables: Mapping[str, Any],
        names: Mapping[str, Any] | None = None,
        *,
        secrets_allowed: bool = False,
        vars_required: bool = True,
    ):
        self.vars_read: dict[str, Any] = {}
        self.env_read: dict[str, str | None] = {}
        self.read_clock = False

        def env_var(var: str, default: Any = UNSET) -> Any:
            value = standard.read_env_var(env, var, default, secrets_allowed=secrets_allowed)
            self.env_read[var] = env.get(var)
            return value

        self._names = _Names(
            standard.FUNCTIONS,
            env_var=env_var,
            modules=standard.Modules(partial(setattr, self, "read_clock", True)),
            flags=standard.flags_of(settings),
            run_started_at=settings.started_at,
            invocation_id=settings.invocation_id,
            thread_id="MainThread",
            log=lambda msg, info=False: "",
            print=lambda msg: "",
            **names or {},
        )
        self._names["var"] = standard.Var(
            variables,
            lambda text: render(text, self._names),
            required=vars_required,
            on_read=self.vars_read.__setitem__,
        )

    def render(self, value: Any, path: str | None = None, skip: Callable[[KeyPath], bool] = lambda keys: False) -> Any:
        """A copy with every string rendered, but for those below a key path that `skip` accepts.

        An error names `path`, and carries the key path of the failing string as `keys`.
        """
        return self._render(value, (), path, skip)

    def _render(self, value: Any, keys: KeyPath, path: str | None, skip: Callable[[KeyPath], bool]) -> Any:
        if isinstance(value, str):
            return self._string(value, keys, path) if has_jinja(value) and not skip(keys) else value
        if isinstance(value, dict) and not skip(keys):
            return {key: self._render(item, (*keys, key), path, skip) for key, item in value.items()}
        if isinstance(value, list) and not skip(keys):
            return [self._render(item, (*keys, index), path, skip) for index, item in enumerate(value)]
        return value

    def _string(self, text: str, keys: KeyPath, path: str | None) -> Any:
        try:
            return plain(render_native(text, self._names))
        except Return as returned:
            return returned.value
        except Exception as error:
            explained = explain(error, path, known_names=self._names.keys)
            if keys:
                explained.message = f"In `{'.'.join(map(str, keys))}`: {explained.message}"
            explained.keys = keys  # type: ignore[attr-defined]
            raise explained from None


def plain(value: Any) -> Any:
    """What a template produced, as data that can be stored: a relation becomes its name."""
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [plain(item) for item in value]
    if type(value).__module__ == "datetime":
        return value
    if hasattr(type(value), "_undefined_message"):
        raise TemplateError(f"{value._undefined_message}.", hint="Check its spelling, or put text in quotes.")
    return str(value)
