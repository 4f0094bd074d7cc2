"""Masking secrets in what users' Python code prints or logs."""

import io
import logging
import sys
import threading
from collections.abc import Buffer, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from transform_assets.core.secrets import Secrets

# The streams belong to the process, so the first thread to come swaps them and the last to go puts them back.
_lock = threading.Lock()
_undo = ExitStack()
_active: list[Secrets] = []
_known = Secrets()  # never emptied, since a logging handler may hold on to a swapped stream


@contextmanager
def masked_output(secrets: Secrets) -> Iterator[None]:
    if not secrets:
        yield
        return
    with _lock:
        _known.update(secrets)
        if not _active:
            _undo.enter_context(redirect_stdout(_undo.enter_context(_masking(sys.stdout))))
            _undo.enter_context(redirect_stderr(_undo.enter_context(_masking(sys.stderr))))
            _undo.enter_context(_masked_log_records())
        _active.append(secrets)
    try:
        yield
    finally:
        with _lock:
            _active.pop()
            if not _active:
                _undo.close()


class _MaskedLines(io.RawIOBase):
    """Passes on whole lines, since a secret may be written in pieces."""

    def __init__(self, stream: TextIO):
        self._stream = stream
        self._unfinished: dict[int, bytes] = {}  # by thread

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def write(self, data: Buffer) -> int:
        thread, written = threading.get_ident(), bytes(data)
        lines, newline, rest = (self._unfinished.pop(thread, b"") + written).rpartition(b"\n")
        self._unfinished[thread] = rest
        self._pass_on(lines + newline)
        return len(written)

    def finish(self) -> None:
        while self._unfinished:
            self._pass_on(self._unfinished.popitem()[1])

    def _pass_on(self, text: bytes) -> None:
        if text:
            self._stream.write(_known.mask(text.decode(errors="replace")))
            self._stream.flush()


@contextmanager
def _masking(stream: TextIO) -> Iterator[TextIO]:
    lines: Any = _MaskedLines(stream)
    try:
        yield io.TextIOWrapper(lines, encoding="utf-8", errors="backslashreplace", write_through=True)
    finally:
        lines.finish()


@contextmanager
def _masked_log_records() -> Iterator[None]:
    """For handlers that write elsewhere: to a file, to the real streams, or to Dagster's event log."""
    make = logging.getLogRecordFactory()

    def masked(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        try:
            text = logging.Formatter().format(record)  # with its traceback
        except TypeError, ValueError:  # the arguments do not fit the message
            text = f"{record.msg} {record.args}"
        if (safe := _known.mask(text)) != text:
            record.msg = record.message = safe
            record.args = record.exc_info = record.exc_text = record.stack_info = None
        return record

    logging.setLogRecordFactory(masked)
    try:
        yield
    finally:
        logging.setLogRecordFactory(make)
