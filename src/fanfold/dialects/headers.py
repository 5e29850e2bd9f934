"""What a request's headers say: its session, and whether its body is signed."""

from collections.abc import Mapping
from typing import NamedTuple

from fanfold.session_ids import SESSION_HEADER, hash_session

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")


class Session(NamedTuple):
    """Hashes of a client's ids. They only link conversations, and never identify one."""

    own: str | None = None
    parent: str | None = None


def find_session(headers: Mapping[str, str]) -> Session:
    """`headers` has lower-case names."""
    names = (SESSION_HEADER, "x-claude-code-session-id", "thread-id", "x-session-id")
    own = next(filter(None, map(headers.get, (*names, "agent-session-id", "session-id"))), None)
    parent = headers.get("x-codex-parent-thread-id") or headers.get("x-parent-session-id")
    if own and (agent := headers.get("x-claude-code-agent-id")):
        return Session(hash_session(own, agent), hash_session(own))
    return Session(hash_session(own) if own else None, hash_session(parent) if parent else None)


def is_signed(headers: Mapping[str, str]) -> bool:
    """A SigV4 signature covers the body, which therefore can't change."""
    return headers.get("authorization", "").startswith("AWS4-")
