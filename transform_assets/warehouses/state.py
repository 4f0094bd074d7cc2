"""What all connections to one warehouse share during a run."""

import os
import threading
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import ClassVar

from transform_assets.core.errors import DatabaseError, DataError, ProjectError
from transform_assets.graph.nodes import BUILDABLE, Node
from transform_assets.graph.project import Project
from transform_assets.graph.results import Listener
from transform_assets.warehouses.capabilities import Capabilities
from transform_assets.warehouses.dialect import Dialect
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.relation_cache import Key, RelationCache

LOCK_TIMEOUT = "TA_LOCK_TIMEOUT"
_DEFAULT_LOCK_TIMEOUT = 600


class WarehouseBusy(DatabaseError):
    """Someone else held the warehouse, or a relation, for longer than we wait."""


class WarehouseState(Capabilities):
    """The part of a `Warehouse` that its connections see: the rules for names, the project's relations, the cache."""

    dialect: ClassVar[Dialect]

    def __init__(self, project: Project, listener: Listener):
        self.project = project
        self.listener = listener
        self.options = project.target.options
        self.cache = RelationCache()
        self.lock_timeout = _lock_timeout(project.env)
        self.run_number = int.from_bytes(os.urandom(7))  # tells this run's locks from those of others
        self.cancelled = threading.Event()
        self._warned: set[str] = set()

    @property
    def begins_transactions(self) -> bool:
        """Whether hooks and macros run inside transactions."""
        return True

    def refuse_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise DatabaseError("The run was cancelled.")

    def key(self, relation: Relation) -> Key:
        """Equal for two spellings of one name."""
        names = (relation.database or self.project.target.database, relation.schema or "", relation.identifier or "")
        database, schema, identifier = (
            name if quoted and not self.dialect.ignores_case else name.lower()
            for name, quoted in zip(names, relation.quote_policy, strict=True)
        )
        return database, schema, identifier

    @cached_property
    def built_nodes(self) -> dict[Key, Node]:
        """The project's own nodes, by the relation that each builds."""
        nodes = (node for node in self.project.nodes.values() if node.kind in BUILDABLE)
        return {self.key(Relation.of(node)): node for node in nodes if not (node.imported or node.is_ephemeral)}

    def node_at(self, relation: Relation) -> Node | None:
        return self.built_nodes.get(self.key(relation))

    def is_rebuilt_whole(self, relation: Relation) -> bool:
        """Whether the project makes this relation anew each time that it builds it."""
        node = self.node_at(relation)
        if node is None:
            return False
        refreshed = self.project.settings.full_refresh and node.config.get("full_refresh") is not False
        kind = node.config.materialized
        return kind in ("table", "view", "materialized_view") or (refreshed and kind in ("incremental", "seed"))

    def is_selected(self, relation: Relation, selected: Collection[str]) -> bool:
        node = self.node_at(relation)
        return node is not None and node.unique_id in selected

    def give_up_foreign_key(self, child: Relation, key: str, parent: Relation, selected: Collection[str]) -> None:
        """A key that no longer holds may go only from a table that gets it back when the project builds it."""
        problem = f"The foreign key of {child.render()} ({key}) does not hold for the new {parent.render()}"
        if not self.is_rebuilt_whole(child):
            raise DataError(f"{problem}, so nothing was changed.", hint="Mend the rows, or drop that constraint.")
        if not self.is_selected(child, selected):
            self.warn(f"{problem}. It was dropped, and returns when that table is built again.")

    def check_database(self, database: str | None) -> None:
        """Refuse a database that this target cannot reach."""

    def schema_sql(self, relation: Relation) -> str:
        """The relation's schema, as statements about schemas name it."""
        return relation.without_identifier().render()

    @classmethod
    def check_name(cls, name: str | None) -> None:
        """Refuse a name that the warehouse would cut short, and so perhaps take for another."""
        if name and cls.max_name_bytes and len(name.encode()) > cls.max_name_bytes:
            raise DatabaseError(
                f"The name '{name}' is longer than {cls.max_name_bytes} characters (bytes), the warehouse's limit.",
                hint="Shorten it. For a model, a shorter `alias` is enough.",
            )

    @classmethod
    def suffixed(cls, name: str, suffix: str) -> str:
        """The name with a suffix, for which it makes room where names are limited."""
        if cls.max_name_bytes:
            cls.check_name(suffix)
            name = name.encode()[: cls.max_name_bytes - len(suffix.encode())].decode(errors="ignore")
        return name + suffix

    def scratch_name(self, name: str | None) -> str:
        """A name for a relation that lives within one transaction, which no other run uses."""
        return self.suffixed(name or "", f"__dbt_tmp{os.urandom(4).hex()}")

    def warn(self, text: str) -> None:
        """Each text is shown once a run."""
        if text not in self._warned:
            self._warned.add(text)
            self.listener.message("warning", self.project.secrets.mask(text))


def _lock_timeout(env: Mapping[str, str]) -> float:
    seconds = env.get(LOCK_TIMEOUT) or _DEFAULT_LOCK_TIMEOUT
    try:
        return float(seconds)
    except ValueError:
        raise ProjectError(f"{LOCK_TIMEOUT} is '{seconds}', but must be a number of seconds.") from None
