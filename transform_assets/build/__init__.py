"""Runs one node on the warehouse and gives a plain result."""
