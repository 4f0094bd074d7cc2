"""`deps --add-package`: one entry added to packages.yml, with the file's comments and layout kept."""

import json
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from transform_assets.core.errors import ProjectError
from transform_assets.packages.lock import dump
from transform_assets.project.config.package_specs import KEYS
from transform_assets.project.files.source_files import read_text
from transform_assets.project.files.yaml_files import parse_yaml, top_mapping


def new_entry(text: str, source: str) -> dict[str, Any]:
    """`text` is a place and, after the last `@`, a version. `source` is hub, git or local."""
    if source == "local":
        return {"local": text}
    place, _, version = text.rpartition("@")
    if not place or not version or ":" in version:
        raise ProjectError("--add-package needs a version.", hint="Write one like dbt-labs/dbt_utils@1.3.0.")
    if source == "git":
        return {"git": place, "revision": version}
    return {"package": place, "version": version.split(",") if "," in version else version}


def with_entry(entries: list[dict[str, Any]], entry: dict[str, Any]) -> list[dict[str, Any]]:
    """The entry takes the place of an earlier one for the same package, wherever that came from."""
    if any(_short_name(old) == _short_name(entry) for old in entries):
        return [entry if _short_name(old) == _short_name(entry) else old for old in entries]
    return [*entries, entry]


def edited_text(path: Path, entries: list[dict[str, Any]]) -> str:
    """The file with these entries. It is written anew only where its layout allows no edit in place."""
    text = read_text(path, path.name) if path.exists() else ""
    before = top_mapping(parse_yaml(text, path.name), path.name)
    wanted = before | {"packages": entries}
    if before.get("packages"):
        edited = _in_place(text, before["packages"], entries)
        with suppress(ProjectError):
            if parse_yaml(edited, path.name) == wanted:
                return edited
    return dump(wanted)


def _in_place(text: str, old: list[Any], new: list[dict[str, Any]]) -> str:
    document: Any = yaml.compose(text, yaml.SafeLoader)
    listing = next(value for key, value in document.value if key.value == "packages")
    if len(new) > len(old):
        end = _end(listing.value[-1])
        if listing.flow_style:
            return f"{text[:end]}, {json.dumps(new[-1])}{text[end:]}"
        line, _, rest = text[end:].partition("\n")
        added = textwrap.indent(yaml.safe_dump([new[-1]], sort_keys=False), " " * listing.start_mark.column)
        return f"{text[:end]}{line}\n{added}{rest}"
    for node, before, after in reversed(list(zip(listing.value, old, new, strict=True))):
        if before != after:
            block = yaml.safe_dump(after, sort_keys=False).strip().replace("\n", "\n" + " " * node.start_mark.column)
            written = json.dumps(after) if node.flow_style else block
            text = text[: node.start_mark.index] + written + text[_end(node) :]
    return text


def _end(node: Any) -> int:
    """A block's own end mark lies past the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)


def _short_name(entry: dict[str, Any]) -> str:
    place = entry.get("subdirectory") or next((entry[kind] for kind in KEYS if kind in entry), "")
    return str(place).rstrip("/").rpartition("/")[2].removesuffix(".git").replace("-", "_")
