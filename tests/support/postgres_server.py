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
_USER = "postgres" if os.geteuid() == 0 else None  # the servers refuse to run as root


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
        command = [program_folder() / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=_USER, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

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


@contextmanager
def running_pooler(server):
    """The port of a PgBouncer in transaction mode, which hands out three sessions in turn."""
    port = free_port()
    users, settings = server.folder / "users.txt", server.folder / "pgbouncer.ini"
    users.write_text(f'"postgres" "{PASSWORD}"\n')
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = md5\nauth_file = {users}\n"
        "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\nlog_connections = 0\n"
        "log_disconnections = 0\n"
    )
    program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
    with subprocess.Popen([program, settings], user=_USER, stderr=subprocess.PIPE, text=True) as pooler:
        try:
            assert any("process up" in line for line in pooler.stderr), "PgBouncer did not start"
            yield port
        finally:
            pooler.kill()
