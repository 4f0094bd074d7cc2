"""The only modules that use Dagster's internals. They know nothing of dbt."""
