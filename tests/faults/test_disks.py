"""A home that can't be written, and a disk that fills up."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from faults.load import FLAGS, Load

from support import Conversation, wait_for
from support.doors import FANFOLD

# Root writes anywhere until it gives that right up.
OBEDIENT = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

pytestmark = pytest.mark.skipif(not shutil.which("setpriv"), reason="needs Linux's setpriv")


def make_read_only(folder):
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o500 if path.is_dir() else 0o400)
    probe = subprocess.run([*OBEDIENT, "touch", folder / "probe"], capture_output=True)
    assert b"denied" in probe.stderr


def obediently(*arguments):
    done = subprocess.run([*OBEDIENT, *FANFOLD, *map(str, arguments)], capture_output=True)
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return done


@pytest.fixture
def used_home(home, serve):
    proxy = serve()
    Conversation("chat", proxy.url).ask("The vault opens at dawn.")
    proxy.stop()
    make_read_only(home)


@pytest.mark.parametrize("used", [False, True], ids=["new", "used"])
def test_the_proxy_folds_in_a_read_only_home(serve_process, provider, home, request, used):
    request.getfixturevalue("used_home") if used else make_read_only(home.parent)
    proxy = serve_process(*FLAGS, "--log-requests", "true", command=[*OBEDIENT, *FANFOLD])
    Conversation("messages", proxy.url).user("Port it.").loop(provider, 25, thinking="Hm.")
    assert "Port it." in provider.last.fold and not re.search(r"\bm\d+\b", provider.last.fold)
    assert proxy.log.count("can't be used") == 1 and "Traceback" not in proxy.log


def test_a_read_only_archive_can_be_read(used_home):
    assert b"vault" in obediently("export", "last").stdout
    assert b"vault" in obediently("search", "dawn").stdout


@pytest.mark.soak
@pytest.mark.parametrize(
    "command", ["pin last Mind.", "delete last --yes", "config set budget 9k", "import FILE"]
)
def test_a_command_that_must_write_says_why_it_cannot(used_home, home, command):
    example = Path(__file__).parents[2] / "examples/session.json"
    done = obediently(*(example if word == "FILE" else word for word in command.split()))
    assert done.returncode in (1, 2) and str(home) in done.stderr.decode()


@pytest.mark.soak
def test_a_disk_that_fills_up_and_is_cleared(serve_process, provider, home, tmp_path):
    """The home is a file system of 20 MB, which only the proxy's process has mounted."""
    home.mkdir()
    mounted = f'mount -t tmpfs -o size=20m tmpfs {home} && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounted, "sh", *FANFOLD]
    proxy = serve_process(*FLAGS, command=command)
    disk = Path(f"/proc/{proxy.pid}/root{home}")
    with Load(provider) as load:
        load.urls = [proxy.url]
        load.wait(60)
        with pytest.raises(OSError, match="No space"):
            (disk / "ballast").write_bytes(bytes(20 << 20))
        wait_for(lambda: "disk is full" in proxy.log, timeout=240)
        load.wait(100)
        (disk / "ballast").unlink()
        wait_for(lambda: "fold-" in load.last_fold, timeout=240)
    proxy.send_signal(signal.SIGSTOP)  # the file system ends with it
    shutil.copytree(disk, tmp_path / "copy")
    load.check(tmp_path / "copy/archive.db")
    print(f"\nA full disk: {dict(load.counts)}")
    assert load.counts["folds without refs"] and "Traceback" not in proxy.log
