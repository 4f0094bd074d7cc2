"""The built-in materializations, and the choice between one and a project's own."""

from collections.abc import Callable
from typing import Any

from transform_assets.build.ledger.trials import is_left_alone
from transform_assets.build.materializations import functions, incremental, models, overrides, seed, snapshot, test
from transform_assets.graph.nodes import Macro
from transform_assets.templating.context import Context

BUILT_IN: dict[str, Callable[[Context], Any]] = {
    "table": models.table,
    "view": models.view,
    "materialized_view": models.materialized_view,
    "clone": models.clone,
    "incremental": incremental.incremental,
    "snapshot": snapshot.snapshot,
    "seed": seed.seed,
    "function": functions.function,
    "table_function": functions.table_function,
    "external": models.external,
    "test": test.test,
}
# A project's own version of a materialization that keeps rows runs under the built-in one's checks.
_GUARDED: dict[str, Callable[[Context], Any]] = {
    "incremental": overrides.guarded_incremental,
    "snapshot": overrides.guarded_snapshot,
    "seed": overrides.guarded_seed,
}


def materialize(context: Context, name: str) -> None:
    found = context.templates.macros.materialization(name)
    if is_left_alone(context):
        context.log("info", f"{context.node.name} was not built: a trial run leaves its stored rows as they are.")
    elif isinstance(found, Macro) and name in _GUARDED:
        _GUARDED[name](context)
    else:
        context.calls.invoke(found)
