"""User-defined functions. A function and its overloads are one node."""

from typing import Any

from transform_assets.core.errors import did_you_mean
from transform_assets.graph.nodes import Kind
from transform_assets.project.files.entries import Entry
from transform_assets.project.parsing.parser import Draft, Parser
from transform_assets.project.resources.code_files import read_code_file


def read_functions(parser: Parser) -> None:
    for file in parser.files.find(["function-paths"], ".sql", ".py", ".js"):
        read_code_file(parser, Kind.FUNCTION, file)


def describe_functions(parser: Parser) -> None:
    drafts = [draft for draft in parser.drafts if draft.node.kind is Kind.FUNCTION]
    for draft in drafts:
        if entry := draft.entry:
            with parser.problems:
                overloads = [_take_overload(parser, draft, item, drafts) for item in entry.children("overloads")]
                entry.require("returns", dict)
                draft.node.properties |= _signature(entry) | {"overloads": overloads}
    for draft in drafts:
        if not draft.entry and draft.node.config.enabled and draft in parser.drafts:
            hint = "List it under `functions:` in a properties file, with its `arguments` and `returns`."
            parser.problems.errors.append(
                draft.error_at("", f"The function '{draft.node.name}' has no signature.", hint)
            )


def _signature(entry: Entry) -> dict[str, Any]:
    arguments: list[dict[str, Any]] = []
    for item in entry.children("arguments"):
        default = item.data.get("default_value")
        if default is None and arguments and arguments[-1]["default_value"] is not None:
            raise item.error(
                f"The argument '{item.name}' has no default, but follows one that has.", hint="Move it up."
            )
        arguments.append({"name": item.name, **_typed(item), "default_value": default})
    return {"arguments": arguments, "returns": _typed(entry.child("returns")) if entry.mapping("returns") else None}


def _typed(entry: Entry) -> dict[str, Any]:
    return {"data_type": entry.require("data_type", str), "description": entry.get("description", str)}


def _take_overload(parser: Parser, owner: Draft, entry: Entry, functions: list[Draft]) -> dict[str, Any]:
    name, node = entry.require("defined_in", str), owner.node
    others = {
        draft.node.name: draft for draft in functions if draft.node.package == node.package and draft is not owner
    }
    if name not in others:
        raise entry.error(f"There is no other function file '{name}'.", "defined_in", hint=did_you_mean(name, others))
    if others[name] not in parser.drafts:
        raise entry.error(f"'{name}' is an overload already.", "defined_in", hint="Give each overload its own file.")
    parser.drafts.remove(others[name])
    overload = others[name].node
    node.refs += overload.refs
    node.sources += overload.sources
    node.functions += overload.functions
    described = {"defined_in": name, "description": entry.get("description", str)}
    return described | _signature(entry) | {"raw_body": overload.raw_code}
