"""Clients call the model beside a conversation too: for its title, a summary or a suggestion."""

import re
from collections.abc import Sequence

from fanfold.items import Item

_LOOKED_AT = 400  # characters at the start of a text
# The conversation itself, and not "the chat window" or "my chat app".
_CHAT = (
    r"\b(?:this|the|our|a|following|above) (?:coding |user's )?(?:conversation|chat|session|thread)"
    r"(?=[^\w -]|$| (?:above|and|as|based|below|between|from|history|in|so|that|using|with)\b)"
)
_ASK = r"\b(?:generate|create|write|provide|suggest|give|reply with|respond with)\b"
_TITLE = rf"{_ASK}[^.\n]{{0,80}}\b(?:title\b|name for\b)"
_FEW_WORDS = r"\bin (?:under |at most )?\d words\b"
_ASKS = re.compile(
    rf"(?:[^.\n]{{0,40}}\.\.\. )?[^.\n]{{0,80}}{_TITLE}[^.\n]{{0,80}}{_CHAT}"
    rf"|[^.\n]{{0,60}}{_CHAT}(?:[^.\n]{{0,40}}(?:{_TITLE}|{_FEW_WORDS})"
    rf"|[^.\n]{{0,40}}{_ASK}(?:[^.\n]{{0,80}}{_FEW_WORDS}|:\n(?:.{{0,80}}\n)?.{{0,20}}\btitle\b))"
    r"|(?:please )?(?:give|title|name) (?:this|the|our) (?:conversation|chat|session|thread)"
    r"(?: a [^.\n]{0,40}\btitle|\W*$)"
    rf"|{_TITLE} for (?:the following|this) (?:user )?message\b"
    rf"|### Task:\s(?:{_TITLE}|Generate 1-3 broad tags|Suggest 3-5 relevant|Analyze the chat)"
    r"|\[SUGGESTION MODE:|CRITICAL: Respond with TEXT ONLY|quota$"
    r"|<system-reminder>This is a side question from the user\."
    r"|The user stepped away and is coming back\. Recap"
    r"|Generate a new <state_snapshot>|A previous <state_snapshot> exists in the history"
    r"|Critically evaluate the <state_snapshot>|Analyze \*only\* the content and structure of your"
    r"|Summarize the user's primary intent or goal in this conversation",
    re.IGNORECASE,
)
_INSTRUCTS = re.compile(
    rf"\btitle generator\b|{_TITLE}[^.\n]{{0,120}}{_CHAT}|You are a context summarization"
    r"|indicates a new conversation topic|You are a specialized Task Routing AI"
    r"|You are a diagnostic agent that determines whether a conversational AI"
    r"|responsible for distilling chat history into a structured XML",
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
