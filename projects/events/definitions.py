"""The events example as a Dagster code location. `workspace.yaml` points here."""

from pathlib import Path

from transform_assets import load_definitions

defs = load_definitions(Path(__file__).parent, declare_sources=True)
