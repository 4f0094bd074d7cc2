"""The `flags` of dbt_project.yml that are `Settings`. The command line reads those that only concern it."""

from dataclasses import replace
from typing import Any

from transform_assets.core.errors import ProjectError
from transform_assets.graph.settings import Settings
from transform_assets.project.files.entries import Entry

_DEFAULTS = {"warn_error": False, "fail_fast": False, "partial_parse": True, "version_check": True}
_EVERY_WARNING = [(key, word) for key in ("error", "include") for word in ("all", "*")]


def with_project_flags(settings: Settings, project_file: Entry) -> Settings:
    """The project's flags fill in what the invocation leaves open."""
    flags = project_file.child("flags")
    flags.data = {name: value for name, value in flags.data.items() if name not in settings.explicit_flags}
    changes: dict[str, Any] = {
        name: not default for name, default in _DEFAULTS.items() if flags.get(name, bool) not in (None, default)
    }
    if (options := flags.mapping("warn_error_options")) and not settings.warn_error_options:
        with flags.errors_at("warn_error_options"):
            changes["warn_error_options"] = checked_warning_options(options)
    return replace(settings, arguments={**settings.arguments, **changes}, **changes)


def checked_warning_options(options: dict[str, Any]) -> dict[str, Any]:
    for key, names in options.items():
        if key not in ("error", "warn", "silence", "include", "exclude"):
            raise ProjectError(f"The keys are error, warn and silence, not '{key}'.")
        if not isinstance(names, list) and (key, names) not in _EVERY_WARNING:
            raise ProjectError(f"'{key}' takes a list of warnings by name.")
    return options
