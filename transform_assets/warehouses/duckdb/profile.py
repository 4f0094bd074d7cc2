"""dbt-duckdb's profile keys."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from transform_assets.core.errors import ProjectError
from transform_assets.warehouses.profile import refuse, refuse_misspelt, require, typed

_KINDS: dict[str, type] = {
    **dict.fromkeys(("path", "database", "schema", "external_root", "use_credential_provider"), str),
    **dict.fromkeys(("config_options", "settings", "retries"), dict),
    **dict.fromkeys(("extensions", "secrets", "attach", "filesystems", "module_paths"), list),
    **dict.fromkeys(("disable_transactions", "keep_open"), bool),
}
_ATTACH_KINDS: dict[str, type] = {"path": str, "alias": str, "read_only": bool, "options": dict}
_RETRY_KINDS: dict[str, type] = {"connect_attempts": int, "query_attempts": int, "retryable_exceptions": list}
_DEFAULTS: dict[str, Any] = {
    "path": ":memory:",
    "schema": "main",
    "external_root": ".",
    "disable_transactions": False,
    "keep_open": True,
}
_PUBLIC = (*_DEFAULTS, "database", "config_options", "settings", "extensions", "use_credential_provider", "attach")
_NATIVE_ONLY = "Models are built in DuckDB's own database files. Remove the key."
_REFUSED_OF_CATALOGS = {"is_ducklake": _NATIVE_ONLY, "capabilities": _NATIVE_ONLY}
_REFUSED = _REFUSED_OF_CATALOGS | {
    "plugins": "Use `attach`, `extensions` or a source's `external_location`, or load the data in a Dagster asset.",
    "motherduck_token": _NATIVE_ONLY,
    "flights": "Python models run in this process. Remove the key.",
    "extension_repositories": "Give the extension as {name: ..., repo: ...} under `extensions`.",
}
_SECRET_KEY = re.compile(r"secret|pass|token|key|credential|connection_string|authorization", re.IGNORECASE)
_PASSWORD_IN_ADDRESS = re.compile(r"://[^/:@\s]*:([^@\s]+)@|(?:password|passwd|token)\s*=\s*('[^']*'|[^\s&;]+)")


def read(output: Mapping[str, Any]) -> dict[str, Any]:
    refuse(output, _REFUSED)
    refuse_misspelt(output, _KINDS, vital=("path", "schema"))
    options = _DEFAULTS | typed(output, _KINDS)
    path = options["path"] = str(options["path"]) or ":memory:"
    if path.lower().startswith(("md:", "motherduck:", "ducklake:")):
        raise ProjectError("MotherDuck and DuckLake are not supported as the profile's 'path'.", hint="Name a file.")
    if options.get("use_credential_provider", "aws") != "aws":
        raise ProjectError("The profile's 'use_credential_provider' can only be 'aws'.")
    if "retries" in options:
        options["retries"] = typed(options["retries"], _RETRY_KINDS, "retries.")
    _entries(options, "secrets", "type")
    _entries(options, "filesystems", "fs")
    for extension in options.get("extensions", ()):
        if isinstance(extension, dict):
            require(extension, ("name", "repo"), "extensions.")
    for entry in _entries(options, "attach", "path"):
        refuse(entry, _REFUSED_OF_CATALOGS, "attach.")
        entry |= typed(entry, _ATTACH_KINDS, "attach.")

    names = [database_name(path), *(e.get("alias") or database_name(e["path"]) for e in options.get("attach", ()))]
    if options.setdefault("database", names[0]) not in names:
        raise ProjectError(
            f"The profile's 'database' is '{options['database']}', but DuckDB names a database after its file.",
            hint=f"Remove the key, or set it to {' or '.join(names)}.",
        )
    return options


def _entries(options: Mapping[str, Any], key: str, required: str) -> list[dict[str, Any]]:
    entries: list[Any] = options.get(key, [])
    for entry in entries:
        require(typed(entry, {}) if isinstance(entry, dict) else {}, [required], f"{key}.")
    return entries


def is_in_memory(path: str) -> bool:
    return path.startswith(":memory:")


def database_name(path: str) -> str:
    if is_in_memory(path):
        return "memory"
    name = PurePath(path).name.lstrip(".").split(".")[0]
    return f"{name}_db" if name in ("main", "temp", "system") else name  # DuckDB keeps these three for itself


def public(options: Mapping[str, Any]) -> dict[str, Any]:
    hidden = set(secrets(options))

    def shown(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shown(item) for key, item in value.items()}
        if isinstance(value, list):
            return [shown(item) for item in value]
        return None if isinstance(value, str) and any(secret in value for secret in hidden) else value

    return {key: options.get(key) if key in (*_DEFAULTS, "database") else shown(options.get(key)) for key in _PUBLIC}


def secrets(options: Mapping[str, Any]) -> list[str]:
    found: list[str] = []
    for key in ("secrets", "settings", "config_options", "filesystems"):
        found += _secret_values(options.get(key))
    for entry in options.get("attach", ()):
        found += _secret_values({k: v for k, v in (entry.get("options") or {}).items() if k != "secret"})
        found += ((match[1] or match[2]).strip("'") for match in _PASSWORD_IN_ADDRESS.finditer(entry["path"]))
    return found


def _secret_values(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _secret_values(item, str(inner))
    elif isinstance(value, list):
        for item in value:
            yield from _secret_values(item, key)
    elif value and not isinstance(value, bool) and _SECRET_KEY.search(key):
        yield str(value)
