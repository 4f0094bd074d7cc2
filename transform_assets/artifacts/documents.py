"""What all JSON artifacts share: their metadata, and how they are written, read and kept free of secrets."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

from transform_assets.graph.errors import ProjectError
from transform_assets.graph.files import write_atomically
from transform_assets.graph.project import DBT_VERSION, Project

_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS

# Readers go by these fields, so they stay whole even where a password happens to be `postgres` or `test`.
_NAMES = """
    access adapter_type alias attached_node batch_results checksum child_map compiled_path database dbt_schema_version
    dbt_version depends_on fqn generated_at group_map identifier invocation_id invocation_started_at language
    materialized max_loaded_at name original_file_path package_name parent_map patch_path path period project_name refs
    relation_name resource_type run_started_at schema snapshotted_at source_name status target timing type unique_id
    which
"""
_IDENTIFYING = frozenset(_NAMES.split())
_RELATION_PARTS = frozenset({"database", "schema", "relation_name"})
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
        return encode(masked(orjson.loads(content), project.secrets.mask, keep))
    return content


def masked(value: Any, mask: Callable[[str], str], keep: frozenset[str] = _IDENTIFYING) -> Any:
    """A copy of JSON data with the secrets in its texts masked."""
    if isinstance(value, dict):
        return {
            key: item if key in keep else masked(item, mask, frozenset() if key in _FREE_FORM else keep)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [masked(item, mask, keep) for item in value]
    return mask(value) if isinstance(value, str) else value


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
