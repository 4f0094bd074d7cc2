"""What happens in a Dagster run: its steps, its run hooks, and where it is recorded."""
