"""What the warehouse holds for a project's nodes, read with one query per schema."""

from collections import defaultdict

from transform_assets.build.session import Session
from transform_assets.graph.nodes import REFABLE, Kind, Node
from transform_assets.warehouses.connection import CatalogColumn
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.relation_cache import Key


class Catalog:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._schemas: dict[tuple[str, str], dict[Key, list[CatalogColumn]]] = {}

    def table(self, node: Node) -> list[CatalogColumn]:
        """The columns of a node's table or view; none if it has not been built."""
        if node.is_ephemeral or node.kind not in REFABLE | {Kind.SOURCE}:
            return []
        warehouse, relation = self._session.warehouse, Relation.of(node)
        key = warehouse.key(relation)
        if key[:2] not in self._schemas:
            tables = defaultdict(list)
            with warehouse.connection() as connection:
                for column in connection.catalog(*key[:2]):
                    stored = Relation(*key[:2], column.table)
                    tables[warehouse.key(stored)].append(column)
            self._schemas[key[:2]] = tables
        return self._schemas[key[:2]].get(key, [])

    def column_names(self, node: Node) -> list[str] | None:
        """Also those of a source that is a file."""
        if not node.imported and self._session.warehouse.relation_of(node).external:
            return list(self._session.columns(node)) or None
        return [column.name for column in self.table(node)] or None
