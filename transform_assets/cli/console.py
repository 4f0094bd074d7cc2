"""Where messages go: the terminal or a pipe, as text or as JSON lines, and a log file on request."""

import json
import logging
import os
import shutil
import sys
import threading
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, TextIO
from uuid import uuid4

import click

from transform_assets.core.secrets import Secrets
from transform_assets.graph.results import Level, Listener

_RANKS = {"debug": 0, "info": 1, "warn": 2, "error": 3, "none": 4}
_ERASE_LINE = "\r\x1b[K"


class Console(Listener):
    def __init__(self, flags: Mapping[str, Any], secrets: Secrets):
        self.secrets = secrets
        self._flags = flags
        self.invocation_id = str(uuid4())
        self._lock = threading.Lock()
        self._status = ""
        # Dagster swaps the process's streams while a run lasts.
        self._stdout, self._stderr = sys.stdout, sys.stderr
        self._min_rank = _RANKS["debug" if flags["debug"] else "error" if flags["quiet"] else flags["log_level"]]
        self._colors = None if flags["use_colors"] and not os.environ.get("NO_COLOR") else False
        self.is_json = flags["log_format"] == "json"
        is_terminal = self._stdout.isatty() and os.environ.get("TERM") != "dumb"
        self.is_live = is_terminal and not self.is_json and self._min_rank <= _RANKS["info"]
        self._file = _log_file(flags) if flags["log_path"] else None

    def message(self, level: Level, text: str) -> None:
        if level == "print":
            if self._flags["print"]:
                self.output(self.secrets.mask(text))
        elif level in ("warning", "error"):
            label = click.style(f"{level.capitalize()}:", fg="yellow" if level == "warning" else "red", bold=True)
            self.event("warn" if level == "warning" else level, f"{label} {text}", stream=self._stderr)
        else:
            self.event(level, text)

    def event(
        self,
        level: str,
        text: str,
        name: str = "Note",
        data: Mapping[str, Any] | None = None,
        *,
        stream: TextIO | None = None,
        on_screen: str | None = None,
    ) -> None:
        """`level` is one of --log-level's. `name` and `data` are what dbt's JSON log has for such a message.

        `on_screen` takes the text's place where people read it, and reaches neither the log file nor JSON logs.
        """
        text = self.secrets.mask(text)
        with self._lock:
            if self._file and _RANKS[level] >= _RANKS[self._flags["log_level_file"]]:
                line = self._line(self._flags["log_format_file"], level, click.unstyle(text), name, data)
                self._file.emit(logging.makeLogRecord({"msg": line}))
            if _RANKS[level] >= self._min_rank:
                text = self.secrets.mask(on_screen) if on_screen and not self.is_json else text
                line = self._line(self._flags["log_format"], level, text, name, data)
                self._write(f"{line}\n", self._stdout if self.is_json else stream or self._stdout)

    def output(self, *texts: str) -> None:
        """What the command was asked for. It is printed bare, under --quiet too, and the caller has masked it."""
        with self._lock:
            lines = (self._line("json", "info", text, "PrintEvent", None) if self.is_json else text for text in texts)
            self._write("".join(f"{line}\n" for line in lines), self._stdout)

    def status(self, text: str) -> None:
        """A line that stays below all others on a terminal, until the next one replaces it."""
        with self._lock:
            self._write("", self._stdout, status=self.secrets.mask(text)[: shutil.get_terminal_size().columns - 1])

    def close(self) -> None:
        if self._status:
            self.status("")
        if self._file:
            self._file.close()

    def _line(self, format: str, level: str, text: str, name: str, data: Mapping[str, Any] | None) -> str:
        now = datetime.now(UTC)
        if format == "json":
            text = click.unstyle(text)
            info = {
                "name": name,
                "level": level,
                "msg": text,
                "ts": f"{now:%Y-%m-%dT%H:%M:%S.%fZ}",
                "invocation_id": self.invocation_id,
                "pid": os.getpid(),
                "thread": threading.current_thread().name,
            }
            return json.dumps({"data": self._masked(data) if data else {"msg": text}, "info": info}, default=str)
        if format == "debug":
            return f"{now.astimezone():%H:%M:%S.%f} [{level:5}] [{threading.current_thread().name}]: {text}"
        return f"{now.astimezone():%H:%M:%S}  {text}" if text else ""

    def _masked(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            return {self._masked(key): self._masked(value) for key, value in data.items()}
        if isinstance(data, list):
            return list(map(self._masked, data))
        return self.secrets.mask_names(data) if isinstance(data, str) else data

    def _write(self, text: str, stream: TextIO, status: str | None = None) -> None:
        try:
            if self._status:
                self._stdout.write(_ERASE_LINE)
                self._stdout.flush()
            click.echo(text, stream, nl=False, color=self._colors)
            self._status = self._status if status is None else status
            if self._status:
                click.echo(self._status, self._stdout, nl=False)
        except BrokenPipeError:
            # The reader, such as `head`, has gone. That must not end a build halfway.
            with open(os.devnull, "w") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), stream.fileno())


def _log_file(flags: Mapping[str, Any]) -> logging.Handler:
    from logging.handlers import RotatingFileHandler

    folder, size = flags["log_path"], flags["log_file_max_bytes"]
    folder.mkdir(parents=True, exist_ok=True)
    return RotatingFileHandler(folder / "dbt.log", maxBytes=size, backupCount=5, encoding="utf-8")
