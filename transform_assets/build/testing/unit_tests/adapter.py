"""Jinja's `adapter` in a unit test, where a model that inspects its inputs finds their fixtures."""

from typing import Any

from transform_assets.macros.adapter import Adapter
from transform_assets.sql.stand_ins import StandIns
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation


class FixtureAdapter(Adapter):
    def __init__(self, context: Context, stand_ins: StandIns):
        super().__init__(context)
        self._stand_ins = stand_ins

    def get_relation(self, database: str | None, schema: str | None, identifier: str | None) -> Any:
        return self._stand_ins.find(schema, identifier) or super().get_relation(database, schema, identifier)

    def get_columns_in_relation(self, relation: Any) -> Any:
        if isinstance(relation, Relation):
            relation = self._stand_ins.find(relation.schema, relation.identifier) or relation
        if isinstance(relation, Relation | str) and self._stand_ins.occur_in(str(relation)):
            return self._context.connection.describe(self._stand_ins.under(f"select * from {relation}"))
        return super().get_columns_in_relation(relation)
