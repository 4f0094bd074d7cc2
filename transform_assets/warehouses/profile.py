"""Checks that every warehouse makes on the keys of a profile's output."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from transform_assets.core.errors import ProjectError, did_you_mean

_ADDRESS = re.compile(r"\w{2,}:|:memory:|\w+\s*=")  # a URL, a prefix such as sqlite:, or a connection string
_BOOLEANS = {"true": True, "false": False}
_KIND_NAMES = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "a mapping"}


def typed(options: Mapping[str, Any], kinds: Mapping[str, type], within: str = "") -> dict[str, Any]:
    """The options that have a value, each of its kind. `env_var()` gives text, so numbers and flags may be text."""
    checked = {key: value for key, value in options.items() if value is not None}
    for key in kinds.keys() & checked.keys():
        kind, value = kinds[key], checked[key]
        if kind is str and not isinstance(value, list | dict):
            checked[key] = str(value)
        elif kind is int and str(value).strip().isdecimal():
            checked[key] = int(value)
        elif kind is bool and str(value).lower() in _BOOLEANS:
            checked[key] = _BOOLEANS[str(value).lower()]
        elif not isinstance(value, kind):
            raise ProjectError(f"The profile's '{within}{key}' must be {_KIND_NAMES[kind]}.")
    return checked


def require(options: Mapping[str, Any], keys: Iterable[str], within: str = "") -> None:
    if missing := [f"'{within}{key}'" for key in keys if key not in options]:
        raise ProjectError(f"The profile has no {' and no '.join(missing)}.", hint="Add what is missing to the target.")


def refuse_misspelt(options: Mapping[str, Any], known: Iterable[str], vital: Iterable[str]) -> None:
    """dbt ignores unknown keys, so that a slip in one that has a default sends the data somewhere else."""
    absent = [key for key in vital if key not in options]
    for key in options.keys() - set(known):
        if hint := did_you_mean(str(key), absent):
            raise ProjectError(f"The profile has the unknown key '{key}'.", hint=hint)


def refuse(options: Mapping[str, Any], remedies: Mapping[str, str], within: str = "") -> None:
    for key, remedy in remedies.items():
        if options.get(key):
            raise ProjectError(f"The profile's '{within}{key}' is not supported.", hint=remedy)


def local_file(path: str, working_dir: Path) -> Path | None:
    """The file that a path of the profile or a model's config names, unless it is an address of another kind."""
    return None if _ADDRESS.match(path) else working_dir / Path(path).expanduser()
