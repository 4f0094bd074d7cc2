"""What each node is to Dagster: its key, spec, partitions and code version."""
