"""`ta dev`: the project in the Dagster UI."""

from pathlib import Path

import click

from transform_assets.cli import options
from transform_assets.cli.invocation import Invocation, command

ADDRESS = (
    click.Option(["--host"], default="127.0.0.1", show_default=True, help="The address to listen on."),
    click.Option(["--port"], type=click.IntRange(1, 65535), default=3000, show_default=True, help="The UI's port."),
)
_DEFINITIONS = click.Option(
    ["--definitions"],
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    multiple=True,
    help="A Python file with Dagster definitions of your own, to load beside the project.",
)


@command("dev", *ADDRESS, _DEFINITIONS, options.SELECT, options.EXCLUDE)
def dev(call: Invocation) -> None:
    """Start the Dagster UI and daemon. They reload the project whenever you save a file."""
    serve_ui(call)


def serve_ui(call: Invocation, *, open_browser: bool = False) -> None:
    from transform_assets.orchestration.dev.server import serve

    def announce(url: str) -> None:
        call.console.output(f"The Dagster UI is at {url}. Stop it with Ctrl-C.")
        if open_browser:
            click.launch(url)

    flags = call.flags
    select, exclude = flags.get("select") or (), flags.get("exclude") or ()
    definitions = flags.get("definitions") or ()
    serve(call.load(), select, exclude, definitions, flags["host"], flags["port"], call.console, announce)
