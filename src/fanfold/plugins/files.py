"""Writes out each client's plug-in: a shim from `shims/`, and how it reaches fanfold."""

import json
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec

from fanfold.session_ids import SESSION_HEADER
from fanfold.status.client import PLUGIN_VARIABLE, PROXY_VARIABLE
from fanfold.status.line import BYPASSED

# A `Hookup` as JSON. `fanfold run` sets it, and it overrules that of an installed plug-in.
HOOKUP_VARIABLE = "FANFOLD_HOOKUP"
# On an answer from a service that has not sent the request on, so that a plug-in may.
DECLINED_HEADER = "x-fanfold-declined"
REFRESH = 5  # seconds between two runs of the status line, besides those after each reply

# By action: the command's name, what it does, and what follows it.
_COMMANDS = {
    "fold": ("fold", "Fold this conversation now", "[focus]"),
    "pin": ("fold-pin", "Keep a text word for word in every fold, or list the pins", "[text]"),
    "unpin": ("fold-unpin", "Remove a pin", "<its start>"),
    "console": ("fold-console", "Open this conversation in fanfold's console", ""),
}


class Hookup(msgspec.Struct, frozen=True):
    """How a plug-in reaches fanfold."""

    command: tuple[str, ...]  # that runs fanfold
    url: str  # the server's
    relay: str = ""  # the URL that takes requests which name their own destination
    variables: dict[str, str] = {}  # that the command needs to find the server's archive


def status_line(hookup: Hookup) -> dict[str, Any]:
    """Claude Code's `statusLine` setting."""
    program, *arguments = hookup.command
    words = [Path(program).as_posix(), *arguments, "status"]
    return {"type": "command", "command": shlex.join(words), "refreshInterval": REFRESH}


def claude_plugin(hookup: Hookup, supplies_folds: bool) -> dict[str, str]:
    """The files of its folder. It `supplies_folds` where requests don't go through the proxy."""
    manifest = {"name": "fanfold", "description": "Fold, pin and open the console."}
    module = _script(hookup, "claude.js", suppliesFolds=supplies_folds)
    # Claude Code takes a variable's name only as a literal.
    module = module.replace("$PLUGIN_VARIABLE", PLUGIN_VARIABLE)
    return {
        ".claude-plugin/plugin.json": json.dumps(manifest),
        "hooks/hooks.json": json.dumps({"modules": ["./fanfold.js"]}),
        "hooks/fanfold.js": module.replace("$PROXY_VARIABLE", PROXY_VARIABLE),
    }


def pi_extension(hookup: Hookup) -> str:
    return _node_script(hookup, "pi.js")


def opencode_plugin(hookup: Hookup) -> str:
    return _node_script(hookup, "opencode.js")


def _node_script(hookup: Hookup, shim: str) -> str:
    headers = {"sessionHeader": SESSION_HEADER, "declinedHeader": DECLINED_HEADER}
    others = {"hookupVariable": HOOKUP_VARIABLE, "refresh": REFRESH, "bypassed": BYPASSED}
    return _script(hookup, "node.js", shim, **headers, **others)


def _script(hookup: Hookup, *shims: str, **constants: object) -> str:
    commands = [
        {"action": action, "name": name, "description": description, "hint": hint}
        for action, (name, description, hint) in _COMMANDS.items()
    ]
    constants |= {"installed": msgspec.to_builtins(hookup), "commands": commands}
    lines = [f"const {name} = {json.dumps(value)};" for name, value in constants.items()]
    sources = [(files(__package__) / "shims" / shim).read_text("utf-8") for shim in shims]
    return "\n".join(["// Written by fanfold.", *lines, "", *sources])
