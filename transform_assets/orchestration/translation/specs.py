"""A node as an `AssetSpec`: what a run needs of it, and what the UI shows."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import dagster as dg

from transform_assets.core.errors import ProjectError
from transform_assets.core.lists import listed
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import REFABLE, Kind, Node
from transform_assets.graph.partitions import names_this
from transform_assets.orchestration.translation.descriptions import with_plain_opening
from transform_assets.orchestration.translation.layout import Layout
from transform_assets.orchestration.translation.partition_mappings import mapping_to_itself, mapping_to_parent
from transform_assets.orchestration.translation.partitions import model_partitioning, partitions_of
from transform_assets.project.config.automation import VALID_TAG

_VALID_OWNER = re.compile(r"team:.+|[^@\s]+@[^@\s]+\.[^@\s]+")


def minimal_spec(layout: Layout, unique_id: str, *, is_built: bool) -> dg.AssetSpec:
    """All that a run needs."""
    node, key = layout.graph.nodes[unique_id], layout.keys[unique_id]
    partitions = partitions_of(node)
    own = model_partitioning(node)
    mappings = {
        layout.keys[parent]: mapping_to_parent(own, own and model_partitioning(layout.graph.nodes[parent]))
        for parent in layout.parents(unique_id)
    }
    if own and own.grain and node.dagster_meta.get("has_self_dependency", names_this(node)):
        mappings[key] = mapping_to_itself(own)
    deps = [dg.AssetDep(dg.AssetKey(parent), partition_mapping=mapping) for parent, mapping in mappings.items()]
    code_version = layout.code_version(node) if is_built else None
    return dg.AssetSpec(dg.AssetKey(key), deps=deps, partitions_def=partitions, code_version=code_version)


def with_documentation(spec: dg.AssetSpec, graph: Graph, node: Node) -> dg.AssetSpec:
    group = node.dagster_meta.get("group") or node.group or _source_or_exposure_group(node)
    kinds = {node.kind.value} if node.kind is Kind.EXPOSURE else {"dbt", graph.project_of(node).target.type}
    return spec.replace_attributes(
        description=with_plain_opening(graph.mask(_description(node))) or None,
        group_name=re.sub(r"[^\w/]", "_", str(group), flags=re.ASCII) if group else None,
        owners=_owners(graph, node),
        tags=_tags(node.tags),
        kinds=kinds,
        metadata=_metadata(graph, node),
    )


def source_metadata(graph: Graph, source: Node) -> dict[str, Any]:
    """A source's documentation where it is only a dependency, which can carry nothing but metadata."""
    metadata: dict[str, Any] = {}
    if text := _description(source):
        metadata["description"] = dg.MetadataValue.md(graph.mask(text))
    if source.columns:
        metadata["dagster/column_schema"] = column_schema(graph, source)
    return metadata


def column_schema(graph: Graph, node: Node, types: Mapping[str, str] | None = None) -> dg.TableSchema:
    """The columns that the warehouse reports, or else those declared, with what the project says of each."""
    declared = {name.strip('"').lower(): column for name, column in node.columns.items()}
    columns = []
    for name, data_type in (types or {name: each.data_type or "?" for name, each in node.columns.items()}).items():
        known = declared.get(name.strip('"').lower())
        shown = graph.mask_names(name)
        if known and (known.description or known.tags):
            columns.append(dg.TableColumn(shown, data_type, graph.mask(known.description), tags=_tags(known.tags)))
        else:
            columns.append(dg.TableColumn(shown, data_type))
    return dg.TableSchema(columns)


def code_block(code: str, language: str) -> str:
    """Code as a Markdown block that nothing in it can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return f"{fence}{language}\n{code}\n{fence}"


def _source_or_exposure_group(node: Node) -> str | None:
    """In the default group, the UI would draw sources and exposures as one box, on both sides of the models."""
    return node.source.source_name if node.source else "exposures" if node.kind is Kind.EXPOSURE else None


def _description(node: Node) -> str:
    return node.description or (node.source.source_description if node.source else "")


def _owners(graph: Graph, node: Node) -> list[str]:
    if chosen := node.dagster_meta.get("owners"):
        owners = listed(chosen)
        if not all(isinstance(owner, str) and _VALID_OWNER.fullmatch(owner) for owner in owners):
            message = f"meta.dagster.owners of {node.name} must be email addresses or teams."
            raise ProjectError(message, path=node.original_file_path, hint="Write [ana@example.com, team:finance].")
        return owners
    group = graph.project_of(node).groups.get(node.group or "")
    owner = node.exposure.owner if node.exposure else group.owner if group else {}
    return [email for email in listed(owner.get("email") or []) if _VALID_OWNER.fullmatch(email)]


def _tags(tags: Iterable[str]) -> dict[str, str]:
    return {tag: "" for tag in tags if VALID_TAG.fullmatch(tag)}


def _metadata(graph: Graph, node: Node) -> dict[str, Any]:
    project = graph.project_of(node)
    metadata: dict[str, Any] = {"unique_id": node.unique_id}
    if node.kind in REFABLE:
        metadata["materialization"] = node.config.materialized
    if node.relation_name and not node.is_ephemeral:
        metadata["dagster/table_name"] = graph.mask(".".join(filter(None, (node.database, node.schema, node.alias))))
        metadata["dagster/storage_kind"] = project.target.type
    if node.columns:
        metadata["dagster/column_schema"] = column_schema(graph, node)
    if node.exposure and (url := node.exposure.url):
        metadata["url"] = dg.MetadataValue.url(graph.mask(url)) if re.match("https?://", url) else graph.mask(url)
    if node.imported and node.imported.tests:
        metadata["tests"] = ", ".join(node.imported.tests)
    if node.raw_code.strip():  # not in the description, which the catalog shows without rendering it
        metadata["code"] = dg.MetadataValue.md(graph.mask(code_block(node.raw_code, node.language)))
    if not node.imported:
        file = dg.LocalFileCodeReference(file_path=str(project.file_of(node.package, node.original_file_path)))
        metadata["dagster/code_references"] = dg.CodeReferencesMetadataValue(code_references=[file])
    return metadata
