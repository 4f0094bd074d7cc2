"""The environment variables that a project sees."""

import io
import os
from pathlib import Path

from transform_assets.loading.files import read_text


def environment(start: Path) -> dict[str, str]:
    """The environment of the process, over the nearest .env at or above `start`."""
    file = next(filter(Path.is_file, (folder / ".env" for folder in (start, *start.parents))), None)
    if file is None:
        return dict(os.environ)
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(read_text(file, str(file))))
    return {name: value for name, value in values.items() if value is not None} | dict(os.environ)
