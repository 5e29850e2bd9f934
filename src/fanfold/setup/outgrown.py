"""Finds the sessions that can't go on without fanfold, since their own history no longer fits."""

import re
import shlex
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from fanfold.archive.activity import latest_replies
from fanfold.archive.records import Conversation
from fanfold.engine import Context
from fanfold.models.client_limits import find_client_limit
from fanfold.proxy.clients import Launch
from fanfold.session_ids import hash_session
from fanfold.setup.clients import CLIENTS

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# By client: where in its folder a file is named after each session.
_TRANSCRIPTS = {"claude": "projects/*/*", "codex": "*sessions/**/*", "pi": "sessions/*/*"}
_DATABASES = {"opencode": ("opencode.db", "session"), "goose": ("sessions/sessions.db", "sessions")}
_USER_AGENTS = {"claude": "claude-cli/", "codex": "codex", "pi": "pi/", "opencode": "opencode/"}
_RESUME = {
    "claude": "--resume {} -p /compact",
    "codex": "-c model_auto_compact_token_limit=1000 exec resume {} 'Reply OK.'",
    "pi": "--session {}  # then type /compact",
    "opencode": "--session {}  # then type /compact",
    "goose": "session --resume --session-id {}  # then type /compact",
    "gemini": "  # then choose it with /resume, and type /compress",
}
_UNKNOWN = "CLIENT  # then resume it there, and have it compact"


@dataclass(frozen=True)
class OutgrownSession:
    conversation: Conversation
    tokens: int  # of its whole history
    client: str | None  # None if no client here has a record of it
    command: str  # has the client compact it, from the folded view


def find_outgrown(context: Context, launch: Launch) -> Iterator[OutgrownSession]:
    """Those past the window or past the size at which their client compacts, the newest first."""
    known: dict[str, tuple[str | None, str]] = {
        hash_session(id): (client, id) for client, id in _sessions(launch)
    }
    every = sorted(context.conversations(), key=lambda found: -found.updated)
    seen = {found.parent_id for found in every if found.relation == "compacted"}
    for found in every:
        client, id = known.get(found.session or "", (None, ""))
        if not found.session and found.model.startswith("gemini"):  # Gemini CLI sends no id
            client = "gemini" if CLIENTS["gemini"].folder(launch).is_dir() else None
        session = found.session or found.id
        if session in seen or found.relation == "subagent" or not (found.session or client):
            continue
        if not (calls := context.read(partial(latest_replies, conversation=found.id, most=1))):
            continue
        seen.add(session)
        headers = {"user-agent": _USER_AGENTS.get(client or "", "")}
        limit = find_client_limit(headers, found.model, found.window) or found.window
        if calls[0].fold and calls[0].unfolded > min(limit, found.window):
            resume = f"{client} {_RESUME[client].format(shlex.quote(id))}" if client else _UNKNOWN
            yield OutgrownSession(found, calls[0].unfolded, client, f"fanfold run -- {resume}")


def _sessions(launch: Launch) -> Iterator[tuple[str, str]]:
    """Each client's session ids. The archive has only their hashes."""
    for client, pattern in _TRANSCRIPTS.items():
        for path in CLIENTS[client].folder(launch).glob(f"{pattern}.jsonl"):
            yield from ((client, id) for id in _UUID.findall(path.name))
    for client, (name, table) in _DATABASES.items():
        path = launch.folder("XDG_DATA_HOME", "~/.local/share").absolute() / client / name
        address = f"{path.as_uri()}?mode=ro"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as db:
            yield from ((client, str(id)) for (id,) in db.execute(f"SELECT id FROM {table}"))
