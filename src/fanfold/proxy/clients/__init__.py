"""Points each known client at the proxy, without changing any of its files."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from fanfold.errors import InputError
from fanfold.plugins.files import HOOKUP_VARIABLE
from fanfold.proxy.clients import claude, codex, gemini, generic, goose, opencode, pi
from fanfold.proxy.clients.launch import Launch

_CLIENTS: dict[str, Callable[[Launch], None]] = {
    "claude": claude.configure,
    "codex": codex.configure,
    "gemini": gemini.configure,
    "goose": goose.configure,
    "mini": generic.configure_mini,
    "opencode": opencode.configure,
    "pi": pi.configure,
}

__all__ = ["Launch", "configure"]


def configure(launch: Launch) -> None:
    """Rewrites the launch's arguments and environment for the client that it names."""
    name = Path(launch.program).stem.lower()
    if not launch.proxied and (name != "claude" or launch.upstream):
        raise InputError("--no-proxy is for Claude Code alone, and takes no --upstream")
    _CLIENTS.get(name, generic.configure)(launch)
    launch.environment[HOOKUP_VARIABLE] = msgspec.json.encode(launch.hookup).decode()
