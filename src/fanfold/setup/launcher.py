"""The script through which clients and the service start fanfold, wherever an upgrade puts it."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from fanfold.settings import fields, home, overriding_variable
from fanfold.setup.changes import AddFile
from fanfold.setup.record import state_folder

_NETWORK = ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file", "ssl_cert_dir")


def launcher_path() -> Path:
    return state_folder() / ("launcher.cmd" if sys.platform == "win32" else "launcher")


def carried_variables() -> dict[str, str]:
    """The variables of this shell that the service needs, and would not inherit."""
    names = {overriding_variable(name) for name in fields()} | {"FANFOLD_OFFLINE"}
    found = {k: v for k, v in sorted(os.environ.items()) if k in names or k.lower() in _NETWORK}
    if (database := found.get("FANFOLD_DATABASE")) and "://" not in database:
        found["FANFOLD_DATABASE"] = os.path.abspath(os.path.expanduser(database))
    return found


def launcher_file() -> AddFile:
    if sys.platform == "win32":
        lines = [
            "@echo off",
            f'set "FANFOLD_HOME={home()}"',
            f'"{sys.executable}" -P -m fanfold %*',
        ]
        return AddFile(launcher_path(), "\r\n".join([*lines, ""]))
    variables = {"FANFOLD_HOME": str(home())} | carried_variables()
    python, package = shlex.quote(sys.executable), shlex.quote(str(Path(__file__).parents[1]))
    folders = dict.fromkeys(filter(os.path.isabs, os.get_exec_path()))
    lines = [
        "#!/bin/sh",
        "# Written by `fanfold on`. It starts fanfold, wherever an upgrade has put it.",
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        *(f'[ -x {link} ] && exec {link} "$@"' for link in map(shlex.quote, _installed_link())),
        f'[ -x {python} ] && [ -d {package} ] && exec {python} -P -m fanfold "$@"',
        f'export PATH={shlex.quote(os.pathsep.join(folders))}:"$PATH"',
        'exec fanfold "$@"',
    ]
    return AddFile(launcher_path(), "\n".join([*lines, ""]), 0o700)


def launcher_problem() -> str:
    """Why it doesn't start fanfold, if it doesn't."""
    try:
        command = [str(launcher_path()), "--version"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        return f"{launcher_path()} can't be run ({error.strerror})"
    return f"{launcher_path()} no longer finds fanfold" if done.returncode else ""


def _installed_link() -> list[str]:
    """The link to this installation that its installer moves at an upgrade, if there is one."""
    found, own = shutil.which("fanfold"), Path(sys.executable).with_name("fanfold")
    is_link = found and Path(found) != own and Path(found).resolve() == own.resolve()
    return [os.path.abspath(found)] if found and is_link else []
