"""Nodes, macros, docs and groups as the dictionaries of dbt's manifest, which Jinja sees too."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from transform_assets.core.digests import hash_of
from transform_assets.graph.nodes import ColumnInfo, Doc, Fixture, Group, Kind, Macro, Node, Ref
from transform_assets.graph.project import Project
from transform_assets.templating.macro_lookup import AnyMacro

Shape = dict[str, Any]  # a resource as manifest.json spells it

_COMPILED = frozenset({Kind.MODEL, Kind.SNAPSHOT, Kind.FUNCTION, Kind.ANALYSIS, Kind.OPERATION, Kind.TEST})


def node_dict(node: Node, project: Project) -> Shape:
    shape = {
        "name": node.name,
        "resource_type": node.kind.value,
        "package_name": node.package,
        "path": node.path,
        "original_file_path": node.original_file_path,
        "unique_id": node.unique_id,
        "fqn": node.fqn,
        "description": node.description,
        "config": dict(node.config),
        "created_at": project.settings.started_at.timestamp(),
    }
    shape |= _shared_fields(node) | _own_fields(node, project)
    if node.project != project.name:  # dbt tells another project's node by its having no file.
        shape |= {"path": "", "original_file_path": ""}
    return shape | node.manifest_fields


def _shared_fields(node: Node) -> Shape:
    """The fields that several kinds have."""
    kind, uses, is_compiled = node.kind, node.uses, node.kind in _COMPILED
    shape: Shape = {} if kind is Kind.UNIT_TEST else {"unrendered_config": node.unrendered_config}
    if kind not in (Kind.UNIT_TEST, Kind.SEMANTIC_MODEL, Kind.SAVED_QUERY):
        shape |= {"tags": node.tags, "meta": node.meta}
    if kind is Kind.SOURCE:
        return shape | _relation(node)
    if kind is Kind.SEED:
        return shape | _relation(node) | _file(node)
    if is_compiled:
        shape |= _relation(node) | _file(node)
    shape["depends_on"] = {"macros": uses.macros, "nodes": node.depends_on}
    if kind is not Kind.UNIT_TEST:
        shape["refs"] = [{"name": ref.name, "package": ref.package, "version": ref.version} for ref in uses.refs]
    if is_compiled or kind in (Kind.EXPOSURE, Kind.METRIC):
        shape |= {"sources": [list(source) for source in uses.sources], "metrics": _arguments(uses.metrics)}
    if is_compiled:
        shape |= _code(node)
    return shape


def _relation(node: Node) -> Shape:
    return {
        "database": node.database,
        "schema": node.schema,
        "relation_name": node.relation_name,
        "columns": {key: _column(column) for key, column in node.columns.items()},
        "patch_path": node.patch_path,
        "doc_blocks": [],
    }


def _file(node: Node) -> Shape:
    return {
        "alias": node.alias,
        "checksum": {"name": "sha256" if node.checksum else "none", "checksum": node.checksum},
        "group": node.group,
        "docs": node.config.get("docs") or {"show": True, "node_color": None},
        "build_path": None,
        "raw_code": node.raw_code,
    }


def _code(node: Node) -> Shape:
    enforced = node.config.contract_enforced
    return {
        "language": node.language,
        "functions": _arguments(node.uses.functions),
        "compiled_path": None,
        "contract": {
            "enforced": enforced,
            "alias_types": (node.config.get("contract") or {}).get("alias_types", True),
            "checksum": _contract_checksum(node) if enforced else None,
        },
    }


def _own_fields(node: Node, project: Project) -> Shape:
    """The fields that only the node's kind has."""
    if model := node.model:
        return {
            "access": node.access,
            "constraints": model.constraints,
            "version": model.version,
            "latest_version": model.latest_version,
            "deprecation_date": model.deprecation_date,
            "primary_key": [],
            "time_spine": None,
        }
    if test := node.test:
        return {
            "column_name": test.column_name,
            "file_key_name": test.file_key_name,
            "attached_node": test.attached_node,
            "test_metadata": {"name": test.name, "kwargs": test.kwargs, "namespace": test.namespace},
        }
    if unit := node.unit_test:
        return {
            "model": unit.model,
            "given": [{"input": given.input} | _fixture(given) for given in unit.given],
            "expect": _fixture(unit.expect),
            "overrides": {"macros": {}, "vars": {}, "env_vars": {}} | unit.overrides if unit.overrides else None,
            "checksum": node.checksum or None,
            "schema": node.schema or None,
            "versions": None,
            "version": unit.version,
        }
    if table := node.source:
        return {
            "source_name": table.source_name,
            "source_description": table.source_description,
            "source_meta": table.source_meta,
            "loader": table.loader,
            "identifier": node.alias,
            "quoting": table.quoting,
            "loaded_at_field": table.loaded_at_field,
            "loaded_at_query": table.loaded_at_query,
            "freshness": table.freshness,
            "external": table.external,
        }
    if part := node.function or node.exposure:
        return asdict(part)
    if node.kind is Kind.SEED:
        owner = project.packages.get(node.package)
        return {"root_path": str(owner.root) if owner else None, "depends_on": {"macros": node.uses.macros}}
    if node.kind is Kind.SAVED_QUERY:
        return {"group": node.group, "tags": node.tags}
    return {"group": node.group} if node.kind in (Kind.METRIC, Kind.SEMANTIC_MODEL) else {}


def _column(column: ColumnInfo) -> Shape:
    return {
        "name": column.name,
        "description": column.description,
        "meta": column.meta,
        "data_type": column.data_type,
        "constraints": column.constraints,
        "quote": column.quote,
        "config": {"meta": column.meta, "tags": column.tags},
        "tags": column.tags,
        "granularity": None,
        "dimension": None,
        "entity": None,
        "doc_blocks": [],
    } | column.manifest_fields


def _arguments(calls: Iterable[Ref]) -> list[list[str]]:
    return [[call.package, call.name] if call.package else [call.name] for call in calls]


def _fixture(fixture: Fixture) -> Shape:
    return {"rows": fixture.rows, "format": fixture.format, "fixture": fixture.fixture}


def _contract_checksum(node: Node) -> str:
    """Equal to dbt's, which hashes the printed form of its classes, so that dbt sees no change in our manifest."""

    def printed(level: str, constraints: list[Shape]) -> str:
        keys = ("name", "expression", "warn_unenforced", "warn_unsupported", "to", "to_columns", "columns")
        items = (
            f"{level}LevelConstraint(type=<ConstraintType.{each['type']}: '{each['type']}'>, "
            f"{', '.join(f'{key}={each[key]!r}' for key in keys if key in each)})"
            for each in constraints
        )
        return f"[{', '.join(items)}]"

    text = "".join(f"|{c.name}{c.data_type}{printed('Column', c.constraints)}" for _, c in sorted(node.columns.items()))
    if node.config.materialized in ("table", "incremental"):
        text += f"{node.config.materialized}{printed('Model', node.constraints)}"
    return hash_of("sha256", text)


def macro_dict(macro: Macro, calls: Iterable[AnyMacro]) -> Shape:
    return {
        **_declared("macro", macro),
        "path": macro.original_file_path,
        "macro_sql": macro.sql,
        "depends_on": {"macros": [called.unique_id for called in calls if called is not macro]},
        "description": macro.description,
        "meta": {},
        "docs": {"show": True, "node_color": None},
        "patch_path": macro.patch_path,
        "arguments": macro.arguments,
        "supported_languages": None,
    } | macro.manifest_fields


def doc_dict(doc: Doc) -> Shape:
    return _declared("doc", doc) | {"block_contents": doc.contents}


def group_dict(group: Group) -> Shape:
    return _declared("group", group) | {"owner": group.owner, "description": group.description, "config": group.config}


def _declared(kind: str, resource: Doc | Group | Macro) -> Shape:
    return {
        "name": resource.name,
        "resource_type": kind,
        "package_name": resource.package,
        "path": resource.original_file_path.split("/", 1)[-1],
        "original_file_path": resource.original_file_path,
        "unique_id": f"{kind}.{resource.package}.{resource.name}",
    }
