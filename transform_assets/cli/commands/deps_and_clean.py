"""`deps` and `clean`."""

import shutil
from pathlib import Path

import click

from transform_assets.cli import options
from transform_assets.cli.invocation import Invocation, command
from transform_assets.core.errors import ProjectError
from transform_assets.graph.project import PROJECT_FILE
from transform_assets.project.config.folders import Folders


@command(
    "deps",
    click.Option(["--lock"], is_flag=True, help="Write package-lock.yml, and install nothing."),
    click.Option(["--upgrade"], is_flag=True, help="Take the newest allowed versions, whatever the lock says."),
    click.Option(["--add-package"], metavar="PACKAGE@VERSION", help="Add this to packages.yml first."),
    click.Option(["--source"], type=click.Choice(["hub", "git", "local"]), default="hub", help="Where that is from."),
)
def deps(call: Invocation) -> None:
    """Install the packages of packages.yml."""
    from transform_assets.packages.editing import new_entry
    from transform_assets.packages.install import install_packages

    flags = call.flags
    for root in call.project_dirs:
        folders = Folders(root, call.settings)
        with folders.env.exported():
            packages = install_packages(
                folders,
                call.console.secrets,
                call.warn,
                added=new_entry(flags["add_package"], flags["source"]) if flags["add_package"] else None,
                upgrade=flags["upgrade"],
                lock_only=flags["lock"],
                version_check=folders.settings.version_check,
            )
        for package in packages:
            done = "Locked" if flags["lock"] else "Installed"
            call.console.message("info", f"{done} {package.name} ({package.version}) from {package.spec.shown}")
        if not packages:
            call.console.message("info", f"{folders.name} lists no packages.")


@command("clean", options.CLEAN_OUTSIDE)
def clean(call: Invocation) -> None:
    """Delete the project's clean-targets."""
    projects = [Folders(root, call.settings) for root in call.project_dirs]
    for path in [_deletable(folders, target) for folders in projects for target in folders.clean_targets]:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.is_symlink() or path.exists():
            path.unlink()
        else:
            continue
        call.console.message("info", f"Deleted {path}")


def _deletable(folders: Folders, target: str) -> Path:
    """A link is deleted itself, and never followed."""
    written = folders.root / target
    path = written.parent.resolve() / written.name if written.is_symlink() else written.resolve()
    if not path.is_relative_to(folders.root):
        problem = "lies outside the project"
    elif folders.holds_sources(path) or folders.is_source(path):
        problem = "holds the project's own files"
    else:
        return path
    raise ProjectError(
        f"'{target}' {problem}, so nothing was deleted.", path=PROJECT_FILE, hint="Take it out of clean-targets."
    )
