"""Sources, and the overrides that one package lays over another's."""

from dataclasses import replace
from typing import Any

from transform_assets.graph.nodes import Kind, Quoting, SourceTable
from transform_assets.project.config.merging import Layer
from transform_assets.project.files.entries import Entry
from transform_assets.project.parsing.columns import DESCRIBING_KEYS, read_columns
from transform_assets.project.parsing.parser import Parser
from transform_assets.project.parsing.properties import warn_of_typos
from transform_assets.project.resources.generic_tests import Subject, add_tests

_SHARED_KEYS = DESCRIBING_KEYS | {"quoting", "freshness", "loaded_at_field", "loaded_at_query"}
_SOURCE_KEYS = _SHARED_KEYS | {"database", "schema", "loader", "tables", "overrides"}
_TABLE_KEYS = _SHARED_KEYS | {"identifier", "columns", "tests", "data_tests", "external", "docs"}
_NO_LIMIT = {"count": None, "period": None}
_EXTERNAL = dict.fromkeys(("location", "file_format", "row_format", "tbl_properties", "partitions"))


def read_sources(parser: Parser) -> None:
    overrides: dict[tuple[str, str], Entry] = {}
    for entry in parser.entries["sources"]:
        with parser.problems:
            warn_of_typos(parser, entry, _SOURCE_KEYS)
            if (package := entry.text("overrides")) and overrides.setdefault((package, entry.name), entry) is not entry:
                message = f"The source '{entry.name}' of '{package}' is overridden twice."
                raise entry.error(message, hint="Merge the two.")
    unused = dict(overrides)
    for entry in parser.entries["sources"]:
        with parser.problems:
            if not entry.data.get("overrides"):
                key = entry.file.package.name, entry.name
                unused.pop(key, None)
                _read_source(parser, entry, overrides.get(key))
    for (package, name), entry in unused.items():
        parser.warn("UnusedTables", f"'{package}' has no source '{name}' to override.", entry)


def _read_source(parser: Parser, source: Entry, override: Entry | None) -> None:
    tables = source.children("tables")
    overriding = {table.name: table for table in override.children("tables")} if override else {}
    for table in tables:
        with parser.problems:
            warn_of_typos(parser, table, _TABLE_KEYS)
            _read_table(parser, _overridden(source, override), _overridden(table, overriding.pop(table.name, None)))
    for name, table in overriding.items():
        parser.warn("UnusedTables", f"The source '{source.name}' has no table '{name}' to override.", table)


def _overridden(entry: Entry, override: Entry | None) -> Entry:
    if override is None:
        return entry
    given = {key: value for key, value in override.data.items() if value is not None or key == "freshness"}
    given.pop("tables", None)
    return replace(entry, data=entry.data | given)


def _read_table(parser: Parser, source: Entry, table: Entry) -> None:
    file, columns = source.file, table.children("columns")
    quoting = dict.fromkeys((*Quoting._fields, "column"))
    for entry in (source.child("quoting"), table.child("quoting")):
        quoting |= {key: entry.get(key, bool) for key in quoting if entry.data.get(key) is not None}
    layer = _layer(source, table)
    draft = parser.add(
        Kind.SOURCE,
        table.name,
        file,
        table,
        unique_id=f"source.{file.package.name}.{source.name}.{table.name}",
        fqn=[*file.fqn_prefix, source.name, table.name],
        path=file.original_file_path,
        alias=table.text("identifier") or table.name,
        description=table.text("description"),
        columns=read_columns(columns),
        manifest_fields={f"unrendered_{part}": source.raw.get(part) for part in ("database", "schema")},
    )
    parser.configure(draft, layer)
    node = draft.node
    node.tags = node.config["tags"] = layer.values["tags"]  # dbt_project.yml's tags do not reach sources.
    node.database = source.text("database") or node.database
    node.schema = source.text("schema") or source.name
    # The project's `quoting` does not reach sources.
    node.quoting = Quoting(*(quoting[part] is not False for part in Quoting._fields))
    if (limits := node.config["freshness"]) is not None:
        node.config["freshness"] = _complete(limits)
    elif "freshness" not in layer.values:
        node.config["freshness"] = _complete({})
    node.source = SourceTable(
        source_name=source.name,
        source_description=source.text("description"),
        source_meta=source.mapping("meta") | source.child("config").mapping("meta"),
        loader=source.text("loader"),
        quoting=quoting,
        loaded_at_field=node.config["loaded_at_field"],
        loaded_at_query=node.config["loaded_at_query"],
        freshness=node.config["freshness"],
        external=None if table.data.get("external") is None else _EXTERNAL | table.mapping("external"),
    )
    subject = Subject(
        label=f"{source.name}_{table.name}",
        call=f"source('{source.name}', '{table.name}')",
        file_key_name=f"sources.{source.name}",
        source=(source.name, table.name),
        tags=source.texts("tags") + table.texts("tags"),
        quote_columns=quoting["column"],
    )
    add_tests(parser, subject, table, columns)


def _layer(source: Entry, table: Entry) -> Layer:
    """One config from the four places where a table's settings can stand, weakest first."""
    places = (source, source.child("config"), table, table.child("config"))
    values = places[1].data | places[3].data
    values["meta"] = {key: value for place in places for key, value in place.mapping("meta").items()}
    values["tags"] = sorted({tag for place in places for tag in place.texts("tags")})
    values.pop("freshness", None)
    values |= _freshness(places) | _loaded_at(source, table)

    def error_at(key: str, message: str, hint: str | None) -> Any:
        return (table if table.keys_to(key) else source).error_at(key, message, hint)

    # An unset `loaded_at_field` leaves the one of dbt_project.yml in force.
    return Layer({k: v for k, v in values.items() if v is not None or not k.startswith("loaded_at")}, values, error_at)


def _freshness(places: tuple[Entry, ...]) -> dict[str, Any]:
    """Each limit is inherited unless it is set again. `freshness: null` ends them all."""
    limits: dict[str, Any] | None = {}
    for place in places:
        if "freshness" in place.data and place.data["freshness"] is None:
            limits = None
        elif given := place.mapping("freshness"):
            changed = {key: value for key, value in given.items() if value is not None or key != "filter"}
            limits = (limits or {}) | changed
    if limits is None:
        return {"freshness": None}
    return {"freshness": _complete(limits)} if limits.get("warn_after") or limits.get("error_after") else {}


def _complete(limits: dict[str, Any]) -> dict[str, Any]:
    complete: dict[str, Any] = {"warn_after": {}, "error_after": {}, "filter": None} | limits
    return {key: _NO_LIMIT | value if isinstance(value, dict) else value for key, value in complete.items()}


def _loaded_at(source: Entry, table: Entry) -> dict[str, Any]:
    keys = ("loaded_at_field", "loaded_at_query")
    chosen: dict[str, Any] = dict.fromkeys(keys)
    for entry in (source, table):
        config = entry.child("config")
        given = {key: entry.get(key, str) or config.get(key, str) for key in keys}
        if all(given.values()):
            raise entry.error_at(keys[1], "Both `loaded_at_field` and `loaded_at_query` are set.", "Keep one of them.")
        if given["loaded_at_field"] or "loaded_at_field" in entry.data:
            chosen = given
        elif given["loaded_at_query"]:  # A query wins over a field when freshness is measured.
            chosen["loaded_at_query"] = given["loaded_at_query"]
    return chosen
