"""A throwaway PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import psycopg

PASSWORD = "kumquat-0815"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program_folder():
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda file: float(file.parts[-3]))
    initdb = installed[-1] if installed else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.login = {"host": "127.0.0.1", "port": self.port, "user": "postgres", "password": PASSWORD}

    def _run(self, program, *arguments):
        # PostgreSQL refuses to run as root.
        user = "postgres" if os.geteuid() == 0 else None
        command = [program_folder() / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def create(self):
        (self.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            shutil.chown(self.folder, "postgres")
        self._run("initdb", "-U", "postgres", "-A", "md5", "--pwfile", "password", "-E", "UTF8", "--locale=C", "-N")

    def start(self):
        options = f"-p {self.port} -k {self.folder} -c listen_addresses=127.0.0.1 -c fsync=off -c timezone=UTC"
        self._run("pg_ctl", "-o", options, "-l", self.folder / "log", "start")

    def stop(self):
        self._run("pg_ctl", "-m", "immediate", "stop")

    @contextmanager
    def database(self):
        """A new database, as a profile's output."""
        name = f"test_{uuid4().hex[:12]}"
        self._admin(f"create database {name}")
        yield {"type": "postgres", "dbname": name, **self.login}
        self._admin(f"drop database {name} with (force)")

    def _admin(self, statement):
        with psycopg.connect(dbname="postgres", autocommit=True, **self.login) as connection:
            connection.execute(statement)


@contextmanager
def running_server():
    with tempfile.TemporaryDirectory(prefix="ta-postgres-") as folder:
        server = Server(Path(folder))
        server.create()
        server.start()
        try:
            yield server
        finally:
            server.stop()
