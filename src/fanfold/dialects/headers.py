"""What a request's headers say: its session, and whether its body is signed."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")


class Session(NamedTuple):
    """Hashes of a client's ids. They only link conversations, and never identify one."""

    own: str | None = None
    parent: str | None = None


def find_session(headers: Mapping[str, str]) -> Session:
    """`headers` has lower-case names."""
    names = ("x-claude-code-session-id", "thread-id", "x-session-id", "agent-session-id")
    own = next((headers[name] for name in (*names, "session-id") if name in headers), None)
    parent = headers.get("x-codex-parent-thread-id") or headers.get("x-parent-session-id")
    if own and (agent := headers.get("x-claude-code-agent-id")):
        own, parent = f"{own}/{agent}", own
    return Session(_hashed(own), _hashed(parent))


def is_signed(headers: Mapping[str, str]) -> bool:
    """A SigV4 signature covers the body, which therefore can't change."""
    return headers.get("authorization", "").startswith("AWS4-")


def _hashed(value: str | None) -> str | None:
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()[:32] if value else None
