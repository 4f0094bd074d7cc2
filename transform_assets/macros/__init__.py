"""dbt's built-in macros. The cross-database ones are the methods of `warehouse.dialect.Dialect`."""

from transform_assets.macros import catalog, duckdb_tables, naming, python_models, series, statements
from transform_assets.sql import data_tests, external, functions, seeds
from transform_assets.sql.incremental import keys, merge_clauses, merging, snapshot_changes, snapshots
from transform_assets.sql.schema import comments, contracts, ddl, grants, indexes, relations, schema_changes

__all__ = [
    "catalog",
    "comments",
    "contracts",
    "data_tests",
    "ddl",
    "duckdb_tables",
    "external",
    "functions",
    "grants",
    "indexes",
    "keys",
    "merge_clauses",
    "merging",
    "naming",
    "python_models",
    "relations",
    "schema_changes",
    "seeds",
    "series",
    "snapshot_changes",
    "snapshots",
    "statements",
]
