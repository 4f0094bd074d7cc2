"""The database, schema and alias of each node."""

from transform_assets.graph.nodes import BUILDABLE, Kind, Node
from transform_assets.loading.parser import Parser
from transform_assets.templating.parsing import generate_name


def name_relations(parser: Parser) -> None:
    for draft in parser.drafts:
        node = draft.node
        with parser.problems:
            if node.kind is Kind.SOURCE:
                _name_source(parser, node)
            else:
                name_node(parser, node)
                if is_stored(parser, node):
                    node.relation_name = parser.templates.warehouse_class.relation_of(node).render()


def is_stored(parser: Parser, node: Node) -> bool:
    if node.kind is Kind.TEST:
        stores = node.config["store_failures"]
        return bool(parser.project.settings.store_failures if stores is None else stores)
    return node.kind in BUILDABLE and not node.is_ephemeral


def name_node(parser: Parser, node: Node) -> None:
    """Without an override, the built-in macros' rules are applied directly, which is many times faster."""
    templates, config, target = parser.templates, node.config, parser.project.target
    overridden = templates.macros.overridden
    database, schema, alias = config.get("database"), config.get("schema"), config.get("alias")
    if overridden("generate_database_name", node.package):
        node.database = generate_name(templates, "database", database, node)
    elif database is not None:
        node.database = database.strip()
    if overridden("generate_schema_name", node.package):
        node.schema = generate_name(templates, "schema", schema, node)
    elif schema is not None:
        node.schema = f"{target.schema}_{schema.strip()}"
    if overridden("generate_alias_name", node.package) or node.version is not None:
        node.alias = generate_name(templates, "alias", alias, node)
    elif alias:
        node.alias = alias.strip()
    if node.kind is Kind.SNAPSHOT:
        node.database = config["target_database"] or node.database
        node.schema = config["target_schema"] or node.schema


def _name_source(parser: Parser, node: Node) -> None:
    """The project's quoting shows in a source's `relation_name`, though not in the SQL that reads it."""
    relation = parser.templates.warehouse_class.relation_of(node)
    policy = parser.project.quoting._asdict()
    own = {part: quoted for part, quoted in node.properties["quoting"].items() if part in policy and quoted is not None}
    node.relation_name = relation.quote(**policy | own).render()
