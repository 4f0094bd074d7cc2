"""The SQL that differs between warehouses, as text. None of it needs a connection."""

import datetime
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import Relation, literal
from transform_assets.warehouses.relation_cache import Key


class CrossDatabaseMacros:
    """Each public method `x` is dbt's macro `default__x`, and a warehouse's override of it is `<type>__x`.

    Parameters keep dbt's names, since macros pass them by keyword. Their values are SQL, not text to be quoted.
    """

    def type_string(self) -> str:
        return "TEXT"

    def type_timestamp(self) -> str:
        return "timestamp"

    def type_float(self) -> str:
        return "float"

    def type_numeric(self) -> str:
        return "numeric(28,6)"

    def type_bigint(self) -> str:
        return "bigint"

    def type_int(self) -> str:
        return "integer"

    def type_boolean(self) -> str:
        return "boolean"

    def cast(self, field: Any, type: str) -> str:
        return f"cast({field} as {type})"

    def safe_cast(self, field: Any, type: str) -> str:
        return self.cast(field, type)

    def cast_bool_to_text(self, field: Any) -> str:
        return self.cast(field, self.type_string())

    def concat(self, fields: Iterable[Any]) -> str:
        return " || ".join(map(str, fields))

    def hash(self, field: Any) -> str:
        return f"md5({self.cast(field, self.type_string())})"

    def length(self, expression: Any) -> str:
        return f"length({expression})"

    def position(self, substring_text: Any, string_text: Any) -> str:
        return f"position({substring_text} in {string_text})"

    def replace(self, field: Any, old_chars: Any, new_chars: Any) -> str:
        return f"replace({field}, {old_chars}, {new_chars})"

    def right(self, string_text: Any, length_expression: Any) -> str:
        return f"right({string_text}, {length_expression})"

    def split_part(self, string_text: Any, delimiter_text: Any, part_number: Any) -> str:
        return f"split_part({string_text}, {delimiter_text}, {part_number})"

    def string_literal(self, value: Any) -> str:
        return f"'{value}'"

    def escape_single_quotes(self, expression: Any) -> str:
        return str(expression).replace("'", "''")

    def any_value(self, expression: Any) -> str:
        return f"any_value({expression})"

    def bool_or(self, expression: Any) -> str:
        return f"bool_or({expression})"

    def listagg(
        self, measure: Any, delimiter_text: Any = "','", order_by_clause: Any = None, limit_num: Any = None
    ) -> str:
        order = order_by_clause or ""
        if limit_num:
            return f"array_to_string((array_agg({measure} {order}))[1:{limit_num}], {delimiter_text})"
        return f"string_agg({measure}, {delimiter_text} {order})"

    def array_construct(self, inputs: Iterable[Any] = (), data_type: str = "integer") -> str:
        elements = ", ".join(map(str, inputs))
        return f"array[{elements}]" if elements else f"array[]::{data_type}[]"

    def array_append(self, array: Any, new_element: Any) -> str:
        return f"array_append({array}, {new_element})"

    def array_concat(self, array_1: Any, array_2: Any) -> str:
        return f"array_cat({array_1}, {array_2})"

    # Macros write these two between queries with no space around them.
    def except_(self) -> str:
        return "\nexcept\n"

    def intersect(self) -> str:
        return "\nintersect\n"

    def current_timestamp(self) -> str:
        return "now()"

    def current_timestamp_backcompat(self) -> str:
        return "current_timestamp::timestamp"

    def current_timestamp_in_utc_backcompat(self) -> str:
        return "(current_timestamp at time zone 'utc')::timestamp"

    def date(self, year: Any, month: Any, day: Any) -> str:
        return f"to_date('{datetime.date(year, month, day)}', 'YYYY-MM-DD')"

    def date_trunc(self, datepart: str, date: Any) -> str:
        return f"date_trunc('{datepart}', {date})"

    def dateadd(self, datepart: str, interval: Any, from_date_or_timestamp: Any) -> str:
        return f"dateadd({datepart}, {interval}, {from_date_or_timestamp})"

    def datediff(self, first_date: Any, second_date: Any, datepart: str) -> str:
        return f"datediff({datepart}, {first_date}, {second_date})"

    def last_day(self, date: Any, datepart: str) -> str:
        next_start = self.dateadd(datepart, 1, self.date_trunc(datepart, date))
        return self.cast(self.dateadd("day", -1, next_start), "date")

    def _partial_week(self, first_date: Any, second_date: Any) -> str:
        """What dbt adds to the whole weeks between two dates, so that a week begins on Sunday."""
        first, second = (f"date_part('dow', ({date})::timestamp)" for date in (first_date, second_date))
        return f"(({first} > {second})::integer - (({first_date}) > ({second_date}))::integer)"


class Dialect(CrossDatabaseMacros, ABC):
    """Adds the SQL that our own statements need. These methods are no macros."""

    column_class: ClassVar[type[Column]] = Column
    catalog_names: ClassVar[re.Pattern[str]] = re.compile("information_schema")  # words of SQL that asks the catalog
    sqlglot_name: ClassVar[str] = ""
    ignores_case: ClassVar[bool] = False  # whether even quoted names match in any letter case
    contracts_compare_sizes: ClassVar[bool] = False  # whether numeric(6,3) breaks a contract for numeric(6,2)

    def literal(self, text: object) -> str:
        """A string that the warehouse reads as exactly this text."""
        return literal(text)

    def local_now(self) -> str:
        """What the clock shows in the connection's time zone."""
        return "localtimestamp"

    def integers_up_to(self, last: int) -> str:
        """A table whose column `n` counts from 1."""
        return f"generate_series(1, {last}) as series(n)"

    def present_time(self) -> str:
        """A timestamp with time zone that, unlike `now()`, moves on inside a transaction."""
        return f"cast({literal(datetime.datetime.now(datetime.UTC).isoformat())} as timestamptz)"

    def row_as_text(self, alias: str) -> str:
        """A whole row of the relation that has this alias."""
        return f"cast({alias} as text)"

    def time_index(self, table: Relation, column: str) -> str | None:
        """A query that gives a row if an index finds the column's next time at once. None where no index does."""
        return None

    def digest_of_rows(self, alias: str) -> str:
        """An aggregate that changes with any of the relation's rows, whatever their order. NULL if there is none."""
        return "null"

    def values_as_text(self, values: Sequence[tuple[str, str]]) -> str:
        """One text for several values, each given with its type. It is the same only for the same values."""
        return f"cast(row({', '.join(value for value, _ in values)}) as text)"

    def null_safe_match(self, left: str, right: str, typed_null: str) -> str:
        """That two values are equal or both NULL, in a form that a join can hash. `typed_null` has their type."""
        return f"{left} is not distinct from {right}"

    def seed_column_type(self, declared: Any, flags: Mapping[str, Any]) -> Any:
        """The type of a seed's column that has this one under `column_types`."""
        return declared

    @abstractmethod
    def row_address(self) -> str:
        """What tells a table's equal rows apart, for the length of one statement."""

    @abstractmethod
    def show_indexes(self, relation: Relation, key: Key) -> str:
        """A query for `name`, `method`, `unique` and `column_names`."""

    def show_grants(self, relation: Relation) -> str:
        """A query for `grantee` and `privilege_type`. Only for `supports_grants`."""
        raise NotImplementedError
