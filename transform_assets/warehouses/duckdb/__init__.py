"""DuckDB."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from transform_assets.graph.nodes import Node
from transform_assets.warehouses.base import Warehouse
from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.duckdb import profile
from transform_assets.warehouses.duckdb.casts import DuckDBCasts
from transform_assets.warehouses.duckdb.constraints import DuckDBConstraints
from transform_assets.warehouses.duckdb.dialect import DuckDBDialect
from transform_assets.warehouses.duckdb.sources import external_sql
from transform_assets.warehouses.profile import local_file
from transform_assets.warehouses.relation import Relation

if TYPE_CHECKING:
    from transform_assets.warehouses.duckdb.database import Database


class DuckDB(Warehouse):
    type = "duckdb"
    dialect = DuckDBDialect()
    casts_class = DuckDBCasts
    constraints_class = DuckDBConstraints

    transactional_ddl = True
    supports_python_models = True
    supports_external_files = True
    supports_table_functions = True
    creates_overloads_together = True
    bare_decimal = (18, 3)
    own_materializations = ("table", "view", "incremental", "external", "table_function")

    read_profile = staticmethod(profile.read)
    public_options = staticmethod(profile.public)
    secret_options = staticmethod(profile.secrets)

    _database: Database | None = None

    @classmethod
    def address(cls, options: Mapping[str, Any], working_dir: Path) -> str:
        file = local_file(options["path"], working_dir)
        return str(file.resolve() if file else options["path"])

    @classmethod
    def relation_of(cls, node: Node) -> Relation:
        relation = Relation.of(node)
        return relation if node.source is None else replace(relation, external=external_sql(node, node.source))

    @property
    def begins_transactions(self) -> bool:
        return not self.options["disable_transactions"]

    @property
    def locks_others_out(self) -> bool:
        return not profile.is_in_memory(self.options["path"])

    @property
    def stays_open(self) -> bool:
        return bool(self.options["keep_open"]) or profile.is_in_memory(self.options["path"])

    def _acquire(self) -> Connection:
        from transform_assets.warehouses.duckdb.connection import DuckDBConnection
        from transform_assets.warehouses.duckdb.database import Database

        if self._database is None:
            self._database = Database(self)
            self.cache = self._database.shared.cache
        return DuckDBConnection(self, self._database)

    def _disconnect(self) -> None:
        database, self._database = self._database, None
        if database is not None:
            database.close()
