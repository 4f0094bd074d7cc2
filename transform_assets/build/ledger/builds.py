"""What the ledger does before and after each build of a node."""

from collections.abc import Iterator
from contextlib import contextmanager

from transform_assets.build.ledger.recording import intent_of, record_afterwards, record_ahead, run_of
from transform_assets.build.ledger.row_logic import row_logic, tell_of_change
from transform_assets.build.ledger.trials import clear_for_own_materialization, decide
from transform_assets.graph.nodes import Kind
from transform_assets.templating.context import Context


@contextmanager
def entered_in_ledger(context: Context, *, is_built_in: bool) -> Iterator[None]:
    run, node = run_of(context), context.node
    run.recorded.discard(node.unique_id)
    decide(context)
    if not is_built_in:
        clear_for_own_materialization(context)
    if not (is_built_in and run.ledger.shares_transactions_with(context.this)):
        record_ahead(context)
    try:
        yield
    except Exception:
        if node.unique_id in run.recorded and intent_of(context).partial:  # for the batches that were stored
            context.connection.rollback()
            record_afterwards(context)
        raise
    else:
        record_afterwards(context)
    finally:
        intent = intent_of(context)
        if intent.adds_to_history and intent.entry and node.kind is Kind.MODEL and node.unique_id in run.recorded:
            tell_of_change(context, intent.entry.row_logic, row_logic(context))
