"""Metrics. They are loaded for `graph`, selection and the manifest, and never computed."""

from dataclasses import replace
from typing import Any

from transform_assets.artifacts.shapes import Shape
from transform_assets.core.errors import did_you_mean
from transform_assets.core.lists import listed
from transform_assets.graph.nodes import Kind, Node
from transform_assets.project.files.entries import Entry
from transform_assets.project.parsing.parser import Draft, Parser
from transform_assets.project.resources.semantic.semantic_models import embedded_name, filters, pick

_TYPES = ("simple", "ratio", "cumulative", "derived", "conversion")


def read_metrics(parser: Parser) -> None:
    for entry in parser.entries["metrics"]:
        with parser.problems:
            _add(parser, entry, None)
    for model in parser.entries["models"]:
        with parser.problems:
            for entry in model.children("metrics") if embedded_name(model) else ():
                _add(parser, entry, model)
    for draft in [draft for draft in parser.drafts if draft.node.kind is Kind.SEMANTIC_MODEL]:
        with parser.problems:
            for measure in draft.entry.children("measures") if draft.entry else ():
                if measure.get("create_metric", bool):
                    _add(parser, replace(measure, data=_from_measure(measure, draft.node)), None)


def _from_measure(measure: Entry, owner: Node) -> Shape:
    return {
        "name": measure.name,
        "label": measure.text("label"),
        "description": measure.text("description") or f"Metric created from measure {measure.name}",
        "type": "simple",
        "type_params": {"measure": measure.name, "expr": measure.data.get("expr") or measure.name},
        "config": {"enabled": owner.config.enabled, "meta": owner.meta},
    }


def _add(parser: Parser, entry: Entry, model: Entry | None) -> None:
    kind = entry.choice("type", _TYPES, "simple")
    properties = pick(entry, "time_granularity", "metadata") | {
        "label": entry.text("label") or entry.name,
        "type": kind,
        "type_params": _parameters(entry, kind, model),
        "filter": filters(entry.data.get("filter")),
    }
    node = parser.add_entry(Kind.METRIC, entry, properties).node
    node.meta, node.tags = node.meta or entry.mapping("meta"), entry.texts("tags")


def _parameters(entry: Entry, kind: str, model: Entry | None) -> Shape:
    """The older form has these under `type_params`, and the newer one at the top of the entry."""
    is_older = "type_params" in entry.data
    given = entry.child("type_params") if is_older else entry
    inputs = "metrics" if is_older else "input_metrics"
    conversion = cumulative = None
    if kind == "conversion":
        source = given.child("conversion_type_params") if is_older else given
        conversion = pick(source, "entity", "constant_properties", calculation="conversion_rate")
        conversion |= {key: _measure(source.data.get(key)) for key in ("base_measure", "conversion_measure")}
        conversion |= {key: _metric(source, source.data.get(key)) for key in ("base_metric", "conversion_metric")}
        conversion["window"] = _window(source, source.data.get("window"))
    if kind == "cumulative":
        source = replace(given, data=given.data | given.mapping("cumulative_type_params"))
        cumulative = pick(source, "grain_to_date", period_agg="first")
        cumulative["window"] = _window(source, source.data.get("window"))
        cumulative["metric"] = _metric(source, source.data.get("input_metric"))
    return {
        "measure": _measure(given.data.get("measure")),
        "input_measures": [],
        "numerator": _metric(given, given.data.get("numerator")),
        "denominator": _metric(given, given.data.get("denominator")),
        "expr": None if given.data.get("expr") is None else str(given.data["expr"]),
        "window": _window(given, given.data.get("window")) if is_older else None,
        "grain_to_date": given.data.get("grain_to_date") if is_older else None,
        "metrics": [_metric(given, item) for item in listed(given.data.get(inputs))],
        "conversion_type_params": conversion,
        "cumulative_type_params": cumulative,
        "metric_aggregation_params": _aggregation(entry, model) if entry.data.get("agg") else None,
        "fill_nulls_with": None,
        "join_to_timespine": bool(entry.data.get("join_to_timespine")),
        "is_private": None if is_older else bool(entry.data.get("hidden")),
    }


def _aggregation(entry: Entry, model: Entry | None) -> Shape:
    if model is None:
        raise entry.error("A metric with `agg` belongs in the `metrics` of a model that has a semantic model.", "agg")
    kind, fixed = entry.text("percentile_type").lower(), entry.child("non_additive_dimension")
    method = {"use_discrete_percentile": kind == "discrete", "use_approximate_percentile": kind == "continuous"}
    non_additive = {"name": fixed.data.get("name"), "window_choice": fixed.data.get("window_agg")}
    return {
        "semantic_model": embedded_name(model),
        "agg": entry.text("agg").lower(),
        "agg_params": pick(entry, "percentile") | method,
        "agg_time_dimension": entry.data.get("agg_time_dimension") or model.data.get("agg_time_dimension"),
        "non_additive_dimension": non_additive | {"window_groupings": fixed.texts("group_by")} if fixed.data else None,
    }


def _input(written: Any, **defaults: Any) -> Shape:
    given = written if isinstance(written, dict) else {"name": written}
    known = {key: given.get(key, default) for key, default in {"name": None, "alias": None, **defaults}.items()}
    return known | {"name": str(known["name"]), "filter": filters(given.get("filter"))}


def _measure(written: Any) -> Shape | None:
    return None if written is None else _input(written, join_to_timespine=False, fill_nulls_with=None)


def _metric(entry: Entry, written: Any) -> Shape | None:
    if written is None:
        return None
    metric = _input(written, offset_window=None, offset_to_grain=None)
    return metric | {"offset_window": _window(entry, metric["offset_window"])}


def _window(entry: Entry, written: Any) -> Shape | None:
    if written is None:
        return None
    match str(written).lower().split():
        case [count, grain] if count.isdecimal():
            return {"count": int(count), "granularity": grain.removesuffix("s")}
    raise entry.error(f"'{written}' is not a window.", "window", hint="Write a count and a unit, such as `28 days`.")


def connect_metrics(parser: Parser) -> None:
    """A metric depends on the metrics that it is made of, or on the semantic models that hold its measures."""
    enabled = [draft for draft in parser.drafts if draft.node.kind in _CONNECTED and draft.node.config.enabled]
    metrics = {draft.node.name: draft for draft in reversed(enabled) if draft.node.kind is Kind.METRIC}
    models = {draft.node.name: draft.node for draft in reversed(enabled) if draft.node.kind is Kind.SEMANTIC_MODEL}
    measures = {each["name"]: node for node in models.values() for each in node.manifest_fields.get("measures", ())}
    done: set[Draft] = set()

    def find(draft: Draft, what: str, name: str, known: dict[str, Any]) -> Any:
        if name not in known:
            message = f"The metric '{draft.node.name}' uses the {what} '{name}', which is missing or disabled."
            raise draft.error_at("type_params", message, did_you_mean(name, known))
        return known[name]

    def connect(draft: Draft) -> list[Shape]:
        node, given = draft.node, draft.node.manifest_fields["type_params"]
        if draft not in done:
            done.add(draft)
            given = given | (given["conversion_type_params"] or {}) | (given["cumulative_type_params"] or {})
            inputs = list(filter(None, map(given.get, ("measure", "base_measure", "conversion_measure"))))
            parents = [find(draft, "measure", measure["name"], measures) for measure in inputs]
            if aggregation := given["metric_aggregation_params"]:
                parents.append(find(draft, "semantic model", aggregation["semantic_model"], models))
            for used in filter(None, (*map(given.get, _METRIC_INPUTS), *given["metrics"])):
                parent = find(draft, "metric", used["name"], metrics)
                parents.append(parent.node)
                inputs += [measure for measure in connect(parent) if measure not in inputs]
            node.depends_on = list(dict.fromkeys(parent.unique_id for parent in parents))
            given["input_measures"] += inputs
        return list(given["input_measures"])

    for draft in enabled:
        if draft.node.kind is Kind.METRIC:
            with parser.problems:
                connect(draft)


_CONNECTED = (Kind.METRIC, Kind.SEMANTIC_MODEL)
_METRIC_INPUTS = ("numerator", "denominator", "metric", "base_metric", "conversion_metric")
