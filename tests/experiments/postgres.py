"""A private PostgreSQL server on a unix socket, for tests and benchmarks."""

import os
import shutil
import subprocess
import tempfile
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
