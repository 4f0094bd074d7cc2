"""What the SQL means."""
