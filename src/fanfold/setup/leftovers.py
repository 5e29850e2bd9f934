"""Finds a service's address in a client's files, where the journal has no record of writing it.

It may have come with dotfiles from another machine, or have outlived its FANFOLD_HOME.
"""

import re

from fanfold.proxy.clients import Launch
from fanfold.setup.clients import CLIENTS
from fanfold.setup.files import read_file
from fanfold.setup.journal import Journal
from fanfold.setup.record import ROUTED_URL

_FILES = ("settings.json", "config.toml", "config.yaml", "*/fanfold.js")  # in a client's folder
_COMMENT = re.compile(r"^[ \t]*(?:#|//).*", re.MULTILINE)


def find_leftover(name: str, launch: Launch) -> str:
    """The problem and its cure, if there is one."""
    written = "".join(patch.after for patch in Journal().patches(name).values())
    for path in (path for pattern in _FILES for path in CLIENTS[name].folder(launch).glob(pattern)):
        for address in ROUTED_URL.finditer(_COMMENT.sub("", read_file(path) or "")):
            if address[1] not in written:
                cure = "delete that file" if path.suffix == ".js" else "take that address out"
                return (
                    f"{path} sends its requests to {address[0].rpartition('/')[0]}, for a `fanfold "
                    f"on` that is over, or was of another machine or FANFOLD_HOME: {cure}"
                )
    return ""
