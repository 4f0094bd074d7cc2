"""The names that every template has, in YAML as in SQL."""

import datetime
import itertools
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NoReturn

from transform_assets.core.digests import hash_of
from transform_assets.core.errors import TemplateError
from transform_assets.core.secrets import SECRET_PREFIX
from transform_assets.graph.project import DBT_VERSION, Target
from transform_assets.graph.settings import Settings
from transform_assets.warehouses import warehouse_class

UNSET: Any = object()
JINJA_GLOBALS = ("range", "dict", "lipsum", "cycler", "joiner", "namespace")

_ITERTOOLS = (
    *("count", "cycle", "repeat", "accumulate", "chain", "compress", "islice", "starmap", "tee", "zip_longest"),
    *("product", "permutations", "combinations", "combinations_with_replacement"),
)


class Return(BaseException):
    """Carries the value of `return()` out of a macro. Not an Exception, so that nothing on the way catches it."""

    def __init__(self, value: Any):
        self.value = value


def _return(data: Any) -> NoReturn:
    raise Return(data)


def _fromjson(string: str, default: Any = None) -> Any:
    with suppress(ValueError, TypeError):
        return json.loads(string)
    return default


def _set(value: Iterable[Any], default: Any = None) -> Any:
    with suppress(TypeError):
        return set(value)
    return default


def _tojson(value: Any, default: Any = None, sort_keys: bool = False) -> Any:
    with suppress(ValueError):
        return json.dumps(value, sort_keys=sort_keys)
    return default


def _fromyaml(value: str, default: Any = None) -> Any:
    import yaml

    with suppress(yaml.YAMLError, AttributeError, ValueError):
        return yaml.safe_load(value)
    return default


def _toyaml(value: Any, default: Any = None, sort_keys: bool = False) -> Any:
    import yaml

    with suppress(yaml.YAMLError, ValueError):
        return yaml.safe_dump(value, sort_keys=sort_keys)
    return default


def _zip(*args: Iterable[Any], default: Any = None) -> Any:
    with suppress(TypeError):
        return zip(*args, strict=False)
    return default


def _diff_of_two_dicts(dict_a: Mapping[str, list[str]], dict_b: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """What the lists of the first hold and those of the second don't, whatever the case."""
    other = {key.casefold(): {item.casefold() for item in items} for key, items in dict_b.items()}
    left = {
        key: [i for i in items if i.casefold() not in other.get(key.casefold(), ())] for key, items in dict_a.items()
    }
    return {key: items for key, items in left.items() if items or key.casefold() not in other}


FUNCTIONS: dict[str, Any] = {
    "return": _return,
    "fromjson": _fromjson,
    "tojson": _tojson,
    "fromyaml": _fromyaml,
    "toyaml": _toyaml,
    "set": _set,
    "set_strict": lambda value: set(value),
    "zip": _zip,
    "zip_strict": lambda *args: zip(*args, strict=False),
    "local_md5": lambda value: hash_of("md5", value),
    "diff_of_two_dicts": _diff_of_two_dicts,
    "dbt_version": DBT_VERSION,
    "otel_trace_id": None,
    "otel_span_id": None,
}


class Modules:
    """`modules`, each as a dictionary of what it offers, since a real module leads on to all of Python."""

    def __init__(self, on_clock: Callable[[], None]):
        self._on_clock = on_clock

    @property
    def datetime(self) -> dict[str, Any]:
        self._on_clock()
        return {
            name: getattr(datetime, name) for name in ("date", "datetime", "time", "timedelta", "tzinfo", "timezone")
        }

    @property
    def re(self) -> dict[str, Any]:
        return {name: getattr(re, name) for name in re.__all__}

    @property
    def itertools(self) -> dict[str, Any]:
        return {name: getattr(itertools, name) for name in _ITERTOOLS}

    @property
    def pytz(self) -> dict[str, Any]:
        import pytz

        return {name: getattr(pytz, name) for name in vars(pytz)["__all__"]}


def jinja_global(name: str) -> Any:
    from transform_assets.templating.jinja.sandbox import environment

    return environment(False, False).globals[name]


def flags_of(settings: Settings) -> SimpleNamespace:
    given = {name.upper(): value for name, value in settings.arguments.items()}
    own = ("full_refresh", "empty", "store_failures", "fail_fast", "introspect", "write_json", "debug", "warn_error")
    return SimpleNamespace(
        **given | {name.upper(): getattr(settings, name) for name in own} | {"WHICH": settings.command}
    )


def target_of(target: Target) -> dict[str, Any]:
    named = {"name": target.name, "target_name": target.name, "profile_name": target.profile_name}
    placed = {"type": target.type, "threads": target.threads, "database": target.database, "schema": target.schema}
    return warehouse_class(target.type).public_options(target.options) | named | placed


def read_env_var(env: Mapping[str, str], name: str, default: Any, *, secrets_allowed: bool = False) -> Any:
    if name.startswith(SECRET_PREFIX) and not secrets_allowed:
        raise TemplateError(
            f"The secret environment variable {name} cannot be read here.",
            hint="Secrets are for profiles.yml and packages.yml only, since SQL ends up in logs and artifacts.",
        )
    if name in env:
        return env[name]
    if default is UNSET:
        raise TemplateError(
            f"The environment variable {name} is not set.", hint=f"Set it, or give a default: env_var('{name}', '...')."
        )
    return default


class Verbatim(str):
    """The value of a var that is data, so braces in it are not Jinja."""

    __slots__ = ()


class Var:
    """`var`. A value that holds Jinja is rendered on use."""

    def __init__(
        self,
        values: Mapping[str, Any],
        render: Callable[[str], Any],
        *,
        required: bool,
        on_read: Callable[[str, Any], None] = lambda name, value: None,
    ):
        self._values = values
        self._render = render
        self._required = required
        self._on_read = on_read

    def has_var(self, var_name: str) -> bool:
        self._on_read(var_name, self._values.get(var_name))
        return var_name in self._values

    def __call__(self, var_name: str, default: Any = UNSET) -> Any:
        if self.has_var(var_name):
            value = self._values[var_name]
            if isinstance(value, Verbatim):
                return str(value)
            return self._render(value) if isinstance(value, str) else _copied(value)
        if default is not UNSET:
            return default
        if not self._required:
            return None
        raise TemplateError(
            f"The var '{var_name}' is not set.",
            hint=f"Set it under `vars` in dbt_project.yml or with --vars, or give a default: var('{var_name}', ...).",
        )


def _copied(value: Any) -> Any:
    """A model that changes a list from `var()` must not change it for the models that happen to run later."""
    if isinstance(value, list):
        return [_copied(item) for item in value]
    return {key: _copied(item) for key, item in value.items()} if isinstance(value, dict) else value
