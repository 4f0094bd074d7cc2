"""`ta dev`: Dagster's UI and daemon for some projects."""
