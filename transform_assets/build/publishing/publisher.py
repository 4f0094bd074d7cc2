"""A build together with its tests: running it, and the results that its review gives."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from transform_assets.build.attempts import Work, attempt
from transform_assets.build.ledger.recording import run_of
from transform_assets.build.materializations.increment_draft import table_with_increment
from transform_assets.build.materializations.test import (
    DEFAULT_RULES,
    failing_rows_sql,
    failures_relation,
    is_built_in,
    store_failures,
    stores_failures,
)
from transform_assets.build.publishing import failing_rows
from transform_assets.build.publishing.bench import Finding
from transform_assets.build.publishing.eligibility import deciding_tests
from transform_assets.build.publishing.review import BuildAgain, Objection, Plan, TestedBuild
from transform_assets.core.errors import DatabaseError, TemplateError
from transform_assets.graph.nodes import Node
from transform_assets.graph.partitions import partitioning_of
from transform_assets.graph.results import NodeResult, Status
from transform_assets.sql.drafts import Draft
from transform_assets.sql.lease import Begin
from transform_assets.sql.sqltext import without_terminator
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation


class Publisher:
    def __init__(self, context_of: Callable[[Node], Context], ensure_schema: Callable[[Node], None]):
        self._context_of = context_of
        self._ensure_schema = ensure_schema

    def build(self, node: Node, work: Work, tests: Sequence[Node]) -> NodeResult:
        """`tests` are those of the run's data tests that have the node as their only parent."""
        plan = Plan(list(tests))

        def reviewed(context: Context, result: NodeResult) -> None:
            plan.tests = deciding_tests(context, plan.tests)
            if plan.tests:
                context.lease.review = TestedBuild(context, plan)
            work(context, result)
            failing_rows.discard(context)

        while True:
            context = self._context_of(node)
            context.lease.begin = Begin.AS_DBT
            with suppress(BuildAgain):
                result = attempt(context, reviewed, commit=True)
                break
        if isinstance(review := context.lease.review, TestedBuild):
            result.seconds -= review.seconds
            if review.held_by:
                self._report_holding(context, result, review.held_by)
            elif not result.status.failed:
                result.tests = list(filter(None, map(self._final_result, review.findings.values())))
        return result

    def _final_result(self, finding: Finding) -> NodeResult | None:
        """None for a test that has to run again, for the sake of what it stores."""
        result = finding.result
        if finding.sql is None:  # it shared a scan
            return None if result.status is Status.ERROR else result
        context = self._context_of(result.node)
        was_undone = finding.committed and context.warehouse.ddl_blocks_readers
        if result.status is Status.ERROR or was_undone:
            return None
        if not (stores_failures(context) and is_built_in(context)):
            return result
        place = failures_relation(context)
        has_no_rows = result.failures == 0 and context.config.get("fail_calc") == DEFAULT_RULES["fail_calc"]
        if finding.wrote or not (has_no_rows or place.is_view):
            return None

        def store(context: Context, _: NodeResult) -> None:
            self._ensure_schema(context.node)
            context.sql = finding.sql
            sql = failing_rows_sql(context)
            store_failures(context, sql if place.is_view else f"select * from (\n{sql}\n) as t limit 0", place)

        return None if attempt(context, store, commit=True).status.failed else result

    def _report_holding(self, build: Context, result: NodeResult, objections: list[Objection]) -> None:
        node, mask = build.node, build.project.secrets.mask
        attempt(self._context_of(node), lambda context, _: failing_rows.discard(context), commit=True)
        is_partly_stored = result.status is Status.PARTIAL_SUCCESS
        headline = f"{'A batch of ' if is_partly_stored else ''}{node.schema}.{node.alias} was not published"
        names = ", ".join(each.finding.result.node.name for each in objections)
        lines = [f"{headline}: held back by {names}. Readers keep the old rows."]
        for objection in objections:
            tested = objection.finding.result
            if tested.status is Status.ERROR:
                lines.append(f"{tested.node.name} passes on those, and cannot run on the new ones.")
                tested.message = f"{tested.message}\n{mask(headline)}."
            else:
                place = self._whereabouts(build, objection)
                lines.append(f"{tested.node.name} passes on those, and fails on the new ones. {place}")
                tested.message = f"{tested.message}\n{mask(headline)}. {mask(place)}"
            result.tests.append(tested)
        lines += [result.message or ""] if is_partly_stored else []
        retry = run_of(build).listener.way_to_retry
        lines.append(f"Mend the rows or the test, then run {retry}. `ta run` publishes without testing.")
        result.message, result.held_back = mask("\n".join(lines)), True

    def _whereabouts(self, build: Context, objection: Objection) -> str:
        """Store the failing rows, and say where they are."""
        test, ledger = objection.finding.result.node, run_of(build).ledger
        places: list[Relation] = []
        problem = "" if ledger.is_usable else f" {ledger.what_to_grant}"
        if rows := objection.rows:
            stored = attempt(self._context_of(test), partial(self._store, build.node, rows, places), commit=True)
            if places:
                which = "The failing rows" if rows.are_all else f"The first {len(rows.texts):,} failing rows"
                return f"{which} are in {places[0].schema}.{places[0].identifier}."
            problem = f" {stored.message}"
        query = build.project.mask_sql(build.node, _query_for(build, objection.finding))
        return f"The failing rows could not be kept.{problem} This query finds them:\n{query}"

    def _store(
        self, node: Node, rows: failing_rows.FailingRows, places: list[Relation], context: Context, _: NodeResult
    ) -> None:
        self._ensure_schema(context.node)
        places.append(failing_rows.store(context, node, rows))


def _query_for(build: Context, finding: Finding) -> str:
    """The test's query with the model's own in the relation's place, since the relation lacks the new rows."""
    sql = (finding.sql or "").strip()
    if not (build.sql and build.node.language == "sql"):
        return sql
    rows = without_terminator(build.sql).strip()
    if build.incremental and not partitioning_of(build.node):
        with build, suppress(DatabaseError):
            rows = table_with_increment(build, rows)
    with suppress(TemplateError):
        return Draft(build.warehouse, build.this, Relation(external=f"(\n{rows}\n)")).redirected(sql)
    return sql
