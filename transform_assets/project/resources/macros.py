"""Macros, generic test definitions and materializations, and the YAML that describes them."""

from functools import partial

from transform_assets.core.digests import digest
from transform_assets.core.errors import ProjectError, did_you_mean
from transform_assets.graph.nodes import Macro
from transform_assets.project.files.entries import Entry
from transform_assets.project.files.source_files import SourceFile
from transform_assets.project.parsing.parser import Parser
from transform_assets.templating.jinja import blocks


def read_macros(parser: Parser) -> None:
    parser.project.macros = {name: {} for name in parser.project.packages}
    generic = (file for file in parser.files.find(["test-paths"], ".sql") if file.path.startswith("generic/"))
    for file in (*parser.files.find(["macro-paths"], ".sql"), *generic):
        with parser.reading_shared_file():
            _read_file(parser, file)


def _read_file(parser: Parser, file: SourceFile) -> None:
    package, text = file.package.name, file.read()
    known = parser.project.macros[package]
    key = digest("macros", package, file.original_file_path, text)
    for macro in parser.cache.get(key, partial(_split, file, text)):
        other = known.setdefault(macro.name, macro)
        if (other.original_file_path, other.line, other.sql) != (macro.original_file_path, macro.line, macro.sql):
            message = f"The macro '{macro.name}' is also defined at {parser.project.display_path(other)}:{other.line}."
            raise ProjectError(message, path=file.shown, line=macro.line, hint="Rename or remove one of them.")


def _split(file: SourceFile, text: str) -> list[Macro]:
    macros = blocks.read_macros(text, file.package.name, file.shown)
    for macro in macros:
        macro.original_file_path = file.original_file_path
    return macros


def describe_macros(parser: Parser) -> None:
    for entry in parser.entries["macros"]:
        with parser.problems:
            known = parser.project.macros[entry.file.package.name]
            if entry.name in known:
                _describe(known[entry.name], entry)
            else:
                hint = did_you_mean(entry.name, known) or ""
                message = f"`macros` describes '{entry.name}', but no file defines it. {hint}"
                parser.warn("MacroNotFoundForPatch", message.strip(), entry)


def _describe(macro: Macro, entry: Entry) -> None:
    if other := macro.patch_path:
        message = f"The macro '{macro.name}' is described here and in {other.partition('://')[2]}."
        raise entry.error(message, hint="Merge the two entries.")
    config = entry.child("config")
    meta = entry.mapping("meta") | config.mapping("meta")
    docs = {"show": True, "node_color": None} | (config.mapping("docs") or entry.mapping("docs"))
    macro.description = entry.text("description")
    macro.patch_path = f"{macro.package}://{entry.file.original_file_path}"
    macro.arguments = [
        {"name": argument.name, "type": argument.get("type", str), "description": argument.text("description")}
        for argument in entry.children("arguments")
    ]
    macro.manifest_fields = {"meta": meta, "docs": docs, "config": {"meta": meta, "docs": docs}}
