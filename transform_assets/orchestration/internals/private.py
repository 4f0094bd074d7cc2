"""Every private name of Dagster's that this package imports. The linter refuses such an import anywhere else.

Any release may move or change these, so pyproject.toml allows only the releases that CI has run.
The private attributes that we touch are the lines marked `noqa: SLF001`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.definitions.assets.definition.asset_spec import AssetExecutionType
from dagster._core.definitions.assets.graph.asset_graph import AssetGraph
from dagster._core.definitions.assets.job.asset_job import (
    IMPLICIT_ASSET_JOB_NAME,
    build_asset_job,
    get_asset_graph_for_job,
)
from dagster._core.definitions.data_version import compute_logical_data_version
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.definitions.scoped_resources_builder import ScopedResourcesBuilder
from dagster._core.definitions.source_asset import SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition
from dagster._core.definitions.utils import DISALLOWED_NAMES
from dagster._core.events import AssetMaterializationPlannedData
from dagster._core.execution.api import ExecuteRunWithPlanIterable, create_execution_plan, job_execution_iterator
from dagster._core.execution.context.system import PlanExecutionContext, PlanOrchestrationContext
from dagster._core.execution.context_creation_job import (
    PlanExecutionContextManager,
    PlanOrchestrationContextManager,
    orchestration_context_event_generator,
)
from dagster._core.execution.plan.execute_plan import _trigger_hook as trigger_hooks
from dagster._core.execution.plan.execute_plan import dagster_event_sequence_for_step
from dagster._core.execution.plan.execute_step import _build_data_version_tags as build_data_version_tags
from dagster._core.execution.plan.execute_step import _get_input_provenance_data as get_input_provenance_data
from dagster._core.execution.plan.instance_concurrency_context import InstanceConcurrencyContext
from dagster._core.execution.plan.objects import step_failure_event_from_exc_info
from dagster._core.execution.plan.plan import ExecutionPlan
from dagster._core.execution.retries import RetryMode
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin
from dagster._core.snap import snapshot_from_execution_plan
from dagster._core.storage.asset_check_execution_record import AssetCheckExecutionRecord
from dagster._core.storage.tags import EXTERNALLY_MANAGED_ASSETS_TAG
from dagster._utils.interrupts import pop_captured_interrupt
from dagster._utils.schedules import is_valid_cron_string, reverse_cron_string_iterator
from dagster_shared.ipc import get_ipc_shutdown_pipe, open_ipc_subprocess, send_ipc_shutdown_message

if TYPE_CHECKING:
    from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage, SqlEventLogStorage
    from dagster._core.storage.event_log.base import AssetEntry, AssetRecord
    from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable, SqlEventLogStorageTable

_IN_EVENT_LOG = {
    "AssetCheckExecutionsTable": ".schema",
    "AssetEntry": ".base",
    "AssetRecord": ".base",
    "ConsolidatedSqliteEventLogStorage": "",
    "SqlEventLogStorage": "",
    "SqlEventLogStorageTable": ".schema",
}


def __getattr__(name: str) -> Any:
    """The event log's classes take a quarter of a second to import, which a code location need not spend."""
    if name not in _IN_EVENT_LOG:
        raise AttributeError(name)
    return getattr(import_module(f"dagster._core.storage.event_log{_IN_EVENT_LOG[name]}"), name)
