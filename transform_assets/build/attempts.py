"""Doing a node's work, and giving its failure as a result."""

import threading
import time
from collections.abc import Callable

from transform_assets.core.errors import DatabaseError
from transform_assets.graph.results import NodeResult, Status
from transform_assets.templating.context import Context

Work = Callable[[Context, NodeResult], object]


def attempt(context: Context, work: Work, *, commit: bool) -> NodeResult:
    """Without `commit`, a transaction that the work leaves open is rolled back."""
    node, project, started = context.node, context.project, time.perf_counter()
    context.outcome = result = NodeResult(node=node, thread=threading.current_thread().name)
    try:
        with context:
            work(context, result)
            if commit:
                context.commit()
    except Exception as error:
        explained = context.explain(error)
        if result.status is not Status.PARTIAL_SUCCESS:
            result.status = Status.ERROR
        result.message = str(explained)
        if isinstance(explained, DatabaseError) and explained.sql:
            result.failed_sql = project.mask_sql(node, explained.sql)
    result.message = result.message and project.secrets.mask(result.message)
    result.compiled_code = context.sql and project.mask_sql(node, context.sql)
    result.seconds = time.perf_counter() - started
    return result
