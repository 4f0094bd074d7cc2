"""Statements that bring new rows into a stored table: incremental strategies and snapshots."""
