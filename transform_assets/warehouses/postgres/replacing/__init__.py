"""Replacing a relation on PostgreSQL without losing what others have built on it.

A relation has *dependents*, which are views on it and other tables' foreign keys to it, and *attachments*, which would
be dropped with it: policies, triggers, indexes and the like. An attachment is the model's *own* if the project's
hooks or its contract made it, since they will make it again. All others are *carried over* to the new relation.

Start at `change.py`.
"""
