"""The constraints of PostgreSQL's tables."""

from collections.abc import Sequence

from transform_assets.warehouses.constraints import Constraint, Constraints
from transform_assets.warehouses.postgres.catalog import oid
from transform_assets.warehouses.relation import Relation, quote

_READ = """
    with tables(position, oid) as (values {})
    select position, pg_get_constraintdef(k.oid), quote_ident(conname), null
    from tables t join pg_constraint k on k.conrelid = t.oid and contype in ('c', 'f', 'p', 'u', 'x')
    union all
    select position, 'not null', null, attname::text
    from tables t join pg_attribute on attrelid = t.oid and attnum > 0 and attnotnull
"""


class PostgresConstraints(Constraints):
    def read(self, tables: Sequence[Relation]) -> list[list[Constraint]]:
        listed = ", ".join(f"({i}, {oid(table)})" for i, table in enumerate(tables))
        rows = self.connection.rows(_READ.format(listed))
        return [[Constraint(*row[1:]) for row in rows if row[0] == i] for i in range(len(tables))]

    def add(self, constraints: Sequence[Constraint]) -> None:
        changes = [f"alter {quote(c.column)} set not null" if c.column else f"add {c.definition}" for c in constraints]
        self._alter(changes)

    def drop(self, constraints: Sequence[Constraint]) -> None:
        self.connection.lock_out_readers(self.table)
        self._alter([f"drop constraint {each.name}" for each in constraints])

    def _alter(self, changes: list[str]) -> None:
        self.connection.execute(f"alter table {self.table.render()} {', '.join(changes)}")
