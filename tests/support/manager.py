"""A service manager for tests, and a look at all the files in a home."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.doors import wait_for


class Manager:
    """Puts a stand-in for `systemctl` into `folder`, which belongs at the head of the PATH."""

    def __init__(self, folder):
        if not shutil.which("systemd-socket-activate", path=os.defpath):
            pytest.skip("systemd-socket-activate is not installed")
        self.folder = folder
        folder.mkdir(exist_ok=True)
        shutil.copy(Path(__file__).with_name("systemctl.py"), folder)
        words = shlex.join([sys.executable, "-S", str(folder / "systemctl.py")])
        (folder / "systemctl").write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        (folder / "systemctl").chmod(0o755)

    def __call__(self, *arguments):
        subprocess.run([self.folder / "systemctl", "--user", *arguments], check=True)

    @property
    def pid(self):
        """The service's. It changes each time that the service has ended."""
        return int(wait_for((self.folder / "service.pid").read_text))

    def kill_service(self):
        os.kill(pid := self.pid, signal.SIGKILL)
        wait_for(lambda: self.pid != pid)

    @contextmanager
    def killing_at(self, path):
        """Kills the service once a file appears, and then deletes the file."""

        def watch():
            wait_for(path.exists, 120)
            self.kill_service()
            path.unlink()

        (thread := threading.Thread(target=watch, daemon=True)).start()
        yield
        thread.join()


def tree(folder):
    """Every name below a folder, with its mode and its bytes or its link's target."""
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode,
            path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in folder.rglob("*")
    }
