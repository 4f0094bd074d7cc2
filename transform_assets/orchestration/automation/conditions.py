"""The automation condition that a node asks for, under `meta.dagster` or with `freshness.build_after`."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import Any

import dagster as dg

from transform_assets.core.errors import ProjectError
from transform_assets.graph.gates import inputs_by_depth, tests_of_inputs
from transform_assets.graph.graph import Graph, reach
from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.partitions import known_zone
from transform_assets.orchestration.automation.schedules import CRON_HINT
from transform_assets.orchestration.definitions.selection import Runnables
from transform_assets.orchestration.internals.jobs import is_cron
from transform_assets.orchestration.translation.layout import Layout

Condition = dg.AutomationCondition[Any]

_MINUTES = {"minute": 1, "hour": 60, "day": 1440}
# The intervals, in minutes, that cron can repeat evenly. Months count as their shortest.
_CRON_BY_INTERVAL = {
    **{count: f"*/{count} * * * *" for count in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)},
    **{count * 60: f"0 */{count} * * *" for count in (1, 2, 3, 4, 6, 8, 12)},
    1440: "0 0 * * *",
    2 * 1440: "0 0 * * 1,3,5",
    3 * 1440: "0 0 * * 1,4",
    7 * 1440: "0 0 * * 1",
    14 * 1440: "0 0 1,15 * *",
    **{count * 31 * 1440: f"0 0 1 */{count} *" for count in (1, 2, 3, 4, 6)},
}


def with_conditions(layout: Layout, specs: Mapping[str, dg.AssetSpec]) -> dict[str, dg.AssetSpec]:
    """The specs, each with its node's condition unless it has one already."""
    graph = layout.graph
    declared_by = {
        key: [node] for key in specs if layout.builds(key) and _declared_condition(node := graph.nodes[key]) is not None
    }
    ephemeral_parents = {
        key: [each for each in above if graph.nodes[each].is_ephemeral] for key, above in graph.parents.items()
    }
    for key in list(declared_by):
        # An ephemeral parent's step must pass an update on, or the model would never hear of it.
        for ephemeral in reach(ephemeral_parents, [key]):
            declared_by.setdefault(ephemeral, []).append(graph.nodes[key])
    changed = dict(specs)
    for key, nodes in declared_by.items():
        if key in specs and layout.builds(key) and specs[key].automation_condition is None:
            parents = _IgnoredParents(layout, specs, key, declared_by)
            distinct = {repr(_declared_condition(node)): node for node in nodes}.values()
            condition = reduce(operator.or_, (_condition(node, parents) for node in distinct))
            if any(_declared_condition(node) != "lazy" for node in distinct):
                for waits in _waits_for_tests(layout, specs, key):
                    condition &= ~waits
            changed[key] = specs[key].replace_attributes(automation_condition=condition)
    return changed


def _waits_for_tests(layout: Layout, specs: Mapping[str, dg.AssetSpec], key: str) -> Iterator[Condition]:
    """True while a blocking test of the rows that the node reads has failed, or has yet to give its result."""
    graph, on = layout.graph, dg.AutomationCondition
    levels = inputs_by_depth(graph, key)
    tests = [test for test in tests_of_inputs(graph, key) if test in layout.checks]
    unfinished: Condition = on.in_progress() | on.execution_failed()
    latest: Condition = on.in_latest_time_window()  # a test reads the whole table, so older results are out of date

    def any_check(tests: list[str], state: Condition) -> Condition:
        keys = (dg.AssetCheckKey(dg.AssetKey(layout.checks[test].asset), layout.checks[test].name) for test in tests)
        current: Condition = latest & state
        return on.any_checks_match(current).allow(dg.AssetSelection.checks(*keys))

    def assets(keys: Iterable[str]) -> dg.AssetSelection:
        return dg.AssetSelection.assets(*(specs[each].key for each in sorted(keys) if each in specs))

    below: Condition | None = None
    for level in reversed(levels):
        own = [test for test in tests if layout.checks[test].owner in level]
        # Dagster takes a warning for a failure. The run itself judges the tests that may give either.
        exact = [test for test in own if (config := graph.nodes[test].config)["warn_if"] == config["error_if"]]
        states = ((exact, on.check_failed()), (own, unfinished))
        parts = [*(any_check(some, state) for some, state in states if some), *([below] if below else [])]
        below = on.any_deps_match(reduce(operator.or_, parts)).allow(assets(level)) if parts else None
        if below and own:  # the tests of a model that failed count as skipped
            failed: Condition = latest & on.execution_failed()
            below |= on.any_deps_match(failed).allow(assets({layout.checks[test].owner or "" for test in own}))
    if below:
        yield below
    if others := [each for each in layout.parents(key) if graph.nodes[each].imported]:
        failing = on.any_checks_match(latest & (on.check_failed() | unfinished), blocking_only=True)
        yield on.any_deps_match(failing).allow(assets(others))


def has_timed_condition(node: Node) -> bool:
    """Whether its condition is `on_cron` or `build_after`."""
    return isinstance(_declared_condition(node), dict)


def condition_sensors(graph: Graph, runnables: Runnables, projects: Iterable[str]) -> list[dg.SensorDefinition]:
    """For the projects whose conditions are on by default. The others' are left to Dagster's own sensor."""
    sensors: list[dg.SensorDefinition] = []
    for project in projects:
        assets = [asset for key, asset in runnables.assets.items() if graph.nodes[key].project == project]
        if keys := [asset.key for asset in assets if asset.automation_conditions_by_key]:
            name, target = f"{project}_automation_conditions", dg.AssetSelection.assets(*keys)
            running = dg.DefaultSensorStatus.RUNNING
            sensors.append(dg.AutomationConditionSensorDefinition(name, target=target, default_status=running))
    return sensors


def _declared_condition(node: Node) -> Any:
    meta = node.dagster_meta
    if "automation_condition" in meta:
        return None if meta["automation_condition"] in (None, False, "none") else meta["automation_condition"]
    if policy := meta.get("auto_materialize_policy"):
        return policy.get("type") if isinstance(policy, dict) else policy
    after = (node.config.get("freshness") or {}).get("build_after") or {}
    return None if after.get("count") is None or not after.get("period") else {"build_after": after}


class _IgnoredParents:
    """The parents that a condition must ignore, since it would wait for them for ever."""

    def __init__(self, layout: Layout, specs: Mapping[str, dg.AssetSpec], key: str, automated: Mapping[str, object]):
        parents = [layout.graph.nodes[parent] for parent in layout.parents(key)]

        def selection_of(nodes: Iterable[Node]) -> dg.AssetSelection:
            return dg.AssetSelection.assets(*(specs[node.unique_id].key for node in nodes))

        sources = [node for node in parents if node.kind is Kind.SOURCE]
        # The sources that no asset of the code location materializes.
        external = selection_of(sources) - dg.AssetSelection.all() if sources else selection_of([])
        self.never_built = external | selection_of(node for node in parents if node.is_ephemeral)
        self.own_key = specs[key].key
        by_hand = [node for node in parents if node.unique_id not in automated]
        # The node itself, and the parents that stay current without being built again.
        self.static = dg.AssetSelection.assets(self.own_key) | selection_of(
            node for node in by_hand if node.kind in (Kind.SEED, Kind.FUNCTION) or node.config.materialized == "view"
        )
        self.never_updated = external | self.static


def _condition(node: Node, parents: _IgnoredParents) -> Condition:
    # A model that reads its past need not wait for its own earlier windows, since its run builds them first.
    ignored = parents.never_built | dg.AssetSelection.assets(parents.own_key)
    missing = dg.AutomationCondition.any_deps_missing().ignore(ignored)
    eager = dg.AutomationCondition.eager().replace("any_deps_missing", missing)
    match _declared_condition(node):
        case "eager":
            return eager
        case "lazy":
            return dg.AutomationCondition.any_downstream_conditions()
        case {"on_cron": str(cron), **rest} if rest.keys() <= {"timezone"}:
            try:
                if not is_cron(cron):
                    raise ProjectError(f"on_cron of {node.name}, '{cron}', is not a cron expression.", hint=CRON_HINT)
                zone = known_zone(rest.get("timezone", "UTC"))
            except ProjectError as error:
                raise error.at(node.original_file_path) from None
            return dg.AutomationCondition.on_cron(cron, zone).ignore(parents.never_updated)
        case {"build_after": {"count": int(count), "period": str(period), **rest}} if period in _MINUTES:
            condition = eager & ~_built_in_this_interval(count * _MINUTES[period])
            if rest.get("updates_on") == "all":
                condition &= _all_parents_updated(parents)
            return condition.with_label(f"build_after({count} {period})")
    raise ProjectError(
        f"The automation condition of {node.name} cannot be read.",
        path=node.original_file_path,
        hint='Write automation_condition: eager, or automation_condition: {on_cron: "0 6 * * *", timezone: UTC}.',
    )


def _built_in_this_interval(minutes: int) -> Condition:
    """Dagster's conditions cannot measure a duration, so this takes the next longer cron interval."""
    cron = next((cron for length, cron in _CRON_BY_INTERVAL.items() if length >= minutes), "0 0 1 1 *")
    built = dg.AutomationCondition.newly_requested() | dg.AutomationCondition.newly_updated()
    return built.since(dg.AutomationCondition.cron_tick_passed(cron))


def _all_parents_updated(parents: _IgnoredParents) -> Condition:
    """Since the asset itself was last built."""
    built = dg.AutomationCondition.asset_matches(parents.own_key, dg.AutomationCondition.newly_updated())
    updated = dg.AutomationCondition.newly_updated().since(built) | dg.AutomationCondition.will_be_requested()
    return dg.AutomationCondition.all_deps_match(updated).ignore(parents.static)
