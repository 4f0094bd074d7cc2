"""All that transform_assets.yml declares for Dagster's daemon. A mistake in it stops no command that builds."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from transform_assets.core.errors import ProjectErrors, TaError, did_you_mean
from transform_assets.core.problems import Problems, masked
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import BUILDABLE, TESTS, Node
from transform_assets.graph.partitions import known_zone
from transform_assets.graph.project import SETTINGS_FILE, Project
from transform_assets.graph.selection import select
from transform_assets.project.config.alerts import Alert, read_alerts
from transform_assets.project.files.entries import Entry, read_entry
from transform_assets.templating.standard import target_of
from transform_assets.templating.values import ValueRenderer
from transform_assets.warehouses import warehouse_class

_KEYS = {
    "jobs": ("name", "description", "select", "exclude", "selector", "full_refresh", "vars", "tags"),
    "schedules": ("name", "description", "job", "cron", "timezone", "default_status"),
    "sensors": ("name", "description", "sources", "job", "interval", "default_status"),
}
_DEFAULT_INTERVAL = 60
_SHARE = "share_failing_rows"
VALID_TAG = re.compile(r"([\w.-]{1,63}/)?[\w.-]{1,63}", re.ASCII)  # by Dagster's rule


@dataclass(frozen=True, kw_only=True)
class Job:
    entry: Entry
    nodes: set[str]
    full_refresh: bool
    vars: dict[str, Any]
    tags: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Schedule:
    entry: Entry
    job: Job
    cron: str | None
    timezone: str | None
    running: bool


@dataclass(frozen=True, kw_only=True)
class Sensor:
    entry: Entry
    sources: list[Node]
    job: Job | None
    interval: int
    running: bool


@dataclass
class Automation:
    """What all projects of a graph declare."""

    jobs: list[Job] = field(default_factory=list)
    schedules: list[Schedule] = field(default_factory=list)
    sensors: list[Sensor] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    running: list[str] = field(default_factory=list)  # the projects whose automation conditions are on by default

    @property
    def entries(self) -> list[Entry]:
        return [each.entry for section in (self.jobs, self.schedules, self.sensors) for each in section]


def read_automation(graph: Graph, warn: Callable[[str], object]) -> Automation:
    """Raises ProjectError with all that is wrong. `warn` hears of each term of a selector that matches nothing."""
    automation, problems = Automation(), Problems()
    for project in graph.projects.values():
        with problems:
            _Reader(graph, project, warn).read_into(automation, problems)
    _refuse_repeated_names(automation.jobs, problems)
    _refuse_repeated_names([*automation.schedules, *automation.sensors], problems)
    if problems.errors:
        raise masked(problems.errors, graph.mask)
    return automation


def shares_failing_rows(graph: Graph, project: Project) -> bool:
    """Whether a shared instance may hold its rows. A mistake in the file stops no build, and allows nothing."""
    try:
        return _Reader(graph, project, str).shares_failing_rows()
    except TaError:
        return False


class _Reader:
    def __init__(self, graph: Graph, project: Project, warn: Callable[[str], object]):
        self._graph, self._project, self._warn = graph, project, warn
        names = {"target": target_of(project.target)}
        renderer = ValueRenderer(project.settings, project.env, project.vars_for(project.name), names)
        shown = SETTINGS_FILE if len(graph.projects) == 1 else f"{project.root.name}/{SETTINGS_FILE}"
        self._top = read_entry(project.root / SETTINGS_FILE, shown).rendered(renderer, lambda keys: keys == ("alerts",))
        self._jobs: dict[str, Job] = {}

    def read_into(self, automation: Automation, problems: Problems) -> None:
        problems.errors += self._top.unknown_keys(("asset_key_prefix", "default_status", "alerts", _SHARE, *_KEYS))
        with problems:
            self.shares_failing_rows()
        with problems:
            automation.alerts += read_alerts(self._project, self._top.file.shown)
        if self._is_running(self._top):
            automation.running.append(self._project.name)
        sections: list[tuple[str, list[Any], Callable[[Entry], Any]]] = [
            ("jobs", automation.jobs, self._job),
            ("schedules", automation.schedules, self._schedule),
            ("sensors", automation.sensors, self._sensor),
        ]
        for section, found, read in sections:
            for entry in self._top.children(section):
                with problems:
                    if unknown := list(entry.unknown_keys(_KEYS[section])):
                        raise ProjectErrors(unknown)
                    if not re.fullmatch(r"\w+", entry.name, re.ASCII):
                        raise entry.error("A name may hold only letters, digits and underscores.", "name")
                    entry.text("description")
                    found.append(read(entry))

    def shares_failing_rows(self) -> bool:
        return bool(self._top.get(_SHARE, bool))

    def _job(self, entry: Entry) -> Job:
        wanted, unwanted, selector = entry.texts("select"), entry.texts("exclude"), entry.text("selector")
        if selector and (wanted or unwanted):
            raise entry.error("Give either `selector` or `select` and `exclude`, not both.", "selector")
        place = "selector" if selector else "select"

        def warn(_name: str, message: str) -> None:
            self._warn(str(entry.error(message, place)))

        with entry.errors_at(place):
            chosen = select(self._graph, wanted, unwanted, selector=selector or None, warn=warn)
        nodes = {key for key in chosen if self._can_run(self._graph.nodes[key])}
        if not nodes:
            raise entry.error(f"The job {entry.name} selects nothing to run.", place, hint="Try it with `ta ls`.")
        for tag in entry.mapping("tags"):
            if not VALID_TAG.fullmatch(str(tag)):
                raise entry.error("A tag's name may hold only letters, digits, `_`, `.`, `-` and one `/`.", "tags", tag)
        self._jobs[entry.name] = Job(
            entry=entry,
            nodes=nodes,
            full_refresh=bool(entry.get("full_refresh", bool)),
            vars=entry.mapping("vars"),
            tags={str(name): str(value) for name, value in entry.mapping("tags").items()},
        )
        return self._jobs[entry.name]

    def _can_run(self, node: Node) -> bool:
        """A job keeps to its own project, so that it is the same job whichever others are loaded."""
        runs = node.kind in BUILDABLE | TESTS or (node.source is not None and node.source.is_measured)
        return runs and self._project.owns(node)

    def _schedule(self, entry: Entry) -> Schedule:
        zone = entry.text("timezone")
        with entry.errors_at("timezone"):
            timezone = known_zone(zone) if zone else None
        job, cron = self._named_job(entry), entry.text("cron") or None
        return Schedule(entry=entry, job=job, cron=cron, timezone=timezone, running=self._is_running(entry))

    def _sensor(self, entry: Entry) -> Sensor:
        interval = entry.get("interval", int)
        if interval is not None and interval < 1:
            raise entry.error("`interval` must be a number of seconds, 1 or more.", "interval")
        names = entry.texts("sources")
        if not names:
            raise entry.error("`sources` is missing here.", hint="Write sources: [raw.orders], or [raw] for all of it.")
        return Sensor(
            entry=entry,
            sources=list(dict.fromkeys(node for name in names for node in self._sources(entry, name))),
            job=self._named_job(entry) if entry.text("job") else None,
            interval=interval or _DEFAULT_INTERVAL,
            running=self._is_running(entry),
        )

    def _sources(self, entry: Entry, name: str) -> list[Node]:
        known: dict[str, list[Node]] = {}
        for node in self._project.nodes.values():
            if node.source and not node.imported:
                for spelling in (node.source.source_name, node.full_name):
                    known.setdefault(spelling, []).append(node)
        name = name.removeprefix("source:")
        if name not in known:
            hint = did_you_mean(name, known) or "Write <source>.<table>, or <source> for all its tables."
            raise entry.error(f"There is no source '{name}'.", "sources", hint=hint)
        relation_of = warehouse_class(self._project.target.type).relation_of
        for node in known[name]:
            assert node.source is not None
            if not (node.source.loaded_at_field or node.source.loaded_at_query or relation_of(node).external):
                message = f"Nothing tells when the source {node.full_name} has new data."
                hint = "Give it a loaded_at_field, a loaded_at_query or, on DuckDB, an external_location."
                raise entry.error(message, "sources", hint=hint)
        return known[name]

    def _named_job(self, entry: Entry) -> Job:
        name, jobs = entry.require("job", str), {str(job.data.get("name")): job for job in self._top.children("jobs")}
        if name not in jobs:
            hint = did_you_mean(name, jobs) or "Declare it under `jobs` in this file."
            raise entry.error(f"There is no job '{name}'.", "job", hint=hint)
        return self._jobs.get(name) or self._job(jobs[name])  # a job that is wrong gives its own error again

    def _is_running(self, entry: Entry) -> bool:
        source = entry if entry.data.get("default_status") is not None else self._top
        return source.choice("default_status", ("running", "stopped"), "stopped") == "running"


def _refuse_repeated_names(declared: Iterable[Job | Schedule | Sensor], problems: Problems) -> None:
    first: dict[str, Entry] = {}
    for entry in (each.entry for each in declared):
        if (other := first.setdefault(entry.name, entry)) is not entry:
            message = f"The name {entry.name} is taken already, at {other.file.shown}:{other.line()}."
            problems.errors.append(entry.error(message, "name", hint="Rename one of the two."))
