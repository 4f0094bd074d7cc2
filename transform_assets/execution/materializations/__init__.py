"""The built-in materializations. Importing this package registers each as the macro that dbt has for it."""

from transform_assets.execution.materializations import external, functions, incremental, models, seed, snapshot

__all__ = ["external", "functions", "incremental", "models", "seed", "snapshot"]
