"""dbt's flags. Each is honoured, has nothing to change here, or is refused by name."""

from pathlib import Path
from typing import Any

import click

from transform_assets.cli import values
from transform_assets.cli.completion import complete_selection
from transform_assets.graph.nodes import Kind
from transform_assets.graph.selection import INDIRECT_MODES


class MultiValueOption(click.Option):
    """Takes every word up to the next flag, as in `--select a b`."""

    def __init__(self, declarations: list[str], **attributes: Any):
        super().__init__(declarations, multiple=True, **attributes)


def _variables(*names: str) -> list[str]:
    return [f"{prefix}{name.upper().replace('-', '_')}" for name in names for prefix in ("DBT_ENGINE_", "DBT_")]


def _value(name: str, help: str, *aliases: str, older: tuple[str, ...] = (), **attributes: Any) -> click.Option:
    """A flag that its environment variables can set too. One without help stays out of `--help`."""
    attributes.setdefault("envvar", _variables(name, *older))
    declarations = [f"--{name}/--no-{name}" if attributes.get("is_flag") else f"--{name}", *aliases]
    return click.Option(declarations, help=help, hidden=not help, **attributes)


def _switch(name: str, help: str, *aliases: str, default: bool = False, **attributes: Any) -> click.Option:
    return _value(name, help, *aliases, is_flag=True, default=default, **attributes)


def _choice(name: str, help: str, *choices: str) -> click.Option:
    """The first choice is the default."""
    return _value(name, help, type=click.Choice(choices, case_sensitive=False), default=choices[0])


def _refused(name: str, reason: str, *aliases: str, **attributes: Any) -> click.Option:
    """A flag that is accepted only at its default."""
    default = attributes.get("default")

    def refuse(context: click.Context, _: click.Parameter, value: Any) -> None:
        if bool(value) != bool(default) and not context.resilient_parsing:
            raise click.UsageError(f"--{'no-' if default else ''}{name} is not supported: {reason}.")

    return _value(name, "", *aliases, callback=refuse, expose_value=False, **attributes)


def _kinds(name: str, help: str, *more: str) -> click.Option:
    names = [kind.value for kind in Kind if kind is not Kind.OPERATION]
    choice = click.Choice([*names, *more], case_sensitive=False)
    return MultiValueOption(
        [f"--{name}s", f"--{name}"], help=help, type=choice, metavar="TYPE...", envvar=_variables(f"{name}s")
    )


_FOLDER = click.Path(file_okay=False, path_type=Path)
_LEVELS = ("info", "debug", "warn", "error", "none")
_SELECTOR: dict[str, Any] = {"metavar": "TERM...", "shell_complete": complete_selection}

SELECT = MultiValueOption(["--select", "-s", "--models", "--model", "-m"], help="The nodes to include.", **_SELECTOR)
EXCLUDE = MultiValueOption(["--exclude"], help="The nodes to leave out.", **_SELECTOR)
SELECTOR = click.Option(["--selector"], help="A selection from selectors.yml.", metavar="NAME")
SELECTION = (SELECT, EXCLUDE, SELECTOR)
# To `ls`, --models means --select with --resource-type model.
LIST_SELECTION = (
    MultiValueOption(["--select", "-s"], help=SELECT.help, **_SELECTOR),
    MultiValueOption(["--models", "--model", "-m"], help="The models to include.", **_SELECTOR),
    EXCLUDE,
    SELECTOR,
)
RESOURCE_TYPES = (
    _kinds("resource-type", "Keep only these kinds of node.", "default", "all"),
    _kinds("exclude-resource-type", "Leave out these kinds of node.", "default"),
)

FULL_REFRESH = _switch("full-refresh", "Rebuild incremental models and seeds from nothing.", "-f")
EMPTY = _switch("empty", "Build from no rows. Empties tables, views and seeds; keeps incremental and snapshot rows.")
STORE_FAILURES = _switch("store-failures", "Keep each test's failing rows in a table.")
INTROSPECT = _switch("introspect", "Let macros query the warehouse while compiling.", default=True)
SHOW = click.Option(["--show"], is_flag=True, help="Print the first rows of each seed.")
WINDOWS = (
    _value("event-time-start", "Where microbatch and partitioned models start.", type=values.moment, metavar="TIME"),
    _value("event-time-end", "Where they end, exclusive.", type=values.moment, metavar="TIME"),
    _value("sample", "Read only a window of parents with an event_time: '3 days'.", type=values.sample, metavar="SPAN"),
)
SAVED_QUERIES = tuple(
    _refused(name, "saved queries are loaded, but never exported", is_flag=True)
    for name in ("export-saved-queries", "include-saved-query")
)
INJECT_CTES = _refused("inject-ephemeral-ctes", "ephemeral models are always inlined", is_flag=True, default=True)
CLEAN_OUTSIDE = _refused("clean-project-files-only", "nothing outside a project is deleted", is_flag=True, default=True)

# These tune dbt's parser, caches, hints and telemetry, and never change a result.
_SWITCHES_WITHOUT_EFFECT = (
    *("partial-parse-file-diff", "static-parser", "use-experimental-parser", "use-fast-test-edges"),
    *("cache-selected-only", "log-cache-events", "populate-cache"),
    *("hints-enabled", "macro-debugging", "show-all-deprecations", "show-resource-report", "use-colors-file"),
    "send-anonymous-usage-stats",
)
_VALUES_WITHOUT_EFFECT = ("maximum-seed-size-mib", "partial-parse-file-path", "printer-width", "sqlparse", "v2-parser")

COMMON = (
    _value("project-dir", "A project's folder. Repeat it for one graph of several.", type=_FOLDER, multiple=True),
    _value("profiles-dir", "The folder of profiles.yml.", type=_FOLDER),
    _value("profile", "A profile other than the project's own."),
    _value("target", "The profile's output to use.", "-t"),
    _value("target-path", "Where artifacts go.", type=_FOLDER),
    click.Option(["--vars"], help="Values for var(): '{name: value}'.", type=values.mapping, metavar="YAML"),
    click.Option(["--threads"], help="How many nodes run at once.", type=click.IntRange(min=1), metavar="N"),
    _switch("single-threaded", ""),
    _choice("indirect-selection", "Which tests follow the selected nodes.", *INDIRECT_MODES),
    _value("state", "The artifacts of an earlier run.", type=_FOLDER, older=("artifact-state-path",)),
    _switch("defer", "Read unselected, unbuilt parents where that run built them.", older=("defer-to-state",)),
    _value("defer-state", "Other artifacts than --state to defer to.", type=_FOLDER),
    _switch("favor-state", "Defer even where the parent exists here.", older=("favor-state-mode",)),
    _switch("fail-fast", "Stop at the first failure.", "-x"),
    _switch("warn-error", "Treat warnings as errors."),
    _value(
        "warn-error-options", "'{error: all, warn: [..], silence: [..]}'", type=values.warning_options, metavar="YAML"
    ),
    _switch("partial-parse", "Use the parse cache.", default=True),
    _switch("write-json", "Write the JSON artifacts.", default=True),
    _switch("version-check", "Check require-dbt-version.", default=True),
    _switch("quiet", "Print only results and errors.", "-q"),
    _switch("debug", "Print debug messages as well.", "-d"),
    _switch("print", "Print what macros print().", default=True),
    _switch("use-colors", "Use colours on a terminal.", default=True),
    _choice("log-format", "How messages are printed.", "default", "text", "debug", "json"),
    _choice("log-level", "The least level that is printed.", *_LEVELS),
    _value("log-path", "A folder in which to keep dbt.log.", type=_FOLDER),
    _choice("log-format-file", "", "debug", "default", "text", "json"),
    _choice("log-level-file", "", *sorted(_LEVELS)),
    _value("log-file-max-bytes", "", type=click.IntRange(min=0), default=10 * 2**20),
    _refused("use-v2-parser", "projects are read by this program's own parser", is_flag=True),
    _refused("upload-to-artifacts-ingest-api", "nothing is sent to dbt Cloud", is_flag=True),
    _refused("snowflake-projects-otel", "no traces are exported", is_flag=True),
    _refused("record-timing-info", "use a profiler such as cProfile instead", "-r", envvar=None),
    *(_switch(name, "", expose_value=False) for name in _SWITCHES_WITHOUT_EFFECT),
    *(_value(name, "", expose_value=False) for name in _VALUES_WITHOUT_EFFECT),
)

# The flags of a command that dbt_project.yml may set too. Loading a project applies those in `config/flags.py`.
PROJECT_FLAGS = frozenset(
    {"debug", "indirect_selection", "write_json", "use_colors"}
    | {"log_format", "log_format_file", "log_level", "log_level_file"}
)
