"""Shell completion for `--select` and `--exclude`, from the last manifest, so that it needs no parsing."""

from pathlib import Path

import click

from transform_assets.core.errors import ProjectError
from transform_assets.graph.nodes import REFABLE
from transform_assets.graph.selection.methods import METHODS


def complete_selection(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    from transform_assets.artifacts.documents import read_document
    from transform_assets.artifacts.manifest import FILE

    words = {f"{method}:" for method in METHODS}
    for folder in context.params.get("project_dir") or [Path()]:
        try:
            manifest = read_document(folder / (context.params.get("target_path") or "target") / FILE, "manifest", "")
        except ProjectError:
            continue
        for node in manifest["nodes"].values():
            words.update(f"tag:{tag}" for tag in node["tags"])
            if node["resource_type"] in REFABLE:
                words.add(node["name"])
        words.update(f"source:{source['source_name']}.{source['name']}" for source in manifest["sources"].values())
    start = typed.rpartition(",")[2].lstrip("@+")
    return sorted(typed.removesuffix(start) + word for word in words if word.startswith(start))
