"""dbt's built-in macros. The cross-database ones are the methods of `warehouse.dialect.Dialect`."""

from transform_assets.templating.builtins import (
    comments,
    contracts,
    data_tests,
    ddl,
    external,
    functions,
    grants,
    indexes,
    naming,
    python_models,
    relations,
    seeds,
    series,
    statements,
)

__all__ = [
    "comments",
    "contracts",
    "data_tests",
    "ddl",
    "external",
    "functions",
    "grants",
    "indexes",
    "naming",
    "python_models",
    "relations",
    "seeds",
    "series",
    "statements",
]
