"""Downloading and unpacking, with nothing written outside the folder that is given."""

import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO

import requests
from requests.adapters import HTTPAdapter, Retry

from transform_assets.graph.errors import ProjectError

MAX_BYTES = 2**30
MAX_FILES = 100_000
_TIMEOUT = 30


class NotFound(ProjectError):
    pass


def download(url: str, file: IO[bytes]) -> None:
    retries = Retry(total=3, backoff_factor=0.2, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False)
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retries))
        try:
            with session.get(url, timeout=_TIMEOUT, stream=True) as response:
                if not response.ok:
                    kind = NotFound if response.status_code in (403, 404) else ProjectError
                    raise kind(f"{url} answered {response.status_code} {response.reason}.")
                for chunk in response.iter_content(2**16):
                    file.write(chunk)
                    _check_size(file.tell(), 0)
        except requests.RequestException as error:
            hint = "Check the address, the network and the proxy variables."
            raise ProjectError(f"{url} cannot be reached ({type(error).__name__}).", hint=hint) from None
    file.seek(0)


def unpack(file: IO[bytes], folder: Path) -> None:
    """Only plain files are made. A link to a file of the archive becomes a copy, and any other link is left out."""
    size = 0
    try:
        with tarfile.open(fileobj=file) as archive:
            for count, member in enumerate(archive):
                path = PurePosixPath(member.name.replace("\\", "/"))
                if path.is_absolute() or ".." in path.parts or not (folder / path).is_relative_to(folder):
                    raise ProjectError(f"The archive holds {member.name!r}, which lies outside its folder.")
                _check_size(size + member.size, count)
                if content := _content(archive, member):
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    with content, (folder / path).open("wb") as copy:
                        shutil.copyfileobj(content, copy)
                        size += copy.tell()
    except tarfile.TarError, EOFError, zlib.error:
        raise ProjectError("The download is not a whole tar archive.", hint="Point it at a .tar.gz file.") from None


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes] | None:
    try:
        return archive.extractfile(member)
    except KeyError, RecursionError:  # a link out of the archive, or a loop of links
        return None


def _check_size(size: int, count: int) -> None:
    if size > MAX_BYTES or count > MAX_FILES:
        raise ProjectError(f"The package is beyond the limit of {MAX_BYTES >> 30} GiB and {MAX_FILES:,} files.")
