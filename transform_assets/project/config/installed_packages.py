"""The packages that are installed, and whether all that the project asks for are among them."""

from pathlib import Path

from transform_assets.core.errors import ProjectError
from transform_assets.graph.project import PROJECT_FILE, Project
from transform_assets.project.config.package_specs import declared_packages, packages_file
from transform_assets.project.files.entries import read_entry


def installed_folders(project: Project) -> list[Path]:
    install_path = project.packages[project.name].config["packages-install-path"]
    folders = sorted(file.parent for file in (project.root / install_path).glob(f"*/{PROJECT_FILE}"))
    folders = [folder for folder in folders if not folder.name.startswith(("__", "."))]
    count = len(declared_packages(project.root))
    locked = read_entry(project.root / "package-lock.yml", "package-lock.yml").children("packages") if count else []
    needed = len(locked) or count
    if len(folders) < needed:
        missing = sorted({entry.text("name") for entry in locked} - {"", *(folder.name for folder in folders)})
        message = f"The project needs {needed} package(s), but {install_path} holds {len(folders)}"
        message += f": it lacks {', '.join(missing)}." if missing else "."
        raise ProjectError(message, path=packages_file(project.root), hint="Run `ta deps`.")
    return folders
