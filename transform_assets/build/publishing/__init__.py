"""Testing a node's new rows before readers see them. docs/publishing.md gives the rules.

The tests run inside the build's transaction, so holding the rows back is a rollback, and a kill leaves nothing behind.
Start at `review.py`.
"""
