"""A private PostgreSQL server on a unix socket, for tests and benchmarks."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path


def find_programs():
    """The folder of initdb and pg_ctl, on PATH or where Debian keeps them; None if there is none."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


class Server:
    PASSWORD = "s3cret-word"

    def __init__(self, folder):
        self.folder = folder
        self.numbers = count()
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None
        (folder / "password").write_text(self.PASSWORD)
        if self.user:
            shutil.chown(folder, self.user)
            shutil.chown(folder / "password", self.user)
        self.run(
            "initdb", "-U", "sojourn", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-sync"
        )

    def run(self, program, *arguments):
        command = [find_programs() / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self.run(
            "pg_ctl", "start", "-w", "-l", "server.log", "-o", f"-c listen_addresses='' -k {self.folder}"
        )

    def stop(self):
        """Stop as a crash would, without a checkpoint."""
        self.run("pg_ctl", "stop", "-w", "-m", "immediate")

    def url(self, name):
        return f"postgresql://sojourn:{self.PASSWORD}@/{name}?host={self.folder}"

    def new_database(self):
        import psycopg

        name = f"experiment_{next(self.numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


def find_pgbouncer():
    return shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


@contextmanager
def pooled(server, url):
    """Put PgBouncer before a database, handing its two sessions round by transaction. Yields its URL."""
    (server.folder / "users.txt").write_text(f'"sojourn" "{server.PASSWORD}"')
    (server.folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={server.folder}\n[pgbouncer]\n"
        f"unix_socket_dir = {server.folder}\nlisten_port = 6432\nauth_type = scram-sha-256\n"
        "auth_file = users.txt\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    command, socket = [find_pgbouncer(), "-q", "pgbouncer.ini"], server.folder / ".s.PGSQL.6432"
    with subprocess.Popen(command, user=server.user, cwd=server.folder) as process:
        try:
            while not socket.exists() and process.poll() is None:
                time.sleep(0.02)
            yield f"{url}&port=6432"
        finally:
            process.terminate()
    socket.unlink(missing_ok=True)
