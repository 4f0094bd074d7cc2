"""SQL that gives values another type, and SQL that finds the values that this would change."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import product

from transform_assets.core.errors import DatabaseError
from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.types.names import Kind, SqlType, field_types, parse_type
from transform_assets.warehouses.types.widening import holds, wider_types

_NESTED = (Kind.LIST, Kind.MAP, Kind.STRUCT)


class Casts(ABC):
    def __init__(self, connection: Connection):
        self.connection = connection

    # What each warehouse writes.

    @abstractmethod
    def try_cast(self, value: str, data_type: str) -> str:
        """A cast whose failure gives NULL, or else an error that a savepoint undoes."""

    @abstractmethod
    def exact_text(self, value: str) -> str:
        """The value's text, in a form that equals no other text under any collation."""

    @abstractmethod
    def any_element(self, values: str, condition: Callable[[str], str]) -> str:
        """Whether a list has an element that meets the condition."""

    @abstractmethod
    def is_temporary(self, table: Relation) -> bool: ...

    @abstractmethod
    def is_refusal(self, error: DatabaseError) -> bool:
        """Whether a cast failed on a value or does not exist, and the transaction can go on."""

    def type_of(self, data_type: str) -> SqlType:
        return parse_type(data_type)

    def lock_against_writes(self, table: Relation) -> bool:
        """Keep other writers out until the transaction ends. False if our queries do not see all of its rows."""
        return True

    def collation(self, table: Relation, column: str, data_type: str) -> str:
        """The clause that keeps a column's collation when it gets this type."""
        return ""

    def number_from_text(self, text: str, number: SqlType) -> str:
        return self.try_cast(text, number.sql)

    def goes_by_text(self, old: SqlType, new: SqlType) -> bool:
        """Between unlike types a cast may give a value another meaning, such as 1 for true. Its text cannot."""
        if old.is_number and new.is_number:  # these casts are not exact to the last digit
            return {old.kind, new.kind} == {Kind.FLOAT, Kind.DECIMAL}
        return not (old.kind is new.kind and old.kind in (Kind.MOMENT, Kind.JSON, Kind.TEXT))

    # What all share.

    def wider_types(self, stored: SqlType, incoming: SqlType) -> list[str]:
        if stored.is_domain:  # another type would not have its checks
            return []
        if (pairs := _matched_parts(stored, incoming)) is None:
            return wider_types(stored, incoming)
        if len(pairs) != len(stored.parts) or len(pairs) != len(incoming.parts):
            return []
        shape = stored if stored.size == incoming.size else parse_type(f"{stored.element.sql}[]")
        choices = [[old.sql] if holds(old, new) else [old.sql, *self.wider_types(old, new)] for _, old, new in pairs]
        if len(choices) > 2:  # too many mixtures to try, so each field gets the type most likely to do
            choices = [each[1:2] or each for each in choices]
        return [shape.sql_with(list(parts)) for parts in product(*choices)]

    def convert(self, value: str, old: SqlType, new: SqlType) -> str:
        return f"cast(cast({value} as {self.intermediate_type(old, new)}) as {new.sql})"

    def intermediate_type(self, old: SqlType, new: SqlType) -> str:
        """The type that a value has on its way: the old one, with text for each part that goes by text."""
        if old.sql == new.sql:
            return old.sql
        if (pairs := _matched_parts(old, new)) is None:
            return "text" if self.goes_by_text(old, new) else old.sql
        if old.kind is not Kind.STRUCT:
            return old.sql_with([self.intermediate_type(*types) for _, *types in pairs])
        matched = {name: self.intermediate_type(*types) for name, *types in pairs}
        return old.sql_with([matched.get(name, part.sql) for name, part in old.parts])

    def changes(self, value: str, old: SqlType, new: SqlType) -> str:
        """A condition for the values that `convert` would round, cut, give another meaning or fail on."""
        if old.sql == new.sql:
            return "false"
        converted = self._try_convert(value, old, new)
        return f"({value} is not null and ({converted} is null or {self.differs(value, converted, old, new)}))"

    def differs(self, value: str, converted: str, old: SqlType, new: SqlType) -> str:
        if (pairs := _matched_parts(old, new)) is not None:
            return self._parts_differ(value, old, pairs)
        if old.kind is Kind.OPAQUE or new.kind is Kind.OPAQUE:
            return "true"
        if old.is_number and new.is_number:
            return self._numbers_differ(value, converted, old, new)
        if old.kind is new.kind is Kind.MOMENT:
            return f"{self._try_convert(converted, new, old)} is distinct from {value}"
        return f"{self.exact_text(converted)} is distinct from {self.exact_text(value)}"

    def _try_convert(self, value: str, old: SqlType, new: SqlType) -> str:
        return self.try_cast(self.try_cast(value, self.intermediate_type(old, new)), new.sql)

    def _numbers_differ(self, value: str, converted: str, old: SqlType, new: SqlType) -> str:
        """A float stands for the number that it prints as, so 0.1 is not 0.10000000149."""
        back = self.try_cast(converted, old.sql)
        if old.kind is not Kind.FLOAT and new.kind is not Kind.FLOAT:
            return f"{back} is distinct from {value}"
        if old.kind is not new.kind:
            back = self.number_from_text(f"cast({converted} as text)", old)
        printed = self.number_from_text(f"cast({value} as text)", new)
        return f"{back} is distinct from {value} or {printed} is distinct from {converted}"

    def _parts_differ(self, value: str, old: SqlType, pairs: list[tuple[str, SqlType, SqlType]]) -> str:
        if old.kind is Kind.STRUCT:
            kept = {name: self.changes(f"({value}).{name}", *types) for name, *types in pairs}
            return " or ".join(kept.get(name, f"({value}).{name} is not null") for name, _ in old.parts)
        lists = [value] if old.kind is Kind.LIST else [f"map_keys({value})", f"map_values({value})"]
        return " or ".join(self._elements_differ(each, *types) for each, (_, *types) in zip(lists, pairs, strict=True))

    def _elements_differ(self, values: str, old: SqlType, new: SqlType) -> str:
        return self.any_element(values, lambda element: self.changes(element, old, new))


def _matched_parts(old: SqlType, new: SqlType) -> list[tuple[str, SqlType, SqlType]] | None:
    """The parts that a cast between two nested types matches, under the old names. None for other types."""
    if old.kind is not new.kind or old.kind not in _NESTED:
        return None
    if old.kind is not Kind.STRUCT:
        return [("", first, second) for (_, first), (_, second) in zip(old.parts, new.parts, strict=True)]
    fields = field_types(new)
    keyed = zip(field_types(old), old.parts, strict=True)
    return [(name, part, fields[key]) for key, (name, part) in keyed if key in fields] or None
