"""Properties files: the YAML beside models, seeds and the rest, split into rendered entries."""

import re
from collections.abc import Collection
from functools import partial
from typing import Any

from transform_assets.core.digests import digest
from transform_assets.core.errors import did_you_mean
from transform_assets.project.config.project_file import HOOK_KEYS, RUN_HOOKS, SOURCE_PATHS
from transform_assets.project.files.entries import Entry
from transform_assets.project.files.source_files import SourceFile
from transform_assets.project.files.yaml_files import parse_yaml, top_mapping
from transform_assets.project.parsing.parser import Parser

_SECTIONS = (
    *("models", "seeds", "snapshots", "sources", "macros", "analyses", "data_tests", "unit_tests", "functions"),
    *("exposures", "groups", "metrics", "semantic_models", "saved_queries"),
)
_PROJECT_KEYS = (
    *(*SOURCE_PATHS, *RUN_HOOKS, *_SECTIONS, "tests", "docs-paths", "asset-paths", "source-paths", "data-paths"),
    *("name", "version", "config-version", "profile", "target-path", "log-path", "packages-install-path", "osi-paths"),
    *("clean-targets", "quoting", "dispatch", "vars", "flags", "query-comment"),
    *("require-dbt-version", "restrict-access"),
)
# These hold Jinja that is rendered later, with more at hand than the properties file has.
_RENDERED_LATER = HOOK_KEYS | {"description", "tests", "data_tests", "loaded_at_query"}
_NEEDS_RENDERING = re.compile(r"\{[{%#]|\d{4}-\d\d?-\d|[|>]\s*[\n#]")  # Jinja, a date or a block of text


def read_properties(parser: Parser) -> None:
    warn_of_typos(parser, parser.project_files[parser.project.name], _PROJECT_KEYS)
    _warn_of_ignored_files(parser)
    for file in parser.files.find(SOURCE_PATHS, ".yml", ".yaml"):
        with parser.reading_shared_file():
            _read_file(parser, file)


def _read_file(parser: Parser, file: SourceFile) -> None:
    text = file.read().rstrip()  # as dbt does, so a last block of text has no line break at its end
    data, repeated, is_plain = parser.cache.get(digest("yaml", text), partial(_parse, text, file.shown))
    top = Entry(file, text, (), data, data)
    for key, line in repeated:
        message = f"{file.shown}:{line}: `{key}` is given twice, and only the last one counts."
        parser.project.warn("DuplicateYAMLKeysDeprecation", message)
    warn_of_typos(parser, top, (*_SECTIONS, "version", "anchors", "tests"))
    for section in data:
        for entry in top.children(section) if section in _SECTIONS else ():
            with parser.problems:
                entry.require("name", str)
                if not is_plain:
                    entry = entry.rendered(parser.renderer(file.package.name), partial(_is_rendered_later, section))
                parser.entries[section].append(entry)


def _parse(text: str, shown: str) -> tuple[dict[str, Any], list[tuple[str, int]], bool]:
    repeated: list[tuple[str, int]] = []
    return top_mapping(parse_yaml(text, shown, repeated), shown), repeated, not _NEEDS_RENDERING.search(text)


def _is_rendered_later(section: str, keys: tuple[Any, ...]) -> bool:
    key = keys[-1]
    if key == "filter":
        return "metrics" in (section, keys[0])
    return key in _RENDERED_LATER or (key == "where" and section == "saved_queries")


def warn_of_typos(parser: Parser, entry: Entry, known: Collection[str]) -> None:
    """Keys of the user's own are allowed, but one that is nearly a known key would silently do nothing."""
    for key in entry.data:
        if key not in known and (hint := did_you_mean(str(key), (other for other in known if other not in entry.data))):
            parser.warn("CustomKeyInObjectDeprecation", f"`{key}` means nothing here. {hint}", entry, key)


def _warn_of_ignored_files(parser: Parser) -> None:
    """Files that dbt reads and we do not. No result depends on them, so they only give a warning."""
    project = parser.project
    reasons = {}
    if (project.root / "catalogs.yml").exists():
        reasons["catalogs.yml"] = f"{project.target.type} has no catalog integrations"
    for folder in parser.project_files[project.name].texts("osi-paths") or ("osi", "OSI"):
        if any((project.root / folder).rglob("*.json")):
            reasons[folder] = "OSI documents are not supported, so their semantic models are not in the manifest"
    for name, reason in reasons.items():
        project.warn("UnsupportedFile", f"{name} is not read: {reason}.")
