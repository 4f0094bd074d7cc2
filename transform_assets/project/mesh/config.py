"""The files in which a project names other projects, and itself among them."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from transform_assets.graph.project import SETTINGS_FILE, Project
from transform_assets.project.files.entries import Entry, entry_of, read_entry
from transform_assets.project.files.source_files import read_text

LOOM_CONFIG = "dbt_loom.config.yml"

# For each type of manifest source, the keys that its config needs and those that it may have.
_CONFIG_KEYS = {
    "file": (("path",), ()),
    "s3": (("bucket_name", "object_name"), ("credentials",)),
    "gcs": (("project_id", "bucket_name", "object_name"), ("credentials", "impersonate_service_account")),
    "azure": (("account_name", "container_name", "object_name"), ()),
    "dbt_cloud": (("account_id", "job_id"), ("api_endpoint", "step")),
}
_REFUSED_TYPES = ("paradime", "snowflake", "databricks")
_ENTRY_KEYS = ("name", "type", "config", "optional", "included_packages", "excluded_packages")
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def path_in_url(address: str) -> str:
    """What a `file://` address names, as this system writes it. On Windows `file:///C:/a` is on the drive C."""
    from urllib.request import url2pathname  # slow to import

    url = urlsplit(address)
    if url.netloc.endswith(":"):  # a drive, with one slash too few before it
        return url2pathname(f"///{url.netloc}{url.path}")
    return ("" if url.netloc in ("", "localhost") else f"//{url.netloc}") + url2pathname(f"//{url.path}")


@dataclass(frozen=True)
class ManifestReference:
    """One entry of dbt-loom's `manifests`."""

    name: str
    type: str
    config: dict[str, str]
    optional: bool
    included: list[str]
    excluded: list[str]
    base: Path  # where its relative paths start
    entry: Entry

    @property
    def file(self) -> Path | None:
        """The manifest's file, if it is on this machine."""
        if self.type != "file":
            return None
        path = self.config["path"]
        if "://" not in path:
            return (self.base / path.replace("\\", "/")).resolve()
        return Path(path_in_url(path)).resolve() if urlsplit(path).scheme == "file" else None

    def admits(self, package: str) -> bool:
        return package in self.included if self.included else package not in self.excluded


def references(project: Project, *, from_environment: bool = True) -> list[ManifestReference]:
    """The manifests that a project lists. dbt-loom looks in the working directory; we look in the project's too."""
    if from_environment and (chosen := project.env.get("DBT_LOOM_CONFIG")):
        base, name = project.working_dir, chosen
        if not (base / name).exists():
            message = f"DBT_LOOM_CONFIG names {name}, which does not exist, so no manifest is imported."
            project.warn("MissingLoomConfig", message)
    else:
        base = project.working_dir if (project.working_dir / LOOM_CONFIG).exists() else project.root
        name = LOOM_CONFIG
    if not (base / name).exists():
        return []
    project.uses_loom = True
    text = re.sub(r"\$(\w+)|\$\{([^}]+)\}", lambda m: project.env.get(m[1] or m[2], ""), read_text(base / name, name))
    top = entry_of(text, base / name, name)
    _check_keys(project, top, ("manifests", "enable_telemetry"))
    return [_reference(project, entry, base) for entry in top.children("manifests")]


def dependencies(project: Project) -> list[Entry]:
    """The entries under `projects` in dependencies.yml."""
    return read_entry(project.root / "dependencies.yml", "dependencies.yml").children("projects")


def asset_key_prefix(root: Path) -> tuple[str, ...]:
    """What the project in this folder puts before its asset keys."""
    top = read_entry(root / SETTINGS_FILE, SETTINGS_FILE)
    prefix = tuple(part for text in top.texts("asset_key_prefix") for part in text.split("/") if part)
    if not all(re.fullmatch(r"[\w.-]+", part, re.ASCII) for part in prefix):
        raise top.error("`asset_key_prefix` may hold only letters, digits, `_`, `.` and `-`.", "asset_key_prefix")
    return prefix


def _reference(project: Project, entry: Entry, base: Path) -> ManifestReference:
    _check_keys(project, entry, _ENTRY_KEYS)
    if (written := entry.text("type")) in _REFUSED_TYPES:
        hint = f"Copy the manifest to a place that one of these types reads: {', '.join(_CONFIG_KEYS)}."
        raise entry.error(f"Manifests of type '{written}' are not supported.", "type", hint=hint)
    kind = entry.choice("type", _CONFIG_KEYS)
    included, excluded = entry.texts("included_packages"), entry.texts("excluded_packages")
    if included and excluded:
        raise entry.error("Give either `included_packages` or `excluded_packages`, not both.", "included_packages")
    optional = _BOOLEANS.get(str(entry.data.get("optional") or False).lower())
    if optional is None:
        raise entry.error("`optional` must be true or false.", "optional")
    name, config = entry.name, _source_config(project, entry.child("config"), kind)
    return ManifestReference(name, kind, config, optional, included, excluded, base, entry)


def _source_config(project: Project, config: Entry, kind: str) -> dict[str, str]:
    required, others = _CONFIG_KEYS[kind]
    _check_keys(project, config, required + others)
    values = {key: str(value) for key, value in config.data.items() if value not in (None, "")}
    for key in required:
        if key not in values:
            hint = "An environment variable that is not set counts as empty." if key in config.data else None
            raise config.error(f"A manifest of type '{kind}' needs `{key}` in its `config`.", key, hint=hint)
    for key in ("account_id", "job_id", "step"):
        if not values.get(key, "0").isdecimal():
            raise config.error(f"`{key}` must be a whole number.", key)
    try:
        scheme = urlsplit(values["path"]).scheme if "://" in values.get("path", "") else "file"
    except ValueError:
        scheme = ""
    if scheme not in ("file", "http", "https"):
        hint = "For a bucket, use the type s3, gcs or azure."
        raise config.error("`path` must be a file, or a URL that starts with file, http or https.", "path", hint=hint)
    return values


def _check_keys(project: Project, entry: Entry, known: tuple[str, ...]) -> None:
    """dbt-loom passes over unknown keys, so they only warn."""
    for problem in entry.unknown_keys(known):
        project.warn("UnknownLoomKey", str(problem))
