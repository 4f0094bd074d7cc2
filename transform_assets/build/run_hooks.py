"""on-run-start and on-run-end."""

from collections.abc import Mapping, Sequence
from typing import Any

from transform_assets.graph.nodes import Kind
from transform_assets.graph.project import Project
from transform_assets.graph.results import NodeResult, Status
from transform_assets.templating.compiling import compile_code
from transform_assets.templating.context import Context
from transform_assets.templating.templates import Templates
from transform_assets.templating.variables.records import Record, node_record

_DONE = (Status.SUCCESS, Status.PASS, Status.WARN)  # tests that store their failures have a schema too


def run(context: Context, result: NodeResult, names: Mapping[str, Any]) -> None:
    context.names.update(names)
    result.message = context.execute(compile_code(context), begin=False).message


def end_names(templates: Templates, results: Sequence[NodeResult]) -> dict[str, Any]:
    own = [r for r in results if r.node.project == templates.project.name and r.node.kind is not Kind.OPERATION]
    built = [r.node for r in own if r.node.relation_name and r.status in _DONE and r.node.kind is not Kind.SOURCE]
    places = list(dict.fromkeys((node.database, node.schema) for node in built))
    return {
        "results": [_record(templates, result) for result in own],
        "schemas": list(dict.fromkeys(schema for _, schema in places)),
        "database_schemas": places,
    }


def with_missed(project: Project, results: Sequence[NodeResult]) -> list[NodeResult]:
    """A retry's results, after those of the earlier command for the nodes that did not run again."""
    not_again = project.nodes.keys() - {result.node.unique_id for result in results}
    missed = [
        NodeResult(
            node=project.nodes[recorded["unique_id"]],
            status=Status(recorded["status"]),
            message=recorded.get("message"),
            failures=recorded.get("failures"),
            adapter_response=recorded.get("adapter_response") or {},
            seconds=recorded.get("execution_time") or 0,
        )
        for recorded in project.settings.missed_results
        if recorded["unique_id"] in not_again
    ]
    return [*missed, *results]


def _record(templates: Templates, result: NodeResult) -> Record:
    node = node_record(templates, result.node)
    if result.compiled_code is not None:
        node.update(compiled=True, compiled_code=result.compiled_code)
    return Record(
        node=node,
        status=result.status,
        message=result.message,
        failures=result.failures,
        execution_time=result.seconds,
        thread_id=result.thread,
        adapter_response=dict(result.adapter_response),
        timing=[
            Record(name=name, started_at=result.started_at, completed_at=end) for name, end in result.timing.items()
        ],
    )
