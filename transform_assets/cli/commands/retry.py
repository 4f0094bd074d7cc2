"""`retry`: the last command again, for the nodes, batches and hooks that did not succeed."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import click
from click.core import ParameterSource

from transform_assets.artifacts.arguments import FREE_TEXT, with_secrets
from transform_assets.artifacts.state import read_run_results
from transform_assets.cli import options
from transform_assets.cli.commands import build, compile, operations
from transform_assets.cli.invocation import Invocation, command
from transform_assets.core.errors import ProjectError
from transform_assets.core.secrets import MASK
from transform_assets.graph.partitions import wall_clock
from transform_assets.graph.results import Status
from transform_assets.project.config.folders import Folders

_BUILDING = (build.build, build.run, build.test, build.seed, build.snapshot, build.clone)
_COMMANDS = {each.name: each for each in (*_BUILDING, compile.compile_, operations.run_operation)}
# What a retry records among its flags, for the next one:
_CONTINUED = "continued_models"  # the models of which it ran single batches
_MISSED = "missed_results"  # the earlier results that an unfinished on-run-end hook has yet to see
_RESULT_FIELDS = ("unique_id", "status", "message", "failures", "adapter_response", "execution_time")

# The common flags that say what is built and where. The others, such as paths and logging, are this call's own.
_REPEATED_FLAGS = frozenset(
    {"profile", "target", "vars", "threads", "state", "defer", "defer_state", "favor_state", "fail_fast"}
    | {"warn_error", "warn_error_options", "version_check"}
)


@command("retry", options.FULL_REFRESH)
def retry(call: Invocation) -> int:
    """Run again what failed or was skipped in the last command."""
    remedy = "Run a command such as `ta build` first, or point --state at its artifacts."
    earlier = [
        read_run_results(folder / (call.flags["state"] or Folders(folder, call.settings).target), remedy)
        for folder in call.project_dirs
    ]
    if len({document["metadata"].get("invocation_id") for document in earlier}) > 1:
        raise ProjectError("These projects last ran apart.", hint="Retry each with its own --project-dir.")
    recorded = with_secrets(earlier[0].get("args") or {}, Folders(call.project_dirs[0], call.settings).env)
    repeated = _earlier_invocation(call, recorded)
    statuses = {status for status in Status if status.failed} | {Status.SKIPPED}
    if call.project_settings.warn_error:
        statuses.add(Status.WARN)
    results = [result for document in earlier for result in document["results"]]
    unfinished = [result for result in results if result["status"] in statuses]
    if not unfinished:
        call.console.message("info", f"Nothing to retry: the last `{repeated.name}` succeeded.")
        return 0
    batches = _failed_batches(unfinished, recorded.get(_CONTINUED, ()))
    keys = {result["unique_id"] for result in unfinished}
    hooks = frozenset(key for key in keys if key.startswith("operation."))
    latest = {result["unique_id"]: result for result in (*recorded.get(_MISSED, ()), *results)} if hooks else {}
    missed = [{name: result.get(name) for name in _RESULT_FIELDS} for result in latest.values()]
    arguments = {**repeated.settings.arguments, _CONTINUED: list(batches), _MISSED: missed}
    repeated.settings = replace(
        repeated.settings, retry_batches=batches, retry_hooks=hooks, missed_results=missed, arguments=arguments
    )
    graph = repeated.load()
    if repeated.name == "run-operation":
        return operations.execute_operation(repeated, graph)
    selected = keys - hooks
    if gone := sorted(selected - graph.nodes.keys()):
        call.console.message("warning", f"No longer in the project, and so not retried: {', '.join(gone)}.")
    selected &= graph.nodes.keys()
    # What ran past a failed parent, as `on_error: continue` lets it, has read that parent's old rows.
    selected |= graph.descendants(selected) & {result["unique_id"] for result in results}
    proceed = compile.compile_selected if repeated.name == "compile" else build.run_selected
    return proceed(repeated, graph, selected)


def _earlier_invocation(call: Invocation, recorded: Mapping[str, Any]) -> Invocation:
    """The earlier command with its flags, but for those that are typed now."""
    name = recorded.get("which")
    if name not in _COMMANDS:
        raise ProjectError(f"The last command, `{name}`, cannot be retried.", hint="Run it again yourself.")
    flags = dict(call.flags)
    for parameter in _COMMANDS[name].params:
        key = str(parameter.name)
        typed = key != "state" and call.context.get_parameter_source(key) is ParameterSource.COMMANDLINE
        if not typed and (key in _REPEATED_FLAGS or parameter not in options.COMMON):
            flags[key] = _recorded_value(parameter, recorded.get(key), call.context)
    return Invocation(str(name), flags, call.context, call.console)


def _recorded_value(parameter: click.Parameter, value: Any, context: click.Context) -> Any:
    if value is None:
        return () if parameter.multiple else None
    if parameter.name in FREE_TEXT and MASK in str(value):
        raise ProjectError(
            f"The last command's --{parameter.name} held a secret, which was not recorded.",
            hint="Pass --vars again." if parameter.name == "vars" else "Run that command again yourself.",
        )
    return parameter.type_cast_value(context, value)


def _failed_batches(
    results: list[dict[str, Any]], continued: Collection[str]
) -> dict[str, list[tuple[datetime, datetime]]]:
    """A model that has stored no batch yet, in the first run or a retry of it, starts over."""
    return {
        result["unique_id"]: [(wall_clock(start), wall_clock(end)) for start, end in batches["failed"]]
        for result in results
        if (batches := result.get("batch_results")) and batches["failed"]
        if batches["successful"] or result["unique_id"] in continued
    }
