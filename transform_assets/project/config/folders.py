"""Where a project keeps its files. `deps`, `clean` and `retry` need this before any profile exists."""

from pathlib import Path

from transform_assets.graph.project import PROJECT_FILE
from transform_assets.graph.settings import Settings
from transform_assets.project.config.flags import with_project_flags
from transform_assets.project.config.project_file import SOURCE_PATHS, read_without_profile
from transform_assets.project.files.dotenv import environment
from transform_assets.project.files.entries import read_entry
from transform_assets.templating.values import ValueRenderer


class Folders:
    def __init__(self, root: Path, settings: Settings):
        project_file = read_without_profile(root, settings)
        package = project_file.file.package
        self.root = root
        self.settings = with_project_flags(settings, project_file)
        self.env = environment(settings.working_dir or root)
        variables = read_entry(root / "vars.yml", "vars.yml").mapping("vars") | dict(settings.vars)
        self.renderer = ValueRenderer(settings, self.env, variables, secrets_allowed=True)
        self.name = package.name
        self.target = root / str(settings.target_path or package.config["target-path"])
        self.packages = root / str(package.config["packages-install-path"])
        self.clean_targets: list[str] = package.config["clean-targets"]
        self._source_folders = [root / folder for key in SOURCE_PATHS for folder in package.config[key]]

    def holds_sources(self, path: Path) -> bool:
        """Whether deleting the path would take the project's own files with it."""
        return any(
            own.resolve().is_relative_to(path)
            for own in (self.root / PROJECT_FILE, self.root / ".git", *self._source_folders)
        )

    def is_source(self, path: Path) -> bool:
        """Whether the path lies in a folder of models, macros or the like."""
        return any(path.is_relative_to(own.resolve()) for own in self._source_folders if own.resolve() != self.root)
