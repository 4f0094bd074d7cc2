"""What an alert says of each trouble. It leaves the user's systems, so it holds no rows."""

import re
from dataclasses import dataclass

from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Kind
from transform_assets.graph.results import NodeResult, Status
from transform_assets.project.config.alerts import Trouble

_QUOTED = re.compile(r"""(?<!\w)(['"])(.*?)(?:\1(?![\w'"])|$)""")
_LONGEST_CAUSE = 300


@dataclass(frozen=True)
class Finding:
    trouble: Trouble
    cause: str
    name: str = ""  # of the node or step; none where the run failed as a whole
    projects: frozenset[str] = frozenset()  # those that it concerns; none stands for all


def first_line(text: str) -> str:
    """Warehouses give the rows that they refuse in the lines below."""
    line = text.strip().partition("\n")[0]
    return line if len(line) <= _LONGEST_CAUSE else f"{line[:_LONGEST_CAUSE]}…"


def finding_of(graph: Graph, result: NodeResult) -> Finding | None:
    node = result.node
    if node.kind is Kind.SOURCE and (result.status.failed or result.status is Status.WARN):
        trouble, name = Trouble.SOURCE_STALE, node.full_name
    elif result.status.failed:
        trouble, name = Trouble.HELD_BACK if result.held_back else Trouble.RUN_FAILED, node.name
    else:
        return None
    below = graph.descendants([node.unique_id]) if node.unique_id in graph.nodes else ()  # a run hook is in no graph
    projects = frozenset({node.project, *(graph.nodes[key].project for key in below)})
    return Finding(trouble, _cause(result), graph.mask_names(name), projects)


def _cause(result: NodeResult) -> str:
    node = result.node
    if result.status is Status.FAIL:
        return "The unit test failed." if node.kind is Kind.UNIT_TEST else f"Failing rows: {result.failures}."
    message = result.message or f"Its status is {result.status}."
    if node.kind is Kind.SEED:  # its errors go on after the file and the cause, with a line of that file
        message = ": ".join(message.split(": ")[:2])
    return without_values(message, f"{node.name} {node.raw_code} {result.compiled_code}")


def without_values(message: str, code: str = "") -> str:
    """An error may quote the value that it stumbled over. Only what also stands in the code is known to be none."""
    line = message.strip().partition("\n")[0]
    return first_line(_QUOTED.sub(lambda quoted: quoted[0] if quoted[2] in code else f"{quoted[1]}…{quoted[1]}", line))
