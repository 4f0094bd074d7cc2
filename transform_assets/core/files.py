"""Files as every package names and writes them."""

import os
import threading
from pathlib import Path


def shown_path(path: Path, root: Path) -> str:
    """As messages and artifacts name it: from the project's folder, where it lies inside."""
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def write_atomically(path: Path, content: bytes) -> None:
    """Neither a reader nor a crash ever meets half of the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.getpid()}-{threading.get_ident()}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    except BaseException as error:
        draft.unlink(missing_ok=True)
        if isinstance(error, OSError):
            error.filename = str(path)  # for the message: a full disk names no file, and the draft's name is no help
        raise
