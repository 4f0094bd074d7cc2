"""`debug`: whether the project, its profile and its warehouse are in working order."""

import platform
import shutil
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import click

from transform_assets.cli.invocation import Invocation, command
from transform_assets.core.errors import TaError
from transform_assets.graph.project import Project
from transform_assets.project.config import profiles
from transform_assets.warehouses import warehouse_class


@command(
    "debug",
    click.Option(["--connection"], is_flag=True, help="Check only the connection."),
    click.Option(["--config-dir"], is_flag=True, help="Print the folder of profiles.yml, and nothing else."),
)
def debug(call: Invocation) -> int:
    """Check the project file, the profile and the connection."""
    console = call.console
    if call.flags["config_dir"]:
        near = Path.cwd() if Path(profiles.FILE).is_file() else Path.home() / ".dbt"
        console.output(str(call.settings.profiles_dir or near))
        return 0
    if not call.flags["connection"]:
        for name in ("transform-assets", "dagster"):
            console.message("info", f"{name}: {version(name)}")
        console.message("info", f"python: {platform.python_version()} on {platform.platform()}")
        console.message("info", f"git: {shutil.which('git') or 'not found; only git packages need it'}")
    passed = [_check(call, folder) for folder in call.project_dirs]
    if all(passed):
        console.message("info", "All checks passed.")
    return 0 if all(passed) else 1


def _check(call: Invocation, folder: Path) -> bool:
    call.console.message("info", f"project: {folder}")
    try:
        project = call.load_config(folder)
        _describe(call, project)
        warehouse = warehouse_class(project.target.type)(project, call.console)
        with closing(warehouse), warehouse.connection() as connection:
            connection.execute("select 1")
    except TaError as error:
        call.console.message("error", str(error))
        return False
    call.console.message("info", "connection: OK")
    return True


def _describe(call: Invocation, project: Project) -> None:
    target = project.target
    facts = {"profile": target.profile_name, "target": target.name, "type": target.type}
    for key, value in (facts | warehouse_class(target.type).public_options(target.options)).items():
        if value not in (None, "", [], {}):
            call.console.message("info", f"  {key}: {value}")
