"""What all JSON artifacts share: their metadata, and how they are written, read and kept free of secrets."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

from transform_assets.core.errors import ProjectError
from transform_assets.core.files import write_atomically
from transform_assets.core.secrets import MASK, Secrets
from transform_assets.graph.project import DBT_VERSION, Project

_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS

# Tools that read artifacts rely on these fields, so they are not masked if a password happens to be `postgres`.
_NAMES = """
    access adapter_type alias attached_node batch_results checksum child_map compiled_path database dbt_schema_version
    dbt_version depends_on fqn generated_at group_map identifier invocation_id invocation_started_at language
    materialized max_loaded_at name original_file_path package_name parent_map patch_path path period project_name refs
    relation_name resource_type run_started_at schema snapshotted_at source_name status target timing type unique_id
    which
"""
_IDENTIFYING = frozenset(_NAMES.split()) | {"compiled_code"}  # compiled code is masked already
_RELATION_PARTS = frozenset({"database", "schema", "relation_name"})
# Users choose the keys inside these fields, so there a key such as `name` is masked like any other.
_FREE_FORM = frozenset({"meta", "source_meta", "vars", "kwargs", "env", "rows", "external"})


def metadata(project: Project, schema: str) -> dict[str, Any]:
    """`schema` is the artifact's kind and version, such as `manifest/v12`."""
    return {
        "dbt_schema_version": f"https://schemas.getdbt.com/dbt/{schema}.json",
        "dbt_version": DBT_VERSION,
        "generated_at": timestamp(datetime.now(UTC)),
        "invocation_id": project.settings.invocation_id,
        "invocation_started_at": timestamp(project.settings.started_at),
        "env": project.custom_env,
    }


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value, default=_plain, option=_OPTIONS)
    except orjson.JSONEncodeError:  # integers beyond 64 bits
        return json.dumps(value, default=_plain).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return list(value) if isinstance(value, tuple) else str(value)


def encode_masked(value: Any, project: Project) -> bytes:
    content = encode(value)
    if project.secrets and any(encode(secret)[1:-1] in content for secret in project.secrets):
        keep = _IDENTIFYING - _RELATION_PARTS if project.target.has_secret_names else _IDENTIFYING
        # Only a secret that was passed as a var can have got into a name.
        passed = Secrets(secret for secret in project.secrets if secret in str(project.settings.vars))
        return encode(_masked(json.loads(content), project.secrets, keep, passed))
    return content


def _masked(value: Any, secrets: Secrets, keep: frozenset[str], in_kept: Secrets) -> Any:
    """A copy of JSON data with its secrets masked. In the fields to `keep`, only those of `in_kept` are."""

    def walk(item: Any, kept: frozenset[str], mask: Callable[[str], str]) -> Any:
        if isinstance(item, dict):
            mask_key = in_kept.mask_names if kept else secrets.mask_names
            return {
                mask_key(key): walk(
                    inner, frozenset() if key in _FREE_FORM else kept, in_kept.mask_names if key in kept else mask
                )
                for key, inner in item.items()
            }
        if isinstance(item, list):
            return [walk(inner, kept, mask) for inner in item]
        if type(item) in (int, float) and not kept:  # elsewhere a number is a count or a time
            return item if secrets.mask_names(str(item)) == str(item) else MASK
        return mask(item) if isinstance(item, str) else item

    return walk(value, keep, secrets.mask)


def write_document(project: Project, path: Path, document: dict[str, Any]) -> None:
    write_atomically(path, encode_masked(document, project))


def read_document(path: Path, kind: str, remedy: str) -> dict[str, Any]:
    """An artifact of ours or of dbt. `kind` is as in its schema's address: manifest, run-results or sources."""
    try:
        document = orjson.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ProjectError(f"The file cannot be read: {error.strerror}.", path=str(path), hint=remedy) from None
    except ValueError as error:
        raise ProjectError(f"The file is not JSON in UTF-8: {error}.", path=str(path), hint=remedy) from None
    match document:
        case {"metadata": {"dbt_schema_version": str(schema)}} if f"/{kind}/" in schema:
            return dict(document)
    raise ProjectError(f"The file is not a {kind} artifact.", path=str(path), hint=remedy)
