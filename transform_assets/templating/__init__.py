"""Sandboxed Jinja, its context, macro lookup and dispatch, and dbt's built-in macros."""

from transform_assets.templating import builtins as builtins  # importing them registers them
