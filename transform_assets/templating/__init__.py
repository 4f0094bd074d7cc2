"""Sandboxed Jinja, and the context that a node's templates run in."""
