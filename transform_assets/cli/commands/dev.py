"""`ta dev`: the project in the Dagster UI."""

import click

from transform_assets.cli import options
from transform_assets.cli.invocation import Invocation, command

ADDRESS = (
    click.Option(["--host"], default="127.0.0.1", show_default=True, help="The address to listen on."),
    click.Option(["--port"], type=click.IntRange(1, 65535), default=3000, show_default=True, help="The UI's port."),
)


@command("dev", *ADDRESS, options.SELECT, options.EXCLUDE)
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
    serve(call.load(), select, exclude, flags["host"], flags["port"], call.console, announce)
