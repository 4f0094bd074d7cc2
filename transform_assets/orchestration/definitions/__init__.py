"""The assets and checks that Dagster can execute."""
