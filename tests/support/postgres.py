"""A real PostgreSQL on loopback. A conftest imports the fixtures that its tests use."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

# PostgreSQL refuses to run as root.
_USER = {"user": "postgres"} if getattr(os, "geteuid", lambda: 1)() == 0 else {}


def _programs():
    """Debian keeps them off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else shutil.which("initdb")
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._data = programs, Path(folder) / "data"
        self._numbers = itertools.count()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        if _USER:
            shutil.chown(folder, **_USER)
        self._run("initdb", "-U", "fanfold", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -F"
        self._run("pg_ctl", "start", "-w", "-l", self._data / "log", "-o", options)

    def stop(self):
        if (self._data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "-w", "-m", "fast")

    def new_database(self):
        """The URL of an empty one."""
        import psycopg

        server, name = f"postgresql://fanfold@127.0.0.1:{self.port}", f"test{next(self._numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._data, *arguments]
        done = subprocess.run(command, cwd="/", capture_output=True, text=True, **_USER)
        assert done.returncode == 0, done.stderr


_shared = pytest.StashKey()


@pytest.fixture
def postgres(pytestconfig):
    """One server for the whole run. A test that calls `stop()` must `start()` it again."""
    if _shared not in pytestconfig.stash:
        pytest.importorskip("psycopg", reason="psycopg, from the extra `team`, is not installed")
        if not (programs := _programs()):
            pytest.skip("PostgreSQL is not installed")
        folder = tempfile.mkdtemp(prefix="fanfold-postgres-")
        pytestconfig.add_cleanup(lambda: shutil.rmtree(folder))
        server = Postgres(programs, folder)
        pytestconfig.add_cleanup(server.stop)
        server.start()
        pytestconfig.stash[_shared] = server
    return pytestconfig.stash[_shared]


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """Where an empty archive of each kind can be: a path, then a URL."""
    if request.param == "sqlite":
        return str(tmp_path / "archive" / "archive.db")
    return request.getfixturevalue("postgres").new_database()
