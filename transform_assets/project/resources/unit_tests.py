"""Unit tests and their fixtures."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial, reduce
from operator import getitem
from typing import Any

from transform_assets.core.digests import digest, hash_of
from transform_assets.core.errors import ProjectError, did_you_mean
from transform_assets.core.lists import listed
from transform_assets.graph.nodes import Fixture, Kind, Node, UnitTest, Unquoted
from transform_assets.project.files.entries import Entry
from transform_assets.project.files.source_files import SourceFile
from transform_assets.project.files.yaml_files import parse_verbatim
from transform_assets.project.parsing.parser import Parser
from transform_assets.templating.jinja.literal import has_jinja

Fixtures = dict[tuple[str, str], SourceFile]  # by package and name

_FORMATS = {"dict": "Dict", "csv": "CSV", "sql": "SQL"}
_REF = re.compile(r"""\s*ref\(\s*(?:['"](?P<package>\w+)['"]\s*,\s*)?['"](?P<name>[^'"]+)['"]\s*\)\s*""")
_OVERRIDES = ("macros", "vars", "env_vars")


def read_unit_tests(parser: Parser) -> None:
    files = parser.files.find(["test-paths"], ".csv", ".sql")
    fixtures = {(file.package.name, file.name): file for file in files if file.path.startswith("fixtures/")}
    verbatim = cache(lambda text: parser.cache.get(digest("verbatim", text), partial(parse_verbatim, text)))
    for entry in parser.entries["unit_tests"]:
        with parser.problems:
            _read_unit_test(parser, entry, fixtures, verbatim(entry.source))


def _read_unit_test(parser: Parser, entry: Entry, fixtures: Fixtures, verbatim: Any) -> None:
    model = entry.require("model", str)
    models = _models(parser, entry, model)
    entry.require("expect", dict)
    overrides = entry.child("overrides")
    read = partial(_fixture, parser, fixtures, verbatim)
    test = UnitTest(
        model=model,
        given=[read(item, item.require("input", str)) for item in entry.children("given")],
        expect=read(entry.child("expect"), None),
        overrides={key: overrides.mapping(key) for key in _OVERRIDES if entry.data.get("overrides") is not None},
    )
    written = entry.mapping("versions")
    versions = {key: written.get(key) for key in ("include", "exclude")} if written else None
    for tested in models:
        suffix = "" if tested.version is None else f"_v{tested.version}"
        node = parser.add_entry(
            Kind.UNIT_TEST,
            entry,
            {"versions": versions},
            unique_id=f"unit_test.{tested.package}.{model}.{entry.name}{suffix}",
            fqn=[*entry.file.fqn_prefix_below_top, model, entry.name],
            unit_test=replace(test, version=tested.version),
            depends_on=[tested.unique_id],
            checksum=_checksum(test, versions),
        ).node
        node.database, node.schema = tested.database, tested.schema
        node.config["enabled"] &= tested.config.enabled
        if node.config.enabled and "macro.dbt.is_incremental" in tested.uses.macros:
            _check_incremental(entry, test)


def _models(parser: Parser, entry: Entry, name: str) -> list[Node]:
    """The model under test, or those of its versions that the test asks for."""
    named = [draft.node for draft in parser.by_name.get(name, ()) if draft.node.package == entry.file.package.name]
    models = [node for node in named if node.kind is Kind.MODEL and node.name == name]
    if not models:
        hint = did_you_mean(name, (draft.node.name for draft in parser.drafts if draft.node.kind is Kind.MODEL))
        message = f"The unit test '{entry.name}' is for the model '{name}', which was not found."
        raise entry.error(message, "model", hint=hint)
    models = [node for node in models if node.config.enabled] or models[:1]
    include, exclude = (list(map(str, listed(entry.mapping("versions").get(key)))) for key in ("include", "exclude"))
    if include and exclude:
        raise entry.error("`versions` has both `include` and `exclude`.", "versions", hint="Keep one of them.")
    included = [node for node in models if not include or str(node.version) in include]
    chosen = [node for node in included if str(node.version) not in exclude]
    if not chosen and models[0].config.enabled:
        raise entry.error(f"`versions` matches no version of '{name}'.", "versions")
    return chosen


def _check_incremental(entry: Entry, test: UnitTest) -> None:
    incremental = test.overrides.get("macros", {}).get("is_incremental")
    if not isinstance(incremental, bool):
        message = f"'{test.model}' calls is_incremental(), so its unit test must say what that gives."
        raise entry.error(message, hint="Add `overrides: {macros: {is_incremental: false}}`, or true.")
    if incremental and all(fixture.input != "this" for fixture in test.given):
        hint = "Add `- input: this` to `given`, with the rows that are stored already."
        message = f"The unit test runs '{test.model}' incrementally, but has no input `this`."
        raise entry.error(message, "given", hint=hint)


def _fixture(parser: Parser, fixtures: Fixtures, verbatim: Any, entry: Entry, source: str | None) -> Fixture:
    """`verbatim` is the entry's whole file, as `parse_verbatim` reads it."""
    form, name = entry.choice("format", _FORMATS, "dict"), entry.get("fixture", str)
    rows: list[dict[str, Any]]
    written: list[dict[str, Any]] | None = None
    if form == "dict":
        if name:
            hint = "Add `format: csv` or `format: sql`."
            raise entry.error("A `fixture` file needs a `format`.", "fixture", hint=hint)
        if entry.data.get("rows") is None:
            rows = _seed_rows(parser, entry, source)
        else:
            rows = [row.data for row in entry.children("rows")]
            written = _as_written(reduce(getitem, (*entry.keys, "rows"), verbatim), rows)
    else:
        text = _file_text(entry, name, fixtures) if name else entry.text("rows")
        if form == "sql":
            return Fixture(rows=text or entry.require("rows", str), input=source, format=form, fixture=name)
        with entry.errors_at("fixture" if name else "rows"):
            rows = _csv_rows(text)
        written = list(rows)
    # A row without NULLs goes first, where it settles the column types.
    if full := next((index for index, row in enumerate(rows) if None not in row.values()), 0):
        for each in filter(None, (rows, written)):
            each[0], each[full] = each[full], each[0]
    return Fixture(rows=rows, written=written, input=source, format=form, fixture=name)


def _as_written(verbatim: Any, rendered: Any) -> Any:
    """The values as they stand in the file, but for those that Jinja makes."""
    if isinstance(verbatim, dict) and isinstance(rendered, dict):
        written = {}
        for key, item in verbatim.items():
            text, read = key if isinstance(key, Unquoted) else (str(key), key)
            written[text] = _as_written(item, rendered.get(read, item))
        return written
    if isinstance(verbatim, list) and isinstance(rendered, list):
        return list(map(_as_written, verbatim, rendered, strict=True))
    return rendered if isinstance(verbatim, str) and has_jinja(verbatim) else verbatim


def _file_text(entry: Entry, name: str, fixtures: Fixtures) -> str:
    if not (file := fixtures.get((entry.file.package.name, name))):
        hint = did_you_mean(name, (known for _, known in fixtures)) or "Fixture files belong in tests/fixtures."
        raise entry.error(f"The fixture '{name}' was not found.", "fixture", hint=hint)
    return file.read().strip()


def _seed_rows(parser: Parser, entry: Entry, source: str | None) -> list[dict[str, Any]]:
    """An input without rows stands for the seed itself. These rows are for the manifest: a run reads the seed."""
    if call := _REF.fullmatch(source or ""):
        for draft in parser.by_name.get(call["name"], ()):
            if draft.node.kind is Kind.SEED and draft.node.package == (call["package"] or entry.file.package.name):
                rows = []
                with suppress(ProjectError):  # seeds have a reader that knows more forms
                    rows = _csv_rows(draft.file.read(), draft.node.config["delimiter"])
                # In a seed, unlike a fixture, the word stands for NULL.
                return [{k: None if str(v).strip().lower() == "null" else v for k, v in row.items()} for row in rows]
    raise entry.error("`rows` is missing here.", hint="Write `rows: []` for none. Only a seed can go without.")


def _csv_rows(text: str, delimiter: str = ",") -> list[dict[str, Any]]:
    try:
        reader = csv.DictReader(io.StringIO(text, newline=None), delimiter=delimiter)
        rows, names = list(reader), list(filter(None, reader.fieldnames or ()))
    except (csv.Error, TypeError) as error:
        raise ProjectError(f"The rows are not valid CSV: {error}.") from None
    if len(set(names)) < len(names):
        raise ProjectError("The header names a column twice.", hint="Keep one.")
    for number, row in enumerate(rows, 1):
        if None in row:
            hint = "Quote values with commas."
            raise ProjectError(f"Row {number} has more values than the header has names.", hint=hint)
    return [{column: value or None for column, value in row.items()} for row in rows]


def _checksum(test: UnitTest, versions: dict[str, Any] | None) -> str:
    """dbt hashes the printed form of its own classes, and `state:modified` must agree with its manifests."""

    def printed(name: str, values: dict[str, Any] | None) -> str:
        return f"{name}({', '.join(f'{key}={value!r}' for key, value in values.items())})" if values else "None"

    def fields(fixture: Fixture) -> str:
        form = f"<UnitTestFormat.{_FORMATS[fixture.format]}: {fixture.format!r}>"
        return f"rows={fixture.rows!r}, format={form}, fixture={fixture.fixture!r}"

    given = ", ".join(f"UnitTestInputFixture(input={fixture.input!r}, {fields(fixture)})" for fixture in test.given)
    parts = [test.model, printed("UnitTestNodeVersions", versions), f"[{given}]"]
    parts += [f"UnitTestOutputFixture({fields(test.expect)})", printed("UnitTestOverrides", test.overrides)]
    parts += [str(fixture.rows) for fixture in test.given if fixture.fixture]
    return hash_of("sha256", "-".join(parts))
