"""Pointing SQL at the draft of a relation, while Jinja and the results keep the real name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from transform_assets.core.errors import TemplateError
from transform_assets.sql.sqltext import starts_with_alias, tokens
from transform_assets.warehouses.relation import Relation, quote
from transform_assets.warehouses.state import WarehouseState


class NeedsRealName(TemplateError):
    """The SQL may reach the relation in a way that cannot be pointed at the draft."""

    def __init__(self) -> None:
        super().__init__("This SQL cannot be run on a draft.")


@dataclass(frozen=True)
class Draft:
    warehouse: WarehouseState
    target: Relation
    rows: Relation
    unfinished: frozenset[str] = frozenset()  # the names of other tables, which hooks have yet to write to

    def instead_of(self, relation: Relation) -> Relation:
        return self.rows if self.warehouse.key(relation) == self.warehouse.key(self.target) else relation

    def renamed(self, sql: str) -> str:
        """For SQL that may write to the draft, where no alias can stand."""
        for start, end in self._mentions(sql):
            sql = sql[:start] + self.rows.render() + sql[end:]
        return sql

    def redirected(self, sql: str) -> str:
        """The draft gets the relation's name as its alias, so that `orders.id` stays valid."""
        self._refuse_other_ways([token for token, _ in tokens(sql)])
        name = quote(self.warehouse.key(self.target)[2])
        for start, end in self._mentions(sql):
            if next(tokens(sql, end), ("", 0))[0] == ".":  # a column's qualifier
                text = name
            else:
                text = self.rows.render() + ("" if starts_with_alias(sql[end:]) else f" as {name}")
            sql = sql[:start] + text + sql[end:]
        return sql

    def _mentions(self, sql: str) -> Iterator[tuple[int, int]]:
        """Where each `[database.]schema.name` of the relation starts and ends, the last one first."""
        found = list(tokens(sql))
        words = [self._folded(token) for token, _ in found]
        database, schema, name = self.warehouse.key(self.target)
        for at in reversed(range(len(words))):
            if words[at : at + 3] != [schema, ".", name]:
                continue
            has_database = at >= 2 and words[at - 1] == "."
            if not has_database or words[at - 2] == database:
                token, end = found[at - 2 if has_database else at]
                yield end - len(token), found[at + 2][1]

    def _folded(self, token: str) -> str:
        is_exact = token.startswith('"') and not self.warehouse.dialect.ignores_case
        return token[1:-1] if is_exact else token.strip('"').lower()

    def _refuse_other_ways(self, found: list[str]) -> None:
        words = list(map(self._folded, found))
        database, schema, name = self.warehouse.key(self.target)
        if '"' in database + schema + name:  # such a name is several tokens
            raise NeedsRealName
        asks_catalog = any(map(self.warehouse.dialect.catalog_names.fullmatch, set(words) - {schema, name}))
        # A function may build a query from a string. One that `as` follows only labels the result.
        strings = " ".join(each for each, after in pairwise([*found, ""]) if each[-1] in "'$" and after.lower() != "as")
        in_strings = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", strings, re.IGNORECASE)
        triples = set(zip(words, [*words[1:], ""], [*words[2:], "", ""], strict=False))
        is_bare = any(a in ("from", "join") and b == name and c != "." for a, b, c in triples)
        is_cte = any(a == name and (b == "(" or (b == "as" and c in ("(", "materialized"))) for a, b, c in triples)
        if asks_catalog or in_strings or (is_bare and not is_cte) or not self.unfinished.isdisjoint(words):
            raise NeedsRealName
