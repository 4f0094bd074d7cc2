"""The database, schema and alias of each node."""

import re
from functools import cache

from transform_assets.core.errors import TaError
from transform_assets.graph.nodes import BUILDABLE, Kind, Macro, Node
from transform_assets.macros.naming import (
    generate_alias_name,
    generate_database_name,
    generate_name,
    generate_schema_name,
)
from transform_assets.project.parsing.parser import Draft, Parser
from transform_assets.sql.builtin import AnyBuiltin

_SECOND_PARAMETER = re.compile(r"[^(]*\([^,()]*,\s*(\w+)")


def name_relations(parser: Parser) -> None:
    """A naming macro that fails does so for every node, so its first error ends the pass."""
    namer = Namer(parser)
    for draft in parser.drafts:
        node = draft.node
        if node.kind is Kind.SOURCE:
            with parser.problems:
                _name_source(parser, draft)
        else:
            namer.name(node)
            if not node.schema and parser.project.flags.get("require_valid_schema_from_generate_schema_name"):
                raise draft.error_at("schema", f"generate_schema_name gives no schema for '{node.name}'.")
            if _has_relation(parser, node):
                node.relation_name = parser.templates.warehouse_class.relation_of(node).render()


def _has_relation(parser: Parser, node: Node) -> bool:
    if node.kind is Kind.TEST:
        stores = node.config["store_failures"]
        return bool(parser.project.settings.store_failures if stores is None else stores)
    return node.kind in BUILDABLE and not node.is_ephemeral


class Namer:
    """Calls the generate_*_name macros: once per custom name where they don't look at the node."""

    def __init__(self, parser: Parser):
        self._templates = parser.templates
        self._known: dict[tuple[AnyBuiltin, str, str | None], str] = {}
        self._reads_node = cache(self._macro_reads_node)

    def name(self, node: Node) -> None:
        config = node.config
        node.database = self._generate(generate_database_name, config.get("database"), node)
        node.schema = self._generate(generate_schema_name, config.get("schema"), node)
        is_overridden = self._templates.macros.overridden(generate_alias_name.name, node.package)
        if is_overridden or config.get("alias") or node.version is not None:
            node.alias = generate_name(self._templates, generate_alias_name, config.get("alias"), node)
        if node.kind is Kind.SNAPSHOT:
            node.database = config["target_database"] or node.database
            node.schema = config["target_schema"] or node.schema

    def _generate(self, naming: AnyBuiltin, custom: str | None, node: Node) -> str:
        key = naming, node.package, custom
        if key not in self._known or self._reads_node(naming, node.package):
            self._known[key] = generate_name(self._templates, naming, custom, node)
        return self._known[key]

    def _macro_reads_node(self, naming: AnyBuiltin, package: str) -> bool:
        macro = self._templates.macros.find(naming.name, package)
        if not isinstance(macro, Macro):
            return self._templates.macros.overridden(naming.name, package)
        parameter = _SECOND_PARAMETER.match(macro.sql)
        return not parameter or len(re.findall(rf"\b{parameter[1]}\b", macro.sql)) > 1


def _name_source(parser: Parser, draft: Draft) -> None:
    """The project's quoting shows in a source's `relation_name`, though not in the SQL that reads it."""
    node = draft.node
    if node.source is None:  # Its entry is wrong, which is reported already.
        return
    try:
        relation = parser.templates.warehouse_class.relation_of(node)
    except TaError as error:
        raise draft.error_at("meta", error.message, error.hint) from None
    policy = parser.project.quoting._asdict()
    own = {part: quoted for part, quoted in node.source.quoting.items() if part in policy and quoted is not None}
    node.relation_name = relation.quote(**policy | own).render()
