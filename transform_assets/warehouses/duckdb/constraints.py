"""The constraints of DuckDB's tables, which change only by writing the table anew."""

from collections.abc import Sequence

from transform_assets.warehouses.constraints import Constraint, Constraints, not_null
from transform_assets.warehouses.duckdb.dependents import Definition, rewriting
from transform_assets.warehouses.relation import Relation, literal


class DuckDBConstraints(Constraints):
    def read(self, tables: Sequence[Relation]) -> list[list[Constraint]]:
        keys = [self.connection.warehouse.key(table) for table in tables]
        keys = [key if table.schema else ("temp", "main", key[2]) for key, table in zip(keys, tables, strict=True)]
        sql = f"""
            select lower(database_name), lower(schema_name), lower(table_name), constraint_text, constraint_column_names
            from duckdb_constraints() where lower(table_name) in ({", ".join(literal(key[2]) for key in keys)})"""
        found: dict[tuple[str, ...], list[Constraint]] = {}
        for *key, text, columns in self.connection.rows(sql):
            found.setdefault(tuple(key), []).append(not_null(columns[0]) if text == "NOT NULL" else Constraint(text))
        return [found.get(key, []) for key in keys]

    def add(self, constraints: Sequence[Constraint]) -> None:
        self._rewrite(constraints, ())

    def drop(self, constraints: Sequence[Constraint]) -> None:
        self._rewrite((), constraints)

    def _rewrite(self, added: Sequence[Constraint], dropped: Sequence[Constraint]) -> None:
        definition = Definition(self.connection, self.table)
        with rewriting(self.connection, definition, self.selected):
            definition.change(added, dropped)
