"""DuckDB neither drops nor alters a table that a key or an index rests on, so such tables are written anew."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.constraints import Constraint
from transform_assets.warehouses.duckdb.dialect import in_schema_of
from transform_assets.warehouses.relation import Relation, literal, quote

FOREIGN_KEY_TABLES = """
    select lower(database_name), lower(schema_name), lower(unnest([table_name, referenced_table]))
    from duckdb_constraints() where constraint_type = 'FOREIGN KEY'
"""
_ON_TABLE = re.compile(r'\A((?:"[^"]*"|[^"])*?) ON (?:"[^"]*"|[^"( ])+')


class _Constraint(NamedTuple):
    kind: str
    sql: str
    columns: list[str]
    parent: str | None
    parent_columns: list[str]


class _Column(NamedTuple):
    dtype: str = ""
    nullable: bool = True
    default: str | None = None
    comment: str | None = None
    generated: str | None = None  # its expression


class Definition:
    """All of a table that `create table as` does not carry over."""

    def __init__(self, connection: Connection, table: Relation):
        self._connection = connection
        self.table = table
        fields = "constraint_type, constraint_text, constraint_column_names, referenced_table, referenced_column_names"
        self.constraints = [_Constraint(*row) for row in self._catalog("constraints", fields) if row[0] != "NOT NULL"]
        self.indexes = self._catalog("indexes", "sql, expressions, index_name, comment")
        self.triggers = self._catalog("triggers", "sql")

    def _catalog(self, what: str, fields: str) -> list[tuple[Any, ...]]:
        key = self._connection.warehouse.key(self.table)
        place = f"{in_schema_of(key)} and lower(table_name) = {literal(key[2])}"
        return self._connection.rows(f"select {fields} from duckdb_{what}() where {place}")

    def reduce_to_rows(self) -> None:
        """Leave the rows under the table's name, and nothing else."""
        fields = "column_name, data_type, is_nullable, column_default, comment, generation_expression"
        self._columns = {name: _Column(*rest) for name, *rest in self._catalog("columns", fields)}
        [(self._comment, self._sql)] = self._catalog("tables", "comment, sql")
        self._rewrite("create table {table} as from {copy}")

    def restore(self) -> None:
        """Give the table back its definition, less what concerns columns that it has lost."""
        run, table = self._connection.run, self.table.render()
        columns = self._connection.describe(f"from {table}")
        lost = self._columns.keys() - {column.name for column in columns}
        parts, stored, comments = [], [], [(f"table {table}", self._comment)]
        for column in columns:
            was = self._columns.get(column.name, _Column())
            traits = ("" if was.nullable else " not null") + ("" if was.default is None else f" default {was.default}")
            if was.generated:
                traits = f" generated always as ({was.generated})"
            else:
                stored.append(column.quoted)
            collation = self._collation(column.name) if column.dtype == was.dtype else ""
            parts.append(f"{column.quoted} {column.dtype}{collation}{traits}")
            comments.append((f"column {table}.{column.quoted}", was.comment))
        parts += [constraint.sql for constraint in self.constraints if lost.isdisjoint(constraint.columns)]
        create = "create table {table} ({parts}); insert into {table} select {stored} from {copy}"
        self._rewrite(create, parts=", ".join(parts), stored=", ".join(stored))
        for sql, expressions, index, comment in self.indexes:
            if not any(re.search(rf"\b{re.escape(name)}\b", str(expressions)) for name in lost):
                run(self._on_table(sql))
                comments.append((f"index {self.table.quote(identifier=True).replace_path(identifier=index)}", comment))
        for (sql,) in self.triggers:
            run(self._on_table(sql))
        for subject, comment in comments:
            if comment is not None:
                run(f"comment on {subject} is {literal(comment)}")

    def _collation(self, column: str) -> str:
        """Only the table's SQL tells it."""
        name = f"(?:{re.escape(column)}|{re.escape(quote(column))})"
        found = re.search(rf"(?:\(|, ){name} VARCHAR( COLLATE [\w.\"]+)", self._sql)
        return found[1] if found else ""

    def _on_table(self, sql: str) -> str:
        """The stored SQL of an index or a trigger leaves out the table's database."""
        return _ON_TABLE.sub(lambda found: f"{found[1]} ON {self.table.render()}", sql, count=1)

    def _rewrite(self, create: str, **fields: str) -> None:
        table, copy = self.table.render(), quote(self._connection.warehouse.scratch_name(self.table.identifier))
        create = create.format(table=table, copy=copy, **fields)
        self._connection.run(
            f"create temp table {copy} as from {table}; drop table {table}; {create}; drop table {copy}"
        )

    def change(self, added: Sequence[Constraint], dropped: Sequence[Constraint]) -> None:
        """Call it inside `rewriting`."""
        gone = {each.sql for each in dropped}
        self.constraints = [each for each in self.constraints if each.sql not in gone]
        for each in added:
            if each.column:
                self._columns[each.column] = self._columns[each.column]._replace(nullable=False)
            else:
                self.constraints.append(_Constraint("", each.definition, [], None, []))

    def satisfies(self, key: _Constraint) -> bool:
        """Whether a foreign key still has a key to point at, and every row its parent."""
        parent = self.table.replace_path(identifier=key.parent)
        wanted = [name.lower() for name in key.parent_columns]
        keys = (c for c in Definition(self._connection, parent).constraints if c.kind in ("PRIMARY KEY", "UNIQUE"))
        if not any([name.lower() for name in each.columns] == wanted for each in keys):
            return False
        own, theirs = (", ".join(map(quote, names)) for names in (key.columns, key.parent_columns))
        filled = " and ".join(f"{quote(name)} is not null" for name in key.columns)
        used = f"select {own} from {self.table.render()} where {filled}"
        return not self._connection.rows(f"{used} except select {theirs} from {parent.render()} limit 1")


def _children(connection: Connection, table: Relation) -> list[Relation]:
    """The tables whose foreign keys lead to this one, each after those that it points at."""
    key = connection.warehouse.key(table)
    keys = f"duckdb_constraints() where constraint_type = 'FOREIGN KEY' and {in_schema_of(key)}"
    edges = connection.rows(f"select table_name, lower(referenced_table) from {keys}")
    names = {child.lower(): child for child, _ in edges}
    parents: dict[str, set[str]] = {}
    for child, parent in edges:
        parents.setdefault(child.lower(), set()).update({parent} - {child.lower()})
    reached = [key[2]]
    for name in TopologicalSorter(parents).static_order():
        if not parents.get(name, set()).isdisjoint(reached):
            reached.append(name)
    return [table.replace_path(identifier=names[name]) for name in reached[1:]]


def lift_foreign_keys(connection: Connection, table: Relation, selected: Collection[str]) -> Callable[[], None]:
    """Lift the foreign keys that point at a table, and give the function that puts them back."""
    children = [Definition(connection, child) for child in _children(connection, table)]
    for child in reversed(children):
        child.reduce_to_rows()

    def put_back() -> None:
        for child in children:
            for key in [key for key in child.constraints if key.parent and not child.satisfies(key)]:
                connection.warehouse.give_up_foreign_key(child.table, key.sql, table, selected)
                child.constraints.remove(key)
            child.restore()

    return put_back


@contextmanager
def rewriting(connection: Connection, definition: Definition, selected: Collection[str]) -> Iterator[None]:
    """Inside, the table holds only its rows, so that it can be altered. Then it gets its definition back."""
    put_back = lift_foreign_keys(connection, definition.table, selected)
    definition.reduce_to_rows()
    yield
    definition.restore()
    put_back()
