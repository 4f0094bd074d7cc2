"""dbt's commands and flags, and the console."""
