"""The relations that a query can see, and SQL's rules for finding a column among them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from transform_assets.analysis.lineage.model import Origin


class Gap(NamedTuple):
    """Marks a value as having further origins, which cannot be known."""

    reason: str


Origins = frozenset[Origin | Gap]
NONE: Origins = frozenset()


def gap(reason: str) -> Origins:
    return frozenset({Gap(reason)})


def merge(parts: Iterable[Origins]) -> Origins:
    return NONE.union(*parts)


class Field(NamedTuple):
    """A column of a relation. `key` is the name as the dialect compares it, empty when the warehouse picks it."""

    key: str
    name: str
    origins: Origins


@dataclass(frozen=True)
class UnknownColumns:
    """Columns whose names the SQL does not tell, such as those of a table that was never built."""

    reason: str
    origins: Callable[[str], Origins] = field(compare=False)


@dataclass
class Shape:
    """The columns of a table or query: those known by name, and any others that it may have."""

    fields: list[Field] = field(default_factory=list)
    unknown: list[UnknownColumns] = field(default_factory=list)
    _by_key: dict[str, Field] | None = field(default=None, compare=False, repr=False)

    @staticmethod
    def why_incomplete(reason: str, origins: Origins | None = None) -> Shape:
        """Columns of unknown names, all with the given origins, or else untraceable."""
        return Shape(unknown=[UnknownColumns(reason, lambda _: gap(reason) if origins is None else origins)])

    def listed(self, key: str) -> Field | None:
        if self._by_key is None:
            self._by_key = {f.key: f for f in reversed(self.fields)}
        return self._by_key.get(key)

    def find(self, key: str) -> Origins | None:
        """The origins of the column with this name, or None if there can be no such column."""
        if found := self.listed(key):
            return found.origins
        candidates = {each.origins(key) for each in self.unknown}
        if len(candidates) > 1:
            return gap(f"{key} may come from any of several relations whose columns are unknown")
        return candidates.pop() if candidates else None

    def at(self, position: int) -> Origins:
        if self.unknown:
            return gap(self.unknown[0].reason)
        return self.fields[position].origins if position < len(self.fields) else gap("the column counts differ")

    def whole_row(self) -> Origins:
        return merge([*(f.origins for f in self.fields), *(gap(each.reason) for each in self.unknown)])

    def without(self, keys: set[str]) -> Shape:
        return Shape([f for f in self.fields if f.key not in keys], self.unknown)

    def renamed(self, names: Sequence[Field]) -> Shape:
        """Apply a column list, as in `t(a, b)`."""
        if not names:
            return self
        fields = [name._replace(origins=self.at(i)) for i, name in enumerate(names)]
        if self.unknown:
            return Shape(fields, Shape.why_incomplete(self.unknown[0].reason).unknown)
        return Shape(fields + self.fields[len(names) :])

    def __add__(self, other: Shape) -> Shape:
        return Shape(self.fields + other.fields, self.unknown + other.unknown)


@dataclass
class Scope:
    """The names that one SELECT can see."""

    ctes: dict[str, Shape] = field(default_factory=dict)
    outer: Scope | None = None
    tables: dict[str, Shape] = field(default_factory=dict)
    row: Shape = field(default_factory=Shape)  # what `select *` would give
    aliases: dict[str, Origins] = field(default_factory=dict)

    def child(self) -> Scope:
        return Scope(self.ctes, self)

    def column(self, path: Sequence[str]) -> Origins | None:
        """Resolve `[database.][schema.][table.]column[.field...]`."""
        for i in range(min(len(path) - 1, 3)):
            if i and self.row.listed(path[0]):
                break
            table = self.table(path[: i + 1])
            if table is not None and (found := table.find(path[i + 1])) is not None:
                return found
        return self._unqualified(path[0])

    def table(self, path: Sequence[str]) -> Shape | None:
        name = ".".join(path)
        if name in self.tables:
            return self.tables[name]
        return self.outer.table(path) if self.outer else None

    def _unqualified(self, key: str) -> Origins | None:
        if found := self.row.listed(key):
            return found.origins
        otherwise = self.aliases.get(key)
        if otherwise is None and self.outer:
            otherwise = self.outer._unqualified(key)
        why_incomplete = self.row.find(key)
        if otherwise is None and key in self.tables:
            return self.tables[key].whole_row()
        if why_incomplete is None or otherwise is None:
            return otherwise if why_incomplete is None else why_incomplete
        # A column of a relation whose columns are unknown would win, if there is one by this name.
        return (
            why_incomplete
            if why_incomplete <= otherwise
            else gap(f"{key} is ambiguous, since {self.row.unknown[0].reason}")
        )
