"""`on-run-start` and `on-run-end` as nodes, and what the hooks of other nodes depend on."""

from transform_assets.graph.nodes import Kind
from transform_assets.project.config.project_file import RUN_HOOKS
from transform_assets.project.files.source_files import checksum
from transform_assets.project.parsing.parser import Parser
from transform_assets.project.parsing.rendering import parse_node, parse_snippet
from transform_assets.templating.compiling import is_template


def read_run_hooks(parser: Parser) -> None:
    project = parser.project
    for event in RUN_HOOKS:
        project.hooks[event] = []
        for package in sorted(project.packages, key=lambda name: (name == project.name, name)):
            entry = parser.project_files[package]
            for index, sql in enumerate(entry.texts(event)):
                name = f"{package}-{event}-{index}"
                draft = parser.add(
                    Kind.OPERATION,
                    name,
                    entry.file,
                    path=f"hooks/{name}.sql",
                    fqn=[package, "hooks", name],
                    line=entry.line(event, index),
                    raw_code=sql,
                    checksum=checksum(entry.source),
                    tags=[event],
                    manifest_fields={"index": index},
                )
                parse_node(parser, draft)
                if draft.node.config.enabled:
                    project.hooks[event].append(draft.node)


def parse_node_hooks(parser: Parser) -> None:
    for draft in parser.drafts:
        node = draft.node
        if node.kind is Kind.TEST or not node.config.enabled:
            continue
        for key in ("pre-hook", "post-hook"):
            for hook in node.config.hooks(key):
                with parser.problems:
                    parse_snippet(parser, draft, hook["sql"], key)
        if is_template(header := str(node.config.get("sql_header") or "")):
            with parser.problems:
                parse_snippet(parser, draft, header, "sql_header")
        if node.kind is Kind.SEED and (node.uses.refs or node.uses.sources):
            hint = "Move the hook to a model, or to on-run-end."
            parser.problems.errors.append(draft.error_at("hook", "A seed's hooks cannot use ref() or source().", hint))
