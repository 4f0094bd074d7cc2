"""The built-in materializations. Importing this package registers each as the macro that dbt has for it."""

from transform_assets.execution.materializations import (
    external,
    functions,
    guards,
    incremental,
    materialized_view,
    models,
    seed,
    snapshot,
)

__all__ = ["external", "functions", "guards", "incremental", "materialized_view", "models", "seed", "snapshot"]
