"""DuckDB's external models: a file, and a view that reads it."""

from typing import Any

from transform_assets.build.materializations.replace import temporary_table
from transform_assets.build.materializations.steps import building
from transform_assets.macros.external import ExternalFiles, write_to_file
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation


def external(context: Context) -> dict[str, Any]:
    context.require(context.warehouse.supports_external_files, "An external model", "Use a table or a view.")
    files = ExternalFiles(context)
    with building(context, Relation.View) as build, temporary_table(context, context.sql or "") as rows:
        columns = [column.name for column in context.connection.columns(rows)]
        [(count,)] = context.execute(f"select count(*) from {rows}", fetch=True).rows
        padded = count == 0 and files.needs_a_row
        if padded:
            context.execute(f"insert into {rows} default values")
        write_to_file(context, rows, files.location, files.write_options)
        build.replace_table(files.select(columns, empty=padded), "sql")
    if context.outcome:
        context.outcome.rows = count
    return build.relations
