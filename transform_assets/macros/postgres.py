"""The built-in macros that differ on PostgreSQL."""

from transform_assets.sql.builtin import macro
from transform_assets.templating.context import Context


@macro
def postgres__copy_grants(context: Context) -> bool:
    return False


@macro
def postgres__information_schema_name(context: Context, database: str | None) -> str:
    return "information_schema"
