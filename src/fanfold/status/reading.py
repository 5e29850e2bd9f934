"""Reads a gauge from the archive in plain SQL, since loading the engine takes half a second."""

import json
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fanfold.paths import home, settings_path

Query = Callable[[str, dict[str, Any]], Sequence[Sequence[Any]]]  # SQL with :names, to its rows

_RECENT_CALLS = 50
_LONGEST_REPLY = 600  # seconds; a request that is older and has no reply was given up


class FoldSizes(NamedTuple):
    before: int
    after: int
    at: float


class Reading(NamedTuple):
    """A conversation's gauge, and its folds from the oldest on."""

    id: str
    tokens: int
    window: int
    due: int
    folds: list[FoldSizes]


def read_latest(query: Query, owner: str, **match: str) -> Reading | None:
    """The conversation used last, of those with the given `id` or hashed `session`, or of all."""
    values = {"owner": owner, **match}
    where = " AND ".join(f"{column} = :{column}" for column in values)
    rows = query(
        f'SELECT id, tokens, "window", due FROM conversations WHERE {where} '
        "AND COALESCE(relation, '') != 'removed' ORDER BY updated DESC LIMIT 1",
        values,
    )
    if not rows:
        return None
    id, tokens, window, due = rows[0]
    # A session goes on in a new conversation after each rewind, and its count of folds with it.
    scope = where if "session" in match else "id = :found"
    stored = query(
        "SELECT data FROM events WHERE conversation_id IN "
        f"(SELECT id FROM conversations WHERE {scope}) ORDER BY id",
        {**values, "found": id},
    )
    events = (json.loads(data) for (data,) in stored)
    folds = [
        FoldSizes(e["before"], e["after"], e["at"]) for e in events if e["kind"] == "compacted"
    ]
    return Reading(id, tokens, window, due, folds)


def has_folds(query: Query, id: str) -> bool:
    return bool(query("SELECT 1 FROM folds WHERE conversation_id = :id LIMIT 1", {"id": id}))


def awaits_fold(query: Query, id: str) -> bool:
    """Whether a fold has been ordered since the conversation's last request, and not undone."""
    orders = query(
        "SELECT kind FROM notes JOIN conversations ON conversations.id = conversation_id "
        "WHERE conversation_id = :id AND kind IN ('compact', 'undo') AND notes.created > updated "
        "ORDER BY notes.id DESC LIMIT 1",
        {"id": id},
    )
    return bool(orders) and orders[0][0] == "compact"


def missed_reply(query: Query, owner: str, session: str, tokens: int) -> bool:
    """Whether the session has had a reply to a prompt of this size that fanfold never saw."""
    values = {"owner": owner, "session": session}
    where = "conversations.owner = :owner AND session = :session"
    [(asked,)] = query(f"SELECT MAX(updated) FROM conversations WHERE {where}", values)
    calls = query(
        "SELECT calls.at, input, calls.tokens "
        "FROM calls JOIN conversations ON conversations.id = conversation_id "
        f"WHERE {where} AND purpose = 'reply' ORDER BY calls.id DESC LIMIT {_RECENT_CALLS}",
        values,
    )
    # A client knows a reply's usage before it ends, and fanfold stores it afterwards.
    unanswered = not calls or calls[0][0] < asked
    under_way = unanswered and time.time() - asked < _LONGEST_REPLY
    return not under_way and all(tokens not in call[1:] for call in calls)


def open_local_archive() -> Query | None:
    """The SQLite file that the settings name. None if it takes the engine to open the archive."""
    place = os.environ.get("FANFOLD_DATABASE", "").strip() or _configured_place()
    if "://" in place:
        return None
    path = Path(place).expanduser().absolute() if place else home() / "archive.db"
    if not (place or os.path.lexists(path)):
        return lambda sql, values: []
    db = sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=1)
    return lambda sql, values: db.execute(sql, values).fetchall()


def _configured_place() -> str:
    text = settings_path().read_text("utf-8-sig") if settings_path().exists() else ""
    if "database" not in text:
        return ""
    import tomllib

    return str(tomllib.loads(text).get("database", "")).strip()
