"""Saved queries. They are loaded for `graph`, selection and the manifest, and never exported."""

from dataclasses import replace

from transform_assets.artifacts.shapes import Shape
from transform_assets.graph.config import Config
from transform_assets.graph.nodes import Kind, Node, Ref
from transform_assets.project.files.entries import Entry
from transform_assets.project.parsing.naming import Namer
from transform_assets.project.parsing.parser import Parser
from transform_assets.project.resources.semantic.semantic_models import filters, pick


def read_saved_queries(parser: Parser) -> None:
    for entry in parser.entries["saved_queries"]:
        with parser.problems:
            entry.require("query_params", dict)
            query = entry.child("query_params")
            parameters: Shape = {key: query.texts(key) for key in ("metrics", "group_by", "order_by")}
            parameters |= pick(query, "limit") | {"where": filters(query.data.get("where"))}
            properties = pick(entry, "label", "metadata") | {"query_params": parameters}
            node = parser.add_entry(Kind.SAVED_QUERY, entry, properties).node
            node.tags = sorted({*entry.texts("tags"), *node.tags})
            node.uses.metrics = [Ref(name) for name in query.texts("metrics")]
            properties["exports"] = [_export(parser, node, export) for export in entry.children("exports")]


def _export(parser: Parser, query: Node, entry: Entry) -> Shape:
    for key in ("database", "schema", "alias"):
        entry.child("config").get(key, str)
    config = Config(query.config | entry.mapping("config"))
    target = replace(query, name=entry.name, alias=entry.name, config=config)
    Namer(parser).name(target)
    return {
        "name": entry.name,
        "config": {
            "export_as": config["export_as"],
            "schema_name": config["schema"] or target.schema,
            "alias": config.get("alias") or target.alias,
            "database": target.database,
        },
        "unrendered_config": entry.mapping("config"),
    }
