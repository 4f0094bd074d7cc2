"""A node's result as the contents of Dagster's events, and back."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from transform_assets.analysis.lineage.nodes import column_lineage
from transform_assets.build.row_counts import count_rows
from transform_assets.graph.nodes import Kind
from transform_assets.graph.project import SETTINGS_FILE
from transform_assets.graph.results import Batch, NodeResult, Status
from transform_assets.orchestration.runs.history import FOLDER
from transform_assets.orchestration.runs.state import RunState
from transform_assets.orchestration.translation.specs import code_block, column_schema
from transform_assets.project.config.automation import shares_failing_rows

_DURATION = "Execution Duration"  # dagster-dbt's name, so that the UI's plot of it goes on
_OF_THE_TABLE = ("dagster/column_schema", "dagster/column_lineage", "column_lineage")


def _metadata(result: NodeResult) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "unique_id": result.node.unique_id,
        "status": result.status.value,
        _DURATION: round(result.seconds, 4),
    }
    if result.failures is not None:
        metadata["failures"] = result.failures
    if result.held_back:
        metadata["held_back"] = True
    if result.compiled_code:
        metadata["compiled_code"] = dg.MetadataValue.md(code_block(result.compiled_code, result.node.language))
    return metadata


def build_metadata(run: RunState, result: NodeResult) -> dict[str, Any]:
    node = result.node
    metadata = _metadata(result)
    if result.rows is not None:
        metadata["dagster/row_count"] = result.rows
    if result.status.failed or node.is_ephemeral or node.kind is Kind.FUNCTION:
        return metadata
    if result.rows is None and (count := count_rows(run.session(node).context(node))):
        metadata["dagster/row_count" if count.is_exact else "estimated_row_count"] = count.rows
    if types := run.columns(node, result):
        metadata["dagster/column_schema"] = column_schema(run.graph, node, types)
        if node.kind is not Kind.SEED:
            metadata |= _lineage(run, result)
    return metadata


def batch_metadata(
    whole: Mapping[str, Any], result: NodeResult, batch: Batch | None, *, is_last: bool
) -> dict[str, Any]:
    """One partition's share of a build's metadata. The UI reads the columns from the last one."""
    metadata = {name: value for name, value in whole.items() if is_last or name not in _OF_THE_TABLE}
    if batch and batch.compiled_code:
        metadata["compiled_code"] = dg.MetadataValue.md(code_block(batch.compiled_code, result.node.language))
    return metadata


def _lineage(run: RunState, result: NodeResult) -> dict[str, Any]:
    lineage = column_lineage(run.graph, result.node, result.compiled_code, lambda node: list(run.columns(node, result)))
    keys = run.layout.keys
    deps = {
        column: [dg.TableColumnDep(dg.AssetKey(keys[each.node]), each.column) for each in origins if each.node in keys]
        for column, origins in lineage.columns.items()
    }
    metadata: dict[str, Any] = {"dagster/column_lineage": dg.TableColumnLineage(deps)} if deps else {}
    if any(deps.values()):  # only Dagster+ draws the entry above
        rows = [
            (column, ", ".join(f"{dep.asset_key.to_user_string()}.{dep.column_name}" for dep in its_deps))
            for column, its_deps in deps.items()
        ]
        metadata["column_lineage"] = _table(("column", "computed from"), rows)
    if lineage.problem:
        metadata["column_lineage_problem"] = lineage.problem
    return metadata


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> dg.TableMetadataValue:
    records = [dg.TableRecord(dict(zip(columns, row, strict=True))) for row in rows]
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in columns]))


def failing_rows(run: RunState, instance: dg.DagsterInstance, result: NodeResult) -> dict[str, Any]:
    """Rows are users' data, and more people may read a shared instance than the warehouse."""
    if result.failing_rows is None:
        return {}
    is_own = Path(instance.root_directory).resolve().parent == (run.graph.first_project.root / FOLDER).resolve()
    if is_own or shares_failing_rows(run.graph, run.graph.project_of(result.node)):
        return {"failing_rows": _table(*result.failing_rows)}
    return {"failing_rows": f"Run compiled_code, or set share_failing_rows: true in {SETTINGS_FILE} to see them here."}


def _description(result: NodeResult) -> str | None:
    """A unit test's message goes on with its rows."""
    has_rows = result.failing_rows and result.node.kind is Kind.UNIT_TEST
    return (result.message or "").partition("\n")[0] if has_rows else result.message


def evaluation(
    result: NodeResult, spec: dg.AssetCheckSpec, target: Any, partition: str | None, rows: dict[str, Any]
) -> dg.AssetCheckEvaluation:
    """A failure is always `blocking`: that fails the step, and makes a retry from failure run the test again."""
    warns = result.status is Status.WARN or (result.node.config.warns_only and not result.status.failed)
    return dg.AssetCheckEvaluation(
        asset_key=spec.asset_key,
        check_name=spec.name,
        passed=result.status is Status.PASS,
        metadata=rows | _metadata(result),
        target_materialization_data=target,
        severity=dg.AssetCheckSeverity.WARN if warns else dg.AssetCheckSeverity.ERROR,
        description=_description(result),
        blocking=result.status.failed or (spec.blocking and not warns),
        partition=partition,
    )


def brief_evaluation(
    result: NodeResult, spec: dg.AssetCheckSpec, target: Any, partition: str, in_full: str
) -> dg.AssetCheckEvaluation:
    """Without the query and the rows, which the result for the partition `in_full` has."""
    full = evaluation(result, spec, target, partition, {})
    headline = (full.description or "").partition("\n")[0].rstrip(".")
    return dg.AssetCheckEvaluation(
        asset_key=spec.asset_key,
        check_name=spec.name,
        passed=full.passed,
        target_materialization_data=target,
        severity=full.severity,
        description=None if full.passed else f"{headline}. The partition {in_full} has the details.",
        partition=partition,
    )


def failure(result: NodeResult, *, retry: bool) -> dg.Failure:
    metadata = _metadata(result)
    if result.failed_sql:
        metadata["failed_sql"] = dg.MetadataValue.md(code_block(result.failed_sql, "sql"))
    return dg.Failure(_description(result), metadata, allow_retries=retry)


def result_of_event(event: dg.DagsterEvent, run: RunState) -> NodeResult | None:
    """The result that an event of one of our steps reports."""
    message = None
    if event.is_step_materialization:
        metadata = event.step_materialization_data.materialization.metadata
    elif event.event_type is dg.DagsterEventType.ASSET_CHECK_EVALUATION:
        metadata, message = event.asset_check_evaluation_data.metadata, event.asset_check_evaluation_data.description
    elif event.is_step_failure:
        details = event.step_failure_data.user_failure_data
        if details is None or "status" not in details.metadata:
            return _result_of_crash(event, run)
        metadata, message = details.metadata, details.description
    else:
        return None
    values: dict[str, Any] = {name: value.value for name, value in metadata.items()}
    return NodeResult(
        node=run.graph.nodes[values["unique_id"]],
        status=Status(values["status"]),
        message=message,
        failures=values.get("failures"),
        held_back=values.get("held_back", False),
        seconds=values[_DURATION],
    )


def _result_of_crash(event: dg.DagsterEvent, run: RunState) -> NodeResult | None:
    """A step failed. Unless one of its results explains that, the error goes to its first node without one."""
    nodes = run.steps[event.step_key or ""].nodes
    if any(run.results[key].status.failed for key in nodes if key in run.results):
        return None
    failed_node = next((key for key in nodes if key not in run.results), nodes[0])
    error = event.step_failure_data.error
    message = (error.cause or error).to_string() if error else event.message
    return NodeResult(node=run.graph.nodes[failed_node], status=Status.ERROR, message=run.graph.mask(message or ""))
