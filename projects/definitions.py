"""The shop and finance examples as one Dagster code location. `workspace.yaml` points here."""

from pathlib import Path

from transform_assets import load_definitions

HERE = Path(__file__).parent

defs = load_definitions(HERE / "shop", HERE / "finance", declare_sources=True)
