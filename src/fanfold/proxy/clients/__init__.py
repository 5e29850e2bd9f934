"""How each known client is pointed at the proxy, without a change to any of its files."""

from collections.abc import Callable
from pathlib import Path

from fanfold.proxy.clients import claude, codex, goose, opencode, other, pi
from fanfold.proxy.clients.launch import Launch

_KNOWN: dict[str, Callable[[Launch], None]] = {
    "claude": claude.wire,
    "codex": codex.wire,
    "goose": goose.wire,
    "mini": other.wire_mini,
    "opencode": opencode.wire,
    "pi": pi.wire,
}

__all__ = ["Launch", "wire"]


def wire(launch: Launch) -> None:
    _KNOWN.get(Path(launch.program).stem.lower(), other.wire)(launch)
