"""Running tests inside a transaction that is not theirs, and that they must not end."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from transform_assets.build.attempts import Work, attempt
from transform_assets.build.materializations import materialize
from transform_assets.build.materializations.test import count_failures, failing_rows_sql, is_built_in
from transform_assets.build.publishing.eligibility import ENDS_TRANSACTION, is_query
from transform_assets.build.testing.data_tests import judge
from transform_assets.build.testing.shared_scans import pass_together
from transform_assets.graph.nodes import Node
from transform_assets.graph.results import NodeResult, Status
from transform_assets.sql.clock import with_clock
from transform_assets.sql.drafts import Draft
from transform_assets.sql.lease import Lease
from transform_assets.templating.compiling import compile_code
from transform_assets.templating.context import Context
from transform_assets.templating.query_comment import query_comment
from transform_assets.warehouses.connection import Connection
from transform_assets.warehouses.sql_tokens import statements

_MARK = "before_tests"
_BEGINS_TRANSACTION = re.compile(r"(begin|start transaction)\b(?! atomic).*")
_ONE_QUERY = re.compile(r"\s*select\b[^;]*")


class Finding(NamedTuple):
    result: NodeResult
    sql: str | None = None  # the test's compiled code, with no secret masked
    wrote: bool = False  # it sent more than queries
    committed: bool = False  # it meant what it wrote to stay

    @property
    def may_have_clashed(self) -> bool:
        """A test that writes may have failed only because the build's transaction is open."""
        return self.wrote and self.result.status is Status.ERROR


class Bench:
    """Tests take turns on one connection. They store no failures here, since a rollback may follow."""

    def __init__(self, build: Context, connection: Connection, draft: Draft | None = None):
        self.build = build
        self.connection = connection
        self.draft = draft
        self.is_usable = True  # until an error ends the transaction
        # A view that reads the clock gets the transaction's time, and a test may compare its own with that.
        view_sql = (build.sql or "") if build.config.materialized == "view" else ""
        self.moves_clock = with_clock(view_sql, "") == view_sql
        connection.set_mark(_MARK)

    def pass_together(self, tests: Sequence[Node], row_counts: Mapping[str, int]) -> dict[str, NodeResult]:
        return pass_together(lambda test: self._context(test, _Turn(self, test)), tests, row_counts)

    def run(self, test: Node) -> Finding:
        context = self._context(test, turn := _Turn(self, test))
        result = attempt(context, _count, commit=False)
        self.build.warehouse.refuse_if_cancelled()
        if result.status.failed:  # a connection that is lost fails the build, and says nothing about the rows
            self.clear_up()
        return Finding(result, context.sql, turn.wrote, turn.committed)

    def attempt(self, test: Node, work: Work) -> NodeResult:
        return attempt(self._context(test, _Turn(self, test)), work, commit=False)

    def clear_up(self) -> None:
        self.is_usable = self.is_usable and self.connection.return_to_mark(_MARK)

    def _context(self, test: Node, turn: _Turn) -> Context:
        return Context(self.build.templates, test, self.build.run, turn)


def _count(context: Context, result: NodeResult) -> None:
    compile_code(context)
    if is_built_in(context):
        count_failures(context, failing_rows_sql(context))
    else:
        materialize(context, context.config.materialized)
    judge(context, result)


class _Turn(Lease):
    """One test's hold on the bench's connection. Its commits are noted, and not carried out."""

    def __init__(self, bench: Bench, test: Node):
        super().__init__(bench.build.warehouse, partial(query_comment, bench.build.templates, test))
        self.draft = bench.draft
        self.wrote = self.committed = False
        self._bench = bench

    @contextmanager
    def _borrowing(self, annotate: Callable[[str], str] | None) -> Iterator[Connection]:
        def prepared(sql: str) -> str:
            sql = sql if _ONE_QUERY.fullmatch(sql) else self._without_transaction_control(sql)
            if self._bench.moves_clock:  # to the test, rows that the build stamped must not lie in the future
                sql = with_clock(sql, self.warehouse.dialect.present_time())
            return annotate(sql) if annotate else sql

        connection = self._bench.connection
        usual = connection.annotate, connection.instead_of_commit
        connection.annotate, connection.instead_of_commit = prepared, self._note_commit
        try:
            yield connection
        finally:
            connection.annotate, connection.instead_of_commit = usual
            self._bench.clear_up()

    def _note_commit(self) -> None:
        self.committed = True

    def _without_transaction_control(self, sql: str) -> str:
        kept = []
        for statement in statements(sql):
            if ENDS_TRANSACTION.fullmatch(statement.words):
                self.committed = True
            elif not _BEGINS_TRANSACTION.fullmatch(statement.words):
                self.wrote |= not is_query(statement.words)
                kept.append(statement.text)
        return "".join(kept) or "select 1"
