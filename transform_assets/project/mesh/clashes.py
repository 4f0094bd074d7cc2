"""What must hold between projects that are loaded, and built, together."""

from collections.abc import Sequence

from transform_assets.core.errors import ProjectError
from transform_assets.graph.nodes import REFABLE, Kind, Node
from transform_assets.graph.project import Project
from transform_assets.graph.unique_names import with_unique_suffix
from transform_assets.warehouses import warehouse_class


def separate_package_nodes(projects: Sequence[Project]) -> None:
    """A package that two projects install has nodes in both; the later project's get its name after their ids."""
    seen: dict[str, Node] = {}
    for project in sorted(projects, key=lambda project: project.name):
        seen |= {key: node for key, node in project.nodes.items() if node.package == project.name}
    for project in sorted(projects, key=lambda project: project.name):
        renamed = {
            key: f"{key}.{project.name}"
            for key, node in project.nodes.items()
            if (other := seen.setdefault(key, node)) is not node
            and not (node.kind is Kind.SOURCE and node.relation_name == other.relation_name)
        }
        if not renamed:
            continue
        for node in project.nodes.values():
            node.unique_id = renamed.get(node.unique_id, node.unique_id)
            node.depends_on = [renamed.get(key, key) for key in node.depends_on]
            if node.test and node.test.attached_node in renamed:
                node.test.attached_node = renamed[node.test.attached_node]
        project.nodes = {node.unique_id: node for node in project.nodes.values()}


def check_relations(projects: Sequence[Project]) -> None:
    """Two projects that build one table would overwrite each other's rows. A test's table of failures is renamed."""
    builders: dict[tuple[str, str], Node] = {}
    stored_tests: list[tuple[Project, str, Node]] = []
    for project in projects:
        place = warehouse_class(project.target.type).address(project.target.options, project.working_dir)
        for node in project.nodes.values():
            if node.kind is Kind.TEST and node.relation_name:
                stored_tests.append((project, place, node))
            if node.kind in REFABLE and node.relation_name and not node.is_ephemeral:
                other = builders.setdefault((place, node.relation_name.lower()), node)
                if other.project != node.project:
                    raise ProjectError(
                        f"{other.unique_id} of project '{other.project}' and {node.unique_id} of project "
                        f"'{node.project}' would both build {node.relation_name}.",
                        path=str(project.file_of(node.package, node.original_file_path)),
                        hint="Give one of them another schema or alias, or disable it.",
                    )
    for project, place, test in sorted(stored_tests, key=lambda stored: stored[0].name):
        if builders.setdefault((place, str(test.relation_name).lower()), test).project != test.project:
            test.alias = with_unique_suffix(test.alias, test.unique_id)
            test.relation_name = warehouse_class(project.target.type).relation_of(test).render()
