"""What every materialization does around its own statements."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from transform_assets.build.ledger.recording import committed, intent_of, record_with_the_rows
from transform_assets.build.ledger.trials import confirm
from transform_assets.build.materializations.replace import replace_relation
from transform_assets.core.errors import TemplateError
from transform_assets.macros.statements import run_hooks
from transform_assets.sql.schema import column_types, comments, grants, schema_changes
from transform_assets.sql.schema.replacing import existing
from transform_assets.templating.context import Context
from transform_assets.warehouses.connection import QueryResult
from transform_assets.warehouses.relation import Relation


@dataclass
class Build:
    context: Context
    target: Relation
    existing: Relation | None  # as the lock and the pre-hooks left it
    undo: ExitStack  # stands in for a rollback, where DDL has none
    replaced: bool = False
    keeps_grants: bool = True

    def replace_table(self, sql: str, language: str | None = None) -> QueryResult:
        """Make the target anew, of whichever type, from a query or from the node's Python code."""
        language = language or self.context.node.language
        result, is_new = replace_relation(self.context, self.target, sql, language, self.undo)
        self.replaced, self.keeps_grants = True, not is_new
        return result

    @property
    def relations(self) -> dict[str, Any]:
        """What a materialization returns."""
        return {"relations": [self.target]}


@contextmanager
def building(
    context: Context, relation_type: str, *, pre_hooks: bool = True, post_hooks: bool = True
) -> Iterator[Build]:
    """Hooks, grants and docs around a build, in one transaction and under the relation's lock."""
    connection, target = context.connection, context.this.incorporate(type=relation_type)
    if context.node.language != "sql" and context.config.materialized not in ("table", "incremental", "external"):
        raise TemplateError(
            f"A {context.config.materialized} cannot be written in {context.node.language}.",
            hint="Write it in SQL. Python models are tables, incremental or external.",
        )
    context.warehouse.check_name(target.identifier)
    hooks_inside = context.warehouse.begins_transactions
    if intent_of(context).is_dry and (context.names["pre_hooks"] or context.names["post_hooks"]):
        hint = "What hooks do to the stored rows could not be undone. Exclude the model, or use another target."
        context.require(context.warehouse.transactional_ddl, "A trial run for a stored table with hooks", hint)

    def finish() -> None:
        _run_hooks(context, "post_hooks", post_hooks and hooks_inside, inside=True)
        if intent_of(context).is_dry and stored and stored.is_table:
            _undo_hooks(context, target)
        if pre_hooks or post_hooks or build.replaced:  # not again for each batch in between
            revoke = grants.should_revoke(context, build.existing, not build.keeps_grants)
            grants.apply_grants(context, target, context.config.get("grants"), revoke)
            if context.config.get("persist_docs") or context.overridden(comments.persist_docs):
                comments.persist_docs(context, target, context.model)

    _run_hooks(context, "pre_hooks", pre_hooks, inside=False)
    _run_hooks(context, "pre_hooks", pre_hooks and not hooks_inside, inside=True)
    # What compiling wrote stands or falls with the build, as in dbt. Otherwise the transaction starts with the lock.
    if not (connection.in_transaction and connection.has_written()):
        connection.commit()
    connection.find(target)  # the cache is filled only outside transactions
    with connection.transaction():
        stored = connection.lock(target)
        if pre_hooks:  # not again for later batches
            confirm(context, stored)
        context.lease.review.begin(stored)
        if _run_hooks(context, "pre_hooks", pre_hooks and hooks_inside, inside=True):
            connection.begin()  # a hook may have committed, and so let go of the lock
            connection.lock(target)
        with ExitStack() as undo:
            build = Build(context, target, existing(context, target), undo)
            yield build
        context.lease.review.conclude(finish, last=post_hooks)
        entry = record_with_the_rows(context) if pre_hooks or post_hooks or build.replaced else None
    if not connection.instead_of_commit:  # or else it is committed with a later batch
        committed(context, entry)
    _run_hooks(context, "post_hooks", post_hooks and not hooks_inside, inside=True)
    _run_hooks(context, "post_hooks", post_hooks, inside=False)


def _undo_hooks(context: Context, table: Relation) -> None:
    """A hook may delete the rows that a real run would put back, so all that stays of a dry run is new columns."""
    connection = context.connection
    tried = connection.columns(table)
    connection.rollback()
    connection.run("begin")
    connection.lock(table)
    added = schema_changes.diff_columns(context, tried, connection.columns(table))
    column_types.alter_relation_add_remove_columns(context, table, added, [])


def _run_hooks(context: Context, name: str, wanted: bool, *, inside: bool) -> bool:
    hooks = context.names[name] if wanted else []
    if hooks:
        with context.lease.review.running_hooks(after=name == "post_hooks"):
            run_hooks(context, hooks, inside)
    return bool(hooks)
