"""Times transform-assets beside dbt and dagster-dbt. Run `python -m benchmarks --help`."""
