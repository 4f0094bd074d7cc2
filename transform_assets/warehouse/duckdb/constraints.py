"""The constraints of DuckDB's tables, which change only by writing the table anew."""

from collections.abc import Sequence

from transform_assets.warehouse.constraints import Constraint, Constraints, not_null
from transform_assets.warehouse.duckdb import dependents
from transform_assets.warehouse.relation import Relation, literal, quote


class DuckDBConstraints(Constraints):
    def read(self, tables: Sequence[Relation]) -> list[list[Constraint]]:
        keys = [self.connection.warehouse.key(table) for table in tables]
        keys = [key if table.schema else ("temp", "main", key[2]) for key, table in zip(keys, tables, strict=True)]
        sql = f"""
            select lower(database_name), lower(schema_name), lower(table_name), constraint_text, constraint_column_names
            from duckdb_constraints() where lower(table_name) in ({", ".join(literal(key[2]) for key in keys)})"""
        found: dict[tuple[str, ...], list[Constraint]] = {}
        for *key, text, columns in self.connection.run(sql, fetch=True).rows:
            found.setdefault(tuple(key), []).append(not_null(columns[0]) if text == "NOT NULL" else Constraint(text))
        return [found.get(key, []) for key in keys]

    def add(self, constraints: Sequence[Constraint]) -> None:
        self._rewrite(constraints, ())

    def drop(self, constraints: Sequence[Constraint]) -> None:
        self._rewrite((), constraints)

    def _rewrite(self, added: Sequence[Constraint], dropped: Sequence[Constraint]) -> None:
        definition, gone = dependents._Definition(self.connection, self.table), {each.sql for each in dropped}
        definition.constraints = [each for each in definition.constraints if each.sql not in gone]
        definition.constraints += [
            dependents._Constraint("", c.definition, [], None, []) for c in added if not c.column
        ]
        with dependents.foreign_keys_kept(self.connection, self.table, self.selected):
            definition.strip()
            definition.restore()
            for column in (each.column for each in added if each.column):
                self.connection.run(f"alter table {self.table.render()} alter {quote(column)} set not null")
