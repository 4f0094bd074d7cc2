"""What a model reads in a unit test: a CTE of fixed rows in place of each parent."""

from collections.abc import Sequence
from typing import Any

from transform_assets.graph.nodes import Node
from transform_assets.graph.unique_names import cte_names
from transform_assets.sql import sqltext
from transform_assets.warehouses.relation import Relation, quote

_BEFORE_A_TABLE = ("from", "join", ",", "(")


class StandIns:
    def __init__(self, given: Sequence[tuple[Node, str]]):
        """From each input and the query of its rows."""
        names = cte_names({node.unique_id: node for node, _ in given}.values())
        # Typed as tables, because packages refuse to inspect a CTE.
        self.relations = {key: Relation.cte(name).incorporate(type=Relation.Table) for key, name in names.items()}
        self._nodes = {self.relations[node.unique_id].render(): node for node, _ in given}
        self._ctes = {self.relations[node.unique_id].render(): sql for node, sql in given}

    def find(self, schema: Any, identifier: Any) -> Relation | None:
        """By its own name, or by that of the relation that it stands for."""
        for node in self._nodes.values():
            relation = self.relations[node.unique_id]
            if identifier == relation.identifier or (schema, identifier) == (node.schema, node.alias):
                return relation
        return None

    def occur_in(self, sql: str) -> bool:
        return any(name in sql for name in self._ctes)

    def with_ctes(self, sql: str) -> str:
        """The query with the CTEs, if it reads any."""
        if not self.occur_in(sql):
            return sql
        for name in self._ctes:
            sql = self._under_own_name(sql, name)
        return sqltext.with_ctes(sql, self._ctes)

    def _under_own_name(self, sql: str, cte: str) -> str:
        """A model may write `orders.id` without giving an alias, since its parent's table has that name."""
        node, tokens = self._nodes[cte], list(sqltext.tokens(sql))
        words = ["", *(token.strip('"').lower() for token, _ in tokens), ""]
        table, stand_in = node.alias.lower(), cte.strip('"').lower()
        uses = [at for at, word in enumerate(words) if word == table]
        if sum(other.alias.lower() == table for other in self._nodes.values()) > 1:  # one alias cannot serve both
            uses = [at for at in uses if words[at + 1] == "." and words[at - 1] != "."]
        unnamed = [
            at
            for at, word in enumerate(words)
            if word == stand_in
            and words[at - 1] in _BEFORE_A_TABLE
            and words[at + 1] != "."
            and not sqltext.starts_with_alias(sql[tokens[at - 1][1] :])
        ]
        if not (uses and unnamed):
            return sql
        alias = quote(node.alias if node.quoting.identifier else table)
        for at, (token, end) in reversed(list(enumerate(tokens, 1))):
            if at in unnamed:
                sql = f"{sql[:end]} as {alias}{sql[end:]}"
            elif words[at] == stand_in and words[at + 1] == ".":
                sql = sql[: end - len(token)] + alias + sql[end:]
            elif words[at : at + 4] == [node.schema.lower(), ".", table, "."] and words[at - 1] != ".":
                sql = sql[: end - len(token)] + sql[tokens[at][1] :]  # an alias has no schema
        return sql
