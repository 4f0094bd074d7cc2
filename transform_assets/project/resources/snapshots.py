"""Snapshots, written as blocks or as YAML."""

from typing import Any

from transform_assets.graph.nodes import Kind
from transform_assets.project.files.source_files import checksum
from transform_assets.project.parsing.parser import Parser
from transform_assets.project.parsing.rendering import parse_node
from transform_assets.templating.jinja.blocks import split_blocks


def read_snapshots(parser: Parser) -> None:
    for file in parser.files.find(["snapshot-paths"], ".sql"):
        with parser.problems:
            text = file.read()
            for block in split_blocks(text, ["snapshot"], file.shown):
                fqn = [*file.fqn_prefix, file.name, block.name]
                line = block.line + block.text.count("\n", 0, block.text.find(block.body, len(block.header)))
                fields: dict[str, Any] = {"raw_code": block.body, "line": line, "checksum": checksum(text)}
                parse_node(parser, parser.add(Kind.SNAPSHOT, block.name, file, fqn=fqn, **fields))
    for entry in parser.entries["snapshots"]:
        with parser.problems:
            if "relation" in entry.data:
                code = "select * from {{ " + entry.require("relation", str) + " }}"
                fields = {"raw_code": code, "path": f"{entry.name}.sql", "checksum": checksum(entry.source)}
                draft = parser.add(Kind.SNAPSHOT, entry.name, entry.file, entry, **fields)
                parse_node(parser, draft)
                if not (draft.node.uses.refs or draft.node.uses.sources or draft.failed):
                    raise entry.error("`relation` must be a call of ref() or source().", "relation")
