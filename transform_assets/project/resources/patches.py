"""The YAML entries that describe a node defined elsewhere: its config, columns, versions and tests."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from transform_assets.core.errors import MAX_NEAR_MISSES, did_you_mean
from transform_assets.graph.nodes import ACCESS_LEVELS, REFABLE, Kind, Model, Version
from transform_assets.project.config.merging import Layer
from transform_assets.project.files.entries import Entry
from transform_assets.project.parsing.columns import COLUMN_KEYS, model_constraints, read_columns
from transform_assets.project.parsing.model_versions import latest_version, version_columns, version_of
from transform_assets.project.parsing.parser import Draft, Parser
from transform_assets.project.parsing.properties import warn_of_typos
from transform_assets.project.parsing.rendering import COMPARE_UNRENDERED, parse_snippet
from transform_assets.project.resources.code_files import python_default
from transform_assets.project.resources.generic_tests import Subject, add_tests

_KINDS = {
    "models": Kind.MODEL,
    "seeds": Kind.SEED,
    "snapshots": Kind.SNAPSHOT,
    "analyses": Kind.ANALYSIS,
    "data_tests": Kind.TEST,
    "functions": Kind.FUNCTION,
}
_CONFIG_AT_TOP = ("meta", "docs", "group", "contract", "access")
_KEYS = frozenset(
    {"name", "description", "columns", "config", "tests", "data_tests", "constraints", "quote_columns", "tags"}
    | {"versions", "latest_version", "deprecation_date", "time_spine", "relation", "arguments", "returns", "overloads"}
    | {"semantic_model", "metrics", "derived_semantics", "agg_time_dimension", "primary_entity", *_CONFIG_AT_TOP}
)


def apply_patches(parser: Parser) -> None:
    for section, kind in _KINDS.items():
        for entry in parser.entries[section]:
            with parser.problems:
                warn_of_typos(parser, entry, _KEYS)
                if kind is Kind.MODEL and entry.data.get("versions"):
                    _patch_versions(parser, entry)
                else:
                    _patch_plain(parser, entry, section, kind)


def _patch_plain(parser: Parser, entry: Entry, section: str, kind: Kind) -> None:
    columns = entry.children("columns")
    for column in columns:
        warn_of_typos(parser, column, COLUMN_KEYS)
    drafts = _find(parser, entry, entry.name, kind)
    if not drafts:
        _warn_no_node(parser, entry, entry.name, section)
    elif drafts[0].node.kind is not kind:
        message = f"'{entry.name}' is a {drafts[0].node.kind}, so its entry under `{section}` sets nothing."
        parser.warn("WrongResourceSchemaFile", message, entry)
    else:
        for draft in drafts:
            _patch(parser, draft, entry, _layer(entry), columns)
            if kind is Kind.MODEL:
                _patch_model(parser, draft, entry, entry)
    if kind in REFABLE:
        own = drafts[0].node if drafts and drafts[0].node.package == entry.file.package.name else None
        add_tests(parser, Subject.of_node(entry, section, own), entry, columns)


def _find(parser: Parser, entry: Entry, name: str, kind: Kind) -> list[Draft]:
    """The enabled node of that name in the entry's package, or else in another; failing that, its disabled ones."""
    package = entry.file.package.name
    family = REFABLE if kind in REFABLE else {kind}
    named = [each for each in parser.by_name.get(name, ()) if each.node.kind in family and each.node.version is None]
    own = sorted((draft for draft in named if draft.node.package == package), key=lambda d: d.node.kind is not kind)
    enabled = [draft for draft in (*own, *named) if draft.node.config.enabled]
    if enabled and (enabled[0] in own or not (own and enabled[0].node.patch_path)):
        return enabled[:1]
    return [draft for draft in own if draft.node.kind is kind]


def _warn_no_node(parser: Parser, entry: Entry, name: str, section: str) -> None:
    hint = did_you_mean(name, parser.by_name) if len(parser.project.warnings) < MAX_NEAR_MISSES else None
    message = f"`{section}` describes '{name}', but no file defines it. {hint or ''}"
    parser.warn("NoNodeForYamlKey", message.strip(), entry)


def _layer(entry: Entry) -> Layer:
    layer = Layer.of_config(entry)
    at_top = {key: entry.data[key] for key in _CONFIG_AT_TOP if key in entry.data}
    if twice := at_top.keys() & layer.values.keys():
        key = min(twice)
        raise entry.error(f"`{key}` is set both here and under `config`.", key, hint="Keep the one under `config`.")
    return layer._replace(values={**layer.values, **at_top}) if at_top else layer


def _patch(parser: Parser, draft: Draft, entry: Entry, layer: Layer, columns: Sequence[Entry]) -> None:
    node, package = draft.node, entry.file.package.name
    if draft.entry and draft.entry is not entry:
        other = f"{draft.entry.file.shown}:{draft.entry.line()}"
        raise entry.error(f"'{node.name}' is described here and at {other}.", hint="Merge the two entries.")
    draft.entry = entry
    node.patch_path = f"{package}://{entry.file.original_file_path}"
    node.description = entry.text("description")
    node.columns = read_columns(columns)
    if layer.values or node.version is not None:
        draft.configured_by = package
        # dbt merges the unrendered values into the rendered ones, so lists appear twice. We must match it.
        as_written = parser.project.flags[COMPARE_UNRENDERED] and node.kind is not Kind.TEST
        layer = layer._replace(unrendered=_deep_merge(layer.values, layer.unrendered if as_written else {}))
        is_python = node.language == "python" and node.kind is Kind.MODEL
        parser.configure(draft, *([python_default(draft), layer] if is_python else [layer]))


def _patch_model(parser: Parser, draft: Draft, entry: Entry, version: Entry) -> None:
    node = draft.node
    assert node.model
    node.model.deprecation_date = _deprecation_date(version)
    node.model.constraints = model_constraints(version) or model_constraints(entry)
    for constraint in node.all_constraints:
        if constraint["type"] == "foreign_key" and constraint["to"]:
            before = len(node.uses.refs) + len(node.uses.sources)
            parse_snippet(parser, draft, "{{ " + constraint["to"] + " }}", "constraints")
            if len(node.uses.refs) + len(node.uses.sources) == before:
                message = f"A foreign key's `to` must be a call of ref() or source(), but is '{constraint['to']}'."
                raise entry.error_at("constraints", message)
    if spine := entry.mapping("time_spine") and entry.child("time_spine"):
        custom = spine.children("custom_granularities")
        node.manifest_fields["time_spine"] = {
            "standard_granularity_column": spine.require("standard_granularity_column", str),
            "custom_granularities": [{"name": c.name, "column_name": c.get("column_name", str)} for c in custom],
        }


def _deprecation_date(entry: Entry) -> str | None:
    if (written := entry.data.get("deprecation_date")) is None:
        return None
    try:
        moment = datetime.fromisoformat(str(written))
    except ValueError:
        message = f"`deprecation_date` must be a date, but is '{written}'."
        raise entry.error(message, "deprecation_date", hint="Write it as 2030-01-31.") from None
    return (moment if moment.tzinfo else moment.astimezone()).isoformat()


def _patch_versions(parser: Parser, entry: Entry) -> None:
    versions = entry.children("versions")
    latest = latest_version(entry, versions)
    for version in versions:
        with parser.problems:
            _patch_version(parser, entry, version, latest)


def _patch_version(parser: Parser, entry: Entry, version: Entry, latest: Version) -> None:
    number, package = version_of(version), entry.file.package.name
    file_name = version.text("defined_in") or f"{entry.name}_v{number}"
    columns = version_columns(entry, version)
    names = (file_name, entry.name) if number == latest else (file_name,)
    found = (each for name in names for each in _find(parser, entry, name, Kind.MODEL))
    draft = next((each for each in found if each.node.package == package and each.node.kind is Kind.MODEL), None)
    if draft is None:
        _warn_no_node(parser, version, file_name, "versions")
    else:
        node = draft.node
        if node.name != entry.name:
            parser.by_name[entry.name].append(draft)
        node.name, node.model = entry.name, Model(version=number, latest_version=latest)
        node.unique_id = f"model.{package}.{entry.name}.v{number}"
        node.fqn[-1:] = [entry.name, f"v{number}"]
        shared, own = _layer(entry), Layer.of_config(version)
        values = _deep_merge(shared.values, own.values)
        _patch(parser, draft, entry, Layer(values, own.unrendered, entry.error_at), columns)
        node.description = version.text("description") or node.description
        if "access" in version.data and "access" not in values:
            node.access = version.choice("access", ACCESS_LEVELS)
        _patch_model(parser, draft, entry, version)
    has_own_tests = version.data.get("tests") or version.data.get("data_tests") is not None
    subject = Subject.of_node(entry, "models", draft.node if draft else None, number)
    add_tests(parser, subject, version if has_own_tests else entry, columns)


def _deep_merge(base: Any, over: Any) -> Any:
    """Mappings merge, lists join with the newer items first, and all else replaces."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _deep_merge(base.get(key), value) for key, value in over.items()}
    return over + base if isinstance(base, list) and isinstance(over, list) else over
