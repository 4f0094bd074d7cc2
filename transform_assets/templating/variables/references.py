"""`ref()`, `source()`, `function()` and `metric()`: noted while parsing, resolved while running."""

from dataclasses import replace
from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.graph.nodes import BUILDABLE, Kind, Node, Ref
from transform_assets.graph.results import Slice
from transform_assets.sql.schema.relations import event_time_column
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation, quote


def _named(call: str, args: tuple[Any, ...], version: Any = None) -> Ref:
    if len(args) not in (1, 2) or not all(isinstance(argument, str) for argument in args):
        raise TemplateError(
            f"{call}() takes a name, or a package and a name, but was given {', '.join(map(repr, args)) or 'nothing'}.",
            hint=f"Put each in quotes: {call}('name').",
        )
    return Ref(str(args[-1]), str(args[0]) if len(args) == 2 else None, version)


class References:
    def __init__(self, context: Context):
        self._context = context

    def ref(self, *args: Any, **kwargs: Any) -> Relation:
        version = kwargs.get("version")
        return self._resolve("ref", _named("ref", args, kwargs.get("v") if version is None else version))

    def source(self, *args: Any) -> Relation:
        if len(args) != 2 or not all(isinstance(argument, str) for argument in args):
            raise TemplateError("source() takes two names.", hint="Write source('source_name', 'table_name').")
        if (parsed := self._context.parsed) is not None:
            parsed.sources.append((str(args[0]), str(args[1])))
            return self._context.this
        return self._resolve("source", Ref(".".join(args)))

    def function(self, *args: Any) -> Relation:
        return replace(self._resolve("function", _named("function", args)), type="function", limit=None)

    def metric(self, *args: Any) -> Any:
        ref, context = _named("metric", args), self._context
        if context.parsed is not None:
            context.parsed.metrics.append(ref)
            return ref.name
        metric = context.project.lookup.require("metric", ref, context.node.package)
        return _Metric(context.templates.node_dict(metric), metric_name=metric.name, package_name=metric.package)

    def _resolve(self, call: str, ref: Ref) -> Relation:
        context = self._context
        if context.parsed is not None:
            (context.parsed.refs if call == "ref" else context.parsed.functions).append(ref)
            return context.this
        target = context.project.lookup.require(call, ref, context.node.package)
        if context.stand_ins is not None and call != "function":
            if target.unique_id not in context.stand_ins.relations:
                raise TemplateError(f"The unit test gives no rows for {ref.name}.", hint="Add it under `given`.")
            return context.stand_ins.relations[target.unique_id]
        needs_edge = call == "ref" and context.node.kind is not Kind.OPERATION
        if needs_edge and target.unique_id not in context.node.depends_on:
            raise TemplateError(
                f"ref('{ref.name}') is reached only at run time, so nothing makes it build first.",
                hint=f"Add this line to the file: -- depends_on: {{{{ ref('{ref.name}') }}}}",
            )
        if target.is_ephemeral:
            context.ephemerals[target.unique_id] = target
            return self._narrowed(Relation.cte(context.project.cte_name(target)), target)
        return self._narrowed(self.located(target), target)

    def located(self, target: Node) -> Relation:
        """Where to read a node: in this target or, when deferring, where the earlier run built it."""
        context, run = self._context, self._context.run
        relation = context.warehouse_class.relation_of(target)
        elsewhere = run.deferred.get(target.unique_id) if run and target.kind in BUILDABLE else None
        if not run or not elsewhere or (target.unique_id in run.selected and target.kind is Kind.FUNCTION):
            return relation
        favored = context.settings.favor_state and target.unique_id not in run.selected
        return elsewhere if favored or not context.connection.find(relation) else relation

    def _narrowed(self, relation: Relation, target: Node) -> Relation:
        """What `--empty`, `--sample` and a microbatch's window leave of a parent."""
        context, settings = self._context, self._context.settings
        windows = [context.window] if context.window else []
        if settings.sample and context.node.kind in (Kind.MODEL, Kind.SNAPSHOT):
            windows.append(Slice(*settings.sample))
        column = event_time_column(target) if windows else None
        if not column and not settings.empty:
            return relation
        row_filter = " and ".join(context.within(column, window) for window in windows) if column else None
        narrowed = replace(relation, limit=0 if settings.empty else None, row_filter=row_filter)
        context.subqueries[str(narrowed)] = quote(relation.identifier or target.name)
        return narrowed


class _Metric(dict[str, Any]):
    def __str__(self) -> str:
        return str(self["metric_name"])
