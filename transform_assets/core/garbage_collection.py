"""Python's cycle collector, kept out of the way of work that makes many lasting objects and little garbage."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_HIGH_THRESHOLDS = (400_000, 50, 50)


@cache
def skip_last_collection() -> None:
    """Python would otherwise spend seconds on collecting just before the process ends."""
    atexit.register(gc.freeze)


@contextmanager
def reduced_gc() -> Iterator[None]:
    usual = gc.get_threshold()
    if usual == _HIGH_THRESHOLDS:
        yield
        return
    gc.set_threshold(*_HIGH_THRESHOLDS)
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # This moves all objects to the oldest generation without a collection.
            gc.freeze()
            gc.unfreeze()
        gc.set_threshold(*usual)
