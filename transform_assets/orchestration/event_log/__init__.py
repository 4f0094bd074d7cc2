"""Event log storages that are faster than Dagster's own."""
