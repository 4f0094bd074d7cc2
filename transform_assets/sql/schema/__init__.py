"""Statements that make and change relations, and what belongs to them: columns, indexes, grants and comments."""
