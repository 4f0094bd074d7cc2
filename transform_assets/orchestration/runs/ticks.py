"""What is different in a run that a schedule or an automation condition has started."""

import dagster as dg

from transform_assets.graph.gates import tests_of_inputs
from transform_assets.graph.nodes import Node
from transform_assets.graph.results import CatchUp, Slice
from transform_assets.orchestration.runs.state import RunState

CATCH_UP_TAG = "transform_assets/catch_up"
_CONDITION_TAGS = ("dagster/from_automation_condition", "dagster/auto_materialize")


def _is_from_a_condition(context: dg.OpExecutionContext) -> bool:
    return any(tag in context.run_tags for tag in _CONDITION_TAGS)


def with_catch_up(context: dg.OpExecutionContext, asked: Slice) -> Slice:
    """A tick names only the newest windows. It knows nothing of the lookback, nor of what earlier ticks left undone."""
    is_tick = context.run_tags.get(CATCH_UP_TAG) == "true" or _is_from_a_condition(context)
    return CatchUp(asked.start, asked.end, asked.keys) if is_tick else asked


def failed_earlier(run: RunState, context: dg.OpExecutionContext, node: Node) -> Node | None:
    """A test that holds the node back by its result in an earlier run.

    Conditions wait for such tests, but cannot tell a warning from a failure, and see only some partitions' results.
    """
    for key in tests_of_inputs(run.graph, node.unique_id) if _is_from_a_condition(context) else ():
        if key not in run.selected and (check := run.layout.checks.get(key)):
            check_key = dg.AssetCheckKey(dg.AssetKey(check.asset), check.name)
            summary = context.instance.event_log_storage.get_asset_check_summary_records([check_key])[check_key]
            record = summary.last_completed_check_execution_record  # a later run may have skipped the test
            result = record.evaluation if record else None
            if result and not result.passed and result.severity is dg.AssetCheckSeverity.ERROR:
                return run.graph.nodes[key]
    return None
