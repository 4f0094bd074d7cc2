"""dbt's cross-database macros, as SQL text."""

from typing import ClassVar

from transform_assets.warehouse.column import Column


class Dialect:
    """Each public method `x` is the macro `default__x`, and an adapter's override of it is `<type>__x`.

    Parameters keep dbt's names, since macros pass them by keyword.
    """

    column_class: ClassVar[type[Column]] = Column
    sqlglot_name: ClassVar[str] = ""

    def current_timestamp(self) -> str:
        return "now()"
