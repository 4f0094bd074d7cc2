"""Jinja itself: the sandbox, compiling and caching templates, and placing their errors."""
