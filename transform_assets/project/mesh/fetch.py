"""Reading a manifest from a file, a web server, a bucket or dbt Cloud."""

import gzip
import io
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import orjson

from transform_assets.core.downloads import DownloadError, TransientError, download
from transform_assets.core.errors import TaError
from transform_assets.graph.project import Project
from transform_assets.project.mesh.config import ManifestReference

MAX_MANIFEST_BYTES = 2**30
DBT_CLOUD_API = "https://cloud.getdbt.com/api/v2"
_DBT_CLOUD_SUCCESS = 10
_CLIENTS = {"s3": "s3fs", "gcs": "gcsfs", "azure": "adlfs"}


class ManifestUnavailable(TaError):
    """A manifest could not be read."""


class ManifestMissing(ManifestUnavailable):
    """There is no manifest yet."""


def fetch_manifest(reference: ManifestReference, project: Project) -> dict[str, Any]:
    try:
        if reference.file:
            return _manifest(_read(reference.file))
        with project.env.exported():  # for proxies and the clouds' credentials
            if reference.type == "file":
                return download(reference.config["path"], _downloaded_manifest)
            if reference.type == "dbt_cloud":
                return _from_dbt_cloud(reference.config, project)
            return _manifest(_from_bucket(reference, project))
    except DownloadError as error:
        failure = ManifestMissing if error.status in (404, 410) else ManifestUnavailable
        raise failure(error.message.removesuffix("."), hint=error.hint) from None


def _read(file: Path) -> bytes:
    try:
        _check_size(file.stat().st_size)
        return file.read_bytes()
    except FileNotFoundError, NotADirectoryError:
        hint = "Run `ta parse` in that project, or correct the path."
        raise ManifestMissing(f"{file} does not exist", hint=hint) from None
    except OSError as error:
        raise ManifestUnavailable(f"{file}: {error.strerror}") from None


def _downloaded_manifest(answer: IO[bytes]) -> dict[str, Any]:
    return _manifest(answer.read())


def _manifest(content: bytes) -> dict[str, Any]:
    try:
        if content.startswith(b"\x1f\x8b"):
            content = _unzipped(content)
        manifest = orjson.loads(content.decode("utf-8-sig"))
    except OSError, EOFError, zlib.error:
        raise TransientError("its gzip data is damaged") from None
    except ValueError:
        raise TransientError("it is not valid JSON") from None
    if not isinstance(manifest, dict) or not all(isinstance(manifest.get(key), dict) for key in ("metadata", "nodes")):
        raise TransientError("it is not a dbt manifest", hint="Point the entry at a manifest.json.")
    return manifest


def _unzipped(packed: bytes) -> bytes:
    with gzip.open(io.BytesIO(packed)) as file, io.BytesIO() as content:
        while content.write(file.read(2**20)):
            _check_size(content.tell())
        return content.getvalue()


def _check_size(size: int) -> None:
    if size > MAX_MANIFEST_BYTES:
        raise ManifestUnavailable(f"it is larger than the limit of {MAX_MANIFEST_BYTES >> 20} MiB")


def _from_dbt_cloud(config: Mapping[str, str], project: Project) -> dict[str, Any]:
    """The manifest of the job's latest successful run."""
    token = project.env.get("DBT_CLOUD_API_TOKEN", "").strip()
    if not token:
        hint = "Set it to a token that may read the job's runs."
        raise ManifestUnavailable("DBT_CLOUD_API_TOKEN is not set", hint=hint)
    project.secrets.add(token)
    runs = f"{config.get('api_endpoint', DBT_CLOUD_API).rstrip('/')}/accounts/{config['account_id']}/runs/"
    latest = {"job_definition_id": config["job_id"], "status": _DBT_CLOUD_SUCCESS, "order_by": "-finished_at"}
    run = download(runs, _first_run, params={**latest, "limit": 1}, token=token)
    if run is None:
        raise ManifestMissing(f"the dbt Cloud job {config['job_id']} has no successful run")
    url = f"{runs}{run}/artifacts/manifest.json"
    return download(url, _downloaded_manifest, params={"step": config.get("step")}, token=token)


def _first_run(answer: IO[bytes]) -> int | None:
    try:
        return int(orjson.loads(answer.read())["data"][0]["id"])
    except IndexError:
        return None
    except KeyError, TypeError, ValueError:
        raise TransientError("dbt Cloud gave no list of runs", hint="Check `api_endpoint`.") from None


def _from_bucket(reference: ManifestReference, project: Project) -> bytes:
    kind, config = reference.type, reference.config
    path = f"{config.get('bucket_name') or config['container_name']}/{config['object_name']}"
    try:
        store = {"s3": _s3, "gcs": _gcs, "azure": _azure}[kind](reference, project)
        content: bytes = store.cat_file(path)
    except TaError:
        raise
    except ImportError:
        hint = f"Install it: pip install {_CLIENTS[kind]}"
        raise ManifestUnavailable(f"the client for {kind} is not installed", hint=hint) from None
    except FileNotFoundError:
        raise ManifestMissing(f"{path} does not exist in {kind}") from None
    except Exception as error:  # Each cloud's client has a family of errors of its own.
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise ManifestUnavailable(f"{path} in {kind}: {cause}", hint="Check the name, and your credentials.") from None
    _check_size(len(content))
    return content


def _s3(reference: ManifestReference, project: Project) -> Any:
    from s3fs import S3FileSystem

    return S3FileSystem(skip_instance_cache=True)


def _gcs(reference: ManifestReference, project: Project) -> Any:
    from gcsfs.core import GCSFileSystem

    config = reference.config
    key_file = reference.base / config["credentials"] if "credentials" in config else None
    if key_file and not key_file.is_file():
        raise ManifestUnavailable(f"the credentials file {key_file} does not exist")
    if emulator := project.env.get("STORAGE_EMULATOR_HOST"):  # As Google's own client, send an emulator no credentials.
        endpoint = emulator if "://" in emulator else f"http://{emulator}"
        return GCSFileSystem(config["project_id"], token="anon", endpoint_url=endpoint, skip_instance_cache=True)

    from google.auth import default, impersonated_credentials, load_credentials_from_file

    scopes = ["https://www.googleapis.com/auth/cloud-platform"]
    credentials, _ = load_credentials_from_file(key_file, scopes) if key_file else default(scopes)  # type: ignore[no-untyped-call]
    if account := config.get("impersonate_service_account"):
        read_only = ["https://www.googleapis.com/auth/devstorage.read_only"]
        credentials = impersonated_credentials.Credentials(credentials, account, read_only)  # type: ignore[no-untyped-call]
    return GCSFileSystem(config["project_id"], token=credentials, skip_instance_cache=True)


def _azure(reference: ManifestReference, project: Project) -> Any:
    from adlfs import AzureBlobFileSystem

    if connection_string := project.env.get("AZURE_STORAGE_CONNECTION_STRING"):
        project.secrets.add(connection_string)
    return AzureBlobFileSystem(
        reference.config["account_name"], connection_string=connection_string, anon=False, skip_instance_cache=True
    )
