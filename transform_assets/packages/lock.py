"""package-lock.yml, in dbt's form: either program installs from the other's."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from transform_assets.core.digests import hash_of
from transform_assets.core.files import write_atomically
from transform_assets.core.secrets import Secrets
from transform_assets.packages.resolver import ResolvedPackage
from transform_assets.project.config.package_specs import KEYS, Spec, checked_entries
from transform_assets.project.files.yaml_files import read_yaml

FILE = "package-lock.yml"


def locked_entries(root: Path, specs: Sequence[Spec]) -> list[dict[str, Any]] | None:
    """None if there is no lock, or if it was made for other entries than these."""
    lock = read_yaml(root / FILE, FILE)
    return checked_entries(lock.get("packages"), FILE) if lock.get("sha1_hash") == _digest(specs) else None


def write_lock(root: Path, specs: Sequence[Spec], packages: Sequence[ResolvedPackage], secrets: Secrets) -> None:
    def entry(package: ResolvedPackage) -> dict[str, Any]:
        spec = package.spec
        # An address stays as written, so that a token in it is read from the environment each time.
        is_address = spec.kind not in ("package", "local")
        place = secrets.mask(str(spec.written[spec.kind])) if is_address else spec.location
        return {spec.kind: place, "name": package.name, **package.pin}

    lock = {"packages": [entry(package) for package in packages], "sha1_hash": _digest(specs)}
    write_atomically(root / FILE, dump(lock).encode())


def dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_IndentedLists, allow_unicode=True)


class _IndentedLists(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _digest(specs: Sequence[Spec]) -> str:
    lines = sorted(json.dumps(_fields(spec), sort_keys=True, default=str) for spec in specs)
    return hash_of("sha1", "\n".join(lines))


def _fields(spec: Spec) -> dict[str, Any]:
    """The entry with all of its keys, as dbt hashes it."""
    fields = {key: spec.values.get(key) for key in (spec.kind, *KEYS[spec.kind])} | {"unrendered": spec.written}
    if isinstance(fields.get("revision"), int):
        fields["revision"] = str(fields["revision"])
    if spec.kind == "package":
        fields["install_prerelease"] = spec.values.get("install_prerelease", False)
    return fields | ({"name": spec.values["name"]} if spec.values.get("name") else {})
