"""Sources that are files."""

from collections.abc import Callable, Mapping, Sequence
from string import Formatter, Template
from typing import Any

from transform_assets.core.errors import ProjectError
from transform_assets.graph.nodes import Node, SourceTable
from transform_assets.warehouses.relation import literal


class _Fields(Formatter):
    """`str.format`, without its way to the attributes of Python's objects."""

    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if "._" in field_name:
            raise KeyError(field_name)
        return super().get_field(field_name, args, kwargs)


_FORMATTERS: dict[str, Callable[[str, Mapping[str, Any]], str]] = {
    "newstyle": lambda text, fields: _Fields().vformat(text, (), fields),
    "oldstyle": lambda text, fields: text % fields,
    "template": lambda text, fields: Template(text).substitute(fields),
}


def external_sql(node: Node, source: SourceTable) -> str | None:
    """The source's `external_location`, filled in and as SQL. It is a path, a quoted path or a function call."""
    settings = {**source.source_meta, **node.meta, **{k: v for k, v in node.config.items() if v is not None}}
    if "plugin" in settings:
        raise _error(node, f"uses the plugin '{settings['plugin']}'", "Plugins are not supported: give it a location.")
    if "external_location" not in settings:
        return None
    formatter = str(settings.get("formatter", "newstyle"))
    if formatter not in _FORMATTERS:
        raise _error(node, f"has the unknown formatter '{formatter}'", f"Choose one of {', '.join(_FORMATTERS)}.")
    fields: dict[str, Any] = {"name": node.name, "identifier": node.alias, "tags": node.tags}
    columns = {name: {"name": name, "data_type": column.data_type} for name, column in node.columns.items()}
    fields |= settings | {"database": node.database, "schema": node.schema, "columns": columns}
    try:
        location = _FORMATTERS[formatter](str(settings["external_location"]), fields)
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        hint = "Fields are name, identifier, schema and the keys of meta. For plain braces, set `formatter: oldstyle`."
        raise _error(node, f"has an external_location that cannot be filled in ({error})", hint) from None
    return location if "(" in location or location.startswith("'") else literal(location)


def _error(node: Node, fault: str, hint: str) -> ProjectError:
    return ProjectError(f"The source '{node.name}' {fault}.", path=node.original_file_path, hint=hint)
