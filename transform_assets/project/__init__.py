"""Project files, packages and other projects, read into one graph."""

from transform_assets.project.loader import load, load_config

__all__ = ["load", "load_config"]
