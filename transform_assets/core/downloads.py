"""Downloads of packages and manifests. A failure that may be temporary is tried again."""

import tempfile
import time
from collections.abc import Callable, Mapping
from typing import IO, Any
from urllib.parse import urlsplit

from transform_assets.core.errors import ProjectError

MAX_BYTES = 2**30
PAUSES = (0.2, 0.5, 1.0, 2.0, 3.0)  # the seconds before each further attempt
_LONGEST_PAUSE = 30
_TIMEOUT = 30


class DownloadError(ProjectError):
    def __init__(self, message: str, *, hint: str | None = None, status: int | None = None):
        super().__init__(message, hint=hint)
        self.status = status  # of the HTTP answer, if that was an error


class TransientError(DownloadError):
    """The answer is missing or damaged, and the next one may be whole."""

    retry_after = 0  # the seconds that the server asks for


def download[T](
    url: str, read: Callable[[IO[bytes]], T], *, params: Mapping[str, Any] | None = None, token: str | None = None
) -> T:
    """What `read` makes of the answer. It may raise `TransientError` to download again."""

    def attempt() -> T:
        with tempfile.TemporaryFile() as file:
            _receive(url, params, token, file)
            file.seek(0)
            return read(file)

    return retried(attempt)


def retried[T](attempt: Callable[[], T]) -> T:
    """Tries again, after growing pauses, while it raises `TransientError`."""
    for pause in PAUSES:
        try:
            return attempt()
        except TransientError as error:
            time.sleep(max(pause, min(error.retry_after, _LONGEST_PAUSE)))
    return attempt()


def _receive(url: str, params: Mapping[str, Any] | None, token: str | None, file: IO[bytes]) -> None:
    import requests

    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        with requests.get(url, params, headers=headers, timeout=_TIMEOUT, stream=True) as response:
            if not response.ok:
                retry_after = response.headers.get("Retry-After", "")
                raise status_error(_shown(url), response.status_code, response.reason, retry_after)
            for chunk in response.iter_content(2**16):
                file.write(chunk)
                if file.tell() > MAX_BYTES:
                    raise DownloadError(f"{_shown(url)} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    except (requests.RequestException, ValueError) as error:
        # A ValueError is about the address itself. The text of either may quote credentials.
        kind = DownloadError if isinstance(error, ValueError) else TransientError
        hint = "Check the address, the network and the proxy variables."
        raise kind(f"{_shown(url)} cannot be downloaded ({type(error).__name__}).", hint=hint) from None


def status_error(shown: str, status: int, reason: str, retry_after: str) -> DownloadError:
    message = f"{shown} answered {status} {reason}".rstrip() + "."
    if status < 500 and status not in (408, 425, 429):
        return DownloadError(message, status=status)
    error = TransientError(message, status=status)
    error.retry_after = int(retry_after) if retry_after.isdecimal() else 0
    return error


def _shown(url: str) -> str:
    """Without its user and query, which may hold credentials."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "The address"
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()
