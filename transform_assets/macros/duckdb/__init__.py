"""The macros that only dbt-duckdb has, or has its own way."""
