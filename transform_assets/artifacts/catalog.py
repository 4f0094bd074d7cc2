"""catalog.json (v1): the relations of a project's nodes as the warehouse has them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transform_assets.artifacts.documents import metadata, write_document
from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.project import Project
from transform_assets.warehouses.connection import CatalogColumn

FILE = "catalog.json"

_ABOUT_STATS = "Whether the warehouse gave statistics for this table"
_NO_STATS = {"id": "has_stats", "label": "Has Stats?", "value": False, "include": False, "description": _ABOUT_STATS}


def write_catalog(project: Project, tables: Mapping[Node, list[CatalogColumn]]) -> Path:
    document: dict[str, Any] = {"metadata": metadata(project, "catalog/v1"), "nodes": {}, "sources": {}, "errors": None}
    for node, columns in tables.items():
        document["sources" if node.kind is Kind.SOURCE else "nodes"][node.unique_id] = _table(node, columns)
    write_document(project, project.target_path / FILE, document)
    return project.target_path / FILE


def _table(node: Node, columns: list[CatalogColumn]) -> dict[str, Any]:
    table = columns[0]
    return {
        "metadata": {
            "type": table.table_type,
            "schema": node.schema,
            "name": table.table,
            "database": node.database,
            "comment": table.table_comment,
            "owner": table.owner,
        },
        "columns": {
            c.name: {"type": c.type, "index": c.position, "name": c.name, "comment": c.comment} for c in columns
        },
        "stats": {"has_stats": _NO_STATS},
        "unique_id": node.unique_id,
    }
