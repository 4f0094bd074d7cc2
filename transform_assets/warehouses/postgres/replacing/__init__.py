"""Replacing a relation on PostgreSQL without losing what others have built on it."""
