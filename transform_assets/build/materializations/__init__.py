"""The built-in materializations. Importing this package registers each as the macro that dbt has for it."""

from transform_assets.build.materializations import (
    external,
    functions,
    incremental,
    materialized_view,
    models,
    overrides,
    seed,
    snapshot,
)

__all__ = ["external", "functions", "incremental", "materialized_view", "models", "overrides", "seed", "snapshot"]
