"""Semantic models, written on their own or inside a model's entry. They are loaded for `graph` and the manifest."""

from dataclasses import replace
from typing import Any

from transform_assets.artifacts.shapes import Shape
from transform_assets.core.lists import listed
from transform_assets.graph.nodes import Kind, Node
from transform_assets.project.files.entries import Entry
from transform_assets.project.parsing.parser import Parser
from transform_assets.project.parsing.rendering import parse_snippet


def pick(entry: Entry, *optional: str, **defaults: Any) -> Shape:
    """These keys of an entry. Those that it lacks are None, or have their default."""
    wanted = dict.fromkeys(optional) | defaults
    return {key: default if entry.data.get(key) is None else entry.data[key] for key, default in wanted.items()}


def filters(written: Any) -> Shape | None:
    return None if written is None else {"where_filters": [{"where_sql_template": each} for each in listed(written)]}


def embedded_name(model: Entry) -> str | None:
    """The name of the semantic model that a model's entry holds, if it does."""
    setting = model.data.get("semantic_model")
    if not isinstance(setting, dict):
        return model.name if setting else None
    return None if setting.get("enabled") is False else setting.get("name") or model.name


def read_semantic_models(parser: Parser) -> None:
    for entry in parser.entries["semantic_models"]:
        with parser.problems:
            _add(parser, entry)
    for entry in parser.entries["models"]:
        with parser.problems:
            if name := embedded_name(entry):
                _add(parser, replace(entry, data=_as_standalone(entry, name)))


def _as_standalone(model: Entry, name: str) -> Shape:
    """An embedded semantic model, as it would be written under `semantic_models`."""
    config: Shape = {}
    if isinstance(model.data["semantic_model"], dict):
        setting = model.child("semantic_model")
        config = setting.mapping("config") | ({"group": setting.text("group")} if setting.text("group") else {})
    elements: dict[str, list[Shape]] = {"dimension": [], "entity": []}
    for column in model.children("columns"):
        for key, found in elements.items():
            if written := column.data.get(key):
                given: Shape = {"type": written} if isinstance(written, str) else column.mapping(key)
                meta = column.child("config").mapping("meta")
                meta = meta | replace(column, data=given).child("config").mapping("meta")
                element = {"name": column.name, "description": column.text("description")} | given
                element |= {"config": {"meta": meta}, "granularity": column.data.get("granularity")}
                found.append(element | {"expr": None if element["name"] == column.name else column.name})
    derived = model.child("derived_semantics")
    dimensions = [*elements["dimension"], *(entry.data for entry in derived.children("dimensions"))]
    return {
        "name": name,
        "model": f"ref('{model.name}')",
        "description": model.text("description"),
        "defaults": {"agg_time_dimension": model.data.get("agg_time_dimension")},
        "primary_entity": model.data.get("primary_entity"),
        "config": config,
        "entities": [*elements["entity"], *(entry.data for entry in derived.children("entities"))],
        "dimensions": [each | {"type_params": _time_params(each)} for each in dimensions],
    }


def _time_params(dimension: Shape) -> Shape | None:
    grain = dimension.get("granularity")
    return {"time_granularity": grain, "validity_params": dimension.get("validity_params")} if grain else None


def _add(parser: Parser, entry: Entry) -> None:
    call = entry.require("model", str)
    draft = parser.add_entry(Kind.SEMANTIC_MODEL, entry, pick(entry, "label", "primary_entity", "metadata"))
    node = draft.node
    node.manifest_fields |= {
        "model": call,
        "node_relation": None,
        "defaults": pick(entry.child("defaults"), "agg_time_dimension") if entry.mapping("defaults") else None,
        "entities": [_entity(node, item) for item in entry.children("entities")],
        "measures": [_measure(node, item) for item in entry.children("measures")],
        "dimensions": [_dimension(node, item) for item in entry.children("dimensions")],
    }
    parse_snippet(parser, draft, "{{ " + call + " }}", "model")


def _element(owner: Node, entry: Entry) -> Shape:
    expression = entry.data.get("expr")
    return pick(entry, "description", "label") | {
        "name": entry.name,
        "expr": None if expression is None else str(expression),
        "config": {"meta": owner.meta | entry.child("config").mapping("meta")},
    }


def _entity(owner: Node, entry: Entry) -> Shape:
    kind = entry.choice("type", ("primary", "unique", "foreign", "natural"))
    return _element(owner, entry) | pick(entry, "role") | {"type": kind}


def _measure(owner: Node, entry: Entry) -> Shape:
    measure = _element(owner, entry) | pick(entry, "agg_time_dimension", "agg_params", "non_additive_dimension")
    if measure["agg_params"]:
        defaults = {"use_discrete_percentile": False, "use_approximate_percentile": False}
        measure["agg_params"] = pick(entry.child("agg_params"), "percentile", **defaults)
    if measure["non_additive_dimension"]:
        dimension = entry.child("non_additive_dimension")
        measure["non_additive_dimension"] = pick(dimension, "name", "window_choice", window_groupings=[])
    return measure | {"agg": entry.require("agg", str).lower(), "create_metric": False}


def _dimension(owner: Node, entry: Entry) -> Shape:
    parameters = None
    if (given := entry.child("type_params")).data:
        validity = given.child("validity_params")
        parameters = {
            "time_granularity": given.require("time_granularity", str).lower(),
            "validity_params": pick(validity, is_start=False, is_end=False) if validity.data else None,
        }
    kind = entry.choice("type", ("categorical", "time"))
    shared = _element(owner, entry) | pick(entry, "metadata", is_partition=False)
    return shared | {"type": kind, "type_params": parameters}
