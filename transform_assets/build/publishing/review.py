"""Deciding, inside a build's transaction, whether its new rows are published."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from transform_assets.build.ledger.recording import intent_of, run_of
from transform_assets.build.publishing import failing_rows
from transform_assets.build.publishing.bench import Bench, Finding
from transform_assets.build.publishing.eligibility import (
    ENDS_TRANSACTION,
    logs_of,
    may_have_changed,
    post_hooks_leave_rows,
)
from transform_assets.core.errors import DatabaseError, DataError
from transform_assets.graph.nodes import Node
from transform_assets.graph.partitions import partitioning_of
from transform_assets.graph.results import Status
from transform_assets.sql.drafts import Draft
from transform_assets.sql.results import Response
from transform_assets.sql.review import Review
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.sql_tokens import statements

_MARK = "before_publishing"
_EVERYDAY_BATCHES = 32  # a day of hours or a month of days. A longer run must not lose all its work to one failure.


@dataclass
class Plan:
    """How to review a build. What one attempt learns, it leaves here for the next."""

    tests: list[Node]
    shares_scans: bool = True
    joins_batches: bool = True  # in one transaction, which is tested at its end


@dataclass
class Objection:
    """A test that the new rows fail."""

    finding: Finding
    rows: failing_rows.FailingRows | None = None
    holds: bool | None = None  # whether the published rows pass it, once that is known


class HeldBack(DataError):
    def __init__(self) -> None:
        super().__init__("Its rows were not published.")


class BuildAgain(BaseException):
    """The transaction had to end before the decision. It is no Exception, so that nothing reports it as a failure."""


class TestedBuild(Review):
    def __init__(self, context: Context, plan: Plan):
        self.findings: dict[Node, Finding] = {}  # about the rows that were published
        self.held_by: list[Objection] = []
        self.seconds = 0.0  # that the tests took
        self._context = context
        self._plan = plan
        self._is_on: bool | None = None  # decided when the build begins
        self._transaction = 0  # the number of the one that holds the new rows
        self._in_batches = False
        self._has_pending_batches = False  # written, and not yet committed
        self._steps: list[Callable[[], object]] = []  # what was done since the mark

    def begin_batches(self, count: int) -> None:
        context, ledger = self._context, run_of(self._context).ledger
        self._in_batches = True
        if count > max(_EVERYDAY_BATCHES, int(context.config.get("lookback") or 0) + 2):
            self._is_on = False
        # Each header needs a connection of its own, and so does a ledger in another database.
        has_header = context.config.get("sql_header") or context.node.sets_header
        if has_header or (ledger.is_usable and not ledger.shares_transactions_with(context.this)):
            self._plan.joins_batches = False

    def batch_failed(self) -> bool:
        self._context.connection.instead_of_commit = None
        if self._has_pending_batches and not self.held_by:
            self._plan.joins_batches = False  # the other batches are to be stored all the same
            raise BuildAgain
        return self._has_pending_batches

    def begin(self, published: Relation | None) -> None:
        self._transaction = self._context.connection.ended_transactions
        if self._in_batches:
            self.findings.clear()
            self._steps.clear()
        if self._is_on is None:
            intent = intent_of(self._context)
            is_partial = intent.entry is not None and intent.entry.partial is not None
            self._is_on = bool(published and not published.is_function and not (is_partial or intent.is_dry))

    @contextmanager
    def running_hooks(self, *, after: bool) -> Iterator[None]:
        """A rollback cannot undo what a hook has committed, and must not leave the relation half changed."""
        connection = self._context.connection
        annotate, ended = connection.annotate, connection.ended_transactions
        sent: list[str] = []

        def noted(sql: str) -> str:
            sent.append(sql)
            return annotate(sql) if annotate else sql

        connection.annotate = noted
        try:
            yield
        finally:
            connection.annotate = annotate
        connection.setting_sql += sent  # a hook may call a function that changes one
        words = (each.words for sql in sent for each in statements(sql))
        committed = connection.ended_transactions != ended or any(map(ENDS_TRANSACTION.fullmatch, words))
        if committed and (after or may_have_changed(sent, self._context.node.alias)):
            self._is_on = False
        if not after:
            self._transaction = connection.ended_transactions

    @property
    def wants_draft(self) -> bool:
        context = self._context
        blocks = context.warehouse.ddl_blocks_readers and not self._in_batches
        return blocks and bool(self._open_tests) and post_hooks_leave_rows(context.node)

    def test_draft(self, draft: Relation) -> None:
        if self.wants_draft:
            self._decide(Draft(self._context.warehouse, self._context.this, draft, logs_of(self._context.node)))

    def install[Result](self, replace: Callable[[], Result]) -> Result:
        if not partitioning_of(self._context.node):  # whose build does more after this step, which would be lost
            self._may_be_undone(replace)
        return replace()

    def conclude(self, finish: Callable[[], None], *, last: bool) -> None:
        connection, node = self._context.connection, self._context.node
        if self._open_tests and not last and self._plan.joins_batches:
            finish()
            self._has_pending_batches, connection.instead_of_commit = True, lambda: None
            return
        connection.instead_of_commit = None
        if self._steps or (last and node.config.hooks("post-hook")):
            self._may_be_undone(finish)
        finish()
        if self._open_tests and (last or post_hooks_leave_rows(node)):
            connection.prepare_commit()
            self._decide(None)

    @property
    def _open_tests(self) -> list[Node]:
        """None are, once a project's own macro has committed in the middle of the build."""
        if not (self._is_on and self._context.connection.ended_transactions == self._transaction):
            return []
        return [test for test in self._plan.tests if test not in self.findings]

    def _may_be_undone(self, step: Callable[[], object]) -> None:
        """The step may take a lock that keeps us from testing the published rows."""
        if self._open_tests and self._context.warehouse.ddl_blocks_readers:
            if not self._steps:
                self._context.connection.set_mark(_MARK)
            self._steps.append(step)

    def _decide(self, draft: Draft | None) -> None:
        """Returns if the build may go on. Otherwise its transaction is rolled back."""
        connection, started = self._context.connection, time.perf_counter()
        try:
            with connection.usual_settings():
                bench = Bench(self._context, connection, draft)
                objections = self._test_new_rows(bench)
            if self._steps and _undecided(objections):
                connection.return_to_mark(_MARK)
                connection.forget_relations()
                self._ask_published(objections)
                if all(each.holds is False for each in objections):
                    for step in self._steps:
                        step()
            if bench.is_usable and all(each.holds is False for each in objections):
                return
            connection.rollback()
            self.findings.clear()
            self._ask_published(objections, is_last_chance=True)
        finally:
            self.seconds += time.perf_counter() - started
        if holding := [each for each in objections if each.holds]:
            self.held_by = self.held_by or holding
            raise HeldBack
        excused = {each.finding.result.node for each in objections}
        self._plan.tests = [test for test in self._plan.tests if test not in excused]
        raise BuildAgain

    def _test_new_rows(self, bench: Bench) -> list[Objection]:
        tests, objections = self._open_tests, []
        passed = bench.pass_together(tests, self._row_counts()) if self._plan.shares_scans else {}
        if not bench.is_usable:  # only tests that run alone can tell whose error that was
            self._plan.shares_scans = False
            return []
        for test in tests:
            finding = Finding(passed[test.unique_id]) if test.unique_id in passed else bench.run(test)
            status = finding.result.status
            if status is Status.ERROR and bench.draft:
                continue  # it gets its turn under the real name
            self.findings[test] = finding
            if status.failed:
                objection = Objection(finding, holds=False if finding.may_have_clashed else None)
                objections.append(objection)
                self._ask_published([objection])
                if status is Status.FAIL and objection.holds is not False:
                    objection.rows = failing_rows.read(bench, test)
            if not bench.is_usable:
                # Without an objection the next attempt would be no different from this one.
                return objections or [Objection(finding, holds=False)]
        return objections

    def _ask_published(self, objections: list[Objection], *, is_last_chance: bool = False) -> None:
        """On a second connection, which sees what readers see. They stay undecided if our locks are in its way."""
        context = self._context
        for objection in _undecided(objections):
            try:
                with context.warehouse.connection() as connection:
                    connection.run("begin")
                    if not is_last_chance:
                        connection.hold_for_reading(context.this)
                    finding = Bench(context, connection).run(objection.finding.result.node)
            except DatabaseError:
                if is_last_chance:
                    raise
                return
            if is_last_chance or not finding.may_have_clashed:
                objection.holds = not finding.result.status.failed

    def _row_counts(self) -> dict[str, int]:
        node, main = self._context.node, self._context.results.get("main")
        count = main.response.rows_affected if main and isinstance(main.response, Response) else None
        return {node.unique_id: count} if count and node.config.materialized in ("table", "seed") else {}


def _undecided(objections: list[Objection]) -> list[Objection]:
    return [each for each in objections if each.holds is None]
