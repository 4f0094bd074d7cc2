"""dbt_project.yml of a project and of its installed packages, with vars.yml and selectors.yml."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from transform_assets.core.errors import ProjectError, TaError
from transform_assets.core.lists import listed
from transform_assets.core.problems import Problems, masked
from transform_assets.core.secrets import Secrets
from transform_assets.graph.nodes import Quoting
from transform_assets.graph.project import DBT_VERSION, PROJECT_FILE, Package, Project
from transform_assets.graph.settings import Settings
from transform_assets.project.config.flags import with_project_flags
from transform_assets.project.config.package_specs import installed_folders
from transform_assets.project.config.profiles import ProjectInputs, read_target
from transform_assets.project.files.dotenv import environment
from transform_assets.project.files.entries import Entry, read_entry
from transform_assets.project.files.source_files import shown_folder
from transform_assets.templating.standard import target_of
from transform_assets.templating.values import ValueRenderer

RUN_HOOKS = ("on-run-start", "on-run-end")
HOOK_KEYS = frozenset({"pre-hook", "post-hook", "pre_hook", "post_hook"})
SOURCE_PATHS = {
    "model-paths": "models",
    "seed-paths": "seeds",
    "snapshot-paths": "snapshots",
    "analysis-paths": "analyses",
    "macro-paths": "macros",
    "test-paths": "tests",
    "function-paths": "functions",
}
_FORMER_NAMES = {"model-paths": "source-paths", "seed-paths": "data-paths"}
_BEHAVIOR_FLAGS = {
    "require_batched_execution_for_custom_microbatch_strategy": True,
    "require_explicit_package_overrides_for_builtin_materializations": True,
    "require_generic_test_arguments_property": True,
    "require_resource_names_without_spaces": True,
    "skip_nodes_if_on_run_start_fails": True,
    "source_freshness_run_project_hooks": True,
    "state_modified_compare_more_unrendered_values": True,
    "validate_macro_args": True,
    "require_corrected_analysis_fqns": False,
    "require_unique_project_resource_names": False,
}
_DEFAULT_COMMENT = "{{ tojson({'app': 'transform-assets', 'target_name': target.name, 'node_id': connection_name}) }}"


def read_project(folder: Path, settings: Settings, *, with_packages: bool) -> tuple[Project, dict[str, Entry]]:
    """A project without nodes, and the rendered dbt_project.yml of each of its packages."""
    root = folder.resolve()
    working_dir = settings.working_dir or root
    env = environment(working_dir)
    secrets = Secrets.of_environment(env)
    inputs = ProjectInputs(root=root, working_dir=working_dir, settings=settings, env=env, secrets=secrets)
    try:
        project, entry = _read_root(inputs, vars_required=with_packages)
        return project, {project.name: entry} | (_read_packages(project) if with_packages else {})
    except TaError as error:
        raise masked([error], secrets.mask) from None


def read_without_profile(folder: Path, settings: Settings) -> Entry:
    """A dbt_project.yml for commands that need no profile. Its config trees, which may, are left out."""
    written = _project_file(folder.resolve())
    plain = {key: value for key, value in written.data.items() if key == "flags" or not isinstance(value, dict)}
    env = environment(settings.working_dir or folder.resolve())
    renderer = ValueRenderer(settings, env, settings.vars, {"target": defaultdict(str)}, vars_required=False)
    return _read_package(replace(written, data=plain), folder.resolve(), renderer)


def _project_file(root: Path) -> Entry:
    if not (root / PROJECT_FILE).is_file():
        hint = "Go to a project, pass --project-dir, or run `ta init`."
        raise ProjectError(f"There is no {PROJECT_FILE} in {root}.", hint=hint)
    return read_entry(root / PROJECT_FILE, PROJECT_FILE)


def _read_root(inputs: ProjectInputs, *, vars_required: bool) -> tuple[Project, Entry]:
    written = _project_file(inputs.root)
    target, default_target = read_target(written, inputs)
    vars_file = read_entry(inputs.root / "vars.yml", "vars.yml")
    if vars_file.mapping("vars") and written.mapping("vars"):
        hint = "Keep them all in one of the two."
        raise vars_file.error(f"Vars are set both here and in {PROJECT_FILE}.", "vars", hint=hint)
    variables = vars_file.mapping("vars") | dict(inputs.settings.vars)
    names = {"target": target_of(target)}
    renderer = ValueRenderer(inputs.settings, inputs.env, variables, names, vars_required=vars_required)
    entry = _read_package(written, inputs.root, renderer)
    settings = with_project_flags(inputs.settings, entry)
    _check_version(entry, settings)
    package = entry.file.package
    package.vars = vars_file.mapping("vars") or package.vars
    flags, quoting = entry.child("flags"), entry.child("quoting")
    project = Project(
        name=package.name,
        root=inputs.root,
        working_dir=inputs.working_dir,
        target_path=inputs.root / (inputs.option("target_path") or package.config["target-path"]),
        target=target,
        default_target=default_target,
        settings=settings,
        env=inputs.env,
        secrets=inputs.secrets,
        packages={package.name: package},
        quoting=Quoting(*(quoting.get(part, bool) is not False for part in Quoting._fields)),
        flags=flags.data | {name: on for name, on in _BEHAVIOR_FLAGS.items() if flags.get(name, bool) is None},
        dispatch={
            item.require("macro_namespace", str): item.texts("search_order") for item in entry.children("dispatch")
        },
        query_comment=_query_comment(entry),
        selectors=_selectors(read_entry(inputs.root / "selectors.yml", "selectors.yml").rendered(renderer)),
    )
    return project, entry


def _read_packages(project: Project) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    problems = Problems()
    for folder in installed_folders(project):
        with problems:
            written = read_entry(folder / PROJECT_FILE, shown_folder(project.root, folder) + PROJECT_FILE)
            variables = read_entry(folder / "vars.yml", shown_folder(project.root, folder) + "vars.yml").mapping("vars")
            # As in dbt, --vars does not reach a package's own dbt_project.yml.
            renderer = ValueRenderer(project.settings, project.env, variables, {"target": target_of(project.target)})
            entry = _read_package(written, folder, renderer)
            _check_version(entry, project.settings)
            package = entry.file.package
            package.vars = variables or package.vars
            if other := project.packages.get(package.name):
                message = f"The name '{package.name}' is also that of the project in {other.root}."
                raise entry.error(message, "name", hint="Rename one, or remove the copy and run `ta deps`.")
            project.packages[package.name], entries[package.name] = package, entry
    problems.stop_if_any()
    return entries


def _read_package(written: Entry, root: Path, renderer: ValueRenderer) -> Entry:
    entry = written.rendered(renderer, _is_rendered_later)
    if not re.fullmatch(r"[^\d\W]\w*", entry.name) or entry.name == "dbt":
        hint = "Use letters, digits and underscores, and start with a letter."
        raise entry.error(f"A project cannot be named '{entry.name}'.", "name", hint=hint)
    if "tests" in entry.data and "data_tests" in entry.data:
        raise entry.error("Both `tests` and `data_tests` are given.", "tests", hint="Put it all under `data_tests`.")
    config = dict(entry.data)
    for key, default in SOURCE_PATHS.items():
        given = key if key in config else _FORMER_NAMES.get(key, key)
        config[key] = [default] if config.get(given) is None else entry.paths(given)
    every_folder = [folder for key in SOURCE_PATHS for folder in config[key]]
    config["docs-paths"] = every_folder if config.get("docs-paths") is None else entry.paths("docs-paths")
    config["target-path"] = entry.path("target-path") or "target"
    config["packages-install-path"] = entry.path("packages-install-path") or "dbt_packages"
    config["clean-targets"] = entry.paths("clean-targets") if "clean-targets" in config else [config["target-path"]]
    package = Package(name=entry.name, root=root, config=config, vars=entry.mapping("vars"))
    return replace(entry, file=replace(entry.file, package=package, original_file_path=f"./{PROJECT_FILE}"))


def _is_rendered_later(keys: tuple[Any, ...]) -> bool:
    """The profile's name is rendered before the rest; vars, hooks and the query comment when they are used."""
    return keys[0] in ("profile", "vars", "query-comment", *RUN_HOOKS) or str(keys[-1]).lstrip("+ ") in HOOK_KEYS


def _check_version(entry: Entry, settings: Settings) -> None:
    required = list(map(str, listed(entry.data.get("require-dbt-version"))))
    if required and settings.version_check:
        from transform_assets.project.config.version_ranges import satisfies

        with entry.errors_at("require-dbt-version"):
            if not satisfies(DBT_VERSION, required):
                raise ProjectError(
                    f"'{entry.name}' needs dbt {', '.join(required)}, and this program follows dbt {DBT_VERSION}.",
                    hint="Use a release of it that allows this version, or pass --no-version-check.",
                )


def _query_comment(entry: Entry) -> dict[str, Any] | None:
    setting = entry.data.get("query-comment")
    if isinstance(setting, dict):
        options = entry.child("query-comment")
        comment = options.text("comment") if "comment" in setting else _DEFAULT_COMMENT
        return {"comment": comment, "append": bool(options.get("append", bool))}
    return {"comment": entry.text("query-comment"), "append": False} if setting else None


def _selectors(file: Entry) -> dict[str, dict[str, Any]]:
    selectors: dict[str, dict[str, Any]] = {}
    for entry in file.children("selectors"):
        if selectors.setdefault(entry.name, entry.data) is not entry.data:
            raise entry.error(f"The selector '{entry.name}' is defined twice.", hint="Rename or remove one of them.")
    return selectors
