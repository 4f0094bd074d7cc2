"""Which profile and target a project runs with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transform_assets.core.environment import Environment
from transform_assets.core.errors import ProjectError, did_you_mean
from transform_assets.core.secrets import SECRET_PREFIX, Secrets
from transform_assets.graph.project import Target
from transform_assets.graph.settings import Settings
from transform_assets.project.files.entries import Entry, read_entry
from transform_assets.project.files.yaml_files import as_written
from transform_assets.templating.values import ValueRenderer
from transform_assets.warehouses import warehouse_class

FILE = "profiles.yml"
_NAME_KEYS = {"dbname", "database", "schema"}
_TEXT_KEYS = _NAME_KEYS | {"password", "pass", "user", "host", "role", "path"}


@dataclass(kw_only=True)
class ProjectInputs:
    """What is known before any of a project's files is rendered."""

    root: Path
    working_dir: Path
    settings: Settings
    env: Environment
    secrets: Secrets

    def option(self, name: str) -> Any:
        """A setting, or else dbt's environment variable for it."""
        variables = (f"DBT_ENGINE_{name.upper()}", f"DBT_{name.upper()}")
        return getattr(self.settings, name) or next(filter(None, map(self.env.get, variables)), None)


def read_target(project_file: Entry, inputs: ProjectInputs) -> tuple[Target, str]:
    """The target to run with, and the name of the profile's own default."""
    renderer = ValueRenderer(inputs.settings, inputs.env, inputs.settings.vars, secrets_allowed=True)
    with project_file.errors_at("profile"):
        name = inputs.option("profile") or renderer.render(project_file.data.get("profile"))
    if not name:
        return _built_in_target(project_file, inputs), "dev"
    profile = _find_profile(str(name), project_file, inputs)
    with profile.errors_at("target"):
        default = str(renderer.render(profile.data.get("target") or "default"))
    target = str(inputs.option("target") or default)
    outputs = _section(profile, "outputs")
    if target not in outputs.data:
        known = list(map(str, outputs.data))
        hint = did_you_mean(target, known) or f"Choose one of {', '.join(known)}, with `target:` or --target."
        raise profile.error(f"The profile '{name}' has no target '{target}'.", "outputs", hint=hint)
    written = _section(outputs, target)
    for key in _TEXT_KEYS & written.data.keys():
        if not isinstance(written.data[key], str | None):
            written.data[key] = as_written(written.source, (*written.keys, key)) or written.data[key]
    output = written.rendered(renderer, lambda keys: _is_plain_password(written.data, keys))
    output.require("type", str)
    if isinstance(output.data.get("path"), str):
        output.data["path"] = output.path("path")
    with output.errors_at():
        chosen = _target(target, str(name), output.data, inputs)
    chosen.has_secret_names = any(SECRET_PREFIX in str(written.data.get(key)) for key in _NAME_KEYS)
    return chosen, default


def _section(owner: Entry, key: str) -> Entry:
    """The mapping under a key. The error does not show what stands there instead, which may hold a password."""
    if not isinstance(owner.data.get(key), dict):
        hint = "Indent its `key: value` lines below it, with a space after each colon and no dash."
        missing = f"`{key}` is missing here."
        raise owner.error(f"`{key}` must be a mapping." if key in owner.data else missing, key, hint=hint)
    return owner.child(key)


def _is_plain_password(output: dict[str, Any], keys: tuple[Any, ...]) -> bool:
    """A password may hold `{{` or `{#` by chance."""
    return keys in (("password",), ("pass",)) and "var(" not in str(output[keys[0]]).replace(" ", "")


def _find_profile(name: str, project_file: Entry, inputs: ProjectInputs) -> Entry:
    if chosen := inputs.option("profiles_dir"):
        files = [inputs.working_dir / Path(chosen).expanduser() / FILE]
    else:
        near = inputs.working_dir / FILE
        files = list(dict.fromkeys([near if near.is_file() else Path.home() / ".dbt" / FILE, inputs.root / FILE]))
    known: list[str] = []
    for file in filter(Path.is_file, files):
        profiles = read_entry(file, FILE if file.parent == inputs.root else str(file))
        if name in profiles.data:
            return _section(profiles, name)
        known += map(str, profiles.data)
    hint = (
        f"Add it there, point --profiles-dir at its folder, or remove `profile:` to use a DuckDB file in {inputs.root}."
    )
    message = f"The profile '{name}' was not found in {' or '.join(map(str, files))}."
    raise project_file.error(message, "profile", hint=did_you_mean(name, known) or hint)


def _built_in_target(project_file: Entry, inputs: ProjectInputs) -> Target:
    if (target := inputs.option("target")) not in (None, "dev"):
        hint = f"Name a profile with `profile:`, and give it that target in {FILE}."
        raise project_file.error(f"The project names no profile, so it has no target '{target}'.", hint=hint)
    output = {"type": "duckdb", "path": str(inputs.root / f"{project_file.name}.duckdb"), "threads": 4}
    return _target("dev", project_file.name, output, inputs)


def _target(name: str, profile: str, output: dict[str, Any], inputs: ProjectInputs) -> Target:
    warehouse = warehouse_class(output["type"])
    threads = inputs.settings.threads or output.get("threads") or 1
    if not str(threads).isdecimal() or int(threads) < 1:
        raise ProjectError(f"`threads` must be a whole number from 1 up, but is '{threads}'.")
    options = warehouse.read_profile(output | {"threads": int(threads)})
    # A password such as `postgres` is shown anyway, and masking it would spoil all SQL that has the word.
    public = [output["type"], *(options.get(key) for key in ("user", "database", "schema"))]
    for secret in warehouse.secret_options(options):
        if secret not in public:
            inputs.secrets.add(str(secret))
    return Target(
        name=name,
        profile_name=profile,
        type=output["type"],
        threads=int(threads),
        database=options["database"],
        schema=options["schema"],
        options=options,
    )
