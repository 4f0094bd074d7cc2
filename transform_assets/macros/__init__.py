"""dbt's built-in macros and its `adapter`, as Jinja sees them. Most are the statements of `sql`."""

from collections.abc import Callable
from typing import Any

from transform_assets.graph.nodes import Node
from transform_assets.graph.project import Project
from transform_assets.macros.adapter import Adapter
from transform_assets.macros.table import builtins_for
from transform_assets.templating.macro_lookup import MacroTable
from transform_assets.templating.templates import Templates
from transform_assets.templating.variables.table import VARIABLES


def macro_table(project: Project) -> MacroTable:
    return MacroTable(project, builtins_for(project.target.type))


def templates_for(
    project: Project,
    describe_node: Callable[[Node, Project], dict[str, Any]],
    describe_graph: Callable[[Project], dict[str, Any]],
) -> Templates:
    return Templates(project, macro_table(project), VARIABLES | {"adapter": Adapter}, describe_node, describe_graph)
