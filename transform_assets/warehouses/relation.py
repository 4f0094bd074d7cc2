"""A table, view or CTE by name: dbt's `Relation`, as macros use it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from transform_assets.graph.nodes import Node, Quoting
from transform_assets.graph.unique_names import EPHEMERAL_PREFIX

PARTS = ("database", "schema", "identifier")
_ALL = Quoting()


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def _updated(policy: Quoting, changes: Mapping[str, Any] | Quoting | None) -> Quoting:
    if isinstance(changes, Quoting):
        return changes
    return policy._replace(**{k: v for k, v in (changes or {}).items() if k in PARTS and v is not None})


@dataclass(frozen=True, eq=False, repr=False)
class Relation(Mapping[str, Any]):
    """A mapping only because packages test `relation is mapping`."""

    database: str | None = None
    schema: str | None = None
    identifier: str | None = None
    type: str | None = None
    quote_policy: Quoting = _ALL
    include_policy: Quoting = _ALL
    external: str | None = None  # SQL that stands for the relation, such as a call that reads a file
    limit: int | None = None
    row_filter: str | None = None  # a condition on the rows that a reader sees

    Table: ClassVar[str] = "table"
    View: ClassVar[str] = "view"
    CTE: ClassVar[str] = "cte"
    MaterializedView: ClassVar[str] = "materialized_view"
    External: ClassVar[str] = "external"
    Function: ClassVar[str] = "function"
    quote_character: ClassVar[str] = '"'

    @classmethod
    def of(cls, node: Node) -> Self:
        return cls(node.database, node.schema, node.alias, quote_policy=node.quoting)

    @classmethod
    def cte(cls, name: str) -> Self:
        return cls(identifier=name, type=cls.CTE, quote_policy=Quoting(identifier=not name.isidentifier()))

    @classmethod
    def create(
        cls,
        database: str | None = None,
        schema: str | None = None,
        identifier: str | None = None,
        type: str | None = None,
        quote_policy: Mapping[str, Any] | None = None,
        include_policy: Mapping[str, Any] | None = None,
        **_: Any,
    ) -> Self:
        database, schema, identifier = (str(name) if name else None for name in (database, schema, identifier))
        return cls(database, schema, identifier, type, _updated(_ALL, quote_policy), _updated(_ALL, include_policy))

    @staticmethod
    def add_ephemeral_prefix(name: str) -> str:
        return EPHEMERAL_PREFIX + name

    @staticmethod
    def get_default_quote_policy() -> Quoting:
        return _ALL

    get_default_include_policy = get_default_quote_policy

    @staticmethod
    def relation_max_name_length() -> int:
        """PostgreSQL's limit, which only macros written for it ask about."""
        return 63

    @staticmethod
    def quoted(identifier: str) -> str:
        return quote(identifier)

    @property
    def name(self) -> str | None:
        return self.identifier

    table = name

    @property
    def path(self) -> dict[str, str | None]:
        return {part: getattr(self, part) for part in PARTS}

    @property
    def is_table(self) -> bool:
        return self.type == self.Table

    @property
    def is_view(self) -> bool:
        return self.type == self.View

    @property
    def is_cte(self) -> bool:
        return self.type == self.CTE

    @property
    def is_materialized_view(self) -> bool:
        return self.type == self.MaterializedView

    @property
    def is_function(self) -> bool:
        return self.type == self.Function

    @property
    def keyword(self) -> str:
        """The type as DDL spells it."""
        return (self.type or self.Table).replace("_", " ")

    @property
    def can_be_renamed(self) -> bool:
        return self.is_table or self.is_view or self.is_materialized_view

    @property
    def can_be_replaced(self) -> bool:
        return self.is_table or self.is_view

    def quote(self, database: bool | None = None, schema: bool | None = None, identifier: bool | None = None) -> Self:
        changes = {"database": database, "schema": schema, "identifier": identifier}
        return replace(self, quote_policy=_updated(self.quote_policy, changes))

    def include(self, database: bool | None = None, schema: bool | None = None, identifier: bool | None = None) -> Self:
        changes = {"database": database, "schema": schema, "identifier": identifier}
        return replace(self, include_policy=_updated(self.include_policy, changes))

    def replace_path(self, **path: Any) -> Self:
        return self.incorporate(path)

    def incorporate(
        self,
        path: Mapping[str, Any] | None = None,
        quote_policy: Mapping[str, Any] | None = None,
        include_policy: Mapping[str, Any] | None = None,
        **others: Any,
    ) -> Self:
        return replace(
            self,
            **{part: name for part, name in (path or {}).items() if part in PARTS},
            quote_policy=_updated(self.quote_policy, quote_policy),
            include_policy=_updated(self.include_policy, include_policy),
            **{key: others[key] for key in ("type", "limit") if key in others},
        )

    def to_dict(self, omit_none: bool = False) -> dict[str, Any]:
        policies = {"quote_policy": self.quote_policy._asdict(), "include_policy": self.include_policy._asdict()}
        return {"path": self.path, "type": self.type, **policies}

    def without_identifier(self) -> Self:
        return replace(self.include(identifier=False), identifier=None)

    def information_schema(self, view_name: str | None = None) -> Self:
        unquoted = self.quote_policy._replace(schema=False, identifier=False)
        return type(self)(self.database, "INFORMATION_SCHEMA", view_name, self.View, unquoted)

    def information_schema_only(self) -> Self:
        return self.information_schema()

    def matches(self, database: str | None = None, schema: str | None = None, identifier: str | None = None) -> bool:
        pairs = zip((database, schema, identifier), self.path.values(), self.quote_policy, strict=True)
        return all(
            wanted is None or (own == wanted if quoted else (own or "").lower() == wanted.lower())
            for wanted, own, quoted in pairs
        )

    def render(self) -> str:
        """The bare name, without the limit and row filter that `str()` applies."""
        if self.external:
            return self.external
        names = (self.database, self.schema, self.identifier)
        parts = zip(names, self.quote_policy, self.include_policy, strict=True)
        return ".".join(quote(name) if quoted else name for name, quoted, included in parts if included and name)

    def __str__(self) -> str:
        rendered = self.render()
        if self.limit is None and self.row_filter is None:
            return rendered
        condition = "false" if self.limit == 0 else self.row_filter
        where = f" where {condition}" if condition else ""
        limit = "" if self.limit is None else f" limit {self.limit}"
        return f"(select * from {rendered}{where}{limit})"

    def __repr__(self) -> str:
        return f"<Relation {self.render()}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Relation) and (self.render(), self.type) == (other.render(), other.type)

    def __hash__(self) -> int:
        return hash(self.render())

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, key: str) -> Any:
        if key == "metadata":
            return {"type": "Relation"}
        if key not in (*PARTS, "name", "table", "path", "type"):
            raise KeyError(key)
        return getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return iter(("path", "type"))

    def __len__(self) -> int:
        return 2
