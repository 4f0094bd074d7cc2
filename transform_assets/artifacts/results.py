"""run_results.json (v6) and sources.json (v3)."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from transform_assets.artifacts.arguments import without_secrets
from transform_assets.artifacts.documents import metadata, timestamp, write_document
from transform_assets.graph.project import Project
from transform_assets.graph.results import Batch, NodeResult, Status

RUN_RESULTS = "run_results.json"
SOURCES = "sources.json"

_NEVER = datetime(1, 1, 1, tzinfo=UTC)  # when dbt says that an empty source was loaded


def write_run_results(project: Project, results: Iterable[NodeResult]) -> None:
    document = _document(project, "run-results/v6", map(result_dict, results))
    document["args"] = without_secrets(project.settings.arguments, project.env)
    write_document(project, project.target_path / RUN_RESULTS, document)


def write_sources(project: Project, results: Iterable[NodeResult], path: Path | None = None) -> None:
    document = _document(project, "sources/v3", (_freshness_dict(result) for result in results if result.node.source))
    write_document(project, path or project.target_path / SOURCES, document)


def _document(project: Project, schema: str, results: Iterable[dict[str, Any]]) -> dict[str, Any]:
    elapsed = (datetime.now(UTC) - project.settings.started_at).total_seconds()
    return {"metadata": metadata(project, schema), "results": list(results), "elapsed_time": elapsed}


def result_dict(result: NodeResult) -> dict[str, Any]:
    return _outcome(result) | {
        "message": result.message,
        "failures": result.failures,
        "compiled": result.compiled_code is not None,
        "compiled_code": result.compiled_code,
        "relation_name": result.node.relation_name,
        "batch_results": _batch_results(result.batches),
    }


def _freshness_dict(result: NodeResult) -> dict[str, Any]:
    assert result.node.source
    if result.freshness is None:
        return {"unique_id": result.node.unique_id, "error": result.message, "status": Status.RUNTIME_ERROR.value}
    loaded, now = _aware(result.freshness.max_loaded_at or _NEVER), _aware(result.freshness.snapshotted_at)
    return _outcome(result) | {
        "max_loaded_at": loaded.isoformat(),
        "snapshotted_at": now.isoformat(),
        "max_loaded_at_time_ago_in_s": (now - loaded).total_seconds(),
        "criteria": result.node.source.freshness,
    }


def _outcome(result: NodeResult) -> dict[str, Any]:
    start = timestamp(result.started_at)
    return {
        "unique_id": result.node.unique_id,
        "status": result.status.value,
        "timing": [
            {"name": name, "started_at": start, "completed_at": timestamp(end)} for name, end in result.timing.items()
        ],
        "thread_id": result.thread,
        "execution_time": result.seconds,
        "adapter_response": result.adapter_response,
    }


def _batch_results(batches: Sequence[Batch]) -> dict[str, list[list[str]]] | None:
    """dbt's format knows only windows. One has failed if it has for any key."""
    failed: dict[tuple[datetime, datetime], bool] = {}
    for batch in batches:
        if (start := batch.slice.start) and (end := batch.slice.end):
            failed[start, end] = failed.get((start, end), False) or batch.error is not None
    outcomes: dict[str, list[list[str]]] = {"successful": [], "failed": []}
    for window, has_failed in failed.items():
        outcomes["failed" if has_failed else "successful"].append([_aware(bound).isoformat() for bound in window])
    return outcomes if any(outcomes.values()) else None


def _aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
