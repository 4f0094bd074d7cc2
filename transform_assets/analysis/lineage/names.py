"""How a dialect compares names, and which input a table in the SQL stands for."""

from collections.abc import Sequence

from sqlglot import Dialect, exp
from sqlglot.dialects.dialect import NormalizationStrategy
from sqlglot.errors import SqlglotError

from transform_assets.analysis.lineage.model import Input, Origin
from transform_assets.analysis.lineage.scope import NONE, Field, Origins, Shape, UnknownColumns


class Names:
    def __init__(self, dialect: Dialect, inputs: Sequence[Input]) -> None:
        self._dialect = dialect
        self._ignores_case = dialect.normalization_strategy is NormalizationStrategy.CASE_INSENSITIVE
        self._has_inline_input = any(given.relation.startswith("(") for given in inputs)
        self._inputs: dict[tuple[str, ...], list[Input]] = {}
        for given in inputs:
            try:
                path = self._written(given.relation)
            except SqlglotError:
                continue
            # A project may leave the database out of its refs.
            for known_as in {path, path[-2:]}:
                self._inputs.setdefault(known_as, []).append(given)

    def key(self, name: exp.Expr) -> str:
        """A name in the SQL, in the form in which equal names are equal."""
        if self._ignores_case or not isinstance(name, exp.Identifier):
            return name.name.lower()
        return self._dialect.normalize_identifier(name).name

    def stored_key(self, name: str) -> str:
        """Like `key`, for a name as the warehouse reports it."""
        return name.lower() if self._ignores_case else name

    def field(self, name: exp.Expr, origins: Origins = NONE) -> Field:
        if isinstance(name, exp.ColumnDef | exp.Column):
            name = name.this
        key = self.key(name)
        return Field(key, name.name if self._ignores_case else key, origins)

    def path(self, table: exp.Expr) -> tuple[str, ...]:
        """The parts of a table's name, or the text of the call that stands in for one (`read_csv(...)`)."""
        if isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier):
            return tuple(self.key(part) for part in table.parts)
        return (table.this.sql(self._dialect, comments=False),)

    def input(self, path: tuple[str, ...]) -> Shape | None:
        """The columns of the input with this name, unless there is none or several."""
        found = self._inputs.get(path, [])
        if len({given.node for given in found}) != 1:
            return None
        node, _, columns = found[0]
        if columns is None:
            reason = f"the columns of {node} are unknown"
            return Shape(unknown=[UnknownColumns(reason, lambda key: frozenset({Origin(node, key)}))])
        return Shape([Field(self.stored_key(c), c, frozenset({Origin(node, c)})) for c in columns])

    def inline_input(self, subquery: exp.Subquery) -> Shape | None:
        """The columns of the source whose `external_location` is this query."""
        return self.input(self.path(subquery)) if self._has_inline_input else None

    def _written(self, relation: str) -> tuple[str, ...]:
        select = self._dialect.parse(f"select 1 from {relation}")[0]
        source = select.args.get("from_") if select else None
        return self.path(source.this) if source else (relation,)
