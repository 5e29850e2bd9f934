"""Clients call the model beside a conversation too: for its title, a summary or a suggestion."""

import re
from collections.abc import Sequence

from fanfold.items import Item

_LOOKED_AT = 400  # characters at the start of a text
_CHAT = r"\b(?:conversation|chat|session|thread)\b"
_TITLE = r"\b(?:generate|create|write|provide|suggest|give)\b[^.\n]{0,80}\b(?:title|name)\b"
_ASKS = re.compile(
    rf"(?:### Task:\s)?(?:[^.\n]{{0,80}}{_TITLE}[^.\n]{{0,80}}{_CHAT}"
    rf"|[^.\n]{{0,60}}{_CHAT}[^.\n]{{0,40}}{_TITLE}"
    rf"|(?:please )?(?:give|title|name) (?:this|the|our) {_CHAT}(?: a [^.\n]{{0,40}}\btitle|\W*$))"
    r"|### Task:\s(?:Generate 1-3 broad tags|Suggest 3-5 relevant follow-up)"
    r"|\[SUGGESTION MODE:|CRITICAL: Respond with TEXT ONLY|quota$",
    re.IGNORECASE,
)
_INSTRUCTS = re.compile(
    rf"\btitle generator\b|{_TITLE}[^.\n]{{0,120}}{_CHAT}|You are a context summarization"
    r"|indicates a new conversation topic",
    re.IGNORECASE,
)


def asks_aside(item: Item) -> bool:
    """Whether a message ends in a client's own question, such as for a title."""
    last = item.parts[-1] if item.role == "user" and item.parts else None
    return bool(last and last.kind == "text" and _ASKS.match(last.text[:_LOOKED_AT].lstrip()))


def is_side_call(instructions: str, items: Sequence[Item], in_session: bool) -> bool:
    """For a request without tools that starts a conversation. Its words say what it is."""
    opening = instructions[:_LOOKED_AT]
    if _INSTRUCTS.search(opening):
        return True
    # Only agents name their sessions, and an agent's own turns have tools.
    return in_session and "title" in f"{opening} {items[0].plain()[:_LOOKED_AT]}".lower()
