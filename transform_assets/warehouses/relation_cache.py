"""Which relations exist, read once per schema and shared by a warehouse's connections."""

import re
import threading
from collections.abc import Callable, Mapping

from transform_assets.warehouses.relation import Relation

Key = tuple[str, str, str]  # database, schema and identifier, as the warehouse tells names apart

# It errs towards yes, which only costs a catalog query.
MAY_CHANGE_RELATIONS = re.compile(
    r"""\b(?:
        (?:create|drop) \s+ (?:or \s+ replace \s+)? (?:unlogged|foreign|materialized|recursive|table|view|owned)\b
        | drop \s+ schema\b | cascade\b | rename \s+ to\b | set \s+ schema\b
        | do \s+ (?:\$|'|language) | call \s+ \S+ \s* \( | (?:at|de)tach \s | (?:import|from) \s+ database\b
        | (?<!insert\s)(?<!merge\s) into \s+ \S+ \s+ from\b
    )""",
    re.IGNORECASE | re.VERBOSE,
)


class RelationCache:
    """Holds committed facts only: a connection keeps its transaction's changes to itself until it commits."""

    def __init__(self) -> None:
        self._schemas: dict[tuple[str, str], dict[Key, Relation]] = {}
        self._lock = threading.Lock()

    def get(self, key: Key) -> Mapping[Key, Relation] | None:
        """The relations of the key's schema, if they have been read."""
        return self._schemas.get(key[:2])

    def load(self, key: Key, read: Callable[[], dict[Key, Relation]]) -> Mapping[Key, Relation]:
        # Reading under the lock makes a commit that the listing misses wait, and then amend it.
        with self._lock:
            if key[:2] not in self._schemas:
                self._schemas[key[:2]] = read()
            return self._schemas[key[:2]]

    def apply(self, changes: Mapping[Key, Relation | None]) -> None:
        with self._lock:
            for key, relation in changes.items():
                schema = self._schemas.get(key[:2], {})
                if relation is None:
                    schema.pop(key, None)
                else:
                    schema[key] = relation

    def clear(self) -> None:
        with self._lock:
            self._schemas.clear()
