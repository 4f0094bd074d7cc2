"""From project folders to a graph."""

from collections.abc import Sequence
from pathlib import Path

from transform_assets.core.errors import ProjectError, TaError
from transform_assets.core.garbage_collection import reduced_gc
from transform_assets.core.problems import Problems, masked
from transform_assets.graph.graph import Graph
from transform_assets.graph.project import Project
from transform_assets.graph.settings import Settings
from transform_assets.project import mesh
from transform_assets.project.config.project_file import read_project
from transform_assets.project.parsing import naming, properties
from transform_assets.project.parsing.parser import Parser
from transform_assets.project.resolve import clashing_tests, primary_keys, registration, validation
from transform_assets.project.resolve.linking import check_cycles, link
from transform_assets.project.resources import (
    code_files,
    docs,
    exposures,
    functions,
    groups,
    hooks,
    macros,
    patches,
    seeds,
    snapshots,
    sources,
    unit_tests,
)
from transform_assets.project.resources.semantic import metrics, saved_queries, semantic_models

PASSES = (
    macros.read_macros,
    docs.read_docs,
    properties.read_properties,
    macros.describe_macros,
    groups.read_groups,
    code_files.read_models,
    snapshots.read_snapshots,
    code_files.read_analyses,
    code_files.read_singular_tests,
    seeds.read_seeds,
    functions.read_functions,
    hooks.read_run_hooks,
    patches.apply_patches,
    functions.describe_functions,
    sources.read_sources,
    clashing_tests.rename_tests_with_one_id,
    naming.name_relations,
    clashing_tests.rename_clashing_failure_tables,
    hooks.parse_node_hooks,
    unit_tests.read_unit_tests,
    exposures.read_exposures,
    semantic_models.read_semantic_models,
    metrics.read_metrics,
    saved_queries.read_saved_queries,
    metrics.connect_metrics,
    docs.render_descriptions,
    primary_keys.infer_primary_keys,
    validation.validate_nodes,
    registration.register_nodes,
)


def load(project_dirs: Sequence[Path], settings: Settings) -> Graph:
    """Load projects as one graph. Raises ProjectError with all that is wrong with them."""
    problems = Problems()
    with reduced_gc():
        projects = [_parse(folder, settings, problems) for folder in project_dirs]
        _check_names(projects)
        try:
            mesh.join(projects, parse_project)
        except TaError as error:
            raise masked([*problems.errors, error], Graph(projects).mask) from None
        for project in projects:
            with problems:
                link(project)
        graph = Graph(projects)
        with problems:
            check_cycles(graph)
    for project in projects:
        _apply_warning_levels(project, problems)
    _stop_if_any(problems, projects)
    return graph


def load_config(project_dir: Path, settings: Settings) -> Project:
    """A project's dbt_project.yml and target, without its packages or nodes."""
    return read_project(project_dir, settings, with_packages=False)[0]


def parse_project(project_dir: Path, settings: Settings) -> Project:
    """A project with all its own nodes, which are not linked to their parents yet."""
    problems = Problems()
    project = _parse(project_dir, settings, problems)
    _stop_if_any(problems, [project])
    return project


def _parse(project_dir: Path, settings: Settings, problems: Problems) -> Project:
    project, project_files = read_project(project_dir, settings, with_packages=True)
    parser = Parser(project, project_files, problems)
    for run in PASSES:
        with problems:
            run(parser)
    parser.cache.save()
    if parser.shared_file_failed:  # Each use of what that file defines would be one more error, and no help.
        _stop_if_any(problems, [project])
    return project


def _check_names(projects: Sequence[Project]) -> None:
    by_name: dict[str, Project] = {}
    for project in projects:
        if (other := by_name.setdefault(project.name, project)) is not project:
            message = f"The projects in {other.root} and {project.root} are both named '{project.name}'."
            raise ProjectError(message, hint="Rename one, or load only one of them.")


def _stop_if_any(problems: Problems, projects: Sequence[Project]) -> None:
    if problems.errors:
        raise masked(problems.errors, Graph(projects).mask)


def _apply_warning_levels(project: Project, problems: Problems) -> None:
    levels = {warning: project.settings.warning_level(warning.name) for warning in project.warnings}
    project.warnings = [warning for warning, level in levels.items() if level == "warn"]
    for warning, level in levels.items():
        if level == "error":
            hint = f"The warning {warning.name} is set to be an error."
            problems.errors.append(ProjectError(warning.message, hint=hint))
