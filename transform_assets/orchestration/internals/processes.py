"""One of Dagster's commands as a process that stops its own children before it ends."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from transform_assets.orchestration.internals import private

_STOP_SECONDS = 30


@contextmanager
def stoppable(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """It is asked to stop through a pipe. On Windows a signal would end it at once, and leave its children running."""
    reading, writing = private.get_ipc_shutdown_pipe()
    process = private.open_ipc_subprocess([*command, "--shutdown-pipe", str(reading)], pass_fds=[reading], **options)
    try:
        yield process
    finally:
        private.send_ipc_shutdown_message(writing)
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
