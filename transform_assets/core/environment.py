"""A project's environment variables, and lending those of its .env to the process.

libpq, git, cloud clients and Python models read the process's environment. There is only one, while each project has
a .env of its own. So the variables are exported only while their project works, and projects that differ take turns.
"""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# Lists the exported names, so that no load takes them for the shell's, here or in a child process.
_EXPORTED = "TA_FROM_DOTENV"
_turn = threading.Condition()
_users: list[int] = []  # the threads that rely on what is exported now
_between_turns: dict[str, str] = {}


class Environment(dict[str, str]):
    """The shell's variables, over those of a .env file."""

    def __init__(self, shell: Mapping[str, str], dotenv: Mapping[str, str]):
        self._added = {name: value for name, value in dotenv.items() if name not in shell}
        super().__init__({**shell, **self._added})

    @contextmanager
    def exported(self) -> Iterator[None]:
        """The process has these variables, and none of another .env. Waits while another is in use."""
        thread = threading.get_ident()
        with _turn:
            _turn.wait_for(lambda: not _users or thread in _users or _exported() == self._added)
            if not _users:
                _replace_between_turns(_exported())
                _export(self._added)
            _users.append(thread)
        try:
            yield
        finally:
            with _turn:
                _users.remove(thread)
                if not _users:
                    _export(_between_turns)
                    _turn.notify_all()

    @contextmanager
    def exported_between_turns(self) -> Iterator[None]:
        """For a whole command: the process has these variables whenever no project needs its own."""
        with self.exported():
            before = _replace_between_turns(self._added)
        try:
            yield
        finally:
            with self.exported():
                _replace_between_turns(before)


def shell_variables() -> dict[str, str]:
    """The process's environment without what came from a .env."""
    with _turn:
        lent = {_EXPORTED, *_exported()}
        return {name: value for name, value in os.environ.items() if name not in lent}


def _replace_between_turns(values: dict[str, str]) -> dict[str, str]:
    global _between_turns
    before, _between_turns = _between_turns, values
    return before


def _exported() -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ.get(_EXPORTED, "").split("=") if name in os.environ}


def _export(values: Mapping[str, str]) -> None:
    before = _exported()
    if before != values:
        for name in (_EXPORTED, *before):
            os.environ.pop(name, None)
        if values:
            os.environ.update({_EXPORTED: "=".join(values), **values})  # no name can hold a "="
