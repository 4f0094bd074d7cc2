"""What a warehouse can do. Code outside this package asks here, and never goes by a warehouse's name."""

from collections.abc import Collection
from typing import ClassVar


class Capabilities:
    """A warehouse overrides those that differ for it. The defaults promise nothing."""

    # Whether a rollback also undoes `create`, `drop`, `alter` and `truncate`. If not, builds keep the old relation
    # until the new one is finished, and refuse what only a rollback would make safe.
    transactional_ddl: ClassVar[bool] = False
    primary_keys_are_cheap: ClassVar[bool] = False  # whether the ledger's tables are the better for having one
    # Whether readers wait for a transaction that has replaced, emptied or altered a relation. Such a warehouse must
    # have savepoints: see `Connection.set_mark`.
    ddl_blocks_readers: ClassVar[bool] = False
    renames_indexed_tables: ClassVar[bool] = False
    moves_tables: ClassVar[bool] = False  # `alter table ... set schema`
    views_follow_renames: ClassVar[bool] = False  # or else a view reads whatever bears the name in its query

    supports_materialized_views: ClassVar[bool] = False
    supports_unlogged_tables: ClassVar[bool] = False
    supports_index_types: ClassVar[bool] = False  # `using hash` and the like
    supports_grants: ClassVar[bool] = False
    supports_python_models: ClassVar[bool] = False
    supports_external_files: ClassVar[bool] = False  # the `external` materialization
    supports_table_functions: ClassVar[bool] = False
    creates_overloads_together: ClassVar[bool] = False  # one statement makes all forms of a function

    max_name_bytes: ClassVar[int | None] = None
    bare_decimal: ClassVar[tuple[int, int] | None] = None  # the precision and scale of a plain `numeric`, if limited

    # dbt's adapter has its own version of these, so a project's `default` one does not replace them.
    own_materializations: ClassVar[Collection[str]] = ()
