"""Nodes that are one file of code each: models, analyses and singular tests."""

import posixpath
from typing import Any

from transform_assets.graph.nodes import Kind
from transform_assets.project.config.merging import Layer
from transform_assets.project.files.source_files import SourceFile, checksum
from transform_assets.project.parsing.parser import Draft, Parser
from transform_assets.project.parsing.python_models import parse_python
from transform_assets.project.parsing.rendering import parse_node

_LANGUAGES = {".sql": "sql", ".py": "python", ".js": "javascript"}


def read_models(parser: Parser) -> None:
    for file in parser.files.find(["model-paths"], ".sql", ".py"):
        draft = read_code_file(parser, Kind.MODEL, file)
        if draft.node.language == "python":
            with parser.problems:
                parse_python(draft)
            parser.configure(draft, python_default(draft))


def python_default(draft: Draft) -> Layer:
    """A Python model is a table unless its own file or YAML says otherwise, whatever its folder's default."""
    values = {"materialized": "table"}
    return Layer(values, values, draft.error_at)


def read_analyses(parser: Parser) -> None:
    folder = "" if parser.project.flags["require_corrected_analysis_fqns"] else "analysis"
    for file in parser.files.find(["analysis-paths"], ".sql"):
        path = posixpath.join(folder, file.path)
        fqn = [file.package.name, *path.split("/")[:-1], file.name]
        read_code_file(parser, Kind.ANALYSIS, file, path=path, fqn=fqn)


def read_singular_tests(parser: Parser) -> None:
    for file in parser.files.find(["test-paths"], ".sql"):
        if not file.path.startswith(("generic/", "fixtures/")):
            path = posixpath.join(posixpath.dirname(file.path), f"{file.name}.sql")
            read_code_file(parser, Kind.TEST, file, path=path)


def read_code_file(parser: Parser, kind: Kind, file: SourceFile, **fields: Any) -> Draft:
    draft = parser.add(kind, file.name, file, language=_LANGUAGES[file.suffix], **fields)
    node = draft.node
    with parser.problems:
        text = file.read()
        node.raw_code, node.checksum = text.strip(), checksum(text)
        node.line += text.count("\n", 0, len(text) - len(text.lstrip()))
    if kind is Kind.MODEL and node.language == "python":
        parser.configure(draft)
    else:
        parse_node(parser, draft)
    return draft
