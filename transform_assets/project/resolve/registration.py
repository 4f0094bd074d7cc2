"""Finished nodes join their project, and no two may share an id, a name or a relation."""

from transform_assets.graph.nodes import REFABLE, Kind, Node
from transform_assets.graph.unique_names import truncated
from transform_assets.macros.naming import pointer_alias
from transform_assets.project.parsing.parser import Draft, Parser

_RENAME = "Rename one of them, or disable it."


def register_nodes(parser: Parser) -> None:
    """Put each node into the project, unless another has its id, its name or its relation."""
    project = parser.project
    ids: dict[str, Draft] = {}
    names: dict[tuple[str, str], Draft] = {}
    relations: dict[str, Draft] = {}
    for draft in parser.drafts:
        node = draft.node
        if not node.config.enabled:
            project.disabled.append(node)
            continue
        with parser.problems:
            if (other := ids.setdefault(node.unique_id, draft)) is not draft:
                raise draft.error_at("", f"The {node.kind} '{node.name}' is also defined {_place(other)}.", _RENAME)
            project.nodes[node.unique_id] = node
            if node.kind in REFABLE:
                other = names.setdefault((node.package, node.name), draft)
                if other is not draft and (node.version is None or other.node.version is None):
                    message = f"The {node.kind} '{node.name}' has the name of the {other.node.kind} {_place(other)}."
                    is_allowed = node.version is None and other.node.version is None
                    if not is_allowed or project.flags["require_unique_project_resource_names"]:
                        raise draft.error_at("", message, _RENAME)
            written = relations_written(parser, node) if node.relation_name else []
            if len(written) > len({key for _, key in written}):
                message = f"The latest version of '{node.name}' is built as {written[0][0]}, like its pointer."
                raise draft.error_at("alias", message, "Remove the alias, or turn `latest_version_pointer` off.")
            for name, key in written:
                if (other := relations.setdefault(key, draft)) is not draft:
                    named = f"'{other.node.name}' {_place(other)}"
                    message = f"The {node.kind} '{node.name}' would be built as {name}, like {named}."
                    raise draft.error_at("alias", message, "Give one of them another name, `alias` or `schema`.")


def _place(draft: Draft) -> str:
    error = draft.error_at("", "")
    return f"at {error.path}:{error.line}"


def relations_written(parser: Parser, node: Node) -> list[tuple[str, str]]:
    """What a node writes to: each relation's name, and that name as the warehouse compares it."""
    if node.kind in (Kind.SOURCE, Kind.FUNCTION):
        return []
    aliases = filter(None, (node.alias, pointer_alias(parser.templates, node)))
    warehouse = parser.templates.warehouse_class
    ignores_case = warehouse.dialect.ignores_case or not all(node.quoting)
    limit = warehouse.max_name_bytes
    schema = truncated(node.schema, limit) if node.schema and limit else node.schema
    names = [f"{node.database}.{schema}.{alias}" for alias in aliases]
    return [(name, name.lower() if ignores_case else name) for name in names]
