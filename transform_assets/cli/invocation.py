"""One call of a command: its flags as settings, its project, its selection, and how it ends."""

import os
import re
import shlex
import traceback
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from transform_assets.cli import options
from transform_assets.cli.console import Console
from transform_assets.core.errors import ProjectError, TaError
from transform_assets.core.secrets import Secrets
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.project import PROJECT_FILE, Project
from transform_assets.graph.selection import select
from transform_assets.graph.settings import Settings
from transform_assets.project import load, load_config
from transform_assets.project.config.folders import Folders
from transform_assets.project.files.dotenv import environment
from transform_assets.project.files.yaml_files import read_yaml

# The flags that are fields of Settings under the same name.
_SETTINGS = (
    *("profile", "target", "target_path", "vars", "threads", "version_check", "partial_parse", "write_json"),
    *("full_refresh", "empty", "event_time_start", "event_time_end", "store_failures", "fail_fast", "introspect"),
    *("warn_error", "warn_error_options", "state", "defer_state", "defer", "favor_state", "debug"),
)
_EXPLICIT = (ParameterSource.COMMANDLINE, ParameterSource.ENVIRONMENT)


class Invocation:
    def __init__(self, name: str, flags: Mapping[str, Any], context: click.Context, console: Console):
        self.name = name
        self.flags = flags
        self.context = context
        self.console = console

    @cached_property
    def project_dirs(self) -> list[Path]:
        return _project_dirs(self.flags)

    @cached_property
    def settings(self) -> Settings:
        flags = self.flags
        start, end = flags.get("event_time_start"), flags.get("event_time_end")
        if (start is None) != (end is None):
            raise ProjectError("--event-time-start and --event-time-end go together.", hint="Give both, or neither.")
        if start and end and start >= end:
            raise ProjectError("--event-time-start must lie before --event-time-end.")
        if flags["defer"] and not (flags["state"] or flags["defer_state"]) and "select" in flags:
            raise ProjectError("--defer needs an earlier run.", hint="Pass --state with the folder of its artifacts.")
        fields = {name: flags[name] for name in _SETTINGS if flags.get(name) is not None}
        if flags["single_threaded"]:
            fields["threads"] = 1
        if sample := flags.get("sample"):
            fields["sample"] = sample["start"], sample["end"]
        return Settings(
            command=self.name,
            invocation_id=self.console.invocation_id,
            arguments=self._arguments(),
            explicit_flags=frozenset(name for name in flags if self.context.get_parameter_source(name) in _EXPLICIT),
            working_dir=Path.cwd() if len(self.project_dirs) == 1 else None,
            profiles_dir=flags["profiles_dir"] and flags["profiles_dir"].resolve(),
            **fields,
        )

    @cached_property
    def project_settings(self) -> Settings:
        """The settings with the first project's `flags`, for what the command itself decides."""
        return Folders(self.project_dirs[0], self.settings).settings

    def _arguments(self) -> dict[str, Any]:
        """The flags as dbt records them, which `retry` reads back."""
        given = {name: _as_json(value) for name, value in self.flags.items() if value is not None}
        return given | {
            "which": self.name,
            "vars": self.flags["vars"] or {},
            "project_dir": os.pathsep.join(map(str, self.project_dirs)),
            "invocation_command": shlex.join(["ta", *map(self._without_secrets, self.context.obj or ())]),
        }

    def _without_secrets(self, word: str) -> str:
        """YAML's escapes and the shell's quotes could hide a secret from masking, so mappings are left out."""
        return "..." if ":" in word and re.search(r"[{\s]", word) else self.console.secrets.mask(word)

    def load(self) -> Graph:
        graph = load(self.project_dirs, self.settings)
        if len({project.target_path for project in graph.projects.values()}) < len(graph.projects):
            hint = "Give a relative --target-path: each project then has its own."
            raise ProjectError("Several projects would write their artifacts to one folder.", hint=hint)
        for project in graph.projects.values():
            self._take_secrets_and_warnings(project)
        return graph

    def load_config(self, folder: Path) -> Project:
        """dbt_project.yml and the profile, without the nodes."""
        project = load_config(folder, self.settings)
        self._take_secrets_and_warnings(project)
        return project

    def _take_secrets_and_warnings(self, project: Project) -> None:
        for secret in project.secrets:
            self.console.secrets.add(secret)
        for warning in project.warnings:
            self.console.message("warning", warning.message)

    def warn(self, name: str, message: str) -> None:
        """`name` is dbt's for the warning, which --warn-error-options goes by."""
        level = self.project_settings.warning_level(name)
        if level == "error":
            raise ProjectError(message, hint=f"This warning, {name}, is set to be an error.")
        if level == "warn":
            self.console.message("warning", message)

    def select(self, graph: Graph, kinds: Collection[Kind] | None = None) -> set[str]:
        """What the flags select among these kinds of node, imported ones included."""
        flags = self.flags
        state = None
        if flags["state"]:
            from transform_assets.artifacts.state import EarlierRun

            state = EarlierRun(graph, flags["state"], self.warn)
        if flags["selector"] and (flags["select"] or flags["exclude"]):
            self.console.message("warning", "--selector takes the place of --select and --exclude.")
        return select(
            graph,
            flags["select"] or flags.get("models", ()),
            flags["exclude"],
            selector=flags["selector"],
            indirect=flags["indirect_selection"],
            kinds=kinds,
            state=state,
            warn=self.warn,
        )

    def select_own(self, graph: Graph, kinds: Collection[Kind]) -> set[str]:
        """The selected nodes that can be run: no imported one and, as in dbt, none whose file is empty."""
        nodes = (graph.nodes[key] for key in self.select(graph, kinds))
        return {node.unique_id for node in nodes if not node.imported and not _is_empty(node)}

    def kinds(self, default: Collection[Kind], every: Collection[Kind] | None = None) -> set[Kind]:
        """The kinds of node that --resource-type and --exclude-resource-type leave to a command."""
        groups = {"default": default, "all": every or default}

        def named(names: Collection[str]) -> set[Kind]:
            return {kind for name in names for kind in groups.get(name) or [Kind(name)]}

        wanted = named(self.flags.get("resource_types") or ["default"]) & set(groups["all"])
        return wanted - named(self.flags.get("exclude_resource_types", ()))


def command(
    name: str, *parameters: click.Parameter, which: str | None = None
) -> Callable[[Callable[[Invocation], int | None]], click.Command]:
    """A command that takes these flags and the common ones. `which` is dbt's `flags.WHICH`, if not its name."""

    def declare(action: Callable[[Invocation], int | None]) -> click.Command:
        def callback(**_: Any) -> int:
            return _run_command(which or name, action, click.get_current_context())

        return click.Command(name, params=[*parameters, *options.COMMON], callback=callback, help=action.__doc__)

    return declare


def _run_command(name: str, action: Callable[[Invocation], int | None], context: click.Context) -> int:
    try:
        env = environment(Path.cwd())
        secrets = Secrets.of_environment(env)
        flags = _all_flags(context, env)
        with env.exported():
            console = Console(flags, secrets)
    except (OSError, TaError) as error:
        raise click.ClickException(_explain(error)) from None
    try:
        with env.exported_between_turns():
            return action(Invocation(name, flags, context, console)) or 0
    except click.ClickException:
        raise
    except KeyboardInterrupt:
        console.message("error", "Interrupted.")
    except Exception as error:
        if not isinstance(error, TaError):
            console.message("debug", traceback.format_exc())
        console.message("error", _explain(error))
    finally:
        console.close()
    return 2


def _explain(error: Exception) -> str:
    if isinstance(error, TaError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, UnicodeEncodeError) and error.encoding != "utf-8":
        return f"This system's encoding, {error.encoding}, cannot spell {error.object!a}.\nSet PYTHONUTF8=1."
    return f"{type(error).__name__}: {error}\nThis is a fault in transform-assets. --debug shows where it happened."


def _all_flags(context: click.Context, env: Mapping[str, str]) -> dict[str, Any]:
    """Below the command line and the shell's variables come those of .env, and then dbt_project.yml's `flags`."""
    flags = dict(context.params)
    unset = {
        parameter.name: parameter
        for parameter in context.command.params
        if parameter.name in flags and context.get_parameter_source(parameter.name) is ParameterSource.DEFAULT
    }
    for name, parameter in list(unset.items()):
        if text := next(filter(None, map(env.get, parameter.envvar or ())), None):
            value = parameter.type.split_envvar_value(text) if parameter.multiple else text
            flags[name] = unset.pop(name).type_cast_value(context, value)
            context.set_parameter_source(name, ParameterSource.ENVIRONMENT)
    for name, value in _project_flags(flags).items():
        if name in unset and name in options.PROJECT_FLAGS and value is not None:
            try:
                flags[name] = unset[name].type_cast_value(context, str(value))
            except click.BadParameter as error:
                raise click.ClickException(f"{PROJECT_FILE}: flags.{name}: {error.message}") from None
    return flags


def _project_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    try:
        declared = read_yaml(_project_dirs(flags)[0] / PROJECT_FILE, PROJECT_FILE).get("flags")
    except ProjectError:  # loading the project reports it, if the command needs one
        return {}
    return declared if isinstance(declared, dict) else {}


def _project_dirs(flags: Mapping[str, Any]) -> list[Path]:
    if flags["project_dir"]:
        return list(dict.fromkeys(folder.resolve() for folder in flags["project_dir"]))
    here = Path.cwd()
    return [next((folder for folder in (here, *here.parents) if (folder / PROJECT_FILE).is_file()), here)]


def _is_empty(node: Node) -> bool:
    return node.kind in (Kind.MODEL, Kind.ANALYSIS, Kind.TEST) and not node.test and not node.raw_code.strip()


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_as_json(item) for item in value]
    return str(value) if isinstance(value, Path | datetime) else value
