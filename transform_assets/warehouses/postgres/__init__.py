"""PostgreSQL."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from transform_assets.core.errors import DatabaseError, ProjectError
from transform_assets.graph.project import Project
from transform_assets.graph.results import Listener
from transform_assets.warehouses.base import Warehouse
from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.postgres.casts import PostgresCasts
from transform_assets.warehouses.postgres.constraints import PostgresConstraints
from transform_assets.warehouses.postgres.dialect import PostgresDialect
from transform_assets.warehouses.profile import require, typed
from transform_assets.warehouses.relation import Relation

if TYPE_CHECKING:
    from transform_assets.warehouses.postgres.connection import PostgresConnection

_ALIASES = {"dbname": "database", "pass": "password"}
_KINDS: dict[str, type] = {
    **dict.fromkeys(("host", "user", "password", "database", "schema", "role", "search_path"), str),
    **dict.fromkeys(("sslmode", "sslcert", "sslkey", "sslrootcert", "application_name"), str),
    **dict.fromkeys(("port", "connect_timeout", "keepalives_idle", "retries"), int),
    "autocommit": bool,
}
_DEFAULTS = {
    "port": 5432,
    "connect_timeout": 10,
    "keepalives_idle": 0,
    "application_name": "dbt",
    "autocommit": False,
    "retries": 1,
}


class Postgres(Warehouse):
    type = "postgres"
    dialect = PostgresDialect()
    casts_class = PostgresCasts
    constraints_class = PostgresConstraints

    transactional_ddl = True
    primary_keys_are_cheap = True  # and without one, a table in a publication takes no `delete`
    ddl_blocks_readers = True
    renames_indexed_tables = True
    moves_tables = True
    views_follow_renames = True
    supports_materialized_views = True
    supports_unlogged_tables = True
    supports_index_types = True
    supports_grants = True
    max_name_bytes = 63

    def __init__(self, project: Project, listener: Listener):
        super().__init__(project, listener)
        self._idle: list[PostgresConnection] = []

    @classmethod
    def read_profile(cls, output: Mapping[str, Any]) -> dict[str, Any]:
        for alias, key in _ALIASES.items():
            if alias in output and key in output and output[alias] != output[key]:
                raise ProjectError(f"The profile has both '{alias}' and '{key}'.", hint="Keep one.")
        options = _DEFAULTS | typed({_ALIASES.get(key, key): value for key, value in output.items()}, _KINDS)
        require(options, ("host", "user", "database", "schema"))
        return options

    @classmethod
    def public_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        return {key: options.get(key) for key in _KINDS if key != "password"} | {"dbname": options["database"]}

    @classmethod
    def secret_options(cls, options: Mapping[str, Any]) -> list[str]:
        return [options["password"]] if options.get("password") else []

    @property
    def begins_transactions(self) -> bool:
        return not self.options["autocommit"]

    def check_database(self, database: str | None) -> None:
        own = self.options["database"]
        if database and database.strip('"').lower() != own.lower():
            raise DatabaseError(
                f"PostgreSQL cannot reach the database '{database}' from '{own}'.",
                hint="Remove the `database` config, or use a target that connects to it.",
            )

    def schema_sql(self, relation: Relation) -> str:
        return super().schema_sql(relation.include(database=False))

    def _acquire(self) -> Connection:
        try:
            from transform_assets.warehouses.postgres.connection import PostgresConnection
        except ImportError as error:
            hint = "Install transform-assets[postgres]."
            raise DatabaseError(f"The PostgreSQL driver is missing: {error}", hint=hint) from None

        while self._idle:
            connection = self._idle.pop()
            if connection.reset():
                return connection
            connection.close()
        return PostgresConnection(self)

    def _release(self, connection: Any) -> None:
        self._idle.append(connection)

    def _disconnect(self) -> None:
        while self._idle:
            self._idle.pop().close()
