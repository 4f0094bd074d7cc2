"""Nodes, macros, docs and groups as the dictionaries of dbt's manifest, which Jinja sees too."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

from transform_assets.core.digests import hash_of
from transform_assets.graph.nodes import ColumnInfo, Doc, Fixture, Group, Kind, Macro, Node, Ref
from transform_assets.graph.project import Project
from transform_assets.templating.macro_lookup import AnyMacro

Shape = dict[str, Any]  # a resource as manifest.json spells it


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
    for part in _PARTS[node.kind]:
        shape |= part(node, project)
    if node.project != project.name:  # dbt tells another project's node by its having no file.
        shape |= {"path": "", "original_file_path": ""}
    return shape | node.manifest_fields


def _unrendered(node: Node, _: Project) -> Shape:
    return {"unrendered_config": node.unrendered_config}


def _tags_and_meta(node: Node, _: Project) -> Shape:
    return {"tags": node.tags, "meta": node.meta}


def _relation(node: Node, _: Project) -> Shape:
    return {
        "database": node.database,
        "schema": node.schema,
        "relation_name": node.relation_name,
        "columns": {key: _column(column) for key, column in node.columns.items()},
        "patch_path": node.patch_path,
        "doc_blocks": [],
    }


def _file(node: Node, _: Project) -> Shape:
    return {
        "alias": node.alias,
        "checksum": {"name": "sha256" if node.checksum else "none", "checksum": node.checksum},
        "group": node.group,
        "docs": node.config.get("docs") or {"show": True, "node_color": None},
        "build_path": None,
        "raw_code": node.raw_code,
    }


def _parents(node: Node, _: Project) -> Shape:
    return {"depends_on": {"macros": node.uses.macros, "nodes": node.depends_on}}


def _refs(node: Node, _: Project) -> Shape:
    return {"refs": [{"name": ref.name, "package": ref.package, "version": ref.version} for ref in node.uses.refs]}


def _sources_and_metrics(node: Node, _: Project) -> Shape:
    return {"sources": [list(source) for source in node.uses.sources], "metrics": _arguments(node.uses.metrics)}


def _code(node: Node, _: Project) -> Shape:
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


def _model(node: Node, _: Project) -> Shape:
    assert node.model
    return {
        "access": node.access,
        "constraints": node.constraints,
        "version": node.version,
        "latest_version": node.model.latest_version,
        "deprecation_date": node.model.deprecation_date,
        "primary_key": [],
        "time_spine": None,
    }


def _function(node: Node, _: Project) -> Shape:
    return asdict(node.function) if node.function else {}  # A disabled one may lack a signature.


def _seed(node: Node, project: Project) -> Shape:
    owner = project.packages.get(node.package)
    return {"root_path": str(owner.root) if owner else None, "depends_on": {"macros": node.uses.macros}}


def _test(node: Node, _: Project) -> Shape:
    if (test := node.test) is None:
        return {}
    return {
        "column_name": test.column_name,
        "file_key_name": test.file_key_name,
        "attached_node": test.attached_node,
        "test_metadata": {"name": test.name, "kwargs": test.kwargs, "namespace": test.namespace},
    }


def _unit_test(node: Node, _: Project) -> Shape:
    assert node.unit_test
    test = node.unit_test
    return {
        "model": test.model,
        "given": [{"input": given.input} | _fixture(given) for given in test.given],
        "expect": _fixture(test.expect),
        "overrides": {"macros": {}, "vars": {}, "env_vars": {}} | test.overrides if test.overrides else None,
        "checksum": node.checksum or None,
        "schema": node.schema or None,
        "versions": None,
        "version": test.version,
    }


def _source(node: Node, _: Project) -> Shape:
    assert node.source
    table = node.source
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


def _exposure(node: Node, _: Project) -> Shape:
    assert node.exposure
    return asdict(node.exposure)


def _group(node: Node, _: Project) -> Shape:
    return {"group": node.group}


def _tags(node: Node, _: Project) -> Shape:
    return {"tags": node.tags}


_COMPILED = (_unrendered, _tags_and_meta, _relation, _file, _parents, _refs, _sources_and_metrics, _code)
# Each function gives some of the manifest's fields. A kind has those of the functions listed for it.
_PARTS: dict[Kind, tuple[Callable[[Node, Project], Shape], ...]] = {
    Kind.MODEL: (*_COMPILED, _model),
    Kind.SNAPSHOT: _COMPILED,
    Kind.FUNCTION: (*_COMPILED, _function),
    Kind.ANALYSIS: _COMPILED,
    Kind.OPERATION: _COMPILED,
    Kind.TEST: (*_COMPILED, _test),
    Kind.SEED: (_unrendered, _tags_and_meta, _relation, _file, _seed),
    Kind.SOURCE: (_unrendered, _tags_and_meta, _relation, _source),
    Kind.UNIT_TEST: (_parents, _unit_test),
    Kind.EXPOSURE: (_unrendered, _tags_and_meta, _parents, _refs, _sources_and_metrics, _exposure),
    Kind.METRIC: (_unrendered, _tags_and_meta, _parents, _refs, _sources_and_metrics, _group),
    Kind.SEMANTIC_MODEL: (_unrendered, _parents, _refs, _group),
    Kind.SAVED_QUERY: (_unrendered, _parents, _refs, _group, _tags),
}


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
        "name": macro.name,
        "resource_type": "macro",
        "package_name": macro.package,
        "path": macro.original_file_path,
        "original_file_path": macro.original_file_path,
        "unique_id": macro.unique_id,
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


def _declared(kind: str, resource: Doc | Group) -> Shape:
    return {
        "name": resource.name,
        "resource_type": kind,
        "package_name": resource.package,
        "path": resource.original_file_path.split("/", 1)[-1],
        "original_file_path": resource.original_file_path,
        "unique_id": f"{kind}.{resource.package}.{resource.name}",
    }
