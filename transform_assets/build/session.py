"""One project during one run: the only way into execution."""

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Self

from transform_assets.artifacts.logic import ProjectLogic
from transform_assets.artifacts.state import Deferral
from transform_assets.build import freshness, operations, run_hooks
from transform_assets.build.attempts import Work, attempt
from transform_assets.build.ledger.builds import entered_in_ledger
from transform_assets.build.ledger.recording import RecordedRun
from transform_assets.build.ledger.store import Ledger
from transform_assets.build.materializations import BUILT_IN, materialize
from transform_assets.build.materializations.test import stores_failures
from transform_assets.build.publishing.publisher import Publisher
from transform_assets.build.testing import data_tests, unit_tests
from transform_assets.build.testing.shared_scans import pass_together
from transform_assets.build.version_pointers import point_at
from transform_assets.core.errors import DatabaseError, ProjectError
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import BUILDABLE, Kind, Macro, Node
from transform_assets.graph.partitions import DynamicKeys
from transform_assets.graph.project import Project
from transform_assets.graph.results import Listener, NodeResult, Slice, Status
from transform_assets.macros import templates_for
from transform_assets.sql.lease import Begin, Lease
from transform_assets.sql.results import Response
from transform_assets.sql.schema.relations import create_schema
from transform_assets.templating.compiling import compile_code
from transform_assets.templating.context import Context
from transform_assets.templating.query_comment import query_comment
from transform_assets.templating.variables.references import References
from transform_assets.warehouses import warehouse_class
from transform_assets.warehouses.connection import QueryResult, StatementOrigin
from transform_assets.warehouses.relation import Relation

_BUILDING = ("build", "run", "seed", "snapshot", "clone")


class Session:
    """Its methods may be called from many threads. Those that give results never raise for a node's failure."""

    def __init__(
        self,
        project: Project,
        listener: Listener | None = None,
        selected: Collection[str] = (),
        logic: ProjectLogic | None = None,
        graph: Graph | None = None,
    ):
        self.project = project
        deferral = Deferral(project)
        self.templates = templates_for(project, deferral.node_dict, deferral.graph_dict)
        listener = listener or Listener()
        self.warehouse = warehouse_class(project.target.type)(project, listener)
        self.ledger = Ledger(self.warehouse, project.target.database, project.target.schema)
        self.dynamic_keys = DynamicKeys()
        self._run = RecordedRun(
            dynamic_keys=self.dynamic_keys,
            listener=listener,
            materializations=BUILT_IN,
            selected=selected,
            deferred=deferral.relations,
            graph=graph or Graph([project]),
            ledger=self.ledger,
            logic=logic or ProjectLogic(project),
        )
        self._schemas: set[tuple[str | None, str]] = set()
        self._schemas_lock = threading.Lock()
        self._row_counts: dict[str, int] = {}  # of the tables that this run has built, where they came free

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def context(self, node: Node) -> Context:
        return Context(
            self.templates, node, self._run, Lease(self.warehouse, lambda: query_comment(self.templates, node))
        )

    def connect(self) -> None:
        target = self.project.target
        try:
            with self.warehouse.connection():
                pass
        except DatabaseError as error:
            cause = self.project.secrets.mask(error.message)
            hint = error.hint or "Check that target in profiles.yml; `ta debug` shows what it comes to."
            message = f"The target '{target.name}' of the profile '{target.profile_name}' cannot be reached: {cause}"
            raise ProjectError(message, hint=hint) from None

    def start(self, only: Collection[str] | None = None) -> list[NodeResult]:
        """Run the on-run-start hooks, once the selected nodes' schemas exist. `only` limits them by unique id."""
        selected = [self.project.nodes[key] for key in self._run.selected if key in self.project.nodes]
        if self.project.settings.command in _BUILDING and any(node.kind in BUILDABLE for node in selected):
            self.ledger.open(create=False)  # so that one of a newer format stops the run, and not each node

        def work(context: Context, result: NodeResult) -> None:
            for node in selected:
                if self.project.owns(node):
                    self._ensure_schema(node)
            run_hooks.run(context, result, {})

        return self._hooks("on-run-start", work, only)

    def must_skip(self, start_results: Iterable[NodeResult]) -> bool:
        """Whether what `start` gave keeps the project's nodes from running."""
        skips = self.project.flags.get("skip_nodes_if_on_run_start_fails", True)
        return bool(skips) and any(result.status.failed for result in start_results)

    def finish(self, results: Sequence[NodeResult], only: Collection[str] | None = None) -> list[NodeResult]:
        """Run the on-run-end hooks, which see these results. One that is retried also sees those that it missed."""
        settings = self.project.settings
        names = cache(lambda: run_hooks.end_names(self.templates, results))

        def work(context: Context, result: NodeResult) -> None:
            if context.node.unique_id in settings.retry_hooks:
                everything = run_hooks.with_missed(self.project, results)
                run_hooks.run(context, result, run_hooks.end_names(self.templates, everything))
            else:
                run_hooks.run(context, result, names())

        return self._hooks("on-run-end", work, only)

    def _hooks(self, event: str, work: Work, only: Collection[str] | None) -> list[NodeResult]:
        results: list[NodeResult] = []
        for hook in self.project.hooks.get(event, ()):
            if only is not None and hook.unique_id not in only:
                continue
            stopped = bool(results) and results[-1].status is not Status.SUCCESS
            skipped = NodeResult(node=hook, status=Status.SKIPPED)
            results.append(skipped if stopped else self._attempt(hook, work, maker="run hook"))
            self._run.listener.finished(results[-1])
        return results

    def run(self, node: Node, part: Slice | None = None, tests: Sequence[Node] = ()) -> NodeResult:
        """Build or test one node. `part` is the partitions that the run asks of a partitioned model.

        `tests` are the data tests that the run has for this node alone. They may hold it back.
        """
        if node.kind is Kind.TEST:
            return self._attempt(node, self._test, Begin.AS_DBT, commit=False)
        if node.kind is Kind.UNIT_TEST:
            return self._attempt(node, unit_tests.run, Begin.AS_DBT, commit=False)
        if node.kind not in BUILDABLE:
            return NodeResult(node=node, status=Status.NO_OP, message="NO-OP")
        if node.is_ephemeral:
            return NodeResult(node=node)
        publisher = Publisher(self.context, self._ensure_schema)
        return publisher.build(node, lambda context, result: self._build(context, result, part), tests)

    def run_tests(self, tests: Sequence[Node]) -> list[NodeResult]:
        """Run tests, in their order. Built-in ones on one relation share scans."""
        passed = pass_together(self.context, tests, self._row_counts)
        return [passed.get(test.unique_id) or self.run(test) for test in tests]

    def compile(self, node: Node) -> NodeResult:
        if node.kind is Kind.SEED or not node.raw_code:
            return NodeResult(node=node)
        return self._attempt(node, lambda context, result: compile_code(context), Begin.ALWAYS, commit=False)

    def show(self, node: Node, limit: int | None) -> tuple[NodeResult, QueryResult]:
        """The first rows of a node's query, or of a seed's file."""
        rows = QueryResult()
        result = self._attempt(
            node, lambda context, _: operations.show(context, limit, rows), Begin.ALWAYS, commit=False
        )
        return result, rows

    def inline(self, sql: str) -> Node:
        """A node for SQL that is in no file, to compile or show."""
        return operations.loose_node(self.project, "inline_query", sql)

    def freshness(self, source: Node) -> NodeResult:
        result = self._attempt(source, freshness.measure, Begin.AS_DBT, commit=False)
        if result.freshness is None:
            result.status = Status.RUNTIME_ERROR
        return result

    def run_operation(self, macro: str, arguments: Mapping[str, Any]) -> NodeResult:
        """Raises ProjectError where there is no such macro."""
        node, work = operations.macro_call(self.templates, macro, arguments)
        return self._attempt(node, work, maker="operation")

    def run_sql(self, sql: str) -> NodeResult:
        return self._attempt(self.inline(sql), lambda context, result: run_hooks.run(context, result, {}))

    def columns(self, node: Node) -> dict[str, str]:
        """The columns that a node has in the warehouse, with their types: none where it cannot be read."""
        with self.context(node) as context:
            try:
                found = context.connection.columns(References(context).located(node))
            except DatabaseError:
                return {}
        return {column.name: column.exact_type for column in found}

    def cancel(self) -> None:
        self.warehouse.cancel()

    def close(self) -> None:
        """Let go of the warehouse. It is opened again if the session is used after this."""
        self.warehouse.close()

    def _attempt(
        self,
        node: Node,
        work: Work,
        begin: Begin = Begin.NEVER,
        *,
        commit: bool = True,
        maker: StatementOrigin | None = None,
    ) -> NodeResult:
        context = self.context(node)
        context.lease.begin, context.lease.maker = begin, maker
        return attempt(context, work, commit=commit)

    def _build(self, context: Context, result: NodeResult, part: Slice | None) -> None:
        node = context.node
        cloning = self.project.settings.command == "clone"
        materialization = "clone" if cloning else node.config.materialized
        found = self.templates.macros.materialization(materialization)  # an unknown one fails before anything is made
        context.slice = part
        self._ensure_schema(node)
        self.ledger.open()
        with entered_in_ledger(context, is_built_in=not isinstance(found, Macro)):
            # An incremental model compiles itself, once it holds the lock that settles is_incremental().
            if not (materialization in ("clone", "incremental") or node.kind is Kind.SEED):
                compile_code(context)
            materialize(context, materialization)
        if node.version is not None and not cloning:
            point_at(context)
        if result.rows is not None:
            self._row_counts[node.unique_id] = result.rows
        if main := context.results.get("main"):
            result.message = result.message or str(main.response)
            if isinstance(main.response, Response):
                result.adapter_response = main.response.to_dict()

    def _test(self, context: Context, result: NodeResult) -> None:
        self._ensure_schema(context.node)
        compile_code(context)
        materialize(context, context.config.materialized or "test")
        data_tests.judge(context, result)

    def _ensure_schema(self, node: Node) -> None:
        """In a context of its own, so that the commit ends no transaction of the node."""
        key = node.database, node.schema
        if key in self._schemas or not _writes(context := self.context(node)):
            return
        with self._schemas_lock, context:
            if key not in self._schemas and node.schema not in context.connection.schemas(node.database):
                create_schema(context, Relation.of(node).without_identifier())
                context.commit()
            self._schemas.add(key)


def _writes(context: Context) -> bool:
    if context.node.kind is Kind.TEST:
        return stores_failures(context)
    return context.node.kind in BUILDABLE and not context.node.is_ephemeral
