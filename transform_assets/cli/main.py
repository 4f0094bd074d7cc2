"""The entry point of `ta`: it finds the command, and reads dbt's ways of writing flags."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import click

from transform_assets.cli import options
from transform_assets.core.errors import ProjectError, did_you_mean
from transform_assets.core.garbage_collection import reduced_gc
from transform_assets.core.secrets import Secrets
from transform_assets.graph.project import DBT_VERSION
from transform_assets.project.files.dotenv import environment

# Each command's module and name there. A module is imported only when its command is wanted.
_COMMANDS = {
    "build": "build:build",
    "run": "build:run",
    "test": "build:test",
    "seed": "build:seed",
    "snapshot": "build:snapshot",
    "clone": "build:clone",
    "retry": "retry:retry",
    "dev": "dev:dev",
    "ls": "ls:ls",
    "list": "ls:ls",
    "parse": "ls:parse",
    "compile": "compile:compile_",
    "show": "compile:show",
    "run-operation": "operations:run_operation",
    "source": "operations:source",
    "docs": "docs:docs",
    "lineage": "lineage:lineage",
    "deps": "deps_and_clean:deps",
    "clean": "deps_and_clean:clean",
    "debug": "debug:debug",
    "init": "init:init",
}
_VERSION = f"transform-assets %(version)s (runs projects as dbt {DBT_VERSION} does)"
_TAKE_A_VALUE = {name for option in options.COMMON if not option.is_flag for name in option.opts}


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in _COMMANDS if name != "list"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(import_module(f"transform_assets.cli.commands.{module}"), name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Flags may stand before the command, so they are moved behind it."""
        command: click.Command | None = self
        names: list[str] = []
        early: list[str] = []
        rest = list(args)
        while rest and isinstance(command, click.Group):
            word = rest.pop(0)
            if word.startswith("-") or (early and early[-1] in _TAKE_A_VALUE):
                early.append(word)
            else:
                names.append(word)
                known, command = command.list_commands(ctx), command.get_command(ctx, word)
                if command is None and not ctx.resilient_parsing:
                    hint = did_you_mean(word, known) or f"Choose one of {', '.join(known)}."
                    raise click.UsageError(f"There is no command '{word}'. {hint}")
        return super().parse_args(ctx, names + _repeat_flags(early + rest, command))


def _repeat_flags(words: list[str], command: click.Command | None) -> list[str]:
    """`--select a b` becomes `--select a --select b`."""
    parameters = command.params if command else ()
    several = {name for option in parameters if isinstance(option, options.MultiValueOption) for name in option.opts}
    repeated: list[str] = []
    flag = None
    for word in words:
        if word.startswith("-"):
            if flag and repeated[-1] == flag:
                raise click.UsageError(f"{flag} needs a value before {word}.")
            flag = next((name for name in (word.partition("=")[0], word[:2]) if name in several), None)
        elif flag and repeated[-1] != flag:
            repeated.append(flag)
        repeated.append(word)
    return repeated


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(None, "--version", "-V", "-v", package_name="transform-assets", message=_VERSION)
def program() -> None:
    """Run a dbt project as Dagster assets. Commands and flags are dbt's: see `ta COMMAND --help`."""


def main(argv: Sequence[str] | None = None) -> int:
    """The exit code is 0 for success, 1 if a node failed, and 2 if the project or the command is wrong."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows knows few characters; that must not end a build.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with reduced_gc():
            return program.main(words, None if argv is None else "ta", standalone_mode=False, obj=words) or 0
    except click.ClickException as error:
        label = "Error: " if words else ""  # without any word, the message is the help
        click.echo(_known_secrets(words).mask(label + error.format_message()), err=True)
    except click.Abort:
        click.echo("Interrupted.", err=True)
    return 2


def _known_secrets(words: Sequence[str]) -> Secrets:
    """Those of the shell and of .env files. The flags could not be read, so any folder in them may be a project."""
    secrets = Secrets.of_environment(os.environ)
    for folder in filter(Path.is_dir, {Path(), *(Path(word.removeprefix("--project-dir=")) for word in words)}):
        with suppress(ProjectError, OSError):  # a broken .env must not hide the error at hand
            secrets.update(Secrets.of_environment(environment(folder.resolve())))
    return secrets
