"""User-defined functions. A function and its overloads are one node."""

from transform_assets.core.errors import did_you_mean
from transform_assets.graph.nodes import Argument, Function, Kind, Overload, Returns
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
                arguments, returns = _arguments(entry), _returns(entry)
                draft.node.function = Function(arguments=arguments, returns=returns, overloads=overloads)
    for draft in drafts:
        if not draft.entry and draft.node.config.enabled and draft in parser.drafts:
            hint = "List it under `functions:` in a properties file, with its `arguments` and `returns`."
            message = f"The function '{draft.node.name}' has no signature."
            parser.problems.errors.append(draft.error_at("", message, hint))


def _arguments(entry: Entry) -> list[Argument]:
    arguments: list[Argument] = []
    for item in entry.children("arguments"):
        default = item.data.get("default_value")
        if default is None and arguments and arguments[-1].default_value is not None:
            message = f"The argument '{item.name}' has no default, but follows one that has."
            raise item.error(message, hint="Move it up.")
        name, data_type, description = item.name, item.require("data_type", str), item.get("description", str)
        arguments.append(Argument(name=name, data_type=data_type, description=description, default_value=default))
    return arguments


def _returns(entry: Entry) -> Returns:
    returns = entry.child("returns")
    return Returns(data_type=returns.require("data_type", str), description=returns.get("description", str))


def _take_overload(parser: Parser, owner: Draft, entry: Entry, functions: list[Draft]) -> Overload:
    name, node = entry.require("defined_in", str), owner.node
    others = {each.node.name: each for each in functions if each.node.package == node.package and each is not owner}
    if name not in others:
        raise entry.error(f"There is no other function file '{name}'.", "defined_in", hint=did_you_mean(name, others))
    if others[name] not in parser.drafts:
        raise entry.error(f"'{name}' is an overload already.", "defined_in", hint="Give each overload its own file.")
    parser.drafts.remove(others[name])
    overload = others[name].node
    node.uses.refs += overload.uses.refs
    node.uses.sources += overload.uses.sources
    node.uses.functions += overload.uses.functions
    return Overload(
        defined_in=name,
        description=entry.get("description", str),
        arguments=_arguments(entry),
        returns=_returns(entry) if entry.mapping("returns") else None,
        raw_body=overload.raw_code,
    )
