"""Telling a webhook what went wrong in a run."""
