"""Tests wait for facts. The clock only ends a wait that would be endless."""

import time

PATIENCE = 180  # seconds


def wait_for(condition, what="a condition"):
    """What the condition gives, once that is true."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited in vain for {what}."
        time.sleep(0.02)
    return value


def blocked_sessions(pg):
    """How many sessions of the project's PostgreSQL database wait for a lock."""
    blocked = "select count(*) from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()"
    return pg.sql(blocked)[0][0]
