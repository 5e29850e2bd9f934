"""Deleting on a file system that has not one block left."""

import gzip
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from fanfold import Context
from support import Conversation, wait_for
from support.doors import FANFOLD

UNSHARE = ["unshare", "--map-root-user", "--mount"]
RELEASED = Path(__file__).parents[1] / "archive/released/version-1.db.gz"


class Disk:
    """The home, as a file system of 24 MB that only the processes of `command` have mounted."""

    def __init__(self, home, holder):
        self.path = Path(f"/proc/{holder.pid}/root{home}")
        self.command = [
            "nsenter",
            f"-t{holder.pid}",
            "-U",
            "-m",
            "--preserve-credentials",
            *FANFOLD,
        ]

    def fill(self):
        with pytest.raises(OSError, match="No space"), open(self.path / "ballast", "ab") as file:
            file.write(bytes(24 << 20))

    def run(self, *arguments):
        done = subprocess.run([*self.command, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def holds(self, word):
        return any(word.encode() in path.read_bytes() for path in self.path.glob("archive.db*"))

    def titles(self, scratch):
        """Of a copy, which is checked."""
        shutil.copytree(self.path, copy := scratch / "copy")
        with closing(sqlite3.connect(copy / "archive.db")) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        with Context(archive=copy / "archive.db") as context:
            return {found.title for found in context.conversations() if context.history(found.id)}


@pytest.fixture
def disk(home):
    if not shutil.which("nsenter") or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("needs Linux's user namespaces")
    home.mkdir()
    script = f"mount -t tmpfs -o size=24m tmpfs {home} && echo && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*UNSHARE, "sh", "-c", script], **pipes) as holder:
        assert holder.stdout.readline()
        yield Disk(home, holder)


def bulky(title, url=None, messages=40):
    """About 50 kB of archive for each message."""
    chance, client = random.Random(title), Conversation("chat", url).user(title)
    for _ in range(messages):
        client.assistant(chance.randbytes(50_000).hex()).user("Go on.")
    return client


def released_archive(path):
    """With two more conversations. Returns the titles of all."""
    path.write_bytes(gzip.decompress(RELEASED.read_bytes()))
    with Context(archive=path, enabled=False) as context:
        for title in ("Keep persimmons.", "Lose quinces."):
            context.prepare(bulky(title).body())
        return {found.title for found in context.conversations()}


@pytest.mark.parametrize("running", [True, False], ids=["beside a proxy", "after a crash"])
def test_a_disk_that_filled_up_under_a_proxy(disk, serve_process, provider, tmp_path, running):
    provider.window = 10**9
    proxy = serve_process("--enabled", "false", command=disk.command)
    for title in ("Keep persimmons.", "Lose quinces."):
        bulky(title, proxy.url, 20).send()
    wait_for(lambda: len(json.loads(disk.run("list", "--json"))) == 2)
    disk.fill()
    bulky("Too late.", proxy.url).send()
    wait_for(lambda: "disk is full" in proxy.log)
    if not running:
        proxy.stop()
    assert disk.holds("quinces")
    assert "Deleted 1 conversation" in disk.run("delete", "last", "--yes")
    assert not disk.holds("quinces") and "Keep persimmons." in disk.titles(tmp_path)
    assert shutil.disk_usage(disk.path).free > 1_000_000


def test_a_disk_that_fills_up_again_after_a_deletion(disk, serve_process, provider):
    provider.window = 10**9
    proxy = serve_process("--enabled", "false", command=disk.command)
    for title in ("Lose medlars.", "Lose quinces."):
        bulky(title, proxy.url, 20).send()
    wait_for(lambda: len(json.loads(disk.run("list", "--json"))) == 2)
    for word in ("quinces", "medlars"):
        disk.fill()
        assert disk.holds(word)
        disk.run("delete", "last", "--yes")
        assert not disk.holds(word)


@pytest.mark.parametrize("command", ["delete last --yes", "prune --older-than 0s"])
def test_a_released_archive_with_no_room_reserved(disk, tmp_path, command):
    titles = released_archive(tmp_path / "archive.db")
    shutil.copy(tmp_path / "archive.db", disk.path)
    disk.fill()
    assert "quinces" in disk.run("export", "last")
    disk.run(*command.split())
    assert not disk.holds("quinces")
    assert disk.titles(tmp_path) == (titles - {"Lose quinces."} if "delete" in command else set())


def test_a_log_with_no_room_to_be_copied_says_how_much_to_free(disk, tmp_path):
    """As a released proxy leaves it: the newest pages are only in the log, and nothing is spare."""
    path = tmp_path / "archive.db"
    titles = released_archive(path)
    with closing(sqlite3.connect(path)) as reader, Context(archive=path, enabled=False) as context:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM schema")  # which holds every checkpoint back
        assert context.prepare(bulky("Lose medlars.").body()).conversation
        for name in ("archive.db", "archive.db-wal", "archive.db-shm"):
            subprocess.run(["cp", tmp_path / name, disk.path], check=True)
    disk.fill()
    refused = subprocess.run([*disk.command, "delete", "last", "--yes"], capture_output=True)
    needed = int(re.search(rb"free (\d+) MB", refused.stderr)[1]) * 1_000_000
    assert refused.returncode == 1 and needed <= 5_000_000
    os.truncate(ballast := disk.path / "ballast", ballast.stat().st_size - needed)
    assert "Deleted 1 conversation" in disk.run("delete", "last", "--yes")
    assert not disk.holds("medlars") and disk.titles(tmp_path) == titles
