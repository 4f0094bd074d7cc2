"""Jinja's `adapter`. While parsing, whatever would reach the warehouse gives an empty answer."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from transform_assets.graph.errors import TemplateError
from transform_assets.templating.results import Response, to_table
from transform_assets.warehouse.column import Column
from transform_assets.warehouse.relation import Relation, quote

if TYPE_CHECKING:
    from transform_assets.templating.context import Context


class Adapter:
    def __init__(self, context: "Context"):
        self._context = context

    def dispatch(self, macro_name: str, macro_namespace: str | None = None, packages: Any = None) -> Callable[..., Any]:
        if packages is not None or "." in macro_name or not isinstance(macro_namespace, str | None):
            raise TemplateError(
                "adapter.dispatch takes a macro's bare name and one package's name.",
                hint=f"Write adapter.dispatch('{macro_name.split('.')[-1]}', 'package').",
            )
        context = self._context
        macro = context.templates.macros.dispatch(macro_name, macro_namespace, context.node.package)
        return lambda *args, **kwargs: context.invoke(macro, args, kwargs)

    def type(self) -> str:
        return self._context.project.target.type

    @property
    def config(self) -> SimpleNamespace:
        project = self._context.project
        return SimpleNamespace(
            project_name=project.name,
            target_name=project.target.name,
            profile_name=project.target.profile_name,
            threads=project.target.threads,
            quoting=project.quoting._asdict(),
            credentials=self._context.templates.target,
        )

    @property
    def Relation(self) -> Any:
        return self._context.names["api"]["Relation"]

    def quote(self, identifier: Any) -> str:
        return quote(str(identifier))

    def execute(self, sql: str, auto_begin: bool = False, fetch: bool = False, limit: int | None = None) -> Any:
        if self._context.run is None:
            return "", to_table((), ())
        result = self._context.execute(str(sql), fetch=fetch, begin=auto_begin)
        return Response.of(result), to_table(result.columns, result.rows[:limit])

    def commit(self) -> str:
        if self._context.run:
            self._context.connection.commit()
        return ""

    def get_relation(self, database: str | None, schema: str, identifier: str) -> Any:
        if self._context.run is None:
            return None
        return self._context.connection.find(self.Relation.create(database, schema, identifier))

    def get_columns_in_relation(self, relation: Any) -> Sequence[Column]:
        return self._context.connection.columns(relation) if self._context.run and isinstance(relation, Relation) else []
