"""A client's session id, as the archive keeps it."""

import hashlib

# Set by fanfold's plug-ins, in clients whose requests don't tell their sessions apart.
SESSION_HEADER = "x-fanfold-session"


def hash_session(session: str, agent: str | None = None) -> str:
    """Claude Code's sub-agents share its session id, and each adds an id of its own."""
    name = f"{session}/{agent}" if agent else session
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:32]
