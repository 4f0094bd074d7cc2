"""dbt's built-in macros. The cross-database ones are the methods of `warehouse.dialect.Dialect`."""

from transform_assets.templating.builtins import data_tests, naming, series, statements

__all__ = ["data_tests", "naming", "series", "statements"]
