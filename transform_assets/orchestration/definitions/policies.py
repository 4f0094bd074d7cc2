"""The retry policy and the pool that a node asks for under `meta.dagster`."""

import re

import dagster as dg

from transform_assets.core.errors import ProjectError
from transform_assets.graph.nodes import Node

_BACKOFFS = {None: None, "linear": dg.Backoff.LINEAR, "exponential": dg.Backoff.EXPONENTIAL}
_JITTERS = {None: None, "full": dg.Jitter.FULL, "plus_minus": dg.Jitter.PLUS_MINUS}


def retry_policy_of(node: Node) -> dg.RetryPolicy | None:
    match node.dagster_meta.get("retry_policy"):
        case None:
            return None
        case {"max_retries": int(retries), **rest} if retries >= 0 and rest.keys() <= {"delay", "backoff", "jitter"}:
            delay, backoff, jitter = rest.get("delay", 0), rest.get("backoff"), rest.get("jitter")
            if isinstance(delay, int | float) and delay >= 0 and backoff in [*_BACKOFFS] and jitter in [*_JITTERS]:
                return dg.RetryPolicy(retries, delay, _BACKOFFS[backoff], _JITTERS[jitter])
    raise ProjectError(
        f"meta.dagster.retry_policy of {node.name} cannot be read.",
        path=node.original_file_path,
        hint="Write retry_policy: {max_retries: 3}, and if you like delay (in seconds), "
        "backoff (linear or exponential) and jitter (full or plus_minus).",
    )


def pool_of(node: Node) -> str | None:
    pool = node.dagster_meta.get("pool")
    if pool is None or (isinstance(pool, str) and re.fullmatch(r"\S+", pool)):
        return pool
    raise ProjectError(
        f"meta.dagster.pool of {node.name} is not a name.",
        path=node.original_file_path,
        hint="A pool's name is text without white space.",
    )
