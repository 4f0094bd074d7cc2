"""Exposures: what reads the project from outside."""

from transform_assets.graph.nodes import Exposure, Kind
from transform_assets.project.files.entries import Entry
from transform_assets.project.parsing.parser import Parser
from transform_assets.project.parsing.rendering import parse_snippet
from transform_assets.project.resources.groups import read_owner

_TYPES = ("dashboard", "notebook", "analysis", "ml", "application")


def read_exposures(parser: Parser) -> None:
    for entry in parser.entries["exposures"]:
        with parser.problems:
            _read_exposure(parser, entry)


def _read_exposure(parser: Parser, entry: Entry) -> None:
    exposure = Exposure(
        type=entry.choice("type", _TYPES),
        owner=read_owner(entry),
        label=entry.get("label", str),
        maturity=entry.choice("maturity", ("low", "medium", "high")) if entry.data.get("maturity") else None,
        url=entry.get("url", str),
    )
    draft = parser.add_entry(Kind.EXPOSURE, entry, {}, exposure=exposure)
    node = draft.node
    node.tags = node.config["tags"] = sorted({*node.tags, *entry.texts("tags")})
    node.meta = node.config["meta"] = entry.mapping("meta") | node.meta
    parse_snippet(parser, draft, "\n".join("{{ " + call + " }}" for call in entry.texts("depends_on")), "depends_on")
