"""Which resources a step on a thread gets.

A user's resource may work only on the thread that made it, or for one step at a time. So each of a user's steps sets
up its own, as it would in a process. Our steps share theirs.
"""

import sys
from collections.abc import Container
from typing import Any

import dagster as dg

from transform_assets.orchestration.internals import private
from transform_assets.orchestration.internals.executor_wrapper import Events, RunContext


def shares_resources(plan: private.ExecutionPlan, our_steps: Container[str], key: str) -> bool:
    """Where outputs are kept in memory, all steps must."""
    return key in our_steps or not plan.artifacts_persisted


def resources_for(
    run: RunContext | dg.StepExecutionContext, plan: private.ExecutionPlan, step_handles: list[Any]
) -> private.PlanExecutionContextManager:
    """Sets up the resources of these steps, and no others."""
    return private.PlanExecutionContextManager(
        job=run.job,
        execution_plan=plan._replace(step_handles_to_execute=step_handles),
        run_config=run.run_config,
        dagster_run=run.dagster_run,
        instance=run.instance,
        retry_mode=private.RetryMode.ENABLED,
        output_capture=run.output_capture,
    )


def execute_step(context: dg.StepExecutionContext) -> Events:
    events = []
    for event in private.dagster_event_sequence_for_step(context):
        events.append(event)
        yield event
    yield from private.trigger_hooks(context, events)


def execute_with_own_resources(context: dg.StepExecutionContext) -> Events:
    """A resource that cannot be set up fails this step alone."""
    has_started = False

    def execute(job_context: private.PlanExecutionContext, execution_plan: private.ExecutionPlan) -> Events:
        nonlocal has_started
        has_started = True
        return execute_step(job_context.for_step(context.step, context.get_known_state()))

    plan = context.execution_plan
    try:
        yield from private.ExecuteRunWithPlanIterable(
            plan, execute, resources_for(context, plan, [context.step.handle])
        )
    except Exception:
        if has_started:
            raise
        yield private.step_failure_event_from_exc_info(context, sys.exc_info())
