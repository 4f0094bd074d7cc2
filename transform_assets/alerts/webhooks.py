"""Posting a message. Whoever knows a webhook's address can post to it, so no error names it."""

from typing import Any

from transform_assets.core.downloads import DownloadError, TransientError, status_error
from transform_assets.project.config.alerts import Alert

_TIMEOUT = 10


def post(alert: Alert, body: dict[str, Any]) -> None:
    """Raises DownloadError, which is a TransientError where the message has not arrived and another attempt may."""
    import requests

    name = f"The webhook of {alert.place}"
    try:
        # A redirect would turn the POST into a GET, which succeeds and tells nobody.
        with requests.post(alert.url, json=body, timeout=_TIMEOUT, allow_redirects=False, stream=True) as answer:
            if answer.status_code < 300:
                return
            error = status_error(name, answer.status_code, "", answer.headers.get("Retry-After", ""))
    except requests.ReadTimeout:
        error = DownloadError(f"{name} took the message, but did not answer in {_TIMEOUT} seconds.")
    except (OSError, ValueError) as cause:  # a ValueError is about the address itself
        kind = DownloadError if isinstance(cause, ValueError) else TransientError
        error = kind(f"{name} cannot be reached ({type(cause).__name__}).")
    raise error  # out here, so that it carries no cause that holds the address
