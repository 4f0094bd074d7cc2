"""Naming files in messages, and writing them safely."""

import os
import threading
from pathlib import Path


def shown_path(path: Path, root: Path) -> str:
    """As messages and artifacts name it: from the project's folder, where it lies inside."""
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def write_atomically(path: Path, content: bytes) -> None:
    """A reader never sees half of the file, and a crash never leaves half."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.getpid()}-{threading.get_ident()}.tmp")
    try:
        temporary.write_bytes(content)
        temporary.replace(path)
    except BaseException as error:
        temporary.unlink(missing_ok=True)
        if isinstance(error, OSError):
            error.filename = str(path)  # so that the message names the real file, also when the disk is full
        raise
