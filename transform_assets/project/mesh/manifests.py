"""Another project's nodes, read from its manifest or copied from the project itself."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import orjson

from transform_assets.artifacts.manifest import KEY_PREFIX_KEY
from transform_assets.graph.config import Config
from transform_assets.graph.nodes import REFABLE, ColumnInfo, Group, Imported, Kind, Model, Node, Quoting, SourceTable
from transform_assets.graph.project import Project

# What tells where a node lives, what it is called in Dagster, and how it is partitioned.
_KEPT_CONFIG = (
    *("enabled", "materialized", "database", "schema", "alias", "meta", "group", "access"),
    *("event_time", "incremental_strategy", "begin", "batch_size", "snapshot_meta_column_names"),
)
_KEPT_FIELDS = (
    *("unique_id", "kind", "name", "package", "project", "raw_code", "language", "model", "key_prefix"),
    *("database", "schema", "alias", "quoting", "relation_name", "description", "columns", "meta", "group"),
)
_NAME_PART = re.compile(r'"((?:[^"]|"")*)"|`([^`]*)`|\[([^\]]*)\]|([^.]+)')


@dataclass
class Exports:
    """What a project offers to others. `relayed` nodes are those that it imported itself."""

    name: str
    nodes: list[Node] = field(default_factory=list)
    relayed: list[Node] = field(default_factory=list)
    groups: dict[str, Group] = field(default_factory=dict)


def project_exports(project: Project) -> Exports:
    """A project's own nodes, as its manifest would give them."""
    own = list(filter(project.owns, project.nodes.values()))
    tests = _tests_by_parent((node.name, node.depends_on) for node in own if node.kind is Kind.TEST)
    sources = {node.unique_id: node for node in own if node.kind is Kind.SOURCE}
    nodes = [_imported(node, sources, tests) for node in own if node.kind in REFABLE]
    return Exports(project.name, nodes, groups=project.groups)


def manifest_exports(manifest: Mapping[str, Any], label: str, folder: Path | None) -> Exports:
    """The nodes of a manifest. A catalog.json in its folder gives their columns' real types."""
    metadata, entries = manifest["metadata"], manifest["nodes"]
    exports = Exports(metadata.get("project_name") or label)
    prefixes = orjson.loads((metadata.get("env") or {}).get(KEY_PREFIX_KEY, "{}"))
    catalog = _catalog(folder) if folder else {}
    sources = {key: _source(key, entry) for key, entry in (manifest.get("sources") or {}).items()}
    tests = _tests_by_parent((e["name"], _parents(e)) for key, e in entries.items() if key.startswith("test."))
    for key, entry in entries.items():
        if key.partition(".")[0] in REFABLE and entry:
            node = _node(key, entry, catalog.get(key, {}))
            relayed = node.package != exports.name and not entry.get("original_file_path")
            node.key_prefix = tuple(prefixes.get(node.package, ()))
            (exports.relayed if relayed else exports.nodes).append(_imported(node, sources, tests))
    for group in (manifest.get("groups") or {}).values():
        exports.groups[group["name"]] = Group(
            name=group["name"], package=group["package_name"], original_file_path="", owner=group.get("owner") or {}
        )
    return exports


def _imported(node: Node, sources: Mapping[str, Node], tests: Mapping[str, list[str]]) -> Node:
    """A node without its path, folders and tags, so that the consumer's selectors match it no more than in dbt."""
    return Node(
        **{name: getattr(node, name) for name in _KEPT_FIELDS},
        fqn=[node.package, node.name, *([] if node.version is None else [f"v{node.version}"])],
        path="",
        original_file_path="",
        config=Config({key: node.config[key] for key in _KEPT_CONFIG if key in node.config}),
        access=node.config.get("access") or node.access,
        depends_on=[key for key in node.depends_on if key.partition(".")[0] in REFABLE],
        imported=Imported(
            compiled_code=node.imported.compiled_code if node.imported else None,
            sources=[sources[key] for key in node.depends_on if key in sources],
            tests=tests.get(node.unique_id, []),
        ),
    )


def _node(unique_id: str, entry: Mapping[str, Any], types: Mapping[str, str]) -> Node:
    config = Config(entry.get("config") or {})
    version, latest, date = map(entry.get, ("version", "latest_version", "deprecation_date"))
    model = Model(version=version, latest_version=latest, deprecation_date=date)
    return replace(
        _located(unique_id, entry, entry.get("alias")),
        config=config,
        raw_code=entry.get("raw_code") or "",
        imported=Imported(compiled_code=entry.get("compiled_code")),
        language=entry.get("language") or "sql",
        description=entry.get("description") or "",
        columns=_columns(entry.get("columns") or {}, types),
        meta=entry.get("meta") or config.get("meta") or {},
        group=entry.get("group") or config.get("group"),
        model=model if unique_id.startswith("model.") else None,
        depends_on=_parents(entry),
    )


def _source(unique_id: str, entry: Mapping[str, Any]) -> Node:
    # A source that is a file has no relation to split into parts, so its fields alone tell where it is.
    node = _located(unique_id, {**entry, "relation_name": None}, entry.get("identifier"))
    return replace(node, source=SourceTable(source_name=entry["source_name"]), relation_name=entry.get("relation_name"))


def _located(unique_id: str, entry: Mapping[str, Any], alias: str | None) -> Node:
    """A node with its names. Its relation is spelled and quoted as the project that built it did."""
    parts = list(_NAME_PART.finditer(entry.get("relation_name") or ""))
    quoted = [part.lastindex != 4 for part in parts]
    if parts:
        alias = parts[-1][parts[-1].lastindex or 0].replace('""', '"')
    return Node(
        unique_id=unique_id,
        kind=Kind(unique_id.partition(".")[0]),
        name=entry["name"],
        package=entry["package_name"],
        project="",
        fqn=[],
        path="",
        original_file_path="",
        database=entry.get("database"),
        schema=entry["schema"],
        alias=alias or entry["name"],
        quoting=Quoting(*[True, True, True, *quoted][-3:]),
        relation_name=entry.get("relation_name"),
        access=entry.get("access") or "protected",
    )


def _parents(entry: Mapping[str, Any]) -> list[str]:
    return list(dict.fromkeys((entry.get("depends_on") or {}).get("nodes") or ()))


def _tests_by_parent(tests: Iterable[tuple[str, list[str]]]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name, parents in tests:
        for parent in parents:
            found[parent].append(name)
    return found


def _columns(declared: Mapping[str, Any], types: Mapping[str, str]) -> dict[str, ColumnInfo]:
    columns = {
        name.lower(): ColumnInfo(
            name=name,
            description=column.get("description") or "",
            data_type=column.get("data_type"),
            meta=column.get("meta") or {},
            tags=column.get("tags") or [],
        )
        for name, column in declared.items()
    }
    for name, data_type in types.items():
        columns.setdefault(name.lower(), ColumnInfo(name=name)).data_type = data_type
    return {column.name: column for column in columns.values()}


def _catalog(folder: Path) -> dict[str, dict[str, str]]:
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):  # It only adds to the docs.
        tables = orjson.loads((folder / "catalog.json").read_bytes())["nodes"]
        return {key: {c["name"]: c["type"] for c in table["columns"].values()} for key, table in tables.items()}
    return {}
