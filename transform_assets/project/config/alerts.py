"""The `alerts` in transform_assets.yml. Their addresses are secrets, so no error here quotes what it has read."""

from dataclasses import dataclass, field
from enum import StrEnum
from urllib.parse import urlsplit

from transform_assets.core.errors import ProjectErrors, did_you_mean
from transform_assets.graph.project import SETTINGS_FILE, Project
from transform_assets.project.files.entries import Entry, read_entry
from transform_assets.templating.standard import target_of
from transform_assets.templating.values import ValueRenderer

_KEYS = ("url", "format", "when", "targets", "ui_url", "link")
_EXAMPLE = """Write `- url: "{{ env_var('DBT_ENV_SECRET_WEBHOOK') }}"` below `alerts:`."""


class Trouble(StrEnum):
    RUN_FAILED = "run_failed"
    HELD_BACK = "held_back"
    SOURCE_STALE = "source_stale"


@dataclass(frozen=True, kw_only=True)
class Alert:
    url: str = field(repr=False)
    place: str  # its file and line, by which messages name it
    project: str
    target: str
    format: str
    when: frozenset[Trouble]
    ui_url: str
    link: str


def read_alerts(project: Project, shown: str = SETTINGS_FILE) -> list[Alert]:
    """Those that are on for the project's target."""
    top = read_entry(project.root / SETTINGS_FILE, shown)
    listed = top.data.get("alerts") or []
    if not isinstance(listed, list) or not all(isinstance(item, dict) for item in listed):
        raise top.error("`alerts` must be a list of mappings.", "alerts", hint=_EXAMPLE)
    return [alert for entry in top.children("alerts") if (alert := _read(project, entry))]


def _read(project: Project, entry: Entry) -> Alert | None:
    if not all(str(key).isidentifier() for key in entry.data):
        raise entry.error("An alert has a key that is no name.", hint=_EXAMPLE)
    if unknown := list(entry.unknown_keys(_KEYS)):
        raise ProjectErrors(unknown)
    if not isinstance(entry.data.get("url"), str):
        raise entry.error("An alert needs a `url`, in quotes.", hint=_EXAMPLE)
    names = {"target": target_of(project.target)}
    renderer = ValueRenderer(project.settings, project.env, project.vars_for(project.name), names)
    entry = entry.rendered(renderer, lambda keys: keys == ("url",))
    format_, when, targets = entry.choice("format", ("json", "slack"), "json"), _when(entry), entry.texts("targets")
    ui_url, link = entry.text("ui_url").rstrip("/"), entry.text("link")
    if (targets and project.target.name not in targets) or not (url := _address(project, entry)):
        return None
    return Alert(
        url=url,
        place=f"{entry.file.shown}:{entry.line()}",
        project=project.name,
        target=project.target.name,
        format=format_,
        when=when,
        ui_url=ui_url,
        link=link,
    )


def _when(entry: Entry) -> frozenset[Trouble]:
    for name in entry.texts("when"):
        if name not in Trouble:
            message = f"`when` lists some of {', '.join(Trouble)}, but has '{name}'."
            raise entry.error(message, "when", hint=did_you_mean(name, Trouble))
    return frozenset(map(Trouble, entry.texts("when") or Trouble))


def _address(project: Project, entry: Entry) -> str:
    """It may read secret variables. It may not read vars, which runs and artifacts record."""
    renderer = ValueRenderer(
        project.settings, project.env, {}, {"target": target_of(project.target)}, secrets_allowed=True
    )
    if "var(" in entry.data["url"].replace("env_var(", ""):
        raise entry.error("`url` cannot come from var(), since runs record their vars.", "url", hint=_EXAMPLE)
    with entry.errors_at("url"):
        url = str(renderer.render(entry.data["url"]) or "").strip()
    try:
        parts = urlsplit(url)
        if not url or (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
            return url
    except ValueError:
        pass
    raise entry.error("`url` is not a web address.", "url", hint="It must start with https:// or http://.")
