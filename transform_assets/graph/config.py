"""A node's final config."""

from collections.abc import Mapping
from typing import Any

SNAPSHOT_COLUMNS = ("dbt_valid_to", "dbt_valid_from", "dbt_scd_id", "dbt_updated_at", "dbt_is_deleted")


class Config(dict[str, Any]):
    """Every key as dbt's manifest spells it, defaults and unknown keys included.

    It stays a dictionary because users add keys of their own. The keys that several packages read have typed views.
    """

    __slots__ = ()

    @property
    def materialized(self) -> str:
        return self.get("materialized") or ""

    @property
    def enabled(self) -> bool:
        return bool(self.get("enabled", True))

    @property
    def is_microbatch(self) -> bool:
        return self.materialized == "incremental" and self.get("incremental_strategy") == "microbatch"

    @property
    def event_time(self) -> str | None:
        return self.get("event_time")

    @property
    def contract_enforced(self) -> bool:
        return bool((self.get("contract") or {}).get("enforced"))

    @property
    def warns_only(self) -> bool:
        return str(self.get("severity", "error")).lower() == "warn"

    @property
    def continues_on_error(self) -> bool:
        return self.get("on_error") == "continue"

    @property
    def snapshot_columns(self) -> dict[str, str]:
        """What a snapshot calls each of the columns that it adds."""
        renamed = self.get("snapshot_meta_column_names") or {}
        return {name: renamed.get(name) or name for name in SNAPSHOT_COLUMNS}

    def hooks(self, key: str) -> list[Mapping[str, Any]]:
        """The `pre-hook` or `post-hook` entries, each with `sql` (not rendered yet) and `transaction`."""
        return self.get(key) or []
