"""The user's service manager. It holds the port, and starts fanfold when a request comes."""

import os
import plistlib
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Protocol

from fanfold.errors import FanfoldError, InputError
from fanfold.setup.changes import AddFile
from fanfold.setup.launcher import launcher_path
from fanfold.setup.record import HOST, state_folder

_SERVE, _MOVE = ("serve", "--service"), ("on", "--move")
_TIMEOUT = 120  # seconds; stopping waits for open requests


class ServiceManager(Protocol):
    name: str
    suffix: str  # of one of its files

    @property
    def log(self) -> str:
        """The command that shows the service's log."""

    def is_running(self) -> bool: ...
    def is_enabled(self) -> bool: ...
    def files(self, port: int) -> list[AddFile]: ...
    def start(self, again: bool) -> None:
        """Listens now and at each login. `again` ends a service that runs, if its files changed."""

    def stop(self) -> None: ...
    def forget(self) -> None:
        """Takes note that the files are gone."""


class Systemd:
    name, suffix = "systemd", ".socket"
    log = "journalctl --user -u fanfold-on"
    _SOCKET, _SERVICE, _MOVER = "fanfold-on.socket", "fanfold-on.service", "fanfold-on-move.service"

    def is_running(self) -> bool:
        return not self._try("show-environment")

    def is_enabled(self) -> bool:
        return not self._try("is-enabled", self._SOCKET)

    def files(self, port: int) -> list[AddFile]:
        units = {
            self._SOCKET: [
                *("[Unit]", "Description=The port of fanfold", f"OnFailure={self._MOVER}"),
                *("[Socket]", f"ListenStream={HOST}:{port}"),
                *("[Install]", "WantedBy=sockets.target"),
            ],
            # It needs no Restart=, since the next connection starts it again.
            self._SERVICE: [
                *("[Unit]", "Description=Fanfold", f"Requires={self._SOCKET}"),
                *(f"After={self._SOCKET}", "StartLimitIntervalSec=0"),
                *("[Service]", self._exec_start(_SERVE), "SyslogIdentifier=fanfold"),
                # Quick failures, as in mid-upgrade, would make systemd close the socket for good.
                """ExecStopPost=/bin/sh -c '[ "$$SERVICE_RESULT" != exit-code ] || sleep 1'""",
            ],
            self._MOVER: [
                *("[Unit]", "Description=Moves fanfold off a port that another program took"),
                *("[Service]", "Type=oneshot", self._exec_start(_MOVE)),
            ],
        }
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser()
        return [
            AddFile(folder / "systemd/user" / name, "\n".join([*lines, ""]), 0o644)
            for name, lines in units.items()
        ]

    def start(self, again: bool) -> None:
        _require(self._try("daemon-reload"))
        if again:
            self._try("stop", self._SOCKET, self._SERVICE)
        self._try("reset-failed", self._SOCKET)
        _require(self._try("enable", "--now", self._SOCKET))

    def stop(self) -> None:
        self._try("disable", "--now", self._SOCKET)
        self._try("stop", self._SERVICE)

    def forget(self) -> None:
        self._try("daemon-reload")

    @staticmethod
    def _try(*arguments: str) -> str:
        return _failure("systemctl", "--user", *arguments)

    @staticmethod
    def _exec_start(arguments: tuple[str, ...]) -> str:
        # Through sh, since systemd refuses a program with a quote in its path.
        escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$", "\n": "\\n"}
        path = "".join(escapes.get(character, character) for character in str(launcher_path()))
        return f'ExecStart=/bin/sh "{path}" {" ".join(arguments)}'


class Launchd:
    name, suffix = "launchd", ".plist"
    _SERVICE, _MOVER = "fanfold.on", "fanfold.on-move"

    @property
    def log(self) -> str:
        return f"tail '{state_folder() / 'service.log'}'"

    def is_running(self) -> bool:
        return not _failure("launchctl", "print", self._domain())

    def is_enabled(self) -> bool:
        return not _failure("launchctl", "print", f"{self._domain()}/{self._SERVICE}")

    def files(self, port: int) -> list[AddFile]:
        address = {"SockNodeName": HOST, "SockServiceName": str(port), "SockFamily": "IPv4"}
        jobs: dict[str, tuple[tuple[str, ...], dict[str, object]]] = {
            self._SERVICE: (_SERVE, {"Sockets": {"proxy": address}, "ThrottleInterval": 1}),
            self._MOVER: (_MOVE, {"RunAtLoad": True}),
        }
        files = []
        for label, (arguments, more) in jobs.items():
            job = {
                "Label": label,
                "ProgramArguments": [str(launcher_path()), *arguments],
                "ProcessType": "Interactive",
                "StandardErrorPath": str(state_folder() / "service.log"),
            }
            files.append(AddFile(self._path(label), plistlib.dumps(job | more).decode(), 0o644))
        return files

    def start(self, again: bool) -> None:
        """The other job is for logins, and is loaded at the next."""
        if again:
            _failure("launchctl", "bootout", f"{self._domain()}/{self._SERVICE}")
        deadline = time.monotonic() + _TIMEOUT
        while again and self.is_enabled() and time.monotonic() < deadline:
            time.sleep(0.2)  # bootout returns before the job has gone
        if not self.is_enabled():
            plist = str(self._path(self._SERVICE))
            _require(_failure("launchctl", "bootstrap", self._domain(), plist))

    def stop(self) -> None:
        for label in (self._SERVICE, self._MOVER):
            _failure("launchctl", "bootout", f"{self._domain()}/{label}")

    def forget(self) -> None:
        """launchd reads its folder only at a login."""

    @staticmethod
    def _domain() -> str:
        return f"gui/{os.getuid()}"

    @staticmethod
    def _path(label: str) -> Path:
        return Path.home() / "Library/LaunchAgents" / f"{label}.plist"


MANAGERS: dict[str, ServiceManager] = {"systemd": Systemd(), "launchd": Launchd()}
NATIVE = "launchd" if sys.platform == "darwin" else "systemd"


def find_manager() -> ServiceManager | None:
    manager = MANAGERS[NATIVE]
    return manager if manager.is_running() else None


def inherited_socket() -> socket.socket:
    """The listening socket that the service manager passed to this process."""
    if os.environ.get("LISTEN_PID") == str(os.getpid()):
        found = socket.socket(fileno=3)
        found.set_inheritable(False)
        return found
    if sys.platform == "darwin":
        import ctypes

        descriptors, count = ctypes.POINTER(ctypes.c_int)(), ctypes.c_size_t()
        activate = ctypes.CDLL(None).launch_activate_socket
        if not activate(b"proxy", ctypes.byref(descriptors), ctypes.byref(count)) and count.value:
            return socket.socket(fileno=descriptors[0])
    raise InputError(
        "--service is for the service manager, which passes a socket: see `fanfold on`"
    )


def _failure(*command: str) -> str:
    """Runs a command. Returns why it failed, or nothing."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{command[0]} failed: {error}"
    said = " ".join(done.stderr.split())
    return f"`{' '.join(command)}` failed: {said}" if done.returncode else ""


def _require(failure: str) -> None:
    if failure:
        raise FanfoldError(failure)
