"""Docs blocks, and the descriptions that use them."""

import re
from functools import cache, partial
from typing import Any

from transform_assets.core.digests import digest
from transform_assets.core.errors import ProjectError, TaError, did_you_mean
from transform_assets.graph.nodes import ColumnInfo, Doc, Kind, Node
from transform_assets.project.files.source_files import SourceFile
from transform_assets.project.parsing.parser import Draft, Parser
from transform_assets.templating.jinja.blocks import split_blocks
from transform_assets.templating.jinja.compiler import render
from transform_assets.templating.jinja.literal import has_jinja
from transform_assets.templating.jinja.tracing import explain

_DOCS_TAG = re.compile(r"\{%[-+]?\s*docs\b")
_WITH_DOC_BLOCKS = {Kind.MODEL, Kind.SEED, Kind.SNAPSHOT, Kind.ANALYSIS, Kind.TEST, Kind.SOURCE}


def read_docs(parser: Parser) -> None:
    docs = parser.project.docs
    for file in parser.files.find(["docs-paths"], ".md"):
        with parser.reading_shared_file():
            text, package = file.read(), file.package.name
            for name, line, contents in parser.cache.get(digest("docs", text), partial(_blocks, file, text)):
                doc = Doc(name=name, package=package, original_file_path=file.original_file_path, contents=contents)
                if (other := docs.setdefault(f"doc.{package}.{name}", doc)) is not doc:
                    message = f"The docs block '{name}' is also defined in {other.original_file_path}."
                    raise ProjectError(message, path=file.shown, line=line, hint="Rename or remove one of them.")


def _blocks(file: SourceFile, text: str) -> list[tuple[str, int, str]]:
    found = []
    for block in split_blocks(text, ["docs"], file.shown) if _DOCS_TAG.search(text) else ():
        try:
            found.append((block.name, block.line, render(block.body, {}).strip()))
        except Exception as error:
            explained = explain(error, file.shown, block.body, block.line)
            explained.line = explained.line or block.line
            explained.hint = "To show Jinja in a docs block, put it between {% raw %} and {% endraw %}."
            raise explained from None
    return found


class _Descriptions:
    def __init__(self, parser: Parser):
        self._parser = parser
        self._used: list[str] = []
        self._doc_of = cache(lambda package: partial(self._doc, package))
        self.render = cache(self._render)

    def _doc(self, caller: str, *names: str) -> str:
        project = self._parser.project
        if len(names) not in (1, 2):
            raise ProjectError("doc() takes the name of a docs block, or a package and a name.")
        for package in names[:-1] or (project.name, caller, *project.packages):
            if doc := project.docs.get(key := f"doc.{package}.{names[-1]}"):
                self._used.append(key)
                return doc.contents
        hint = did_you_mean(str(names[-1]), (doc.name for doc in project.docs.values()))
        raise ProjectError(f"The docs block '{'.'.join(map(str, names))}' was not found.", hint=hint)

    def _render(self, package: str, text: str) -> tuple[str, list[str]]:
        """The description, and the docs blocks in it."""
        self._used = []
        return str(self._parser.renderer(package, doc=self._doc_of(package)).render(text)), self._used

    def render_within(self, package: str, value: Any) -> None:
        """Every `description` in nested properties."""
        if isinstance(value, list):
            for item in value:
                self.render_within(package, item)
        elif isinstance(value, dict) and isinstance(text := value.get("description"), str) and has_jinja(text):
            value["description"] = self.render(package, text)[0]


def render_descriptions(parser: Parser) -> None:
    descriptions = _Descriptions(parser)
    for draft in parser.drafts:
        if draft.entry and draft.node.config.enabled:
            try:
                _render_node(descriptions, draft)
            except TaError as error:
                parser.problems.errors.append(_at_description(draft, error))
    for entry in parser.entries["macros"]:
        package = entry.file.package.name
        if macro := parser.project.macros[package].get(entry.name):
            with parser.problems, entry.errors_at("description"):
                macro.description = descriptions.render(package, macro.description)[0]
                descriptions.render_within(package, macro.arguments)


def _render_node(descriptions: _Descriptions, draft: Draft) -> None:
    node = draft.node
    parts: list[Node | ColumnInfo] = [node, *node.columns.values()]
    for described in parts:
        if has_jinja(described.description):
            described.description, used = descriptions.render(node.package, described.description)
            if node.kind in _WITH_DOC_BLOCKS:
                described.manifest_fields["doc_blocks"] = used
    if node.source and has_jinja(node.source.source_description):
        node.source.source_description = descriptions.render(node.package, node.source.source_description)[0]
    if node.kind is Kind.SEMANTIC_MODEL:
        descriptions.render_within(node.package, list(node.manifest_fields.values()))


def _at_description(draft: Draft, error: TaError) -> TaError:
    """At the first description that is still not rendered."""
    assert draft.entry
    if not has_jinja(draft.node.description):
        for column in draft.entry.children("columns"):
            if (known := draft.node.columns.get(column.text("name"))) and has_jinja(known.description):
                return column.error(error.message, "description", hint=error.hint)
    return draft.entry.error(error.message, "description", hint=error.hint)
