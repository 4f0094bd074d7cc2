"""Jinja inside YAML files: profiles, projects, packages and properties."""

from collections.abc import Mapping
from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.graph.settings import Settings
from transform_assets.templating import standard
from transform_assets.templating.jinja.compiler import render, render_native
from transform_assets.templating.jinja.literal import has_jinja
from transform_assets.templating.jinja.tracing import explain
from transform_assets.templating.standard import UNSET, Return

KeyPath = tuple[Any, ...]


class _Names(dict[str, Any]):
    """Jinja's own globals are fetched on use, so that a file without Jinja never imports it."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in standard.JINJA_GLOBALS

    def __missing__(self, name: str) -> Any:
        return standard.jinja_global(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default


class ValueRenderer:
    """Renders the strings of loaded YAML. `names` adds to the standard ones: `target`, `project_name`, `doc`."""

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
        def env_var(var: str, default: Any = UNSET) -> Any:
            return standard.read_env_var(env, var, default, secrets_allowed=secrets_allowed)

        self._names = _Names(
            standard.FUNCTIONS,
            env_var=env_var,
            modules=standard.Modules(on_clock=lambda: None),
            flags=standard.flags_of(settings),
            run_started_at=settings.started_at,
            invocation_id=settings.invocation_id,
            thread_id="MainThread",
            log=lambda msg, info=False: "",
            print=lambda msg: "",
            **names or {},
        )
        self._names["var"] = standard.Var(variables, lambda text: render(text, self._names), required=vars_required)

    def render(self, value: Any, path: str | None = None) -> Any:
        """A copy with every string rendered. An error names `path`, and the keys that lead to the string."""
        return self._render(value, (), path)

    def _render(self, value: Any, keys: KeyPath, path: str | None) -> Any:
        if isinstance(value, dict):
            return {key: self._render(item, (*keys, key), path) for key, item in value.items()}
        if isinstance(value, list):
            return [self._render(item, (*keys, index), path) for index, item in enumerate(value)]
        return self._string(value, keys, path) if isinstance(value, str) and has_jinja(value) else value

    def _string(self, text: str, keys: KeyPath, path: str | None) -> Any:
        try:
            return plain(render_native(text, self._names))
        except Return as returned:
            return returned.value
        except Exception as error:
            explained = explain(error, path, known_names=self._names.keys)
            if keys:
                explained.message = f"In `{'.'.join(map(str, keys))}`: {explained.message}"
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
