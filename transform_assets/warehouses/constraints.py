"""Finding the constraints of a contract that a stored table lacks, and adding them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.relation import Relation, quote

_REFERENCES = re.compile(r'\breferences\s+((?:"[^"]*"|[^\s("])+)\s*(?:\(([^)]*)\))?', re.IGNORECASE)
_NAMED = re.compile(r'constraint\s+("[^"]*"|\S+)\s+', re.IGNORECASE)
_FOREIGN_KEY = re.compile(rf"foreign\s+key\s*\(([^)]*)\)\s*{_REFERENCES.pattern}", re.IGNORECASE)


class Constraint(NamedTuple):
    """One of a table, in the warehouse's own words, or one of a contract, in the user's."""

    sql: str  # as it would stand after the columns, or else in the definition of `column`
    name: str | None = None
    column: str | None = None

    @property
    def type(self) -> str:
        """In a contract's words, such as `foreign_key`."""
        known = ("not_null", "primary_key", "foreign_key", "unique", "check")
        return next((each for each in known if self.sql.lower().startswith(each.replace("_", " "))), "custom")

    @property
    def definition(self) -> str:
        return f"constraint {self.name} {self.sql}" if self.name else self.sql


def not_null(column: str) -> Constraint:
    return Constraint("not null", column=column)


class Difference(NamedTuple):
    missing: list[Constraint]
    superseded: list[Constraint]  # stored ones that cannot stay beside the missing ones


class Constraints(ABC):
    def __init__(self, connection: Connection, table: Relation, selected: Collection[str]):
        self.connection = connection
        self.table = table
        self.selected = selected

    @abstractmethod
    def read(self, tables: Sequence[Relation]) -> list[list[Constraint]]:
        """Those of each table, from one query. A table without a schema is a temporary one."""

    @abstractmethod
    def add(self, constraints: Sequence[Constraint]) -> None:
        """Fails unless the stored rows meet them."""

    @abstractmethod
    def drop(self, constraints: Sequence[Constraint]) -> None: ...

    def difference(self, declared: Sequence[Constraint], types: Mapping[str, str]) -> Difference:
        """`types` has the table's columns, by name."""
        stored, meanings = self._in_warehouse_words([each for each in declared if _can_be_probed(each)], types)
        missing: list[Constraint] = []
        for wanted in declared:
            lacking = [each for each in meanings.get(wanted, [wanted]) if not any(_same(each, old) for old in stored)]
            missing += lacking if wanted.column else [wanted] * bool(lacking)
        names = {each.name.strip('"').lower() for each in missing if each.name}
        new_key = any(each.type == "primary_key" for each in missing)
        superseded = [
            old
            for old in stored
            if (old.name or "").strip('"').lower() in names or (new_key and old.type == "primary_key")
        ]
        return Difference(list(dict.fromkeys(missing)), superseded)

    def _in_warehouse_words(
        self, declared: list[Constraint], types: Mapping[str, str]
    ) -> tuple[list[Constraint], dict[Constraint, list[Constraint]]]:
        """The stored ones, and how the warehouse spells each declared one. An empty table is made to find that out."""
        probes, statements = [], []
        for each in declared:
            probes.append(Relation(None, None, self.connection.warehouse.scratch_name("constraint")))
            parts = [f"{quote(name)} {sql} {each.sql if name == each.column else ''}" for name, sql in types.items()]
            parts += [] if each.column else [each.sql]
            statements.append(f"create temporary table {probes[-1].render()} ({', '.join(parts)})")
        if probes:
            self.connection.run(";".join(statements))
        stored, *found = self.read([self.table, *probes])
        if probes:
            self.connection.run(";".join(f"drop table {probe.render()}" for probe in probes))
        # The names that a probe gave are not for the table.
        return stored, {
            each: [one._replace(name=None) for one in own] for each, own in zip(declared, found, strict=True)
        }


def of_table(sql: str, name: str | None = None) -> Constraint:
    """A custom constraint may bring its name in its SQL."""
    named = _NAMED.match(sql)
    return Constraint(sql[named.end() :], named[1]) if named else Constraint(sql, name)


def of_column(column: str, sql: str) -> list[Constraint]:
    """What stands in a column's definition, moved after the columns where SQL allows that."""
    sql, name, _ = of_table(sql)
    if key := _references(sql):
        before = sql[: key.start()].strip()
        foreign_key = Constraint(f"foreign key ({quote(column)}) {sql[key.start() :]}", None if before else name)
        return [*(of_column(column, before) if before else ()), foreign_key]
    is_check = re.fullmatch(r"check\s*\(.*\)", sql, re.IGNORECASE | re.DOTALL)
    return [Constraint(sql, name) if is_check else Constraint(sql, column=column)]


def _references(sql: str) -> re.Match[str] | None:
    """Outside of strings and parentheses."""
    blanked = re.sub("'[^']*'", lambda text: " " * len(text[0]), sql)
    found = _REFERENCES.finditer(blanked)
    return next(
        (key for key in found if blanked.count("(", 0, key.start()) == blanked.count(")", 0, key.start())), None
    )


def _can_be_probed(constraint: Constraint) -> bool:
    """`not null` has only one spelling, and a temporary table cannot have a foreign key."""
    return constraint.sql != "not null" and not _references(constraint.sql)


def _same(wanted: Constraint, stored: Constraint) -> bool:
    first, second = _FOREIGN_KEY.match(wanted.sql), _FOREIGN_KEY.match(stored.sql)
    if not (first and second):
        return (wanted.sql, wanted.column) == (stored.sql, stored.column)
    (columns, parent, key), (old_columns, old_parent, old_key) = (
        [re.findall(r'[^\s".,]+', (part or "").lower()) for part in each.groups()] for each in (first, second)
    )
    same_parent = all(a == b for a, b in zip(reversed(parent), reversed(old_parent), strict=False))
    return columns == old_columns and same_parent and key in ([], old_key)
